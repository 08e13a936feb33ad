package websocket

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpproxy"
	"golang.org/x/net/proxy"

	"github.com/nnrpgo/nnrp-go/internal/wire"
)

// net/http cannot make these tunnels for us. It never gives out a bare one, and for ws:// it would ask the
// proxy to forward the upgrade, which few do. RFC 6455, section 4.1, has a tunnel for both schemes.

// proxyPorts has the default port for each scheme of proxy that net/http takes.
var proxyPorts = map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}

// proxyFor returns the proxy that the environment names for a host and port, or nil for none.
// It is [http.ProxyFromEnvironment], but that reads the environment only once in a process.
func proxyFor(address string, secure bool) (*url.URL, error) {
	// "localhost" is exempt only in lower case, and credentials are sent to it in any case without TLS.
	target := &url.URL{Scheme: "http", Host: strings.ToLower(address)}
	if secure {
		target.Scheme = "https"
	}
	return httpproxy.FromEnvironment().ProxyFunc()(target)
}

// dialThrough returns a tunnel to address. As in net/http, config is also the trust for an https:// proxy.
func dialThrough(ctx context.Context, via *url.URL, address string, config *tls.Config) (net.Conn, error) {
	defaultPort, known := proxyPorts[via.Scheme]
	if !known {
		return nil, fmt.Errorf("its scheme %q is not http, https, socks5 or socks5h", via.Scheme)
	}
	var proxyTLS *tls.Config
	if via.Scheme == "https" {
		proxyTLS = cmp.Or(config, &tls.Config{}).Clone()
		proxyTLS.ServerName = via.Hostname()
	}
	conn, err := wire.DialTCP(ctx, net.JoinHostPort(via.Hostname(), cmp.Or(via.Port(), defaultPort)), proxyTLS)
	if err != nil {
		return nil, err
	}
	ask := askByHTTP
	if strings.HasPrefix(via.Scheme, "socks5") {
		ask = askBySOCKS
	}
	err = negotiate(ctx, conn, func() error { return ask(conn, via, address) })
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// askByHTTP asks the proxy on conn for a tunnel to address: RFC 9110, section 9.3.6.
func askByHTTP(conn net.Conn, via *url.URL, address string) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Host: address}, Header: http.Header{}}
	if via.User != nil {
		password, _ := via.User.Password()
		credentials := base64.StdEncoding.EncodeToString([]byte(via.User.Username() + ":" + password))
		request.Header.Set("Proxy-Authorization", "Basic "+credentials)
	}
	if err := request.Write(conn); err != nil {
		return err
	}
	// The reader cannot read past the answer, since the server says nothing until it is spoken to.
	response, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, maxHandshakeBytes)), request)
	if err != nil {
		return unreadable("answer to CONNECT", err)
	}
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("it answered HTTP %s to CONNECT %s", statusOf(response), address)
	}
	return nil
}

// askBySOCKS does the same by SOCKS5. The proxy resolves the name, as it does for net/http.
func askBySOCKS(conn net.Conn, via *url.URL, address string) error {
	dialer, err := proxy.FromURL(via, dialled{conn})
	if err != nil {
		return err
	}
	_, err = dialer.Dial("tcp", address)
	return err
}

// dialled is a dialer that has its connection already.
type dialled struct{ conn net.Conn }

func (d dialled) Dial(string, string) (net.Conn, error) { return d.conn, nil }
