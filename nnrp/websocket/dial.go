package websocket

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strings"
	"syscall"

	"github.com/gobwas/ws"
	"golang.org/x/net/http/httpguts"

	"github.com/nnrpgo/nnrp-go/internal/route"
	"github.com/nnrpgo/nnrp-go/internal/syserr"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Dial implements [nnrp.Carrier]. It follows no redirect. Like net/http, it goes through the proxy that
// HTTPS_PROXY names for wss:// or HTTP_PROXY for ws://, unless the host is loopback or in NO_PROXY.
func (c Carrier) Dial(ctx context.Context, locator *url.URL, config *tls.Config) (net.Conn, error) {
	if (locator.Scheme == "wss") != (config != nil) {
		return nil, errors.New("wss:// needs a TLS configuration, and ws:// takes none")
	}
	address, config := tcpAddress(locator, config)
	stream, err := dialStream(ctx, address, config)
	if err != nil {
		return nil, err
	}
	var upgraded *conn
	err = negotiate(ctx, stream, func() (err error) {
		upgraded, err = c.secureAndUpgrade(ctx, stream, locator, config)
		return err
	})
	if err != nil {
		return nil, err
	}
	return upgraded, nil
}

// dialStream returns a TCP connection to address, or a proxy's tunnel to it.
func dialStream(ctx context.Context, address string, config *tls.Config) (net.Conn, error) {
	via, err := proxyFor(address, config != nil)
	if err != nil {
		return nil, err
	}
	if via == nil {
		return wire.DialTCP(ctx, address, nil)
	}
	tunnel, err := dialThrough(ctx, via, address, config)
	if err != nil {
		return nil, fmt.Errorf("the proxy %s: %w", via.Host, err)
	}
	return tunnel, nil
}

// negotiate runs talk, which uses stream. It closes stream if talk fails, or to end it when ctx does.
func negotiate(ctx context.Context, stream net.Conn, talk func() error) error {
	socket := wire.UnderTLS(stream) // TLS would wait to send its own close
	stop := context.AfterFunc(ctx, func() { socket.Close() })
	err := talk()
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		socket.Close()
	}
	return err
}

// secureAndUpgrade does the client's side of the TLS handshake, unless config is nil, and then of WebSocket's.
func (c Carrier) secureAndUpgrade(ctx context.Context, stream net.Conn, locator *url.URL, config *tls.Config) (*conn, error) {
	if config == nil {
		return c.upgrade(stream, locator)
	}
	secured := tls.Client(stream, config)
	err := secured.HandshakeContext(ctx)
	if record, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return nil, wrongProtocol(record.RecordHeader[:])
	} else if err != nil {
		return nil, explainHangUp(err)
	}
	conn, err := c.upgrade(secured, locator)
	if err != nil {
		return nil, err
	}
	conn.tls = secured.ConnectionState()
	return conn, nil
}

// upgrade does the client's side of the handshake on tcp.
func (c Carrier) upgrade(tcp net.Conn, locator *url.URL) (*conn, error) {
	request := c.request(locator)
	var head bytes.Buffer
	if err := request.Write(&head); err != nil {
		return nil, err
	}
	_, _ = head.WriteTo(tcp) // a peer that hangs up on the write may have said why, so the read decides
	reader := bufio.NewReader(io.LimitReader(tcp, maxHandshakeBytes))
	start, err := reader.Peek(len(gen.Magic))
	if err != nil {
		return nil, explainHangUp(err)
	}
	if !wire.LooksLikeHTTP(start) {
		return nil, wrongProtocol(start)
	}
	response, err := http.ReadResponse(reader, request)
	if err != nil {
		return nil, unreadable("answer to the upgrade", err)
	}
	if response.StatusCode != http.StatusSwitchingProtocols {
		defer breakAfter(tcp, wire.CloseGrace)()
		return nil, refusal(response)
	}
	if err := checkAnswer(request.Header, response.Header); err != nil {
		return nil, err
	}
	return newConn(tcp, reader, ws.StateClientSide), nil
}

func (c Carrier) request(locator *url.URL) *http.Request {
	header := http.Header{}
	maps.Copy(header, c.Header)
	var nonce [16]byte
	rand.Read(nonce[:])
	setUpgrade(header)
	header.Set(versionHeader, version)
	header.Set(keyHeader, base64.StdEncoding.EncodeToString(nonce[:]))
	return &http.Request{Method: http.MethodGet, URL: locator, Host: header.Get("Host"), Header: header}
}

// checkAnswer holds the headers of a 101 to RFC 6455, section 4.1.
func checkAnswer(request, answer http.Header) error {
	switch protocol := answer.Get(protocolHeader); {
	case !hasUpgrade(answer):
		return violation("the server switched to a protocol other than WebSocket")
	case answer.Get(acceptHeader) != acceptKey(request.Get(keyHeader)):
		return violation("the server's " + acceptHeader + " does not answer this request")
	case answer.Get(extensionsHeader) != "":
		return violation("the server chose a WebSocket extension, and this end has none")
	case protocol != "" && !httpguts.HeaderValuesContainsToken(request.Values(protocolHeader), protocol):
		return violation("the server chose a WebSocket subprotocol that was not offered")
	}
	return nil
}

// refusal describes an answer other than an upgrade, leaving out any query, which may hold a key.
func refusal(response *http.Response) error {
	status := statusOf(response)
	if target, _, _ := strings.Cut(response.Header.Get("Location"), "?"); target != "" {
		return fmt.Errorf("the server answered HTTP %s with a redirect to %.200q, which is not followed", status, target)
	}
	const maxShown = 200
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxShown))
	text, _, _ := strings.Cut(string(body), "?") // an error page may repeat the query
	err := fmt.Errorf("the server answered HTTP %s, not with a WebSocket upgrade: %q", status, strings.TrimSpace(text))
	if response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden {
		return route.Final(err)
	}
	return err
}

// statusOf gives the standard words for a status, and not the peer's.
func statusOf(response *http.Response) string {
	return strings.TrimSpace(fmt.Sprint(response.StatusCode, " ", http.StatusText(response.StatusCode)))
}

func explainHangUp(err error) error {
	if errors.Is(err, io.EOF) || syserr.Is(err, syscall.ECONNRESET) {
		return fmt.Errorf("the peer hung up on the WebSocket handshake, as one on a port for another scheme would: %w", err)
	}
	return err
}
