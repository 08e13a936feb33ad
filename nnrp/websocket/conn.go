package websocket

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gobwas/ws"

	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// linger bounds each wait for a peer to take the last bytes of a connection.
const linger = time.Second

// conn is a stream of packets over the messages of a WebSocket. It frames whole batches by itself,
// because a library that moves one message at a time costs several times what the rest of the runtime does.
type conn struct {
	net.Conn
	tls tls.ConnectionState
	out outbound

	reading    sync.Mutex
	source     io.Reader
	in         inbound
	readErr    error
	peerClosed bool

	closed    atomic.Bool
	closeOnce sync.Once
}

// newConn takes a socket over from the handshake, whose reader may have read ahead.
func newConn(socket net.Conn, handshake *bufio.Reader, side ws.State) *conn {
	ahead, _ := handshake.Peek(handshake.Buffered())
	c := &conn{Conn: socket, source: io.MultiReader(bytes.NewReader(bytes.Clone(ahead)), socket)}
	c.in.state, c.in.onControl = side, c.answer
	c.out.socket, c.out.masked = socket, side.ClientSide()
	return c
}

func (c *conn) Transport() gen.TransportID           { return gen.TransportWebSocket }
func (c *conn) ConnectionState() tls.ConnectionState { return c.tls }
func (c *conn) FramedConn() net.Conn                 { return c.Conn }
func (c *conn) Write(b []byte) (int, error)          { return c.out.Write(b) }

// Read carries on after a deadline, as that of the socket does.
func (c *conn) Read(b []byte) (n int, err error) {
	c.reading.Lock()
	defer c.reading.Unlock()
	for n == 0 && len(b) > 0 {
		switch {
		case c.closed.Load():
			return 0, net.ErrClosed
		case c.readErr != nil:
			return 0, c.readErr
		}
		if n, err = c.source.Read(b); n > 0 {
			n, c.readErr = c.in.unframe(b[:n])
		} else if errors.Is(err, io.EOF) && c.in.midMessage() {
			return 0, io.ErrUnexpectedEOF
		} else if err != nil {
			return 0, err
		}
	}
	return n, nil
}

// answer acts on a control frame. An orderly close is the end of the stream; Rust's has no status.
func (c *conn) answer(op ws.OpCode, payload []byte) error {
	if op == ws.OpPing {
		return c.out.queueControl(ws.OpPong, payload)
	} else if op != ws.OpClose {
		return nil
	}
	c.peerClosed = true
	code, reason := ws.ParseCloseFrameData(payload)
	_ = c.CloseWrite()
	if code.Empty() || code == ws.StatusNormalClosure {
		return io.EOF
	}
	return fmt.Errorf("WebSocket close %d %q: %w", int(code), reason, io.EOF)
}

// CloseWrite starts the closing handshake. WebSocket has no half-close, so the peer may drop what it has yet to send.
func (c *conn) CloseWrite() error {
	return c.out.queueControl(ws.OpClose, ws.NewCloseFrameBody(ws.StatusNormalClosure, ""))
}

// Close waits briefly for the peer's own close, which shows that it has read all that was written.
func (c *conn) Close() error {
	c.closeOnce.Do(func() {
		defer limitClose(c.Conn)()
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

// limitClose breaks conn unless the returned function is called within the linger time.
func limitClose(conn net.Conn) (done func() bool) {
	socket := wire.UnderTLS(conn) // TLS would wait to say goodbye
	return time.AfterFunc(linger, func() { socket.Close() }).Stop
}

// detached is what the library that does the handshake gets for a connection, which it must not touch.
func detached() net.Conn {
	near, far := net.Pipe()
	far.Close()
	return near
}
