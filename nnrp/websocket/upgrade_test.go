package websocket_test

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"testing"

	coder "github.com/coder/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/websocket"
)

func TestABadUpgradeRequestGetsItsStatus(t *testing.T) {
	server := newServer(t)
	const key = "dGhlIHNhbXBsZSBub25jZQ=="
	for _, host := range []string{listen(t, server, "ws"), serveHTTP(t, websocket.Handler(server))} {
		for name, c := range map[string]struct {
			spoil func(*http.Request)
			want  int
		}{
			"good":            {func(*http.Request) {}, 101},
			"through a proxy": {func(r *http.Request) { r.Header["Connection"] = []string{"keep-alive", "x, upgrade"} }, 101},
			"a plain GET":     {func(r *http.Request) { clear(r.Header) }, 426},
			"h2c":             {func(r *http.Request) { r.Header.Set("Upgrade", "h2c") }, 426},
			"a POST":          {func(r *http.Request) { r.Method = "POST" }, 405},
			"an old version":  {func(r *http.Request) { r.Header.Set("Sec-WebSocket-Version", "8") }, 400},
			"a short key":     {func(r *http.Request) { r.Header.Set("Sec-WebSocket-Key", "AAAA") }, 400},
			"two keys":        {func(r *http.Request) { r.Header.Add("Sec-WebSocket-Key", key) }, 400},
		} {
			request := &http.Request{Method: "GET", URL: &url.URL{Scheme: "http", Host: host}, Header: http.Header{
				"Connection": {"Upgrade"}, "Upgrade": {"WebSocket"}, "Sec-Websocket-Version": {"13"}, "Sec-Websocket-Key": {key},
			}}
			c.spoil(request)
			transport := new(http.Transport)
			response, err := transport.RoundTrip(request)
			require.NoError(t, err, name)
			assert.Equal(t, c.want, response.StatusCode, name)
			if c.want == 101 {
				assert.Equal(t, "s3pPLMBiTxaQ9kYGzzhZRbK+xOo=", response.Header.Get("Sec-WebSocket-Accept"), "as in RFC 6455")
			}
			response.Body.Close()
			transport.CloseIdleConnections()
		}
	}
}

// editedAnswer changes the headers of another library's answer to an upgrade.
type editedAnswer struct {
	http.ResponseWriter
	name, value string
}

func (a editedAnswer) Unwrap() http.ResponseWriter { return a.ResponseWriter }

func (a editedAnswer) WriteHeader(status int) {
	a.Header().Set(a.name, a.value)
	a.ResponseWriter.WriteHeader(status)
}

func TestTheAnswerToAnUpgradeIsChecked(t *testing.T) {
	carrier := websocket.Carrier{Header: http.Header{"Host": {"models.test"}, "Sec-Websocket-Protocol": {"a, b"}}}
	for _, c := range []struct{ name, value, want string }{
		{"Connection", "keep-alive, upgrade", ""},
		{"Sec-WebSocket-Protocol", "b", ""},
		{"Sec-WebSocket-Protocol", "c", "not offered"},
		{"Sec-WebSocket-Extensions", "permessage-deflate", "extension"},
		{"Sec-WebSocket-Accept", "s3pPLMBiTxaQ9kYGzzhZRbK+xOo=", "does not answer this request"},
		{"Upgrade", "h2c", "other than WebSocket"},
	} {
		host := serveHTTP(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			assert.Equal(t, "models.test", r.Host)
			if ws, err := coder.Accept(editedAnswer{w, c.name, c.value}, r, nil); assert.NoError(t, err) {
				_ = ws.CloseNow()
			}
		}))
		conn, err := carrier.Dial(t.Context(), &url.URL{Scheme: "ws", Host: host}, nil)
		if c.want == "" {
			require.NoError(t, err)
			conn.Close()
		} else {
			assert.ErrorIs(t, err, nnrp.ErrProtocol)
			assert.ErrorContains(t, err, c.want)
		}
	}
	assert.Len(t, carrier.Header, 2, "the user's header is left alone")
}

func TestHandlerPassesOnWhatMiddlewareAdded(t *testing.T) {
	type userKey struct{}
	server := nnrp.NewServer(nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
		user, _ := ctx.Value(userKey{}).(string)
		return op.Reply(ctx, []byte(user))
	}))
	defer server.Close()
	host := serveHTTP(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithCancel(context.WithValue(r.Context(), userKey{}, "ada"))
		cancel() // as a middleware's time limit would
		w.Header().Set("X-Request-Id", "7")
		websocket.Handler(server).ServeHTTP(w, r.WithContext(ctx))
	}))
	ws, response, err := coder.Dial(t.Context(), "ws://"+host, nil)
	require.NoError(t, err)
	_ = ws.CloseNow()
	assert.Equal(t, "7", response.Header.Get("X-Request-Id"))

	client, err := dial(t, "ws://"+host)
	require.NoError(t, err)
	session, err := client.OpenSession(t.Context())
	require.NoError(t, err)
	result, err := session.Submit(t.Context(), nnrp.RawRequest(nil))
	require.NoError(t, err)
	assert.NoError(t, result.Err())
	assert.Equal(t, "ada", string(result.Body()))
}

// meteredListener wraps its sockets by embedding them, which exposes their fast paths.
type meteredListener struct {
	net.Listener
	read, written atomic.Int64
}

type meteredSocket struct {
	*net.TCPConn
	meter *meteredListener
}

func (l *meteredListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return meteredSocket{conn.(*net.TCPConn), l}, nil
}

func (s meteredSocket) Read(b []byte) (int, error) {
	n, err := s.TCPConn.Read(b)
	s.meter.read.Add(int64(n))
	return n, err
}

func (s meteredSocket) Write(b []byte) (int, error) {
	s.meter.written.Add(int64(len(b)))
	return s.TCPConn.Write(b)
}

func TestNoByteBypassesAWrappedSocket(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	meter, site := &meteredListener{Listener: listener}, &http.Server{Handler: websocket.Handler(newServer(t))}
	go site.Serve(meter) //nolint:errcheck // it ends with the site
	defer site.Close()
	client, err := dial(t, "ws://"+listener.Addr().String())
	require.NoError(t, err)
	session, err := client.OpenSession(t.Context())
	require.NoError(t, err)
	body := make([]byte, 1<<20)
	result, err := session.Submit(t.Context(), nnrp.RawRequest(body))
	require.NoError(t, err)
	require.Len(t, result.Body(), len(body))
	assert.Greater(t, meter.read.Load(), int64(len(body)))
	assert.Greater(t, meter.written.Load(), int64(len(body)))
}
