package wire

import (
	"bytes"
	"context"
	"sync"
)

// Loan is a body that is written from its sender's memory. The sender must call Wait, after which the
// memory is its own again. The Writer touches that memory only under mu, and never blocks meanwhile.
type Loan struct {
	mu    *sync.Mutex
	parts [][]byte // what is still to be written
	at    int      // where it goes in its batch's buffer
	large int      // its size, if it holds up the next large body

	earlier *Loan // of the same call
	done    chan struct{}
	err     error
}

// NewReceipt returns a Loan of nothing, by which a runtime that has copied a body reports on its send.
func NewReceipt() *Loan { return &Loan{mu: new(sync.Mutex), done: make(chan struct{})} }

// Finish ends the loan with the outcome of its write.
func (l *Loan) Finish(err error) {
	l.err = err
	close(l.done)
}

// Done is closed once the body has been written, or has failed.
func (l *Loan) Done() <-chan struct{} { return l.done }

// Wait waits for the write and returns its outcome. If ctx ends first it returns ctx's error, and if stop
// closes, nil. A packet once queued must be finished, so the Writer then gets a copy of what is left.
func (l *Loan) Wait(ctx context.Context, stop <-chan struct{}) (err error) {
	if l == nil {
		return nil
	}
	select {
	case <-l.done:
		return l.err
	default:
	}
	select {
	case <-l.done:
		return l.err
	case <-stop:
	case <-ctx.Done():
		err = ctx.Err()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for ; l != nil; l = l.earlier {
		if len(l.parts) > 0 {
			l.parts = [][]byte{bytes.Join(l.parts, nil)}
		}
	}
	return err
}

// Turn lets one large body at a time wait at the head of a queue. The others wait outside it, where a
// cancelled one costs nothing and holds up nobody. A nil Turn is what a small body gets.
type Turn chan struct{}

// TurnBytes is the longest body that needs no turn.
const TurnBytes = 4 << 10

// NewTurn returns a Turn that nobody has.
func NewTurn() Turn { return make(Turn, 1) }

// Take waits for the turn, in order of arrival. It returns nil if stop closes or ctx ends first.
func (t Turn) Take(ctx context.Context, stop <-chan struct{}) (Turn, error) {
	select {
	case t <- struct{}{}:
		return t, nil
	case <-stop:
		return nil, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Await waits for as long as blocked gives a channel, which closes when it is worth asking again, or
// until stop closes. It returns the turn, or ends it if ctx ends first.
func (t Turn) Await(ctx context.Context, stop <-chan struct{}, blocked func() <-chan struct{}) (Turn, error) {
	for changed := blocked(); changed != nil; changed = blocked() {
		select {
		case <-changed:
		case <-stop:
			return t, nil
		case <-ctx.Done():
			t.End()
			return nil, ctx.Err()
		}
	}
	return t, nil
}

// End passes the turn on, once the body is queued or has been given up.
func (t Turn) End() {
	if t != nil {
		<-t
	}
}
