package nnrp_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/url"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
	"github.com/nnrpgo/nnrp-go/tests/script"
)

// pipeCarrier is a custom carrier whose speed and faults a test sets.
type pipeCarrier struct {
	transport gen.TransportID
	server    *nnrp.Server
	latency   time.Duration
	rate      int   // bytes a second, or 0 for no limit
	failFrom  int32 // the first dial that fails, counting from 1
	dials     atomic.Int32
	locator   string
	tls       *tls.Config
}

var errUnplugged = errors.New("unplugged")

func (c *pipeCarrier) Transport() gen.TransportID { return c.transport }

func (c *pipeCarrier) Dial(_ context.Context, locator *url.URL, config *tls.Config) (net.Conn, error) {
	c.locator, c.tls = locator.String(), config
	if n := c.dials.Add(1); c.failFrom != 0 && n >= c.failFrom {
		return nil, errUnplugged
	}
	link := nnrptest.NewLink()
	link.ToServer.Delay(c.latency)
	link.ToServer.Rate(c.rate)
	go c.server.ServeConn(link.Server) //nolint:errcheck // it ends with the link
	return link.Client, nil
}

type fourCarriers struct{ ipc, quic, tcp, ws *pipeCarrier }

func (c fourCarriers) connect(t *testing.T, endpoint string, options ...nnrp.ClientOption) (map[gen.TransportID]nnrp.Candidate, error) {
	options = append([]nnrp.ClientOption{
		nnrp.WithProviders(nnrp.NewProvider(c.ipc), nnrp.NewProvider(c.quic), nnrp.NewProvider(c.tcp), nnrp.NewProvider(c.ws)),
		nnrp.WithRoute(gen.TransportIPC, nnrp.Route{Locator: "unix:///run/m.sock"}),
		nnrp.WithRoute(gen.TransportWebSocket, nnrp.Route{Locator: "ws://edge.test/m?key=secret"}),
	}, options...)
	client, err := nnrp.Connect(t.Context(), endpoint, options...)
	var candidates []nnrp.Candidate
	if failed, ok := errors.AsType[*nnrp.RouteError](err); ok {
		candidates = failed.Candidates
		require.NotContains(t, err.Error(), "secret")
	} else {
		require.NoError(t, err)
		candidates = client.Routes()
		require.NoError(t, client.Close())
	}
	require.Len(t, candidates, 4)
	byTransport := map[gen.TransportID]nnrp.Candidate{}
	for _, candidate := range candidates {
		require.NotContains(t, candidate.Locator, "secret")
		byTransport[candidate.Transport] = candidate
	}
	return byTransport, err
}

func withCarriers(t *testing.T, test func(*testing.T, fourCarriers)) {
	synctest.Test(t, func(t *testing.T) {
		server := nnrp.NewServer(script.Handler)
		defer server.Close()
		carrier := func(transport gen.TransportID, ms time.Duration) *pipeCarrier {
			return &pipeCarrier{transport: transport, server: server, latency: ms * time.Millisecond}
		}
		test(t, fourCarriers{carrier(gen.TransportIPC, 30), carrier(gen.TransportQUIC, 40), carrier(gen.TransportTCP, 10), carrier(gen.TransportWebSocket, 20)})
	})
}

func requireRejections(t *testing.T, got map[gen.TransportID]nnrp.Candidate, ipc, quic, tcp, ws nnrp.Rejection) {
	t.Helper()
	require.Equal(t, []nnrp.Rejection{ipc, quic, tcp, ws}, []nnrp.Rejection{
		got[gen.TransportIPC].Rejection, got[gen.TransportQUIC].Rejection, got[gen.TransportTCP].Rejection, got[gen.TransportWebSocket].Rejection,
	})
}

