package websocket_test

import (
	"context"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/websocket"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

// Only the proxies know this name. They take it to mean the test's server.
const hiddenHost = "model.invalid"

var proxyUser = url.UserPassword("ann", "p@ss:w0rd")

// setProxies leaves only the variables given, as NAME=value, whatever the machine has.
func setProxies(t *testing.T, variables ...string) {
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "REQUEST_METHOD"} {
		t.Setenv(name, "")
		t.Setenv(strings.ToLower(name), "")
	}
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

// splice joins near to the server until either hangs up.
func splice(t *testing.T, near net.Conn, server string) {
	defer near.Close()
	far, err := net.Dial("tcp", server)
	if !assert.NoError(t, err) {
		return
	}
	go func() {
		defer far.Close()
		_, _ = io.Copy(far, near)
	}()
	_, _ = io.Copy(near, far)
}

// connectProxy wants proxyUser, and opens a tunnel from the address wanted to the server.
func connectProxy(t *testing.T, wanted, server string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "CONNECT "+wanted, r.Method+" "+r.RequestURI)
		assert.Empty(t, r.Header.Get("Authorization"), "that is for the server")
		r.Header.Set("Authorization", r.Header.Get("Proxy-Authorization"))
		name, password, _ := r.BasicAuth()
		if url.UserPassword(name, password).String() != proxyUser.String() {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		near, _, err := http.NewResponseController(w).Hijack()
		if assert.NoError(t, err) {
			_, _ = io.WriteString(near, "HTTP/1.1 200 Connection established\r\n\r\n")
			splice(t, near, server)
		}
	}
}

// socksProxy wants proxyUser, and opens one tunnel from port 443 of hiddenHost to the server: RFCs 1928 and 1929.
func socksProxy(t *testing.T, server string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		near, err := listener.Accept()
		if err != nil {
			return
		}
		for _, step := range []struct{ want, answer string }{
			{"\x05\x02\x00\x02", "\x05\x02"},
			{"\x01\x03ann\x09p@ss:w0rd", "\x01\x00"},
			{"\x05\x01\x00\x03\x0d" + hiddenHost + "\x01\xbb", "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00"},
		} {
			got := make([]byte, len(step.want))
			_, _ = io.ReadFull(near, got)
			assert.Equal(t, step.want, string(got))
			_, _ = io.WriteString(near, step.answer)
		}
		splice(t, near, server)
	}()
	return listener.Addr().String()
}

func proxyURL(scheme, host string) string {
	return (&url.URL{Scheme: scheme, User: proxyUser, Host: host}).String()
}

func requireAnswers(t *testing.T, address string, options ...nnrp.ClientOption) {
	carrier := websocket.Carrier{Header: http.Header{"Authorization": {"Bearer token"}}}
	client, err := dial(t, address, append(options, nnrp.WithProviders(nnrp.NewProvider(carrier)))...)
	require.NoError(t, err)
	session, err := client.OpenSession(t.Context())
	require.NoError(t, err)
	result, err := session.Submit(t.Context(), nnrp.RawRequest([]byte("ping")))
	require.NoError(t, err)
	assert.Equal(t, "ping", string(result.Body()))
}

func TestEveryKindOfProxyCarriesACall(t *testing.T) {
	cert := rustpeer.NewCert(t)
	server := newServer(t, nnrp.WithTLS(cert.ServerConfig()))
	plain, secure := listen(t, server, "ws"), listen(t, server, "wss")
	secureProxy := httptest.NewTLSServer(connectProxy(t, hiddenHost+":443", secure))
	t.Cleanup(secureProxy.Close)
	trust := cert.ClientConfig()
	trust.ServerName = "localhost"
	trust.RootCAs.AddCert(secureProxy.Certificate())

	for scheme, host := range map[string]string{
		"http":    serveHTTP(t, connectProxy(t, hiddenHost+":443", secure)),
		"https":   secureProxy.Listener.Addr().String(),
		"socks5":  socksProxy(t, secure),
		"socks5h": socksProxy(t, secure),
	} {
		t.Run("wss through "+scheme, func(t *testing.T) {
			setProxies(t, "HTTPS_PROXY="+proxyURL(scheme, host))
			requireAnswers(t, "wss://"+hiddenHost+"/nnrp", nnrp.WithTLS(trust))
		})
	}
	t.Run("ws through http", func(t *testing.T) {
		setProxies(t, "http_proxy="+proxyURL("http", serveHTTP(t, connectProxy(t, hiddenHost+":80", plain))))
		requireAnswers(t, "ws://"+hiddenHost)
	})
}

