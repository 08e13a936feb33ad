package ffi

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nnrpgo/nnrp-go/ffi/internal/abi"
	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// maxQueued is how many bytes may wait for a session's pump before senders wait too.
const maxQueued = 1 << 20

// channel is one native session. One goroutine at a time makes native calls on it, usually its pump:
// a wait for events locks the session in Rust anyway, and this way Go knows exactly which operations Rust counts as live.
//
// A Session calls it as a driver.Channel. Queue runs under the session's lock and takes mu, which guards the
// fields below it. Whoever makes native calls holds nativeMu, and may take mu and the link's locks under it.
type channel struct {
	link   *link
	handle abi.Handle
	id     uint32
	sink   driver.Sink
	wake   chan struct{}
	window *wire.Window // of queue
	closed chan error   // the outcome of Close

	mu      sync.Mutex
	queue   []batch
	closing context.Context
	stopped error // why the pump takes no more

	callerPolled atomic.Bool // a caller has polled since the pump last looked

	nativeMu     sync.Mutex          // the pump's, unless it stands aside; it guards the rest
	holdsWriting bool                // the holder of nativeMu holds link.writing too
	live         map[uint32]struct{} // frames that are neither answered nor called off
	lateEvents   bool                // packets may yet come that nobody reads, or that Rust rejects
	pollFailedAt time.Time           // when a status that may mean a lost link was first left unexplained
	sinkFull     chan struct{}       // not nil while the sink is full, and closed when it no longer is
	trace        []byte              // the payload of the session's last TRACE_CONTEXT
	event        *abi.Event          // what calls write to is allocated apart, since cgo inspects the whole object around it
	count        *uintptr
	operation    *abi.Handle
	received     [1]wire.Packet
}

// batch is the packets of one Queue.
type batch struct {
	messages []message
	size     int
	sent     *wire.Loan // nil if nobody waits
}

// message is a packet as the ABI takes it: Meta and Body are the two parts of payload.
type message struct {
	wire.Packet
	payload []byte
}

func newChannel(l *link, handle abi.Handle, id uint32) *channel {
	c := &channel{
		link: l, handle: handle, id: id, wake: make(chan struct{}, 1), closed: make(chan error, 1),
		live: map[uint32]struct{}{}, event: new(abi.Event), count: new(uintptr), operation: new(abi.Handle),
	}
	c.window = wire.NewWindow(&c.mu, func(bytes int) bool { return bytes <= maxQueued })
	c.nativeMu.Lock()
	return c
}

// Enter waits only for the queue, since only a Go client asks a server for credit.
func (c *channel) Enter(ctx context.Context, stop <-chan struct{}, bodies driver.Bodies, _ func() bool) (wire.Room, error) {
	return c.window.Enter(ctx, stop, bodies.Bytes)
}

func (c *channel) TryEnter(bodies driver.Bodies) (wire.Room, bool) {
	return c.window.TryEnter(bodies.Bytes)
}

func (c *channel) Queue(packets []wire.Outgoing) (*wire.Loan, error) {
	b := batch{messages: make([]message, len(packets))}
	for i, outgoing := range packets {
		p := wire.Outgoing{Head: outgoing.Head}.Packet()
		if p.Header.Type.Info().GoOnly {
			return nil, fmt.Errorf("the Rust runtime cannot send %s: %w", p.Header.Type.Info().Name, errors.ErrUnsupported)
		}
		payload := bytes.Join(append([][]byte{p.Meta}, outgoing.Body...), nil)
		p.Meta, p.Body = payload[:len(p.Meta)], payload[len(p.Meta):]
		b.messages[i] = message{p, payload}
		b.size += p.Size()
	}
	// Rust refuses a lone submit only when the session is over, so a small one is not waited for.
	if len(packets) > 1 || b.messages[0].Header.Type != gen.MessageFrameSubmit || b.size >= bulkBytes {
		b.sent = wire.NewReceipt()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopped != nil {
		return nil, c.stopped
	}
	c.queue = append(c.queue, b)
	c.window.Grow(b.size)
	return b.sent, nil
}

// Close ignores the metadata, which Rust chooses itself.
func (c *channel) Close(ctx context.Context, _ gen.SessionCloseMetadata) error {
	c.mu.Lock()
	c.closing = ctx
	c.mu.Unlock()
	c.wakePump()
	select {
	case err := <-c.closed:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// pending returns what waits to be sent, oldest first, and the context of a Close that follows it.
func (c *channel) pending() ([]batch, context.Context) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.queue, c.closing
}

func (c *channel) hasWork() bool {
	queue, closing := c.pending()
	return len(queue) > 0 || closing != nil
}

// finish takes the oldest batch off the queue.
func (c *channel) finish(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	b := c.queue[0]
	c.queue[0], c.queue = batch{}, c.queue[1:]
	c.window.Shrink(b.size)
	if b.sent != nil {
		b.sent.Finish(err)
	}
}

// stop fails what is queued and all that would be.
func (c *channel) stop(cause error) {
	c.mu.Lock()
	c.stopped = cause
	left := len(c.queue)
	c.mu.Unlock()
	for range left {
		c.finish(cause)
	}
}
