package golink

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/credit"
	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// link is the Go runtime's client side of one connection. Sessions call it from their callers'
// goroutines, some under their own lock; it calls them only under none of its own.
type link struct {
	conn        net.Conn
	config      driver.Config
	peerError   func(*wire.Packet) error
	writer      *wire.Writer
	baton       *wire.Baton
	watchdog    wire.Watchdog
	callersRead bool // a waiting caller may do the reading
	done        chan struct{}

	waiters  atomic.Int32
	burst    atomic.Int32 // the other operations in flight at the last read, and the sends since
	goServer atomic.Bool
	credit   atomic.Pointer[credit.Spender] // nil unless the server grants credit

	// Owned by whoever holds the baton.
	reader    *wire.Reader
	full      []driver.Sink
	helloAck  chan gen.ServerHelloAckMetadata // nil once the ack has come
	maxPacket int
	refusals  message.RefusalQuota

	mu       sync.Mutex
	channels map[uint32]*channel
	opens    []*pendingOpen // acks carry no request id, so they are matched in order
	probes   probes
	up       bool
	err      error
}

func newLink(conn net.Conn, config driver.Config, peerError func(*wire.Packet) error) *link {
	l := &link{
		conn: conn, config: config, peerError: peerError, callersRead: wire.Interruptible(conn), maxPacket: config.MaxPacket,
		done: make(chan struct{}), channels: map[uint32]*channel{},
	}
	l.writer = wire.NewWriter(conn, wire.WriterConfig{Failed: l.writeFailed, Tap: config.Tap})
	l.reader = wire.NewReader(conn, wire.ReaderConfig{
		Writer: l.writer, MaxPacket: config.MaxPacket,
		PassesUnknown: true, Admit: func(h gen.Header) bool { return h.Validate() == nil },
	})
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
	l.probe()                                                                       // its ack comes first, with the server's time
	l.send(gen.Header{TraceID: message.HelloTrace}, gen.MsgClientHello.With(hello)) // a failure closes done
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
	l.up = true
	l.watchdog.Start(l.reader, l.writer, wire.WatchdogConfig{
		Period: l.config.KeepAlive, Report: l.keepAlive, StallTimeout: l.config.StallTimeout, Stalled: l.fail,
	})
	return nil
}

// send writes one of the link's own messages.
func (l *link) send(header gen.Header, m gen.TypedMetadata, body ...[]byte) {
	message.QueueOwn(l.writer, l.fail, header, m, body...)
	l.writer.Flush(true)
}

// writeFailed lets the reader finish first: what the peer sent before it left is still good.
func (l *link) writeFailed(err error) {
	l.baton.Resume()
	time.AfterFunc(wire.CloseGrace, func() { l.fail(err) })
}

func (l *link) fail(cause error) {
	if message.IsBadInput(cause) {
		l.send(gen.Header{}, message.FatalError(cause, 0), []byte(cause.Error()))
	}
	l.end(driver.LinkLost(cause))
}

func (l *link) end(err error) {
	l.mu.Lock()
	first, up := l.err == nil, l.up
	if first {
		l.err = err
		close(l.done)
	}
	l.mu.Unlock()
	if !first {
		return
	}
	l.writer.Stop(err)
	l.watchdog.Stop()
	l.credit.Load().Close()
	if up && errors.Is(err, driver.ErrLinkLost) {
		l.config.Down(err)
	}
	switch {
	case up && errors.Is(err, driver.ErrDrained):
		go l.finishGoodbye()
	case errors.Is(err, errClosed) || message.IsBadInput(err):
		l.flushAndClose()
	default:
		wire.Close(l.conn, l.config.CloseTimeout)
	}
}

// finishGoodbye writes on for as long as the link moves. A draining server waits for the goodbye, which may be behind an upload.
func (l *link) finishGoodbye() {
	written := l.writer.Drained().Done()
	for waiting := true; waiting; {
		select {
		case <-written:
			waiting = false
		case <-time.After(l.config.CloseTimeout):
			waiting = l.watchdog.Unread() < l.config.StallTimeout
		}
	}
	wire.Close(l.conn, l.config.CloseTimeout)
}

// flushAndClose gives what is queued, such as the reason for the end, a moment to leave.
func (l *link) flushAndClose() {
	ctx, cancel := context.WithTimeout(context.Background(), l.config.CloseTimeout)
	defer cancel()
	_ = l.writer.Drained().Wait(ctx, nil) // the link ends either way
	deadline, _ := ctx.Deadline()
	wire.Close(l.conn, time.Until(deadline))
}

// sayGoodbye tells a Go server that this client has all that it wants, which a Shutdown waits to hear.
// The end of the stream would not prove that, since a proxy may have made it up.
func (l *link) sayGoodbye() {
	if l.goServer.Load() {
		l.send(gen.Header{}, gen.MsgClose.With(gen.NoMetadata{}))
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
	l.sayGoodbye()
	l.end(errClosed)
	return nil
}