func TestTheServerBehindAProxyIsVerifiedAndTheSocketStaysInReach(t *testing.T) {
	cert := rustpeer.NewCert(t)
	secure := listen(t, newServer(t, nnrp.WithTLS(cert.ServerConfig())), "wss")
	locator := &url.URL{Scheme: "wss", Host: hiddenHost}
	setProxies(t, "HTTPS_PROXY="+proxyURL("http", serveHTTP(t, connectProxy(t, hiddenHost+":443", secure))))

	trust := cert.ClientConfig()
	trust.ServerName = hiddenHost
	_, err := websocket.Carrier{}.Dial(t.Context(), locator, trust)
	assert.ErrorAs(t, err, new(x509.HostnameError))

	trust.ServerName = "localhost"
	conn, err := websocket.Carrier{}.Dial(t.Context(), locator, trust)
	require.NoError(t, err)
	defer conn.Close()
	assert.IsType(t, &net.TCPConn{}, wire.UnderTLS(conn.(wire.Framed).FramedConn()))
}

func TestAProxysFailureNamesItAndNotItsPassword(t *testing.T) {
	strict := serveHTTP(t, connectProxy(t, hiddenHost+":80", ""))
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer silent.Close()
	for _, c := range []struct {
		scheme, host, want string
		patience           time.Duration
	}{
		{"http", strict, "it answered HTTP 407 Proxy Authentication Required to CONNECT model.invalid:80", time.Minute},
		{"https", strict, "does not look like a TLS handshake", time.Minute},
		{"socks4", strict, `its scheme "socks4" is not`, time.Minute},
		{"http", silent.Addr().String(), "", 50 * time.Millisecond},
		{"socks5", silent.Addr().String(), "", 50 * time.Millisecond},
	} {
		setProxies(t, "HTTP_PROXY="+c.scheme+"://ann:secret@"+c.host)
		ctx, cancel := context.WithTimeout(t.Context(), c.patience)
		defer cancel()
		_, err := websocket.Carrier{}.Dial(ctx, &url.URL{Scheme: "ws", Host: hiddenHost}, nil)
		require.ErrorContains(t, err, "the proxy "+c.host+": ")
		assert.ErrorContains(t, err, c.want)
		assert.Equal(t, c.want == "", errors.Is(err, context.DeadlineExceeded), err)
		assert.NotContains(t, err.Error(), "secret")
	}
}

func TestWhichAddressesGoThroughAProxy(t *testing.T) {
	setProxies(t, "HTTP_PROXY=plain.invalid:1", "HTTPS_PROXY=secure.invalid:2", "NO_PROXY=.inside.invalid,10.0.0.0/8,port.invalid:8443")
	for address, proxied := range map[string]bool{
		"model.invalid:443": true, "192.0.2.1:443": true, "port.invalid:443": true,
		"gpu.inside.invalid:443": false, "10.1.2.3:443": false, "port.invalid:8443": false,
		"localhost:80": false, "LocalHost:80": false, "127.0.0.2:80": false, "[::1]:80": false, "[::1%lo]:80": false, "[::ffff:127.0.0.1]:80": false,
	} {
		for secure, want := range map[bool]string{false: "http://plain.invalid:1", true: "http://secure.invalid:2"} {
			via, err := websocket.ProxyFor(address, secure)
			require.NoError(t, err)
			if proxied {
				assert.Equal(t, want, via.String(), address)
			} else {
				assert.Nil(t, via, address)
			}
		}
	}
}
