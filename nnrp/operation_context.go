package nnrp

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/wire"
)

// operationContext is a handler's context. It allocates nothing until it is waited on, and then only a channel.
type operationContext Operation

// contextWaiters is who waits for a handler's context to end. Its lock is taken last, because an
// observer's hooks use the context under the operation's.
type contextWaiters struct {
	mu    sync.Mutex
	done  chan struct{}
	made  atomic.Bool // done is set
	ended bool
	after map[*func()]struct{}
	told  *toldDeadline
}

// toldDeadline is the first deadline that the context gave out, as a time and by wire.Now.
type toldDeadline struct {
	time time.Time
	at   time.Duration
}

// Deadline is the earlier of the client's DEADLINE and EXPIRE_AT. It is a promise: context.WithTimeout
// sets no timer of its own if its parent ends sooner. So from now on the client can no longer postpone it.
func (c *operationContext) Deadline() (time.Time, bool) {
	w := &c.waiters
	w.mu.Lock()
	defer w.mu.Unlock()
	at, _ := (*Operation)(c).expiresAt()
	if at == 0 {
		return time.Time{}, false
	}
	if w.told == nil {
		now := time.Now()
		w.told = &toldDeadline{now.Add(at - wire.At(now)), at}
	}
	return w.told.time.Add(at - w.told.at), true
}

func (c *operationContext) Err() error {
	switch (*Operation)(c).stoppedBy() {
	case nil:
		return nil
	case ErrExpired, ErrStale: //nolint:errorlint // the server sets them as they are
		return context.DeadlineExceeded
	}
	return context.Canceled
}

func (c *operationContext) Done() <-chan struct{} {
	op, w := (*Operation)(c), &c.waiters
	if w.made.Load() {
		return w.done
	}
	op.leaveReader() // waiting must not happen on the reader
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.done == nil {
		w.done = make(chan struct{})
		if w.ended || op.is(opStopped) {
			w.ended = true
			close(w.done)
		}
		w.made.Store(true)
	}
	return w.done
}

func (c *operationContext) Value(key any) any {
	values := &c.session.values
	cause := (*Operation)(c).stoppedBy()
	if cause == nil {
		return values.Value(key)
	}
	// context.Cause finds the cause through Value, and only in a context of its own package.
	ended, cancel := context.WithCancelCause(values)
	cancel(cause)
	return ended.Value(key)
}

// AfterFunc is how package context ties a derived context to this one without a goroutine.
func (c *operationContext) AfterFunc(f func()) (stop func() bool) {
	c.Done()
	w := &c.waiters
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ended {
		go f()
		return func() bool { return false }
	}
	if w.after == nil {
		w.after = map[*func()]struct{}{}
	}
	w.after[&f] = struct{}{}
	return func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		_, waiting := w.after[&f]
		delete(w.after, &f)
		return waiting
	}
}

func (w *contextWaiters) wake() {
	w.mu.Lock()
	if !w.ended && w.done != nil {
		close(w.done)
	}
	after := w.after
	w.ended, w.after = true, nil
	w.mu.Unlock()
	for f := range after {
		(*f)()
	}
}

func (op *Operation) done() <-chan struct{} { return (*operationContext)(op).Done() }

// leaveReader hands the reading to another goroutine, if the handler runs on the reader's.
func (op *Operation) leaveReader() {
	if c := op.session.conn; !op.is(opMayBlock) && op.state.Or(opMayBlock)&opMayBlock == 0 && c.inline.Load() == op {
		c.baton.Resume()
	}
}

// setCause ends the handler's context, unless it has ended, and marks the state. The caller holds the lock.
func (op *Operation) setCause(cause error, bits uint32) {
	first := op.cause == nil
	if first {
		op.cause = cause
	}
	op.mark(bits | opStopped)
	if first && op.is(opMayBlock) {
		op.waiters.wake()
	}
}

// stop ends the handler's context. The terminal follows when the handler sends one or returns.
func (op *Operation) stop(cause error, bits uint32) {
	op.mu.Lock()
	defer op.mu.Unlock()
	op.setCause(cause, bits|opSettled)
}
