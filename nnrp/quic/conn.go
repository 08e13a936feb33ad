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

	"github.com/nnrpgo/nnrp-go/internal/syserr"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// maxTried bounds what TryWrite queues between two Writes. The library would queue all that the
// peer gives credit for, and only a Write waits for that queue to empty.
const maxTried = 64 << 10

// conn is a QUIC connection's one stream, as the net.Conn that the runtime wants. The runtime reads and
// writes from one goroutine each, and closes from any. Each call on the stream holds one of the three
// locks, never two, so that Close can wait for it to end.
type conn struct {
	wire.OverUDP
	link    *quic.Conn
	stream  func() (*quic.Stream, error) // a server has it only once the client has written
	started atomic.Bool                  // stream no longer waits
	open    context.Context              // ends with Close
	cancel  context.CancelFunc
	release func() // gives up this connection's use of the UDP socket

	reading        sync.Mutex
	meter          bulkMeter
	peerEndedFirst bool // its stream ended while ours was open

	writing sync.Mutex
	tried   int // bytes that TryWrite has queued since the last Write

	deadline  sync.Mutex // keeps Close's own deadlines from being replaced
	closeOnce sync.Once
}

func newConn(link *quic.Conn, stream func(context.Context) (*quic.Stream, error), reads *coalescer, release func()) *conn {
	c := &conn{link: link, release: release}
	c.meter = bulkMeter{socket: reads, rtt: func() (least, smoothed time.Duration) {
		stats := link.ConnectionStats()
		return stats.MinRTT, stats.SmoothedRTT
	}}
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

func (c *conn) Read(b []byte) (int, error) {
	return c.withStream(&c.reading, func(s *quic.Stream, b []byte) (int, error) {
		n, err := s.Read(b)
		c.meter.add(n)
		if errors.Is(err, io.EOF) && s.Context().Err() == nil { // the context ends with our half of the stream
			c.peerEndedFirst = true
		}
		return n, err
	}, b)
}

func (c *conn) Write(b []byte) (int, error) {
	return c.withStream(&c.writing, func(s *quic.Stream, b []byte) (int, error) {
		c.tried = 0
		return s.Write(b)
	}, b)
}

// TryWrite reports no error, because the Write that follows meets the same one.
func (c *conn) TryWrite(b []byte) int {
	if !c.started.Load() {
		return 0
	}
	n, _ := c.withStream(&c.writing, func(s *quic.Stream, b []byte) (int, error) {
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
	_, err := c.withStream(&c.deadline, func(s *quic.Stream, _ []byte) (int, error) { return 0, s.SetReadDeadline(t) }, nil)
	return err
}

var errNoStream = errors.New("the connection has no stream yet")

// withStream makes a call under lock, unless the connection is closed.
func (c *conn) withStream(lock *sync.Mutex, call func(*quic.Stream, []byte) (int, error), b []byte) (n int, err error) {
	lock.Lock()
	defer lock.Unlock()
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

// noApplicationProtocol is TLS alert 120 as a QUIC error.
const noApplicationProtocol quic.TransportErrorCode = 0x100 + 120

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
		if failed.ErrorCode == noApplicationProtocol {
			return fmt.Errorf("the server wants other NextProtos in the tls.Config; a Rust server wants none: %w", &quoted)
		}
		return &quoted
	}
	if _, ok := errors.AsType[*quic.StatelessResetError](err); ok {
		return fmt.Errorf("the peer no longer knows this connection, as after a restart: %w", syscall.ECONNRESET)
	}
	if syserr.Is(err, syscall.ECONNREFUSED) {
		return fmt.Errorf("nothing listens on the peer's UDP port: %w", syscall.ECONNREFUSED)
	}
	return err
}
