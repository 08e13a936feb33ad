package quic

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/quic-go/quic-go"

	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

const (
	noError quic.ApplicationErrorCode = 0
	// linger bounds the wait of Close for the peer to read what was written.
	linger = time.Second
	// maxTried bounds what TryWrite queues between two Writes. The library would queue all that the
	// peer gives credit for, and only a Write waits for that queue to empty.
	maxTried = 64 << 10
)

// conn is a QUIC connection's one stream.
type conn struct {
	wire.OverUDP
	link    *quic.Conn
	stream  func() (*quic.Stream, error) // a server has it only once the client has written
	started atomic.Bool
	open    context.Context
	cancel  context.CancelFunc
	release func()

	reading, writing sync.Mutex
	tried            int        // under writing
	deadline         sync.Mutex // keeps Close's own deadlines from being replaced
	closeOnce        sync.Once
}

func newConn(link *quic.Conn, stream func(context.Context) (*quic.Stream, error), release func()) *conn {
	c := &conn{link: link, release: release}
	c.open, c.cancel = context.WithCancel(context.Background())
	c.stream = sync.OnceValues(func() (*quic.Stream, error) {
		defer c.started.Store(true)
		return stream(c.open)
	})
	return c
}

func (c *conn) Transport() gen.TransportID           { return gen.TransportQUIC }
func (c *conn) ConnectionState() tls.ConnectionState { return c.link.ConnectionState().TLS }
func (c *conn) LocalAddr() net.Addr                  { return c.link.LocalAddr() }
func (c *conn) RemoteAddr() net.Addr                 { return c.link.RemoteAddr() }

func (c *conn) Read(b []byte) (int, error) { return c.use(&c.reading, (*quic.Stream).Read, b) }

func (c *conn) Write(b []byte) (int, error) {
	return c.use(&c.writing, func(s *quic.Stream, b []byte) (int, error) {
		c.tried = 0
		return s.Write(b)
	}, b)
}

// TryWrite reports no error, because the Write that follows meets the same one.
func (c *conn) TryWrite(b []byte) int {
	if !c.started.Load() {
		return 0
	}
	n, _ := c.use(&c.writing, func(s *quic.Stream, b []byte) (int, error) {
		if c.tried+len(b) > maxTried || s.TryWriteAll(b) != nil {
			return 0, nil
		}
		c.tried += len(b)
		return len(b), nil
	}, b)
	return n
}

func (c *conn) SetDeadline(time.Time) error      { return errors.ErrUnsupported }
func (c *conn) SetWriteDeadline(time.Time) error { return errors.ErrUnsupported }

func (c *conn) SetReadDeadline(t time.Time) error {
	if !c.started.Load() {
		return errNoStream
	}
	_, err := c.use(&c.deadline, func(s *quic.Stream, _ []byte) (int, error) { return 0, s.SetReadDeadline(t) }, nil)
	return err
}

var errNoStream = errors.New("the connection has no stream yet")

// CloseWrite ends the stream, which tells the peer that this end is done with the connection.
func (c *conn) CloseWrite() error {
	if !c.started.Load() {
		return errNoStream
	}
	_, err := c.use(&c.writing, func(s *quic.Stream, _ []byte) (int, error) { return 0, s.Close() }, nil)
	return err
}

func (c *conn) use(half *sync.Mutex, call func(*quic.Stream, []byte) (int, error), b []byte) (n int, err error) {
	half.Lock()
	defer half.Unlock()
	stream, err := c.stream()
	if c.open.Err() != nil {
		return 0, net.ErrClosed
	}
	if err == nil {
		n, err = call(stream, b)
	}
	switch {
	case err == nil:
		return n, nil
	case c.open.Err() != nil:
		return n, net.ErrClosed
	}
	return n, explain(err)
}

// Close waits briefly for the peer's own end, because the close of a QUIC connection discards
// whatever the peer has not read.
func (c *conn) Close() error {
	c.closeOnce.Do(func() {
		c.cancel()
		if stream, err := c.stream(); err == nil {
			c.finish(stream)
		}
		_ = c.link.CloseWithError(noError, "")
		c.release()
	})
	return nil
}

func (c *conn) finish(stream *quic.Stream) {
	c.deadline.Lock()
	_ = stream.SetDeadline(time.Now()) // ends the calls that are blocked
	c.deadline.Unlock()
	c.writing.Lock()
	_ = stream.Close()
	c.writing.Unlock()
	c.reading.Lock()
	defer c.reading.Unlock()
	_ = stream.SetReadDeadline(time.Now().Add(linger))
	_, _ = io.Copy(io.Discard, stream)
}

// explain gives a peer's hang-up the errors that TCP has for it, and quotes the peer's text.
func explain(err error) error {
	if closed, ok := errors.AsType[*quic.ApplicationError](err); ok && closed.Remote {
		if closed.ErrorCode == noError && closed.ErrorMessage == "" {
			return io.EOF
		}
		return fmt.Errorf("QUIC close %#x %.200q: %w", uint64(closed.ErrorCode), closed.ErrorMessage, io.EOF)
	}
	if failed, ok := errors.AsType[*quic.TransportError](err); ok && failed.Remote {
		quoted := *failed
		if failed.ErrorMessage != "" {
			quoted.ErrorMessage = fmt.Sprintf("%.200q", failed.ErrorMessage)
		}
		if failed.ErrorCode == quic.ConnectionRefused || failed.ErrorCode == quic.ApplicationErrorErrorCode {
			return fmt.Errorf("%w: %w", syscall.ECONNRESET, &quoted)
		}
		return &quoted
	}
	if _, ok := errors.AsType[*quic.StatelessResetError](err); ok {
		return fmt.Errorf("%w: %w", syscall.ECONNRESET, err)
	}
	if errors.Is(err, syscall.ECONNREFUSED) {
		return fmt.Errorf("nothing listens on the peer's UDP port: %w", syscall.ECONNREFUSED)
	}
	return err
}
