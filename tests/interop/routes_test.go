package interop

import (
	"context"
	"crypto/tls"
	"net"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
	"github.com/nnrpgo/nnrp-go/tests/script"
)

// The endpoints' own port is never dialled: every carrier is given a locator.
const plainEndpoint, secureEndpoint = "nnrp://127.0.0.1", "nnrps://127.0.0.1"

type (
	routes  map[gen.TransportID]nnrp.Route
	verdict map[gen.TransportID]nnrp.Rejection
)

func (r routes) dial(t *testing.T, endpoint string, policy gen.TransportPolicy, options ...nnrp.ClientOption) (*nnrp.Client, error) {
	options = append([]nnrp.ClientOption{nnrp.WithPolicy(policy), nnrp.WithLimits(nnrp.Limits{ProbeTimeout: patience})}, options...)
	for transport, route := range r {
		options = append(options, nnrp.WithRoute(transport, route))
	}
	return dial(t, endpoint, options...)
}

func verdictOf(candidates []nnrp.Candidate) verdict {
	v := verdict{}
	for _, c := range candidates {
		v[c.Transport] = c.Rejection
	}
	return v
}

func taken(t *testing.T, client *nnrp.Client) nnrp.Candidate {
	t.Helper()
	var chosen []nnrp.Candidate
	for _, c := range client.Routes() {
		if c.Rejection == nnrp.NotRejected {
			chosen = append(chosen, c)
		}
	}
	require.Len(t, chosen, 1)
	return chosen[0]
}

// everywhere starts one Go server on four carriers. It reports the peer of each session that opens.
func everywhere(t *testing.T) (routes, <-chan nnrp.Peer) {
	cert, peers := rustpeer.NewCert(t), make(chan nnrp.Peer, 16)
	server := newServer(t, script.Handler, cert, reportPeers(peers))
	return routes{
		gen.TransportTCP:       {Locator: listen(t, server, rustpeer.TCP)},
		gen.TransportIPC:       {Locator: listen(t, server, rustpeer.IPC)},
		gen.TransportWebSocket: {Locator: listen(t, server, rustpeer.WS)},
		gen.TransportQUIC:      {Locator: listen(t, server, rustpeer.QUIC), TLS: cert.ClientConfig()},
	}, peers
}

func reportPeers(peers chan<- nnrp.Peer) nnrp.ServerOption {
	return nnrp.WithAccept(func(_ context.Context, session *nnrp.ServerSession) error {
		peers <- session.Peer()
		return nil
	})
}

// void returns a QUIC route whose packets vanish.
func void(t *testing.T) nnrp.Route {
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { socket.Close() })
	return nnrp.Route{Locator: "quic://" + socket.LocalAddr().String(), TLS: &tls.Config{}}
}

func TestAutoTakesTheFastestRoute(t *testing.T) {
	t.Parallel()
	onGo, _ := everywhere(t)
	onRust := routes{}
	for transport, carrier := range map[gen.TransportID]rustpeer.Carrier{
		gen.TransportTCP: rustpeer.TCP, gen.TransportIPC: rustpeer.IPC, gen.TransportWebSocket: rustpeer.WS, gen.TransportQUIC: rustpeer.QUIC,
	} {
		server, _ := startRust(t, carrier)
		onRust[transport] = nnrp.Route{Locator: server.locator, TLS: server.cert.ClientConfig()}
	}
	for _, all := range []routes{onGo, onRust} {
		client, err := all.dial(t, plainEndpoint, gen.PolicyAuto)
		require.NoError(t, err)
		best := taken(t, client)
		require.Len(t, client.Routes(), 4)
		for _, c := range client.Routes() {
			assert.Equal(t, all[c.Transport].Locator, c.Locator)
			assert.Positive(t, c.RTT, c.Err)
			if c.Transport != best.Transport {
				assert.Equal(t, nnrp.RejectedOutranked, c.Rejection)
				assert.GreaterOrEqual(t, c.RTT, best.RTT)
			}
		}
		echo(t, open(t, client), 64)
	}
}

func TestPreferAndForceTakeTheirCarrier(t *testing.T) {
	t.Parallel()
	all, peers := everywhere(t)
	for transport, policies := range map[gen.TransportID][2]gen.TransportPolicy{
		gen.TransportTCP:       {gen.PolicyPreferTCP, gen.PolicyForceTCP},
		gen.TransportIPC:       {gen.PolicyPreferIPC, gen.PolicyForceIPC},
		gen.TransportQUIC:      {gen.PolicyPreferQUIC, gen.PolicyForceQUIC},
		gen.TransportWebSocket: {gen.PolicyPreferWebSocket, gen.PolicyForceWebSocket},
	} {
		for i, others := range []nnrp.Rejection{nnrp.RejectedOutranked, nnrp.RejectedByPolicy} {
			client, err := all.dial(t, plainEndpoint, policies[i])
			require.NoError(t, err)
			want := verdict{gen.TransportTCP: others, gen.TransportIPC: others, gen.TransportQUIC: others, gen.TransportWebSocket: others}
			want[transport] = nnrp.NotRejected
			assert.Equal(t, want, verdictOf(client.Routes()), policies[i])
			echo(t, open(t, client), 64)
			assert.Equal(t, transport, await(t, peers).Transport)
		}
	}
}

