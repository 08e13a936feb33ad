package websocket

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"syscall"

	"github.com/coder/websocket"
	"github.com/gobwas/ws"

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
		return nil, mixUp(record.RecordHeader[:])
	} else if err != nil {
		return nil, explainHangUp(err)
	}
	keep := context.AfterFunc(ctx, func() { tcp.Close() })
	conn, err := c.upgrade(ctx, tcp, locator)
	if !keep() {
		err = ctx.Err()
	}
	if err != nil {
		tcp.Close()
		return nil, err
	}
	return conn, nil
}

func (c Carrier) upgrade(ctx context.Context, tcp net.Conn, locator *url.URL) (*conn, error) {
	exchange := &exchange{conn: tcp}
	unused, _, err := websocket.Dial(ctx, locator.String(), &websocket.DialOptions{
		HTTPClient: &http.Client{Transport: exchange}, HTTPHeader: c.Header, Host: c.Header.Get("Host"),
	})
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return nil, failed.Err // without the URL, whose query may hold a key
	} else if err != nil {
		return nil, faultyUpgrade(err)
	}
	_ = unused.CloseNow()
	conn := exchange.upgraded
	if secured, ok := tcp.(*tls.Conn); ok {
		conn.tls = secured.ConnectionState()
	}
	return conn, nil
}

// exchange sends the upgrade request on a connection of ours. Any answer but an upgrade is an error.
type exchange struct {
	conn     net.Conn
	upgraded *conn
}

func (e *exchange) RoundTrip(request *http.Request) (*http.Response, error) {
	// A peer that hangs up on the write may have said why, so the read has the last word.
	if err := request.Write(e.conn); err != nil && !isNetwork(err) {
		return nil, err
	}
	reader := bufio.NewReader(io.LimitReader(e.conn, maxHandshakeBytes))
	start, err := reader.Peek(len(gen.Magic))
	if err != nil {
		return nil, explainHangUp(err)
	}
	if !wire.LooksLikeHTTP(start) {
		return nil, mixUp(start)
	}
	response, err := http.ReadResponse(reader, request)
	if err != nil {
		return nil, unreadable("answer to the upgrade", err)
	}
	if response.StatusCode != http.StatusSwitchingProtocols {
		return nil, e.refusal(response)
	}
	e.upgraded = newConn(e.conn, reader, ws.StateClientSide)
	response.Body = detached()
	return response, nil
}

func (e *exchange) refusal(response *http.Response) error {
	status := strings.TrimSpace(fmt.Sprint(response.StatusCode, " ", http.StatusText(response.StatusCode)))
	if target, _, _ := strings.Cut(response.Header.Get("Location"), "?"); target != "" {
		return fmt.Errorf("the server answered HTTP %s with a redirect to %.200q, which is not followed", status, target)
	}
	defer limitClose(e.conn)()
	const maxShown = 200
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxShown))
	text, _, _ := strings.Cut(string(body), "?") // an error page may repeat the query
	return fmt.Errorf("the server answered HTTP %s, not with a WebSocket upgrade: %q", status, strings.TrimSpace(text))
}

func isNetwork(err error) bool {
	_, failed := errors.AsType[*net.OpError](err)
	return failed || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

// unreadable leaves out the parser's own error, which repeats the peer's text at any length.
func unreadable(what string, err error) error {
	if isNetwork(err) {
		return fmt.Errorf("reading the %s: %w", what, err)
	}
	return violation("the " + what + " is not valid HTTP")
}

func explainHangUp(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
		return fmt.Errorf("the peer hung up on the WebSocket handshake, as one on a port for another scheme would: %w", err)
	}
	return err
}

// mixUp names what a peer speaks, given the first bytes that were not what this end expected.
func mixUp(start []byte) error {
	switch {
	case wire.HasMagic(start):
		return violation("the peer speaks NNRP without WebSocket: use nnrp:// or nnrps:// on both ends, or ws:// or wss:// on both")
	case wire.LooksLikeTLS(start):
		return violation("the peer speaks TLS and this end does not: use wss:// on both ends or on neither")
	case wire.LooksLikeHTTP(start):
		return violation("the peer speaks HTTP without TLS and this end uses it: use wss:// on both ends or on neither")
	}
	return violation(fmt.Sprintf("the peer began with %q, and does not speak WebSocket", start))
}
