package ffi

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

// tour probes, streams, echoes a large body, detaches, resumes and closes.
func tour(t *testing.T, carrier rustpeer.Carrier, rust nnrp.ClientOption) {
	ctx, server := bounded(t), rustpeer.StartServer(t, carrier)
	options := []nnrp.ClientOption{rust, trust(server.Cert)}
	routes, err := nnrp.Probe(ctx, server.Locator, options...)
	require.NoError(t, err)
	for _, route := range routes {
		assert.Equal(t, route.Rejection == nnrp.NotRejected, route.RTT > 0 && strings.HasPrefix(route.Provider, "rust/"), route)
	}
	client := dial(t, server.Locator, options...)
	session := openSession(t, client, nnrp.WithResume(true))

	var partials [][]byte
	for event, err := range session.Stream(ctx, script("stream 100 16")) {
		require.NoError(t, err)
		if body, ok := event.Partial(); ok {
			partials = append(partials, body)
		}
	}
	require.Len(t, partials, 100)
	for i, body := range partials {
		require.Equal(t, bytes.Repeat([]byte{byte(i + 1)}, 16), body)
	}
	large := bytes.Repeat([]byte("0123456"), 20_000)
	result, err := session.Submit(ctx, nnrp.RawRequest(large))
	require.NoError(t, err)
	require.Equal(t, large, result.Body())

	ticket, ok := session.Ticket()
	require.True(t, ok)
	assert.Equal(t, 2*time.Minute, ticket.ResumeWindow())
	require.NoError(t, client.Detach())
	client = dial(t, server.Locator, options...)
	resumed, err := client.ResumeSession(ctx, ticket)
	require.NoError(t, err)
	assert.Equal(t, session.ID(), resumed.ID())
	next, _ := resumed.Ticket()
	assert.NotEqual(t, ticket.ResumeToken(), next.ResumeToken())
	requireEcho(t, resumed)
	require.NoError(t, client.Close())
}

func TestEveryCarrier(t *testing.T) {
	for _, carrier := range rustpeer.Carriers {
		t.Run(string(carrier), func(t *testing.T) {
			t.Parallel()
			_, rust := audit(t)
			tour(t, carrier, rust)
		})
	}
}

func TestASubmitIsOneNativeCallThatCarriesTheHeader(t *testing.T) {
	r := newRig(t, rustpeer.IPC)
	request := script("ping")
	request.OperationID, request.FrameID, request.Flags, request.ViewID, request.RouteID, request.TraceID = 70, 9, gen.HeaderKeyframe, 3, 4, 5
	_, err := r.Submit(bounded(t), request)
	require.NoError(t, err)
	got := r.server.Await(t, rustpeer.Received, "FrameSubmit")
	assert.Equal(t, rustpeer.Fields{"flags": 0x20, "session_id": uint64(r.ID()), "frame_id": 9, "view_id": 3, "route_id": 4, "trace_id": 5}, got.Header)
	assert.EqualValues(t, 70, got.Fields["operation_id"])
	assert.Equal(t, 1, r.lib.count("submit"))
	assert.Zero(t, r.lib.count("send"))
}

func TestTLSSettingsThatRustWouldIgnoreRuleTheRouteOut(t *testing.T) {
	lib, rust := audit(t)
	root := trust(rustpeer.NewCert(t))
	for want, config := range map[string]*tls.Config{
		"Certificates":          {Certificates: make([]tls.Certificate, 1)},
		"GetClientCertificate":  {GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return nil, nil }},
		"VerifyPeerCertificate": {VerifyPeerCertificate: func([][]byte, [][]*x509.Certificate) error { return nil }},
		"VerifyConnection":      {VerifyConnection: func(tls.ConnectionState) error { return nil }},
		"InsecureSkipVerify":    {InsecureSkipVerify: true},
		"MinVersion":            {MinVersion: tls.VersionTLS13},
		"CurvePreferences":      {CurvePreferences: []tls.CurveID{tls.X25519MLKEM768}},
	} {
		_, err := nnrp.Dial(bounded(t), closedPort(t), rust, root, nnrp.WithTLS(config))
		assert.ErrorContains(t, err, "security unsatisfied")
		assert.ErrorContains(t, err, "TLS setting "+want)
	}
	_, err := nnrp.Dial(bounded(t), closedPort(t), rust, nnrp.WithTLS(&tls.Config{}))
	assert.ErrorContains(t, err, "WithRootCertificate")
	assert.Zero(t, lib.count("dial"))
}

func closedPort(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	return "tcp://" + listener.Addr().String()
}

func TestAServerThatIsNotTheTrustedOneIsRefused(t *testing.T) {
	for _, carrier := range []rustpeer.Carrier{rustpeer.TLS, rustpeer.QUIC, rustpeer.WSS} {
		t.Run(string(carrier), func(t *testing.T) {
			t.Parallel()
			_, rust := audit(t)
			server := rustpeer.StartServer(t, carrier)
			_, err := nnrp.Dial(bounded(t), server.Locator, rust, trust(rustpeer.NewCert(t)))
			assert.ErrorContains(t, err, `certificate for "127.0.0.1"`)
			_, err = nnrp.Dial(bounded(t), server.Locator, rust, trust(server.Cert), nnrp.WithTLS(&tls.Config{ServerName: "other.test"}))
			assert.ErrorContains(t, err, map[bool]string{false: "other.test", true: "ServerName"}[carrier == rustpeer.WSS])
		})
	}
}

func TestAHostNameIsResolved(t *testing.T) {
	for _, carrier := range []rustpeer.Carrier{rustpeer.TLS, rustpeer.QUIC} {
		server := rustpeer.StartServer(t, carrier)
		server.Locator = strings.Replace(server.Locator, "127.0.0.1", "localhost", 1)
		requireEcho(t, rigOn(t, server).Session)
	}
}

func TestAddressesThatRustSpellsOtherwise(t *testing.T) {
	_, rust := audit(t)
	requireEcho(t, openSession(t, dial(t, serveGo(t, rustpeer.IPC.ListenLocator(t)+"?a #%", echo), rust)))

	_, err := nnrp.Dial(bounded(t), "quic://[::1]", rust, trust(rustpeer.NewCert(t)))
	assert.ErrorContains(t, err, "no IPv4 address")
	_, err = nnrp.Dial(bounded(t), "ws://[::1%1]", rust)
	assert.ErrorContains(t, err, "no IPv6 zone")

	loopback, err := net.InterfaceByIndex(1)
	require.NoError(t, err)
	probe, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		t.Skip("this host has no IPv6: ", err)
	}
	probe.Close()
	requireEcho(t, openSession(t, dial(t, serveGo(t, "tcp://[::1%"+loopback.Name+"]:0", echo), rust)))
}

func TestConnectFailsWithoutAnNNRPPeer(t *testing.T) {
	_, rust := audit(t)
	_, err := nnrp.Dial(bounded(t), closedPort(t), rust)
	assert.ErrorContains(t, err, "is the server listening")

	_, err = nnrp.Dial(bounded(t), "tcp://"+rustpeer.StartServer(t, rustpeer.WS).Address(), rust)
	assert.ErrorContains(t, err, "did not answer as an NNRP server")

	silent, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer silent.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err = nnrp.Dial(ctx, "tcp://"+silent.Addr().String(), rust)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}
