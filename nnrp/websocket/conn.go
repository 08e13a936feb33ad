package websocket

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"github.com/gobwas/ws"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// conn is a stream of packets over the messages of a WebSocket. It frames whole batches by itself,
// because a library that moves one message at a time costs several times what the rest of the runtime does.
//
// The runtime calls Read and Write from one goroutine each, and Close from any. Read holds reading, which
// guards the fields below it, and never waits for a write. Writes take the locks of outbound.
type conn struct {
	net.Conn
	tls tls.ConnectionState
	out outbound

	reading    sync.Mutex
	source     io.Reader
	in         inbound
	readErr    error // what ended the stream of frames
	peerClosed bool

	closeCode atomic.Uint32 // for our close frame
	closed    atomic.Bool
	closeOnce sync.Once
}

// newConn takes a socket over from the handshake, whose reader may have read ahead.
func newConn(socket net.Conn, handshake *bufio.Reader, side ws.State) *conn {
	ahead, _ := handshake.Peek(handshake.Buffered())
	c := &conn{Conn: socket, source: io.MultiReader(bytes.NewReader(bytes.Clone(ahead)), socket)}
	c.in.state, c.in.onControl = side, c.handleControl
	c.out = outbound{socket: socket, masked: side.ClientSide(), writing: make(chan struct{}, 1)}
	c.closeCode.Store(uint32(ws.StatusNormalClosure))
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
		n, err = c.source.Read(b)
		if n > 0 {
			n, c.readErr = c.in.unframe(b[:n])
			if c.readErr != nil {
				c.closeCode.Store(uint32(closeCodeFor(c.readErr)))
			}
		} else if errors.Is(err, io.EOF) && c.in.midMessage() {
			return 0, io.ErrUnexpectedEOF
		} else if err != nil {
			return 0, err
		}
	}
	return n, nil
}

// handleControl runs within Read. Its error ends the stream.
func (c *conn) handleControl(op ws.OpCode, payload []byte) error {
	switch op {
	case ws.OpPing:
		return c.out.queueControl(ws.OpPong, payload)
	case ws.OpClose:
		c.peerClosed = true
		return readClose(payload)
	default:
		return nil
	}
}
