package golink

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// link is the Go runtime's client side of one connection.
type link struct {
	conn      net.Conn
	config    driver.Config
	peerError func(*wire.Packet) error
	writer    *wire.Writer
	baton     *wire.Baton
	lends     bool // a waiting caller may do the reading
	done      chan struct{}

	waiters     atomic.Int32
	burst       atomic.Int32 // the other operations in flight at the last read, and the sends since
	pushingBack atomic.Bool
	goServer    atomic.Bool
	excused     atomic.Bool // in this span of the heartbeat

	// Owned by whoever holds the baton.
	reader    *wire.Reader
	full      []driver.Sink
	helloAck  chan gen.ServerHelloAckMetadata // nil once the ack has come
	maxPacket int

	mu        sync.Mutex
	channels  map[uint32]*channel
	opens     []*pendingOpen // acks carry no request id, so they are matched in order
	heartbeat *time.Timer    // nil until the link is up
	err       error
}

func newLink(conn net.Conn, config driver.Config, peerError func(*wire.Packet) error) *link {
	l := &link{
		conn: conn, config: config, peerError: peerError, lends: wire.Interruptible(conn), maxPacket: config.MaxPacket,
		done: make(chan struct{}), channels: map[uint32]*channel{},
	}
	l.reader = wire.NewReader(conn, wire.ReaderConfig{MaxPacket: config.MaxPacket, StallTimeout: config.StallTimeout, Stalled: l.fail})
	l.writer = wire.NewWriter(conn, wire.WriterConfig{StallTimeout: config.StallTimeout, Failed: l.writeFailed, Tap: config.Tap})
	l.baton = wire.NewBaton(conn, l.read)
	return l
}

func (l *link) MaxPacket() int { return l.maxPacket }

// greet starts the reading and completes the hello.
func (l *link) greet(ctx context.Context) error {
	acked := make(chan gen.ServerHelloAckMetadata, 1)
	l.helloAck = acked
	go l.read()
	hello := message.NewHello(l.config.CacheHints)
	// The trace id ends a line, so that an HTTP server answers at once and the mix-up can be named.
	_ = l.send(gen.Header{Type: gen.MessageClientHello, TraceID: '\n'}, hello, nil) // a failure closes done
	select {
	case ack := <-acked:
		if err := message.CheckHelloAck(hello, ack); err != nil {
			return err
		}
		if ack.MaxBodyBytes != 0 {
			// The Rust server announces its limit for whole packets in this field.
			l.maxPacket = int(min(int64(l.maxPacket), int64(ack.MaxBodyBytes)))
		}
	case <-l.done:
	case <-ctx.Done():
		return ctx.Err()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil {
		return fmt.Errorf("no answer to the hello: %w", l.err)
	}
	l.startHeartbeat()
	return nil
}

// startHeartbeat probes a silent link. A probe is the one keepalive that a Rust server answers,
// and unlike TCP's own it passes through proxies.
func (l *link) startHeartbeat() {
	const silentSpansWhenLost = 3
	var seen uint32
	silent := 0
	l.heartbeat = time.AfterFunc(l.untilBeat(), func() {
		l.mu.Lock()
		if progress := l.reader.Reads() + l.writer.BulkSteps(); progress != seen || l.pushingBack.Load() {
			seen, silent = progress, 0
		} else {
			silent++
		}
		spans := silent
		if l.err == nil {
			l.heartbeat.Reset(l.untilBeat())
		}
		l.mu.Unlock()
		if l.excused.Store(false); l.pushingBack.Load() {
			l.excuse()
		}
		switch spans {
		case 1:
			_ = l.send(gen.Header{Type: gen.MessageTransportProbe}, gen.TransportProbeMetadata{}, nil)
		case silentSpansWhenLost:
			l.fail(fmt.Errorf("%w: it was silent for %v", wire.ErrStalled, silentSpansWhenLost*l.config.KeepAlive))
		}
	})
}

// untilBeat is KeepAlive, rounded on a real socket so that the idle links of a process wake it together.
func (l *link) untilBeat() time.Duration {
	if !wire.OnNetwork(l.conn) {
		return l.config.KeepAlive
	}
	now := wire.Now()
	return (now + l.config.KeepAlive).Round(l.config.KeepAlive/8) - now
}

// excuse tells a Go server, with a PONG that it did not ask for, that the link is unread on purpose.
// It cannot see that by itself: a full socket takes no write until megabytes have been read.
func (l *link) excuse() {
	if l.goServer.Load() && !l.excused.Swap(true) && !l.writer.Full() {
		_ = l.send(gen.Header{Type: gen.MessagePong}, gen.NoMetadata{}, nil)
	}
}

// send writes one of the link's own messages.
func (l *link) send(header gen.Header, m gen.Metadata, body []byte) error {
	err := message.Queue(l.writer, header, m, body)
	l.writer.Flush(true)
	return err
}

// writeFailed lets the reader finish first: what the peer sent before it left is still good.
func (l *link) writeFailed(err error) {
	if errors.Is(err, wire.ErrStalled) {
		l.fail(err)
		return
	}
	l.baton.Resume()
	time.AfterFunc(wire.CloseGrace, func() { l.fail(err) })
}

func (l *link) fail(cause error) {
	if message.IsBadInput(cause) {
		_ = l.send(gen.Header{Type: gen.MessageError}, message.FatalError(cause, 0), []byte(cause.Error()))
	}
	l.end(driver.LinkLost(cause))
}

func (l *link) end(err error) {
	l.mu.Lock()
	first, up := l.err == nil, l.heartbeat != nil
	if first {
		l.err = err
		close(l.done)
	}
	l.mu.Unlock()
	if !first {
		return
	}
	l.writer.Stop(err)
	if up {
		l.heartbeat.Stop()
	}
	if up && errors.Is(err, driver.ErrLinkLost) {
		l.config.Down(err)
	}
	if !up || !message.IsBadInput(err) {
		wire.Close(l.conn, l.reader, l.writer)
		return
	}
	go func() {
		l.awaitDrained()
		wire.Close(l.conn, l.reader, l.writer)
	}()
}

func (l *link) awaitDrained() {
	select {
	case <-l.writer.Drained(): //nolint:errcheck // the link ends either way
	case <-time.After(min(wire.CloseGrace, l.config.CloseTimeout)):
	}
}

func (l *link) ended() bool {
	select {
	case <-l.done:
		return true
	default:
		return false
	}
}

var errClosed = driver.Closed("client closed")

func (l *link) Close() error {
	if !l.ended() {
		l.awaitDrained()
	}
	l.end(errClosed)
	return nil
}
