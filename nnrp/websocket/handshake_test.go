package websocket_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"syscall"
	"testing"
	"time"

	coder "github.com/coder/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/internal/syserr"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/websocket"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
	"github.com/nnrpgo/nnrp-go/tests/script"
)

func newServer(t *testing.T, options ...nnrp.ServerOption) *nnrp.Server {
	server := nnrp.NewServer(script.Handler, append([]nnrp.ServerOption{
		nnrp.WithCarriers(websocket.Carrier{Origins: []string{"*.example.com"}}), nnrp.WithLogger(slog.New(slog.DiscardHandler)),
	}, options...)...)
	t.Cleanup(func() { server.Close() })
	return server
}

// listen returns the host and port that it bound.
func listen(t *testing.T, server *nnrp.Server, scheme string) string {
	bound, err := server.Listen(scheme + "://127.0.0.1:0")
	require.NoError(t, err)
	return strings.TrimPrefix(bound[0], scheme+"://")
}

func serveHTTP(t *testing.T, handler http.Handler) string {
	site := httptest.NewServer(handler)
	t.Cleanup(site.Close)
	return site.Listener.Addr().String()
}

func dial(t *testing.T, address string, options ...nnrp.ClientOption) (*nnrp.Client, error) {
	client, err := nnrp.Dial(t.Context(), address, append([]nnrp.ClientOption{nnrp.WithProviders(append(nnrp.DefaultProviders(), websocket.Provider())...)}, options...)...)
	if err == nil {
		t.Cleanup(func() { client.Close() })
	}
	return client, err
}

func TestMixUpsAreNamed(t *testing.T) {
	cert := rustpeer.NewCert(t)
	server := newServer(t, nnrp.WithTLS(cert.ServerConfig()))
	for _, c := range []struct{ client, port, want string }{
		{"ws", "wss", "Use a wss:// address"},
		{"ws", "nnrp", "This port speaks NNRP, not HTTP or WebSocket"},
		{"ws", "nnrps", "This port speaks NNRP, not HTTP or WebSocket"},
		{"wss", "ws", "the peer speaks HTTP without TLS"},
		{"wss", "nnrp", "the peer speaks NNRP without WebSocket"},
		{"wss", "nnrps", "This port speaks NNRP, not HTTP or WebSocket"},
		{"nnrp", "ws", "use a ws:// address"},
		{"nnrp", "wss", "use a ws:// address"},
		{"nnrps", "ws", "use a ws:// address"},
		{"nnrps", "wss", "use a ws:// address"},
	} {
		trust := cert.ClientConfig()
		if c.client == "ws" || c.client == "nnrp" {
			trust = nil
		}
		_, err := dial(t, c.client+"://"+listen(t, server, c.port), nnrp.WithTLS(trust))
		assert.ErrorContains(t, err, c.want, "%s to %s", c.client, c.port)
	}
}

func TestForeignOriginsAreRefused(t *testing.T) {
	server := newServer(t)
	listening, mounted := listen(t, server, "ws"), serveHTTP(t, websocket.Handler(server, "*.example.com"))
	status := func(address, host, origin string) int {
		ws, response, err := coder.Dial(t.Context(), "ws://"+address, &coder.DialOptions{Host: host, HTTPHeader: http.Header{"Origin": {origin}}})
		require.NotNil(t, response, err)
		if err == nil {
			_ = ws.CloseNow()
		}
		return response.StatusCode
	}
	for _, address := range []string{listening, mounted} {
		for origin, want := range map[string]int{
			"http://" + address: 101, "https://app.example.com": 101, "https://example.org": 403, "null": 403,
		} {
			assert.Equal(t, want, status(address, "", origin), origin)
		}
	}
	assert.Equal(t, 403, status(serveHTTP(t, websocket.Handler(server)), "", "https://app.example.com"))
	assert.Equal(t, 403, status(listening, "example.org", "http://example.org"), "a name that was pointed at the port")
}

