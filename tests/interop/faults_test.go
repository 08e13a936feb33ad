package interop

import (
	"context"
	"crypto/tls"
	"flag"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/quic"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
	"github.com/nnrpgo/nnrp-go/tests/script"
)

var realIdle = flag.Duration("idle", 0, "how long TestIdleQUIC idles with the default times; 0 runs it with shortened ones")

// onlyTheCarrier turns the runtime's own keepalive off, so that the carrier's is what gets tested.
var onlyTheCarrier = nnrp.WithLimits(nnrp.Limits{KeepAlive: time.Hour})

// Not parallel, so that no other test takes a port between the kill and the restart.
func TestKillAndRestart(t *testing.T) {
	// The causes that are accepted below leave out timeouts: the loss must be seen, not waited out.
	options := []nnrp.ClientOption{onlyTheCarrier, providers(quic.Carrier{KeepAlive: 100 * time.Millisecond})}
	for _, carrier := range rustpeer.Carriers {
		t.Run(string(carrier), func(t *testing.T) {
			server, process := startRust(t, carrier)
			idle := server.connect(t, options...)
			idleSession := open(t, idle)
			session := open(t, server.connect(t, options...))

			waiting, started := make(chan error), make(chan struct{})
			go func() {
				request := command("hold")
				request.Started = func(*nnrp.Session, uint64) { close(started) }
				_, err := session.Submit(bounded(t), request)
				waiting <- err
			}()
			await(t, started)
			var streamErr error
			for _, streamErr = range session.Stream(bounded(t), command("words 20ms"+strings.Repeat(" word", 5000))) {
				process.Kill()
			}
			await(t, idle.Done())
			await(t, idleSession.Done())
			for _, err := range []error{streamErr, await(t, waiting), idle.Err(), idleSession.Err()} {
				require.ErrorIs(t, err, nnrp.ErrLinkLost)
				assert.Regexp(t, "closed the connection|reset by peer|unexpected EOF|broken pipe|nothing listens", err.Error())
			}
			_, err := session.Submit(bounded(t), command("after"))
			assert.ErrorIs(t, err, nnrp.ErrNotSent)

			process.Restart(t)
			checkStream(t, open(t, server.connect(t)), 10, 4)
		})
	}
}

// A restarted QUIC server takes the port, and need not answer packets that it cannot place.
func TestQUICServerReplacedInSilence(t *testing.T) {
	server, process := startRust(t, rustpeer.QUIC)
	client := server.connect(t, onlyTheCarrier, providers(quic.Carrier{IdleTimeout: 2 * time.Second}))
	hold(t, open(t, client))
	process.Restart(t)
	await(t, client.Done())
	assert.ErrorIs(t, client.Err(), nnrp.ErrLinkLost)
	echo(t, open(t, server.connect(t)), 64)
}

func TestIdleQUIC(t *testing.T) {
	t.Parallel()
	carrier, idle := quic.Carrier{IdleTimeout: 2 * time.Second, KeepAlive: 200 * time.Millisecond}, 3*time.Second
	if *realIdle > 0 {
		carrier, idle = quic.Carrier{}, *realIdle
	}
	onRust, _ := startRust(t, rustpeer.QUIC)
	ourClient := open(t, onRust.connect(t, onlyTheCarrier, providers(carrier)))

	// The Rust client sends no keepalive, so here only our server's keeps the link.
	slow := nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
		time.Sleep(idle)
		return op.Reply(ctx, op.Body())
	})
	cert := rustpeer.NewCert(t)
	server := nnrp.NewServer(slow, nnrp.WithCarriers(carrier), nnrp.WithTLS(cert.ServerConfig()))
	defer server.Close()
	rustpeer.RunClient(t, listen(t, server, rustpeer.QUIC), cert, "echo", "64")
	echo(t, ourClient, 64)
}

func TestAcceptSeesTheClientCertificate(t *testing.T) {
	t.Parallel()
	for carrier, transport := range map[rustpeer.Carrier]gen.TransportID{
		rustpeer.TLS: gen.TransportTCP, rustpeer.QUIC: gen.TransportQUIC, rustpeer.WSS: gen.TransportWebSocket,
	} {
		t.Run(string(carrier), func(t *testing.T) {
			serverCert, clientCert, stranger := rustpeer.NewCert(t), rustpeer.NewCert(t), rustpeer.NewCert(t)
			mutual := serverCert.ServerConfig()
			mutual.ClientAuth, mutual.ClientCAs = tls.RequireAndVerifyClientCert, clientCert.ClientConfig().RootCAs
			peers := make(chan nnrp.Peer, 1)
			locator := listen(t, newServer(t, script.Handler, serverCert, nnrp.WithTLS(mutual), reportPeers(peers)), carrier)
			dialAs := func(identity *rustpeer.Cert) (*nnrp.Client, error) {
				config := serverCert.ClientConfig()
				if identity != nil {
					config.Certificates = identity.ServerConfig().Certificates
				}
				return dial(t, locator, nnrp.WithTLS(config))
			}

			client, err := dialAs(clientCert)
			require.NoError(t, err)
			echo(t, open(t, client), 64)
			peer := await(t, peers)
			assert.Equal(t, transport, peer.Transport)
			assert.Contains(t, peer.Addr.String(), "127.0.0.1:")
			require.NotNil(t, peer.TLS)
			assert.Equal(t, clientCert.DER, peer.TLS.VerifiedChains[0][0].Raw)

			for _, identity := range []*rustpeer.Cert{nil, stranger} {
				_, err := dialAs(identity)
				assert.ErrorContains(t, err, "certificate")
			}
			assert.Empty(t, peers)
		})
	}
}

func TestShutdownDrains(t *testing.T) {
	eachCarrier(t, func(t *testing.T, carrier rustpeer.Carrier) {
		const size = 4 << 20
		running, finish := make(chan struct{}), make(chan struct{})
		address, server := startGo(t, carrier, nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
			close(running)
			select {
			case <-finish:
			case <-ctx.Done():
			}
			return op.Reply(ctx, noise()[:size])
		}))
		client := address.connect(t)
		session := open(t, client)
		_, err := session.SubmitNoWait(bounded(t), command("work"))
		require.NoError(t, err)
		await(t, running)

		stopped := make(chan error, 1)
		go func() { stopped <- server.Shutdown(bounded(t)) }()
		require.Eventually(t, func() bool { return session.Stats().Paused }, patience, time.Millisecond)
		_, err = address.dial(t, nnrp.WithLimits(nnrp.Limits{HandshakeTimeout: 200 * time.Millisecond}))
		require.Error(t, err, "a new client is not served")
		assert.Empty(t, stopped, "Shutdown waits for the handler")

		close(finish)
		require.NoError(t, await(t, stopped))
		result, err := session.NextResult(bounded(t))
		require.NoError(t, err)
		assert.True(t, string(noise()[:size]) == string(result.Body()), "the result is whole: %v", result.Err())
		await(t, client.Done())
		assert.ErrorContains(t, client.Err(), "the server shut down")
	})
}
