package websocket

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/gobwas/ws"

	"github.com/nnrpgo/nnrp-go/internal/wire"
)

// linger bounds Close. The system goes on sending what was written after that, as it does for plain TCP.
const linger = 250 * time.Millisecond

// closeError is a reason to end the connection that has a close code of its own: RFC 6455, section 7.4.1.
type closeError struct {
	error
	code ws.StatusCode
}

func (e closeError) Unwrap() error { return e.error }

// closeCodeFor is what the peer is told once reading has ended with err.
func closeCodeFor(err error) ws.StatusCode {
	if coded, ok := errors.AsType[closeError](err); ok {
		return coded.code
	} else if errors.Is(err, io.EOF) {
		return ws.StatusNormalClosure
	}
	return ws.StatusProtocolError
}

// readClose returns the error with which a close frame ends the stream. It is io.EOF itself for an orderly
// close, such as Rust's, which has no code. Any other valid code is reported, and later echoed.
func readClose(payload []byte) error {
	if len(payload) == 0 {
		return io.EOF
	}
	code, reason := ws.ParseCloseFrameData(payload)
	switch err := ws.CheckCloseFrameData(code, reason); {
	case errors.Is(err, ws.ErrProtocolInvalidUTF8):
		return closeError{violation("the reason in a WebSocket close is not UTF-8"), ws.StatusInvalidFramePayloadData}
	case err != nil:
		return violation(fmt.Sprintf("a WebSocket close has the invalid code %#x", payload[:min(len(payload), 2)]))
	case code == ws.StatusNormalClosure:
		return io.EOF
	}
	return closeError{fmt.Errorf("WebSocket close %d %q: %w", int(code), reason, io.EOF), code}
}

// CloseWrite sends the close frame behind all that was written, with no time limit. Reading goes on until
// the peer's own close frame. Our end sends that only from here, so it too shows that all was read.
func (c *conn) CloseWrite() error {
	return c.out.queueControl(ws.OpClose, ws.NewCloseFrameBody(ws.StatusCode(c.closeCode.Load()), ""))
}

// Close ends blocked calls, and waits briefly for the peer to hang up: closing a socket that still
// receives would reset it, and lose what the peer has not read.
func (c *conn) Close() error {
	c.closeOnce.Do(func() {
		defer breakAfter(c.Conn, linger)()
		defer c.Conn.Close()
		c.closed.Store(true)
		_ = c.CloseWrite()
		c.out.flushControls()
		wire.CloseWrite(c.Conn) // a browser leaves it to the server to hang up
		c.reading.Lock()
		defer c.reading.Unlock()
		for !c.peerClosed && c.SetReadDeadline(time.Time{}) == nil {
			if _, err := io.Copy(io.Discard, c.source); !errors.Is(err, os.ErrDeadlineExceeded) {
				break
			}
		}
	})
	return nil
}

// breakAfter closes the socket under conn unless stop is called within limit.
func breakAfter(conn net.Conn, limit time.Duration) (stop func() bool) {
	socket := wire.UnderTLS(conn) // TLS would wait to send its own close
	return time.AfterFunc(limit, func() { socket.Close() }).Stop
}
