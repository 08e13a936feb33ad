package nnrp

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// run calls the handler, and then makes sure of a terminal. A start of 0 means now.
func (op *Operation) run(start time.Duration) (end time.Duration) {
	c := op.session.conn
	if start == 0 {
		start = wire.Now()
	}
	err := errPanicked
	defer func() {
		c.logPanic("a handler", recover())
		end = wire.Now()
		c.inlinePolicy.record(end-start, op.is(opMayBlock))
		op.finish(err)
	}()
	var ctx context.Context = (*operationContext)(op)
	if observer := c.config.observer; observer != nil {
		watch := observer.observe(ctx, op.session.id, new(op.Request()))
		op.mu.Lock()
		op.watch, ctx = watch, watch.ctx
		op.mu.Unlock()
	}
	if op.refused() {
		err = nil
	} else {
		err = c.server.handler.ServeNNRP(ctx, op)
	}
	return end
}

// refused tells whether the server itself dropped the operation, which then needs no handler.
func (op *Operation) refused() bool {
	_, dropped := errors.AsType[*DropError](op.stoppedBy())
	return dropped
}

func (op *Operation) finish(err error) {
	c := op.session.conn
	if c.config.observer != nil {
		op.mu.Lock()
		if op.watch != nil {
			op.watch.summary.Err = err
		}
		op.mu.Unlock()
	}
	chosen, _ := errors.AsType[*DropError](err)
	// A stopped writer means that the client has gone, and the context is about to say so.
	if err != nil && !op.is(opStopped) && chosen == nil && !errors.Is(err, errPanicked) && !c.writer.Stopped() {
		c.config.log.Error("nnrp: a handler failed", "session", op.session.id, "operation", op.ID(), "error", err)
	}
	if !op.is(opEnded) {
		op.sendTerminal(err, chosen)
	}

	op.mu.Lock()
	if op.watch != nil { // no terminal was sent
		op.watch.end(op.ID(), gen.TerminalError, cmp.Or(op.cause, err, ErrLinkLost))
		op.watch = nil
	}
	op.setCause(context.Canceled, opSettled|opEnded)
	op.expiry.stop()
	unwritten := op.unwritten
	op.mu.Unlock()
	op.session.forget(op)
	if unwritten != nil {
		<-unwritten //nolint:errcheck // the body may be the request's, which counts until it is let go
	}
	c.release(op.hold)
	c.handlerDone()
}

func (op *Operation) sendTerminal(err error, chosen *DropError) {
	op.session.conn.countUnthrottled(0)
	if err == nil {
		m := op.rawResult()
		if _, refused := queueFor(op, gen.MessageResultPush, &m, nil, nil); refused == nil {
			op.flush(true)
			return
		}
	}
	if chosen == nil {
		chosen = op.dropForCause()
	}
	if chosen.Reason == gen.DropNone {
		_, _ = queueFor(op, gen.MessageResultDrop, &gen.NoMetadata{}, nil, nil)
	} else {
		m, diagnostic := chosen.message()
		op.session.conn.countUnthrottled(len(diagnostic))
		_, _ = queueFor(op, gen.MessageResultDropReason, &m, diagnostic, nil)
	}
	op.flush(true)
}

func (op *Operation) dropForCause() *DropError {
	cause := op.stoppedBy()
	drop, ok := errors.AsType[*DropError](cause)
	switch {
	case ok:
		return drop
	case errors.Is(cause, ErrExpired):
		return &DropError{Reason: gen.DropDeadlineExpired}
	case errors.Is(cause, ErrSuperseded):
		return &DropError{Reason: gen.DropSuperseded}
	case cause != nil:
		return &DropError{Reason: gen.DropPeerCancelled}
	}
	return &DropError{} // the protocol has no code for a failed handler
}

func (c *serverConn) handlerDone() {
	if c.running.Add(-1) == 0 && c.refusing.Load() {
		signal(c.quiet)
	}
}
