package nnrp

import (
	"context"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// operationContext is a handler's context. It allocates nothing until it is waited on, and it has
// no Deadline, because a client can move that while the handler runs.
type operationContext Operation

func (*operationContext) Deadline() (time.Time, bool) { return time.Time{}, false }
func (c *operationContext) Done() <-chan struct{}     { return (*Operation)(c).context().Done() }
func (c *operationContext) Value(key any) any         { return (*Operation)(c).standardContext().Value(key) }

func (c *operationContext) Err() error {
	if (*Operation)(c).is(opStopped) {
		return context.Canceled
	}
	return nil
}

// context is for waiting on, which must not happen on the reader.
func (op *Operation) context() context.Context {
	op.leaveReader()
	return op.standardContext()
}

type cancelContext struct {
	context.Context
	cancel context.CancelCauseFunc
}

// standardContext takes no lock, since an observer's hooks use it under the operation's.
func (op *Operation) standardContext() context.Context {
	if op.ctx.Load() == nil {
		ctx, cancel := context.WithCancelCause(context.Background())
		op.ctx.CompareAndSwap(nil, &cancelContext{ctx, cancel})
	}
	made := op.ctx.Load()
	if cause := op.stoppedBy(); cause != nil {
		made.cancel(cause) // whoever has seen Err finds the cause, even if setCause is not done
	}
	return made.Context
}

// leaveReader hands the reading to another goroutine, if the handler runs on the reader's.
func (op *Operation) leaveReader() {
	if c := op.session.conn; !op.is(opMayBlock) && op.state.Or(opMayBlock)&opMayBlock == 0 && c.inline.Load() == op {
		c.baton.Resume()
	}
}

// setCause ends the handler's context, unless it has ended, and marks the state. The caller holds the lock.
func (op *Operation) setCause(cause error, bits uint32) {
	if op.cause != nil {
		op.mark(bits)
		return
	}
	op.cause = cause
	op.mark(bits | opStopped)
	if made := op.ctx.Load(); made != nil {
		made.cancel(cause)
	}
	op.expiry.stop()
}

// stop ends the handler's context. The terminal follows when the handler sends one or returns.
func (op *Operation) stop(cause error, bits uint32) {
	op.mu.Lock()
	defer op.mu.Unlock()
	op.setCause(cause, bits|opSettled)
}

// applyControl acts on the controls that the server enforces by itself.
func (op *Operation) applyControl(p *wire.Packet) {
	switch t := p.Header.Type; {
	case t == gen.MessageFrameCancel, t == gen.MessageSupersede:
		op.stop(endCause(t.Info().Ends), opTerminalOnly)
	case t.Info().EndsOperation:
		op.stop(endCause(t.Info().Ends), 0)
	case t == gen.MessageDeadline, t == gen.MessageExpireAt:
		op.expireAt(t, deadlineOf(message.MetadataOf[gen.SchedulingMetadata](p)))
	}
}

// expiry ends an operation at the earlier of its last DEADLINE and its last EXPIRE_AT.
type expiry struct {
	deadline, expireAt time.Time
	timer              *time.Timer
	passed             bool
}

func (e *expiry) stop() {
	if e != nil {
		e.timer.Stop()
	}
}

func (op *Operation) expireAt(kind gen.MessageType, when time.Time) {
	op.mu.Lock()
	defer op.mu.Unlock()
	if op.cause != nil {
		return
	}
	if op.expiry == nil {
		op.expiry = &expiry{timer: time.AfterFunc(time.Hour, op.expire)}
	}
	e := op.expiry
	other := e.expireAt
	if kind == gen.MessageDeadline {
		e.deadline = when
	} else {
		e.expireAt, other = when, e.deadline
	}
	if !other.IsZero() && other.Before(when) {
		when = other
	}
	if left := time.Until(when); left > 0 {
		e.timer.Reset(left)
	} else {
		op.beginExpiry()
	}
}

// expiryGrace is how long a handler has, past its deadline, to choose a drop of its own.
const expiryGrace = 250 * time.Millisecond

// beginExpiry ends the handler's context. The caller holds the lock.
func (op *Operation) beginExpiry() {
	op.setCause(ErrExpired, opSettled)
	op.expiry.passed = true
	op.expiry.timer.Reset(expiryGrace)
}

// expire runs at the deadline, and again after the grace: the client waits for a terminal, which a
// handler that ignores its context might never bring about.
func (op *Operation) expire() {
	op.mu.Lock()
	overdue := op.expiry.passed
	if op.cause == nil {
		op.beginExpiry()
	}
	op.mu.Unlock()
	if overdue {
		op.sendTerminal(ErrExpired, nil) // refused if a terminal has been sent
	}
}
