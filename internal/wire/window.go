package wire

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/nnrpgo/nnrp-go/internal/budget"
)

const (
	// shortBody is the longest body that enters an open Window with no lock and no promise. Each sender
	// can thus take the window past its size by this much.
	shortBody = 4 << 10
	// typicalHead is what a packet counts for beside its body.
	typicalHead = 64
)

// Window decides who may add to a queue of bytes that are to be sent. Whatever is queued must be sent,
// so senders wait outside, where one who leaves costs nothing. They wait in one [budget.Line], and the
// first enters when nothing is queued or its bytes fit.
//
// The queue's owner calls Grow and Shrink under its lock, which the Window shares.
type Window struct {
	mu   *sync.Mutex
	fits func(bytes int) bool // whether so many may be queued now; called under the lock

	queued   int
	promised int // to senders who have entered, and have not yet queued their bytes
	line     budget.Line[chan struct{}]
	open     atomic.Bool // nobody waits, and a short body fits
}

// NewWindow returns the Window of an empty queue.
func NewWindow(mu *sync.Mutex, fits func(bytes int) bool) *Window {
	w := &Window{mu: mu, fits: fits}
	w.open.Store(true)
	return w
}

// Room is space in a queue that has been promised to one sender. It is nil where none had to be.
type Room func(used bool)

// Leave ends the promise, once the sender has queued its bytes or has given up.
func (r Room) Leave(used bool) {
	if r != nil {
		r(used)
	}
}

// TryEnter is Enter for a sender that has something to do before it may block.
func (w *Window) TryEnter(body int) (Room, bool) {
	if body <= shortBody && w.open.Load() {
		return nil, true
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	size := typicalHead + body
	if !w.passLine(size) {
		return nil, false
	}
	return w.room(size), true
}

// Enter waits until a packet with a body of this size may be queued, or stop closes. It fails only for ctx.
func (w *Window) Enter(ctx context.Context, stop <-chan struct{}, body int) (Room, error) {
	size := typicalHead + body
	w.mu.Lock()
	if w.passLine(size) {
		w.mu.Unlock()
		return w.room(size), nil
	}
	entered := make(chan struct{})
	spot := w.line.Join(entered, size, size)
	w.update()
	w.mu.Unlock()

	var err error
	select {
	case <-entered:
		return w.room(size), nil
	case <-stop:
	case <-ctx.Done():
		err = ctx.Err()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.line.Leave(spot) {
		w.promised -= size
	}
	w.update()
	return nil, err
}

// passLine lets a newcomer enter if it need not wait.
func (w *Window) passLine(size int) bool {
	if !w.line.WouldLead(size) || !w.admits(size) {
		return false
	}
	w.promise(size)
	w.update()
	return true
}

func (w *Window) admits(size int) bool {
	used := w.queued + w.promised
	return used == 0 || w.fits(used+size)
}

func (w *Window) promise(size int) {
	w.promised += size
	w.line.Served(size)
}

func (w *Window) room(size int) Room {
	return func(bool) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.promised -= size
		w.update()
	}
}

// Grow counts bytes that were queued.
func (w *Window) Grow(bytes int) {
	w.queued += bytes
	w.update()
}

// Shrink counts bytes that have left the queue.
func (w *Window) Shrink(bytes int) { w.Grow(-bytes) }

// update lets in those who can enter now.
func (w *Window) update() {
	for first := w.line.First(); first != nil && w.admits(first.Size); first = w.line.First() {
		w.line.Leave(first)
		w.promise(first.Size)
		close(first.Value)
	}
	// Most calls change nothing, and a store would take the flag from every sender's cache.
	if open := w.line.Len() == 0 && w.admits(shortBody); open != w.open.Load() {
		w.open.Store(open)
	}
}

// Held is the bytes that are queued or promised, and the number of senders who wait.
func (w *Window) Held() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.queued + w.promised + w.line.Len()
}