func TestAutoProbesAtOnceAndTakesTheFastest(t *testing.T) {
	withCarriers(t, func(t *testing.T, c fourCarriers) {
		start := time.Now()
		got, err := c.connect(t, "nnrp://models.test")
		require.NoError(t, err)
		requireRejections(t, got, nnrp.RejectedOutranked, nnrp.RejectedInsecure, nnrp.NotRejected, nnrp.RejectedOutranked)
		require.Equal(t, 30*time.Millisecond, got[gen.TransportIPC].RTT)
		require.Equal(t, "tcp://models.test:4433", c.tcp.locator)
		require.Nil(t, c.tcp.tls)
		require.Equal(t, (3*30+10)*time.Millisecond, time.Since(start), "the slowest route's probes, then the hello")
	})
}

func TestPreferTakesItsCarrierWheneverHealthy(t *testing.T) {
	withCarriers(t, func(t *testing.T, c fourCarriers) {
		c.quic.latency = time.Second
		got, _ := c.connect(t, "nnrp://models.test", nnrp.WithPolicy(gen.PolicyPreferQUIC))
		requireRejections(t, got, nnrp.RejectedOutranked, nnrp.NotRejected, nnrp.RejectedOutranked, nnrp.RejectedOutranked)

		c.quic.latency = time.Hour
		got, _ = c.connect(t, "nnrp://models.test", nnrp.WithPolicy(gen.PolicyPreferQUIC))
		requireRejections(t, got, nnrp.RejectedOutranked, nnrp.RejectedByProbe, nnrp.NotRejected, nnrp.RejectedOutranked)
		require.ErrorContains(t, got[gen.TransportQUIC].Err, "no answer within 5s")
	})
}

func TestAFailedFinalDialFallsBackUnlessForced(t *testing.T) {
	withCarriers(t, func(t *testing.T, c fourCarriers) {
		c.tcp.failFrom = 2
		got, _ := c.connect(t, "nnrp://models.test")
		requireRejections(t, got, nnrp.RejectedOutranked, nnrp.RejectedInsecure, nnrp.RejectedByConnect, nnrp.NotRejected)

		dials := c.ws.dials.Load()
		got, err := c.connect(t, "nnrp://models.test", nnrp.WithPolicy(gen.PolicyForceTCP))
		require.ErrorIs(t, err, errUnplugged)
		require.EqualError(t, err, "nnrp: no route to nnrp://models.test:4433: tcp: connect failed: unplugged")
		requireRejections(t, got, nnrp.RejectedByPolicy, nnrp.RejectedByPolicy, nnrp.RejectedByConnect, nnrp.RejectedByPolicy)
		require.Equal(t, dials, c.ws.dials.Load())
	})
}

func TestAskingForTLSInAnyWayNeverYieldsPlaintext(t *testing.T) {
	for endpoint, options := range map[string][]nnrp.ClientOption{
		"nnrps://models.test": nil,
		"nnrp://models.test":  {nnrp.WithTLS(&tls.Config{})},
	} {
		withCarriers(t, func(t *testing.T, c fourCarriers) {
			got, _ := c.connect(t, endpoint, append(options, nnrp.WithRoute(gen.TransportTCP, nnrp.Route{Locator: "tcp://127.0.0.1:9"}))...)
			requireRejections(t, got, nnrp.RejectedInsecure, nnrp.RejectedOutranked, nnrp.NotRejected, nnrp.RejectedInsecure)
			require.Zero(t, c.ipc.dials.Load()+c.ws.dials.Load())
			require.Equal(t, "models.test", c.tcp.tls.ServerName)
			require.Nil(t, c.tcp.tls.RootCAs, "the system's roots")
			require.False(t, c.tcp.tls.InsecureSkipVerify)
		})
	}
}

func TestUnusableRoutesStayInTheDiagnostics(t *testing.T) {
	withCarriers(t, func(t *testing.T, c fourCarriers) {
		got, _ := c.connect(t, "nnrp://models.test",
			nnrp.WithProviders(nnrp.NewProvider(c.ipc), nnrp.NewProvider(c.tcp), nnrp.NewProvider(c.ws)),
			nnrp.WithRoute(gen.TransportIPC, nnrp.Route{}),
			nnrp.WithRoute(gen.TransportWebSocket, nnrp.Route{Locator: "unix:///wrong/carrier"}))
		requireRejections(t, got, nnrp.RejectedUnresolved, nnrp.RejectedUnavailable, nnrp.NotRejected, nnrp.RejectedUnresolved)
		require.EqualValues(t, 1, c.tcp.dials.Load(), "a lone route is not probed")

		_, err := c.connect(t, "nnrp://models.test", nnrp.WithProviders())
		require.ErrorContains(t, err, "tcp: local unavailable")
	})
}

