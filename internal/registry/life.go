package registry

import (
	"context"
	"sync"
)

// maxContexts bounds the contexts of one Life. A resume adds one only if the application asks for it.
const maxContexts = 1024

// Life is the span from a session's open, across its resumes, until it can no longer be resumed.
// The zero Life has begun. Its lock comes after every other.
type Life struct {
	mu      sync.Mutex
	cancels []context.CancelCauseFunc
	cause   error
}

// Context returns a new context that has the values of parent, and ends with the life.
func (l *Life) Context(parent context.Context) context.Context {
	ctx, cancel := context.WithCancelCause(parent)
	l.add(cancel)
	return ctx
}

func (l *Life) add(cancel context.CancelCauseFunc) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cause != nil {
		cancel(l.cause)
	} else {
		l.cancels = append(l.cancels, cancel)
	}
}

// End ends the life's contexts. The first cause stays.
func (l *Life) End(cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cause != nil {
		return
	}
	l.cause = cause
	for _, cancel := range l.cancels {
		cancel(cause)
	}
	l.cancels = nil
}

// absorb takes over the contexts of a life that turned out to continue this one.
func (l *Life) absorb(other *Life) {
	other.mu.Lock()
	cancels := other.cancels
	other.cancels = nil
	other.mu.Unlock()
	for _, cancel := range cancels {
		l.add(cancel)
	}
}

func (l *Life) full() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.cancels) >= maxContexts
}
