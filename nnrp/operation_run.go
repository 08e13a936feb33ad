package nnrp

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// operationTask is the face that an operation shows its connection's workers.
type operationTask Operation

func (t *operationTask) Run() { (*Operation)(t).run(0) }

// run calls the handler, and then makes sure of a terminal. A start of 0 means now.
func (op *Operation) run(start time.Duration) (end time.Duration) {
	c := op.session.conn
	if start == 0 {
		start = wire.Now()
	}
	op.body = wire.Unstage(op.body)
	err := errPanicked
	defer func() {
		c.logPanic("a handler", recover())
		end = wire.Now()
		c.inlinePolicy.record(end-start, op.is(opMayBlock))
		c.usedAt.Store(int64(end))
		op.finish(err)
	}()
	x := op.more.Load()
	hasObjects := x == nil || op.gatherObjects(&x.objects)
	var ctx context.Context = (*operationContext)(op)
	if observer := c.config.observer; observer != nil {
		if observer.OperationStart != nil {
			op.shareBody() // the hook may keep it
		}
		watch := observer.observe(ctx, op.session.id, new(op.request()))
		op.mu.Lock()
		op.watch, ctx = watch, watch.ctx
		op.mu.Unlock()
	}
	if !hasObjects || op.endedBefore(start) {
		err = nil
	} else {
		err = c.server.handler.ServeNNRP(ctx, op)
	}
	return end
}

// endedBefore tells whether the operation has been dropped, been cancelled or expired by now, and so needs no handler.
func (op *Operation) endedBefore(now time.Duration) bool {
	if at, cause := op.expiresAt(); at != 0 && at <= now { // its timer may be late
		op.stop(cause, 0)
	}
	return op.is(opStopped)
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
	unexplained := err != nil && chosen == nil && !errors.Is(err, errPanicked)
	if unexplained && !op.is(opStopped) && !c.writer.Stopped() {
		c.config.log.Error("nnrp: a handler failed", "session", op.session.id, "operation", op.ID(), "error", err)
	}
	if !op.is(opEnded) {
		op.sendTerminal(err, chosen)
	}

	op.mu.Lock()
	switch watch := op.watch; {
	case watch == nil:
	case !op.is(opFailedStatus): // no terminal was sent
		watch.end(op.ID(), gen.TerminalError, cmp.Or(op.cause, err, ErrLinkLost))
	case err != nil:
		watch.end(op.ID(), gen.TerminalError, err)
	default:
		watch.end(op.ID(), gen.TerminalSuccess, nil)
	}
	op.watch = nil
	op.setCause(context.Canceled, opSettled|opEnded)
	op.mu.Unlock()
	op.session.forget(op)
	if x := op.more.Load(); x != nil {
		op.releaseExtras(x)
	}
	if op.is(opRecycles) {
		wire.Recycle(op.body)
	}
	c.release(op.hold)
	c.handlerDone()
}

func (op *Operation) releaseExtras(x *operationExtras) {
	op.mu.Lock()
	op.session.conn.load.Give(x.controls.bytes)
	x.controls.events, x.controls.bytes = nil, 0
	unwritten := x.unwritten
	op.mu.Unlock()
	x.gate.Close()
	x.input.close()
	for _, entry := range x.cached {
		entry.Release()
	}
	op.releaseObjects(&x.objects)
	if unwritten != nil {
		<-unwritten.Done() // the writer has a copy of it, which the request's budget stands for until then
	}
}

// sendTerminal ends an operation whose handler returned err without doing so.
func (op *Operation) sendTerminal(err error, chosen *DropError) {
	op.session.conn.countUnthrottled(0)
	defer op.flush(true)
	if err == nil {
		if _, refused := queueTerminal(op, gen.MsgResultPush, op.rawResult()); refused == nil {
			return
		}
	}
	if chosen == nil {
		chosen = op.dropForCause()
	}
	if *chosen == (DropError{}) {
		queueLastResort(op, gen.MsgResultDrop, gen.NoMetadata{})
		return
	}
	m, diagnostic := chosen.message()
	op.session.conn.countUnthrottled(len(diagnostic))
	queueLastResort(op, gen.MsgResultDropReason, m, diagnostic)
}

// queueLastResort queues the terminal without which the client would wait on. It may find the operation or the link ended.
func queueLastResort[M gen.MetadataOf[M]](op *Operation, t gen.MessageOf[M], m M, body ...[]byte) {
	_, err := queueTerminal(op, t, m, body...)
	if _, invalid := errors.AsType[*gen.ValidationError](err); invalid {
		go op.session.conn.closeUnsendable(message.Unsendable(t.Type(), err))
	}
}

func queueTerminal[M gen.MetadataOf[M]](op *Operation, t gen.MessageOf[M], m M, body ...[]byte) (*wire.Loan, error) {
	return queueFor(op, nil, t.Type(), &m, body) // the operation must end, whatever the client lacks
}

func (op *Operation) dropForCause() *DropError {
	cause := op.stoppedBy()
	drop, ok := errors.AsType[*DropError](cause)
	switch {
	case ok:
		return drop
	case errors.Is(cause, ErrStale):
		return &DropError{Reason: gen.DropSuperseded} // as the authors' conformance scenario has it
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