func TestRedirectsAreNotFollowed(t *testing.T) {
	elsewhere := serveHTTP(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") }))
	site := httptest.NewTLSServer(http.RedirectHandler("http://"+elsewhere+"/there?key=secret", http.StatusFound))
	defer site.Close()
	_, err := dial(t, "wss://"+site.Listener.Addr().String()+"/?key=secret", nnrp.WithRootCertificate(site.Certificate()))
	require.ErrorContains(t, err, fmt.Sprintf(`302 Found with a redirect to "http://%s/there"`, elsewhere))
	assert.NotContains(t, err.Error(), "secret")
}

func TestRequestArrivesAsGivenAndRefusalIsQuoted(t *testing.T) {
	host := serveHTTP(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "Bearer token", r.Header.Get("Authorization"))
		assert.Equal(t, "/a%2Fb?key=secret", r.RequestURI)
		for _, name := range []string{"Origin", "Sec-WebSocket-Protocol", "Sec-WebSocket-Extensions"} {
			assert.Empty(t, r.Header.Get(name))
		}
		http.Error(w, "no\nentry to "+r.RequestURI, http.StatusUnauthorized)
	}))
	carrier := websocket.Carrier{Header: http.Header{"Authorization": {"Bearer token"}}}
	_, err := dial(t, "ws://"+host+"/a%2Fb?key=secret", nnrp.WithProviders(nnrp.NewProvider(carrier)))
	require.ErrorContains(t, err, `401 Unauthorized, not with a WebSocket upgrade: "no\nentry to /a%2Fb"`)
	assert.NotContains(t, err.Error(), "secret")
}

func TestHangUpInvitesARedialAndSilenceEndsWithTheContext(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	locator := &url.URL{Scheme: "ws", Host: listener.Addr().String(), RawQuery: "key=secret"}
	go func() {
		if conn, err := listener.Accept(); err == nil {
			conn.Close()
		}
	}()
	_, err = websocket.Carrier{}.Dial(t.Context(), locator, nil)
	require.True(t, errors.Is(err, io.EOF) || syserr.Is(err, syscall.ECONNRESET), err)
	assert.NotContains(t, err.Error(), "secret")

	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err = websocket.Carrier{}.Dial(ctx, locator, nil)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestSilentClientHoldsUpNobodyAndIsDropped(t *testing.T) {
	t.Parallel()
	cert := rustpeer.NewCert(t)
	host := listen(t, newServer(t, nnrp.WithTLS(cert.ServerConfig()), nnrp.WithLimits(nnrp.Limits{HandshakeTimeout: 2 * time.Second})), "wss")
	silent, err := net.Dial("tcp", host)
	require.NoError(t, err)
	defer silent.Close()
	dropped := make(chan error, 1)
	go func() {
		_, err := silent.Read(make([]byte, 1))
		dropped <- err
	}()
	_, err = dial(t, "wss://"+host, nnrp.WithTLS(cert.ClientConfig()))
	require.NoError(t, err)
	assert.Empty(t, dropped)
	assert.ErrorIs(t, <-dropped, io.EOF)
}

func TestClientIsToldOfATextMessage(t *testing.T) {
	ws, _, err := coder.Dial(t.Context(), "ws://"+listen(t, newServer(t), "ws"), nil)
	require.NoError(t, err)
	t.Cleanup(func() { _ = ws.CloseNow() })
	require.NoError(t, ws.Write(t.Context(), coder.MessageText, []byte("hello")))
	_, answer, err := ws.Read(t.Context())
	require.NoError(t, err)
	assert.Contains(t, string(answer), "NNRP takes only binary ones")
}

func TestHandlerOutlastsHTTPTimeoutsAndKnowsTheTLSState(t *testing.T) {
	peers := make(chan nnrp.Peer, 1)
	site := httptest.NewUnstartedServer(websocket.Handler(newServer(t, nnrp.WithAccept(func(_ context.Context, s *nnrp.ServerSession) error {
		peers <- s.Peer()
		return nil
	}))))
	site.EnableHTTP2, site.TLS = true, rustpeer.NewCert(t).ServerConfig()
	site.TLS.NextProtos = []string{"h2", "http/1.1"}
	site.Config.ReadTimeout, site.Config.WriteTimeout = time.Second, time.Second
	site.StartTLS()
	t.Cleanup(site.Close)
	t.Parallel()

	client, err := dial(t, "wss://"+site.Listener.Addr().String(), nnrp.WithRootCertificate(site.Certificate()))
	require.NoError(t, err)
	session, err := client.OpenSession(t.Context())
	require.NoError(t, err)
	peer := <-peers
	assert.Equal(t, gen.TransportWebSocket, peer.Transport)
	assert.NotNil(t, peer.TLS)
	result, err := session.Submit(t.Context(), nnrp.RawRequest([]byte("words 1200ms slow")))
	require.NoError(t, err)
	assert.NoError(t, result.Err())
}
