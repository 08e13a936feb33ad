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

	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Dial implements [nnrp.Carrier]. It follows no redirect, and uses no HTTP proxy.
func (c Carrier) Dial(ctx context.Context, locator *url.URL, config *tls.Config) (net.Conn, error) {
	if (locator.Scheme == "wss") != (config != nil) {
		return nil, errors.New("wss:// needs a TLS configuration, and ws:// takes none")
	}
	address, config := tcpAddress(locator, config)
	tcp, err := wire.DialTCP(ctx, address, config)
	if record, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return nil, wrongProtocol(record.RecordHeader[:])
	} else if err != nil {
		return nil, explainHangUp(err)
	}
	stop := context.AfterFunc(ctx, func() { tcp.Close() })
	conn, err := c.upgrade(tcp, locator)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		tcp.Close()
		return nil, err
	}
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
	conn := newConn(tcp, reader, ws.StateClientSide)
	if secured, ok := tcp.(*tls.Conn); ok {
		conn.tls = secured.ConnectionState()
	}
	return conn, nil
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
	status := strings.TrimSpace(fmt.Sprint(response.StatusCode, " ", http.StatusText(response.StatusCode)))
	if target, _, _ := strings.Cut(response.Header.Get("Location"), "?"); target != "" {
		return fmt.Errorf("the server answered HTTP %s with a redirect to %.200q, which is not followed", status, target)
	}
	const maxShown = 200
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxShown))
	text, _, _ := strings.Cut(string(body), "?") // an error page may repeat the query
	return fmt.Errorf("the server answered HTTP %s, not with a WebSocket upgrade: %q", status, strings.TrimSpace(text))
}

func explainHangUp(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
		return fmt.Errorf("the peer hung up on the WebSocket handshake, as one on a port for another scheme would: %w", err)
	}
	return err
}
