package ffi

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nnrpgo/nnrp-go/ffi/internal/abi"
	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

const (
	// maxCalls bounds the native calls of one link's sessions, each of which holds a thread.
	maxCalls = 128
	// maxWebSocketPacket is the longest frame that a Rust peer reads, and Rust never splits one.
	maxWebSocketPacket = 16 << 20
	// maxQUICSilence is well within the 30 s after which Rust gives up an idle QUIC connection.
	maxQUICSilence = 10 * time.Second
	// releaseTimeout bounds the wait for sessions to finish with a connection that is ending.
	releaseTimeout = time.Second
)

// frameKey names a frame among all of a link's sessions.
type frameKey uint64

func keyOf(session, frame uint32) frameKey { return frameKey(session)<<32 | frameKey(frame) }

// allRead is no frameKey, since no session has the id 0.
const allRead = 0

// link is one native client: a connection that the Rust runtime owns. Package nnrp calls it as a driver.Link,
// and each session's pump calls it too. Locks are taken in this order: a channel's nativeMu, writing, a place in
// calls. mu guards err and spanStart, and nothing is taken under it.
type link struct {
	provider
	handle abi.Handle
	config driver.Config
	calls  chan struct{} // a place for each native call under way
	bulk   bulkGate
	busy   atomic.Bool // something has travelled since the last keepalive span began

	writing sync.RWMutex  // shared by pumps; a caller that writes holds it alone, so as to wait behind nobody
	unread  atomic.Uint64 // the frameKey of the last packet sent, or allRead once the peer has answered it

	opening chan struct{}       // held for the length of an open
	usedIDs map[uint32]struct{} // under opening

	done     chan struct{}
	released chan struct{}  // closed once the handle is gone
	users    sync.WaitGroup // opens and pumps

	mu        sync.Mutex
	err       error
	spanStart time.Time // of the keepalive span
}

func newLink(p provider, handle abi.Handle, config driver.Config) *link {
	return &link{
		provider: p, handle: handle, config: config, spanStart: time.Now(), bulk: bulkGate{unanswered: map[frameKey]bulkRequest{}},
		calls: make(chan struct{}, maxCalls), opening: make(chan struct{}, 1), usedIDs: map[uint32]struct{}{},
		done: make(chan struct{}), released: make(chan struct{}),
	}
}

func (l *link) MaxPacket() int {
	if l.transport == gen.TransportWebSocket {
		return min(l.config.MaxPacket, maxWebSocketPacket)
	}
	return l.config.MaxPacket
}

// call makes a native call that may block.
func (l *link) call(native func() abi.Status) abi.Status {
	l.calls <- struct{}{}
	defer func() { <-l.calls }()
	return native()
}

func (l *link) hasSpareCalls() bool { return len(l.calls) < maxCalls/2 }

// retain keeps the handle until users.Done, unless the link has ended.
func (l *link) retain() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err == nil {
		l.users.Add(1)
	}
	return l.err
}

// cause is why the link ended, or nil.
func (l *link) cause() error {
	select {
	case <-l.done:
		return l.err
	default:
		return nil
	}
}

// end frees the connection once no call is under way: one that outlived it could keep the socket open for good.
func (l *link) end(cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil {
		return
	}
	l.err = cause
	close(l.done)
	go func() {
		l.users.Wait()
		l.lib.ClientCloseConnection(l.handle)
		close(l.released)
	}()
	if errors.Is(cause, driver.ErrLinkLost) {
		go func() {
			l.awaitRelease() // what the peer sent before it left is still good
			l.config.Down(cause)
		}()
	}
}

// fail ends the link for a failed call, and returns why it has ended.
func (l *link) fail(status abi.Status) error {
	if status.TimedOut() {
		l.end(fmt.Errorf("%w: %w: %w", driver.ErrLinkLost, wire.ErrStalled, status.Err()))
	} else {
		l.end(fmt.Errorf("%w: %w", driver.ErrLinkLost, status.Err()))
	}
	return l.cause()
}

func (l *link) awaitRelease() {
	select {
	case <-l.released:
	case <-time.After(min(releaseTimeout, l.config.CloseTimeout)):
	}
}

func (l *link) Close() error {
	l.end(nnrp.ErrClosed)
	l.awaitRelease()
	return nil
}

// keepAliveDue tells one session, once a span, that a QUIC link has been silent for that span.
func (l *link) keepAliveDue() bool {
	if l.transport != gen.TransportQUIC {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.spanStart) < min(l.config.KeepAlive, maxQUICSilence) {
		return false
	}
	l.spanStart = time.Now()
	return !l.busy.Swap(false)
}

// notePacket records a packet that was sent or received.
func (l *link) notePacket(sent bool, p *wire.Packet) {
	l.busy.Store(true)
	if l.config.Tap != nil {
		l.config.Tap(sent, *p)
	}
}