func TestARouteWhosePacketsVanish(t *testing.T) {
	t.Parallel()
	all, _ := everywhere(t)
	all[gen.TransportQUIC] = void(t)
	for _, policy := range []gen.TransportPolicy{gen.PolicyAuto, gen.PolicyPreferQUIC} {
		t.Run(policy.String(), func(t *testing.T) {
			t.Parallel()
			client, err := all.dial(t, plainEndpoint, policy, nnrp.WithLimits(nnrp.Limits{ProbeTimeout: 2 * time.Second}))
			require.NoError(t, err)
			assert.Equal(t, nnrp.RejectedByProbe, verdictOf(client.Routes())[gen.TransportQUIC])
			echo(t, open(t, client), 64)
		})
	}
	_, err := all.dial(t, plainEndpoint, gen.PolicyForceQUIC, nnrp.WithLimits(nnrp.Limits{HandshakeTimeout: 100 * time.Millisecond}))
	var failed *nnrp.RouteError
	require.ErrorAs(t, err, &failed, "Force has no fallback")
	assert.Equal(t, nnrp.RejectedByConnect, verdictOf(failed.Candidates)[gen.TransportQUIC])
	assert.ErrorContains(t, err, "no NNRP answer within 100ms")
}

func TestSecureEndpointNeverYieldsPlaintext(t *testing.T) {
	t.Parallel()
	var plainPackets atomic.Int32
	plain := newServer(t, script.Handler, nil, nnrp.WithObserver(nnrp.Observer{Frame: func(sent bool, _ nnrp.Packet) {
		if !sent {
			plainPackets.Add(1)
		}
	}}))
	secure, _ := startGo(t, rustpeer.QUIC, script.Handler)
	all := routes{
		gen.TransportTCP:       {Locator: listen(t, plain, rustpeer.TCP)},
		gen.TransportIPC:       {Locator: listen(t, plain, rustpeer.IPC)},
		gen.TransportWebSocket: {Locator: listen(t, plain, rustpeer.WS)},
		gen.TransportQUIC:      {Locator: secure.locator},
	}
	want := verdict{
		gen.TransportTCP: nnrp.RejectedByProbe, gen.TransportIPC: nnrp.RejectedInsecure,
		gen.TransportWebSocket: nnrp.RejectedInsecure, gen.TransportQUIC: nnrp.NotRejected,
	}
	client, err := all.dial(t, secureEndpoint, gen.PolicyPreferTCP, nnrp.WithTLS(secure.cert.ClientConfig()))
	require.NoError(t, err)
	assert.Equal(t, want, verdictOf(client.Routes()))
	assert.True(t, taken(t, client).Secure)

	// The system's roots do not know the certificate, so nothing is left.
	_, err = all.dial(t, secureEndpoint, gen.PolicyAuto)
	var failed *nnrp.RouteError
	require.ErrorAs(t, err, &failed)
	want[gen.TransportQUIC] = nnrp.RejectedByProbe
	assert.Equal(t, want, verdictOf(failed.Candidates))
	assert.ErrorAs(t, err, new(*tls.CertificateVerificationError))
	assert.ErrorContains(t, err, "the peer speaks NNRP without TLS")
	assert.Zero(t, plainPackets.Load())
}

func TestPortZeroFailsAtTheDial(t *testing.T) {
	for transport, locator := range map[gen.TransportID]string{
		gen.TransportTCP: "tcp://127.0.0.1:0", gen.TransportQUIC: "quic://127.0.0.1:0", gen.TransportWebSocket: "ws://127.0.0.1:0",
	} {
		_, err := dial(t, locator)
		var failed *nnrp.RouteError
		require.ErrorAs(t, err, &failed)
		assert.Equal(t, nnrp.RejectedByConnect, verdictOf(failed.Candidates)[transport])
		assert.ErrorIs(t, err, syscall.ECONNREFUSED)
	}
}

// Not parallel, so that no other test takes a port that was let go.
func TestTheErrorNamesEveryRoute(t *testing.T) {
	cert := rustpeer.NewCert(t)
	server := newServer(t, script.Handler, cert)
	all := routes{
		gen.TransportTCP:       {Locator: listen(t, server, rustpeer.TLS)},
		gen.TransportWebSocket: {Locator: listen(t, server, rustpeer.WSS) + "?key=secret"},
		gen.TransportQUIC:      {Locator: listen(t, server, rustpeer.QUIC)},
	}
	require.NoError(t, server.Close())

	_, err := all.dial(t, secureEndpoint, gen.PolicyAuto)
	var failed *nnrp.RouteError
	require.ErrorAs(t, err, &failed)
	require.Len(t, failed.Candidates, 4)
	for _, c := range failed.Candidates {
		if c.Transport == gen.TransportIPC {
			assert.Equal(t, nnrp.RejectedUnresolved, c.Rejection)
			continue
		}
		assert.ErrorIs(t, c.Err, syscall.ECONNREFUSED)
		assert.ErrorContains(t, err, c.Transport.String()+": probe failed: ")
	}
	assert.NotContains(t, err.Error(), "secret")
}
