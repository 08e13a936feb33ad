package interop

import (
	"bytes"
	"context"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/quic"
	"github.com/nnrpgo/nnrp-go/nnrp/websocket"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience bounds every wait. Only a hang reaches it.
const patience = 90 * time.Second

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func await[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(patience):
		require.FailNow(t, "nothing came")
		panic("unreachable")
	}
}

func eachCarrier(t *testing.T, test func(*testing.T, rustpeer.Carrier)) {
	t.Parallel()
	for _, carrier := range rustpeer.Carriers {
		t.Run(string(carrier), func(t *testing.T) {
			t.Parallel()
			test(t, carrier)
		})
	}
}

// target is a running server of either runtime.
type target struct {
	locator string
	cert    *rustpeer.Cert
}

func startRust(t *testing.T, carrier rustpeer.Carrier) (target, *rustpeer.Server) {
	server := rustpeer.StartServer(t, carrier, "--nodelay")
	return target{server.Locator, server.Cert}, server
}

func newServer(t *testing.T, handler nnrp.Handler, cert *rustpeer.Cert, options ...nnrp.ServerOption) *nnrp.Server {
	server := nnrp.NewServer(handler, append([]nnrp.ServerOption{
		nnrp.WithCarriers(quic.Carrier{}, websocket.Carrier{}),
		nnrp.WithTLS(cert.ServerConfig()),
		nnrp.WithLogger(slog.New(slog.DiscardHandler)),
	}, options...)...)
	t.Cleanup(func() { server.Close() })
	return server
}

// listen returns the carrier's locator, which for TLS is tcp:// as well.
func listen(t *testing.T, server *nnrp.Server, carrier rustpeer.Carrier) string {
	t.Helper()
	address := carrier.ListenLocator(t)
	if carrier == rustpeer.TLS {
		address = strings.Replace(address, "tcp", "nnrps", 1)
	}
	bound, err := server.Listen(address)
	require.NoError(t, err)
	return strings.Replace(bound[0], "nnrps", "tcp", 1)
}

func startGo(t *testing.T, carrier rustpeer.Carrier, handler nnrp.Handler, options ...nnrp.ServerOption) (target, *nnrp.Server) {
	var cert *rustpeer.Cert
	if carrier.Secure() {
		cert = rustpeer.NewCert(t)
	}
	server := newServer(t, handler, cert, options...)
	return target{listen(t, server, carrier), cert}, server
}

func providers(overQUIC quic.Carrier) nnrp.ClientOption {
	return nnrp.WithProviders(append(nnrp.DefaultProviders(), nnrp.NewProvider(overQUIC), websocket.Provider())...)
}

func dial(t *testing.T, address string, options ...nnrp.ClientOption) (*nnrp.Client, error) {
	client, err := nnrp.Dial(bounded(t), address, append([]nnrp.ClientOption{providers(quic.Carrier{})}, options...)...)
	if err == nil {
		t.Cleanup(func() { client.Close() })
	}
	return client, err
}

func (s target) dial(t *testing.T, options ...nnrp.ClientOption) (*nnrp.Client, error) {
	return dial(t, s.locator, append([]nnrp.ClientOption{nnrp.WithTLS(s.cert.ClientConfig())}, options...)...)
}

func (s target) connect(t *testing.T, options ...nnrp.ClientOption) *nnrp.Client {
	t.Helper()
	client, err := s.dial(t, options...)
	require.NoError(t, err)
	return client
}

func open(t *testing.T, client *nnrp.Client, options ...nnrp.SessionOption) *nnrp.Session {
	t.Helper()
	session, err := client.OpenSession(bounded(t), options...)
	require.NoError(t, err)
	return session
}

func command(text string) nnrp.Request { return nnrp.RawRequest([]byte(text)) }

// noise is the body of the large cases. No two parts of it are alike, so a misplaced one shows.
var noise = sync.OnceValue(func() []byte {
	body := make([]byte, 32<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(body)
	return body
})

func echo(t *testing.T, session *nnrp.Session, size int) {
	t.Helper()
	result, err := session.Submit(bounded(t), nnrp.RawRequest(noise()[:size]))
	require.NoError(t, err)
	require.NoError(t, result.Err())
	require.True(t, bytes.Equal(noise()[:size], result.Body()), "the echo of %d bytes differs", size)
}

// hold starts an operation that the server will not end, and returns its id once it runs.
func hold(t *testing.T, session *nnrp.Session) uint64 {
	t.Helper()
	id, err := session.SubmitNoWait(bounded(t), command("hold"))
	require.NoError(t, err)
	for {
		event, err := session.NextEvent(bounded(t))
		require.NoError(t, err)
		if _, held := event.Partial(); held && event.OperationID() == id {
			return id
		}
	}
}
