// Package nnrptest runs NNRP clients and servers in memory, for tests.
//
// [NewSession] gives a session on a handler in one line. A [Link] between the two ends takes
// faults, a [Network] holds a fleet of servers, and a [Peer] plays either end packet by packet.
// Nothing here touches a socket, so all of it works under [testing/synctest]. What a function
// starts, it stops when the test ends.
package nnrptest

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/url"
	"sync"
	"testing"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Endpoint is an address to connect to through a [Provider].
const Endpoint = "nnrp://nnrptest"

// NewSession starts a server that runs handler, connects a client and opens a session.
func NewSession(t testing.TB, handler nnrp.Handler, options ...nnrp.SessionOption) *nnrp.Session {
	t.Helper()
	session, _ := NewServer(t, handler).Session(nnrp.WithSessionDefaults(options...))
	return session
}

// Server is an [nnrp.Server] that is reached in memory.
type Server struct {
	*nnrp.Server
	t testing.TB
}

// NewServer starts a server. It logs to the test's output, unless given [nnrp.WithLogger].
func NewServer(t testing.TB, handler nnrp.Handler, options ...nnrp.ServerOption) *Server {
	output := &testOutput{to: t.Output()}
	log := nnrp.WithLogger(slog.New(slog.NewTextHandler(output, nil)))
	s := &Server{Server: nnrp.NewServer(handler, append([]nnrp.ServerOption{log}, options...)...), t: t}
	t.Cleanup(func() {
		s.Close()
		output.stop()
	})
	return s
}

// Accept serves link in the background.
func (s *Server) Accept(link *Link) {
	go s.ServeConn(link.Server) //nolint:errcheck // the client learns why its link ended
}

// Connect returns a new client of the server, and the link between them.
func (s *Server) Connect(options ...nnrp.ClientOption) (*nnrp.Client, *Link) {
	s.t.Helper()
	return connect(s.t, s.Accept, options)
}

// Session is Connect, followed by the opening of a session. Its options go in [nnrp.WithSessionDefaults].
func (s *Server) Session(options ...nnrp.ClientOption) (*nnrp.Session, *Link) {
	s.t.Helper()
	client, link := s.Connect(options...)
	return open(s.t, client), link
}

func connect(t testing.TB, accept func(*Link), options []nnrp.ClientOption) (*nnrp.Client, *Link) {
	t.Helper()
	var link *Link
	inMemory := nnrp.WithProviders(Provider(func(l *Link) {
		link = l
		accept(l)
	}))
	client, err := nnrp.Connect(t.Context(), Endpoint, append([]nnrp.ClientOption{inMemory}, options...)...)
	must(t, err)
	// Close would wait for acks, which a stalled link never brings.
	t.Cleanup(func() { _ = client.Detach() })
	return client, link
}

func open(t testing.TB, client *nnrp.Client) *nnrp.Session {
	t.Helper()
	session, err := client.OpenSession(t.Context())
	must(t, err)
	return session
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("nnrptest: %v", err)
	}
}

// Provider is for code that connects by itself, to any nnrp:// endpoint. Each dial makes a link and
// gives it to accept, such as [Server.Accept], which must not block. It stands in for TCP.
func Provider(accept func(*Link)) nnrp.Provider {
	return nnrp.NewProvider(carrier(func(context.Context, *url.URL) (*Link, error) {
		link := NewLink()
		accept(link)
		return link, nil
	}))
}

// carrier is a way to make links, as an [nnrp.Carrier].
type carrier func(ctx context.Context, locator *url.URL) (*Link, error)

func (carrier) Transport() gen.TransportID { return gen.TransportTCP }

// Local lets credentials travel without TLS, since the bytes never leave the process.
func (carrier) Local() bool { return true }

func (dial carrier) Dial(ctx context.Context, locator *url.URL, config *tls.Config) (net.Conn, error) {
	if config != nil {
		return nil, errors.New("an in-memory link has no TLS: use an nnrp:// endpoint")
	}
	link, err := dial(ctx, locator)
	if err != nil {
		return nil, err
	}
	return link.Client, nil
}

// testOutput drops what a handler logs after its test has ended, when writing would panic.
type testOutput struct {
	mu sync.Mutex
	to io.Writer
}

func (o *testOutput) Write(line []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.to.Write(line)
}

func (o *testOutput) stop() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.to = io.Discard
}
