package websocket

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"

	"github.com/coder/websocket"

	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// readBytes bounds one read. The library fills what it is given, so a longer one would look stalled.
const readBytes = 64 << 10

// conn is a stream of packets over the messages of a WebSocket.
type conn struct {
	wire.NoDeadlines
	ws      *websocket.Conn
	socket  *socket
	tls     tls.ConnectionState
	goodbye func() // the closing handshake

	reading  sync.Mutex
	inbound  wire.Cutter
	received io.Reader // the message being read, if any
	readErr  error
	beyond   [1]byte

	writing  sync.Mutex
	outbound wire.Cutter
	sent     io.WriteCloser // the message being written in fragments, if any
}

func newConn(ws *websocket.Conn, socket *socket) *conn {
	ws.SetReadLimit(-1) // a message ends where its packet does, and the runtime bounds packets
	c := &conn{ws: ws, socket: socket}
	c.goodbye = sync.OnceFunc(func() { _ = ws.Close(websocket.StatusNormalClosure, "") })
	return c
}

func (c *conn) Transport() gen.TransportID           { return gen.TransportWebSocket }
func (c *conn) ConnectionState() tls.ConnectionState { return c.tls }
func (c *conn) FramedConn() net.Conn                 { return c.socket.Conn }
func (c *conn) InBurst() bool                        { return c.socket.ahead.Load() }
func (c *conn) LocalAddr() net.Addr                  { return c.socket.LocalAddr() }
func (c *conn) RemoteAddr() net.Addr                 { return c.socket.RemoteAddr() }

func (c *conn) Read(b []byte) (n int, err error) {
	c.reading.Lock()
	defer c.reading.Unlock()
	if c.readErr == nil && len(b) > 0 {
		c.socket.ahead.Store(true)
		if n, err = c.read(b[:min(len(b), readBytes)]); err != nil {
			n, c.readErr = 0, explainEnd(err)
		}
	}
	return n, c.readErr
}

func (c *conn) read(b []byte) (int, error) {
	if c.received == nil {
		kind, message, err := c.ws.Reader(context.Background())
		if err != nil {
			return 0, err
		}
		if kind != websocket.MessageBinary {
			return 0, violation("a WebSocket text message came, and NNRP takes only binary ones")
		}
		c.received = message
	}
	n, err := c.received.Read(b)
	switch {
	case errors.Is(err, io.EOF) && c.socket.ended.Load():
		return 0, io.ErrUnexpectedEOF
	case errors.Is(err, io.EOF):
		return 0, violation("a WebSocket message ends before its packet does: each must hold exactly one")
	case err != nil:
		return 0, err
	}
	taken, err := c.inbound.Take(b[:n])
	if err != nil || !c.inbound.Between() {
		return n, err
	}
	return n, c.endMessage(n - taken)
}

// endMessage checks that nothing follows the packet, before its last bytes are handed on.
func (c *conn) endMessage(extra int) (err error) {
	if extra == 0 {
		extra, err = c.received.Read(c.beyond[:])
	}
	c.received = nil
	if extra > 0 {
		return violation("a WebSocket message goes on after its packet: each must hold exactly one")
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func violation(text string) error { return fmt.Errorf("%w: %s", nnrp.ErrProtocol, text) }

// explainEnd turns an orderly close into the end of the stream. Rust's has no status.
func explainEnd(err error) error {
	closed, ok := errors.AsType[websocket.CloseError](err)
	switch {
	case !ok && errors.Is(err, io.EOF):
		return io.EOF
	case !ok:
		return err
	case closed.Code == websocket.StatusNormalClosure, closed.Code == websocket.StatusNoStatusRcvd:
		return io.EOF
	}
	return fmt.Errorf("WebSocket close %d %q: %w", int(closed.Code), closed.Reason, io.EOF)
}

// Write takes any part of a stream of packets.
func (c *conn) Write(b []byte) (int, error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	for done := 0; done < len(b); {
		c.socket.cork(true)
		n, err := c.gather(b[done:])
		c.socket.cork(false)
		if err = cmp.Or(c.socket.flush(), err); err != nil {
			return done, err
		}
		done += n
	}
	return len(b), nil
}

// gather frames enough of b for one write to the socket.
func (c *conn) gather(b []byte) (done int, err error) {
	for done < min(len(b), writeBytes) {
		rest := b[done:]
		n, err := c.outbound.Take(rest[:min(len(rest), writeBytes)])
		if err == nil {
			err = c.frame(rest[:n], c.outbound.Between())
		}
		if err != nil {
			return done, err
		}
		done += n
	}
	return done, nil
}

func (c *conn) frame(piece []byte, last bool) (err error) {
	if c.sent == nil {
		if last {
			return c.ws.Write(context.Background(), websocket.MessageBinary, piece)
		}
		if c.sent, err = c.ws.Writer(context.Background(), websocket.MessageBinary); err != nil {
			return err
		}
	}
	if _, err = c.sent.Write(piece); err == nil && last {
		err = c.sent.Close()
		c.sent = nil
	}
	return err
}

// CloseWrite starts the closing handshake. WebSocket has no half-close, so what comes later may be dropped.
func (c *conn) CloseWrite() error {
	go c.goodbye()
	return nil
}

// Close waits briefly for the peer's own close, which shows that it has read all that was written.
func (c *conn) Close() error {
	defer limitClose(c.socket.Conn)()
	c.goodbye()
	return nil
}
