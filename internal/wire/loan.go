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
