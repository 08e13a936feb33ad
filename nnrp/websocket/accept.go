package websocket

import (
	"bufio"
	"bytes"
	"fmt"
	"net"
	"net/http"

	"github.com/coder/websocket"
	"github.com/gobwas/ws"

	"github.com/nnrpgo/nnrp-go/nnrp"
)

// Handler serves NNRP on the WebSocket requests that an HTTP server gives it. Browsers may connect
// from pages of the request's own host, and from origins, which are as [Carrier.Origins].
//
// [http.Server.Shutdown] leaves these connections alone: end them with [nnrp.Server.Shutdown].
func Handler(server *nnrp.Server, origins ...string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, err := accept(w, r, origins, http.NewResponseController(w).Hijack)
		if err == nil { // else the answer says why
			_ = server.ServeConn(conn) // the server logs a peer's faults
		}
	})
}

type hijack func() (net.Conn, *bufio.ReadWriter, error)

func accept(w http.ResponseWriter, r *http.Request, origins []string, take hijack) (*conn, error) {
	u := &upgrader{ResponseWriter: w, take: take}
	unused, err := websocket.Accept(u, r, &websocket.AcceptOptions{OriginPatterns: origins})
	if err != nil {
		return nil, faultyUpgrade(err)
	}
	_ = unused.CloseNow()
	if r.TLS != nil {
		u.conn.tls = *r.TLS
	}
	return u.conn, nil
}

// upgrader keeps the connection that the library hijacks.
type upgrader struct {
	http.ResponseWriter
	take hijack
	conn *conn
}

// WriteHeader leaves the upgrade to Hijack, since some routers hold a header back until a body comes.
func (u *upgrader) WriteHeader(status int) {
	if status != http.StatusSwitchingProtocols {
		u.ResponseWriter.WriteHeader(status)
	}
}

func (u *upgrader) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	answer := responseHead(http.StatusSwitchingProtocols, u.Header())
	conn, buffered, err := u.take()
	if err != nil {
		return nil, nil, err
	}
	_, _ = conn.Write(answer) // the first read meets the same failure
	u.conn = newConn(conn, buffered.Reader, ws.StateServerSide)
	none := detached()
	return none, bufio.NewReadWriter(bufio.NewReader(none), bufio.NewWriter(none)), nil
}

func responseHead(status int, header http.Header) []byte {
	head := bytes.NewBufferString(fmt.Sprintf("HTTP/1.1 %d %s\r\n", status, http.StatusText(status)))
	_ = header.Write(head)
	return append(head.Bytes(), "\r\n"...)
}

// faultyUpgrade cuts the library's error to length, since it quotes the peer's headers whole.
func faultyUpgrade(err error) error { return violation(fmt.Sprintf("%.300s", err)) }