func TestALinkTooSlowForTheProbesStillConnects(t *testing.T) {
	withCarriers(t, func(t *testing.T, c fourCarriers) {
		c.ipc.failFrom, c.tcp.rate, c.ws.rate = 1, 8000, 8000
		got, err := c.connect(t, "nnrp://models.test")
		require.NoError(t, err)
		requireRejections(t, got, nnrp.RejectedByProbe, nnrp.RejectedInsecure, nnrp.NotRejected, nnrp.RejectedByProbe)

		_, err = nnrp.Probe(t.Context(), "nnrp://models.test", nnrp.WithProviders(nnrp.NewProvider(c.tcp)))
		require.ErrorContains(t, err, "no answer within 5s")
	})
}

func TestAnEmptyTrustPoolIsNeverDialled(t *testing.T) {
	withCarriers(t, func(t *testing.T, c fourCarriers) {
		trust := &tls.Config{RootCAs: x509.NewCertPool()}
		got, err := c.connect(t, "nnrps://models.test", nnrp.WithTLS(trust))
		requireRejections(t, got, nnrp.RejectedInsecure, nnrp.RejectedInsecure, nnrp.RejectedInsecure, nnrp.RejectedInsecure)
		require.ErrorContains(t, err, "RootCAs is an empty pool")
		require.Zero(t, c.tcp.dials.Load()+c.quic.dials.Load())

		trust.InsecureSkipVerify = true // as with a VerifyConnection of one's own
		_, err = c.connect(t, "nnrps://models.test", nnrp.WithTLS(trust))
		require.NoError(t, err)
	})
}

func TestAnIPv6ZoneIsDialledButIsNoPartOfTheServersName(t *testing.T) {
	withCarriers(t, func(t *testing.T, c fourCarriers) {
		_, err := c.connect(t, "nnrps://[fe80::1%eth0]", nnrp.WithRoute(gen.TransportWebSocket, nnrp.Route{Locator: "wss://[fe80::2%25eth0]"}))
		require.NoError(t, err)
		require.Equal(t, "tcp://[fe80::1%25eth0]:4433", c.tcp.locator)
		require.Equal(t, "fe80::1", c.tcp.tls.ServerName)
		require.Equal(t, "fe80::2", c.ws.tls.ServerName)
	})
}

func TestBadClientOptionsFailBeforeAnyDial(t *testing.T) {
	carrier := &pipeCarrier{transport: gen.TransportTCP}
	provider := nnrp.NewProvider(carrier)
	for want, option := range map[string]nnrp.ClientOption{
		"unknown transport policy": nnrp.WithPolicy(99),
		"unknown carrier":          nnrp.WithRoute(9, nnrp.Route{}),
		"both provide tcp":         nnrp.WithProviders(provider, provider),
		"Limits.QueueBytes is -1":  nnrp.WithLimits(nnrp.Limits{QueueBytes: -1}),
		"WithMaxInFlight(70000)":   nnrp.WithSessionDefaults(nnrp.WithMaxInFlight(70000)),
		"WithDefaultDeadline(-1s)": nnrp.WithSessionDefaults(nnrp.WithDefaultDeadline(-time.Second)),
		"priority_class":           nnrp.WithSessionDefaults(nnrp.WithPriority(3)),
		"object_kind":              nnrp.WithSessionDefaults(nnrp.WithCacheHints(0)),
	} {
		_, err := nnrp.Connect(t.Context(), "nnrp://models.test", nnrp.WithProviders(provider), option)
		require.ErrorContains(t, err, want)
	}
	_, err := nnrp.Connect(t.Context(), "tcp://models.test", nnrp.WithProviders(provider))
	require.ErrorContains(t, err, "use Dial")
	require.Zero(t, carrier.dials.Load())
}
