package nnrp

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Operation is one submit on a server. Its methods may be called from any goroutine until the
// handler returns, and wait while the client reads more slowly than they send.
//
// Once the handler's context has ended, results, partial results and progress are refused with the
// context's cause. A drop can still be sent, whatever the state of the context that it is given.
// A quarter of a second past a deadline, the server sends one by itself.
type Operation struct {
	session  *ServerSession
	header   gen.Header
	metadata gen.FrameSubmitMetadata
	body     []byte
	controls *Request            // what came with the submit, if anything
	cached   map[cacheKey][]byte // the objects that it refers to
	hold     hold
	launched bool // the reader is done adding to it

	state atomic.Uint32
	ctx   atomic.Pointer[cancelContext]

	// Under the lock of the connection's writer.
	partials, controlsSent uint64

	mu        sync.Mutex
	cause     error // never changes once opStopped is set
	expiry    *expiry
	watch     *observation
	unwritten <-chan error // a body that the handler gave up waiting for
}

// The bits of an operation's state, none of which is ever cleared. A send looks at them under the
// writer's lock, so whatever is queued after a bit is set also follows the last packet that it forbids.
const (
	opStopped   uint32 = 1 << iota // the handler's context has ended
	opForgotten                    // a Rust client takes nothing more for it but a terminal
	opSettled                      // it no longer counts as in flight
	opEnded                        // nothing more may be sent
	opMayBlock                     // the handler has prepared to wait for something
)

func (op *Operation) is(bits uint32) bool { return op.state.Load()&bits != 0 }

func (op *Operation) mark(bits uint32) {
	if was := op.state.Or(bits); bits&^was&opSettled != 0 {
		op.session.inFlight.Add(-1)
	}
}

// stoppedBy is the cause of the handler's context, or nil.
func (op *Operation) stoppedBy() error {
	if op.is(opStopped) {
		return op.cause
	}
	return nil
}

// ID is the operation's id, which is unique within its session.
func (op *Operation) ID() uint64 { return op.metadata.OperationID }

// Session is the session that the operation belongs to.
func (op *Operation) Session() *ServerSession { return op.session }

// Body is the request's raw body, which the handler may keep.
func (op *Operation) Body() []byte { return op.body }

// Request is what the client submitted, with the controls that came with it; [WithEventHandler] sees
// later ones. Its operation and frame ids are left zero, so that it can be sent on as it is.
func (op *Operation) Request() Request {
	var r Request
	if op.controls != nil {
		r = *op.controls
	}
	r.Flags, r.ViewID, r.RouteID, r.TraceID = op.header.Flags, op.header.ViewID, op.header.RouteID, op.header.TraceID
	r.Metadata, r.Body = op.metadata, op.body
	r.Metadata.OperationID = 0
	return r
}

// Partial sends body, which must not be empty, as the next partial result.
func (op *Operation) Partial(ctx context.Context, body []byte) error {
	return op.SendPartialResult(ctx, gen.PartialResultMetadata{}, body)
}

// Reply ends the operation with body as its result, marked as opaque bytes.
func (op *Operation) Reply(ctx context.Context, body []byte) error {
	return op.SendResult(ctx, op.rawResult(), body)
}

func (op *Operation) rawResult() gen.ResultPushMetadata {
	return gen.ResultPushMetadata{ActiveProfileID: op.session.open.ProfileID, PayloadKindBitmap: gen.PayloadOpaqueBytes}
}

// sendFor is under every generated method of Operation.
func sendFor[M gen.Metadata](ctx context.Context, op *Operation, t gen.MessageType, m *M, tail, secondTail []byte) error {
	c := op.session.conn
	state, terminal := t.Terminal()
	if terminal && state != gen.TerminalSuccess {
		c.sendingUnpaced(len(tail))
	} else if ctx.Err() != nil || c.writer.Full() && op.waitRoom(ctx) != nil {
		return notSent(contextError(ctx))
	}
	written, err := queueFor(op, t, m, tail, secondTail)
	if err != nil {
		return notSent(err)
	}
	if written == nil {
		op.flush(terminal)
		return nil
	}
	op.leaveReader()
	c.writer.Flush(true)
	done, err := awaitWritten(ctx, written)
	if !done {
		op.mu.Lock()
		op.unwritten = written
		op.mu.Unlock()
	}
	return err
}

func (op *Operation) waitRoom(ctx context.Context) error {
	return op.session.conn.writer.WaitRoom(ctx, op.context().Done())
}

func (op *Operation) flush(terminal bool) {
	if c := op.session.conn; !terminal || c.corked.Load() != op {
		c.writer.Flush(terminal && c.running.Load() <= 1)
	}
}

func queueFor[M gen.Metadata](op *Operation, t gen.MessageType, m *M, tail, secondTail []byte) (written <-chan error, err error) {
	c, info := op.session.conn, t.Info()
	_, terminal := t.Terminal()
	body := joinTails(tail, secondTail)
	if c.config.observer != nil || info.EndsOperation {
		op.mu.Lock()
		defer op.mu.Unlock()
	}
	if c.config.observer != nil {
		defer func() { // once the writer is unlocked
			if err == nil {
				op.observeSent(t, *m, body)
			}
		}()
	}
	queue, err := c.writer.Lock()
	if err != nil {
		return nil, cmp.Or(op.refusal(t, terminal), sendError(err))
	}
	defer c.writer.Unlock()
	if op.is(opStopped | opEnded) {
		if err := op.refusal(t, terminal); err != nil {
			return nil, err
		}
	}
	if named := (*m).Operation(); named != 0 && named != op.ID() {
		return nil, fmt.Errorf("%w: this is operation %d, and the %v names %d", ErrInvalidID, op.ID(), t, named)
	}
	sent := &op.controlsSent
	if t == gen.MessagePartialResult {
		sent = &op.partials
	}
	fill := &c.fill
	fill.Header = op.header
	fill.Header.Type, fill.Header.Flags = t, 0
	fill.OperationID, fill.Sequence = op.ID(), *sent+1
	withHead, err := appendHead(queue, m, fill, body, len(tail), c.config.limits.MaxPacketBytes)
	if err != nil {
		return nil, err
	}
	*sent++
	// The slot is free before the client can learn of it, and fill it.
	if terminal {
		op.mark(opSettled | opEnded)
	} else if info.EndsOperation {
		op.setCause(endCause(info.Ends), opSettled|opForgotten)
	}
	return c.writer.Add(withHead, body), nil
}

// refusal says why a message of this type may no longer be sent, if it may not.
func (op *Operation) refusal(t gen.MessageType, terminal bool) error {
	switch cause := op.stoppedBy(); {
	case cause != nil && (op.is(opEnded) || isResult(t) || op.is(opForgotten) && !terminal):
		return fmt.Errorf("%w: %w", ErrOperationEnded, cause)
	case op.is(opEnded):
		return ErrOperationEnded
	}
	return nil
}

func (op *Operation) observeSent(t gen.MessageType, m any, body []byte) {
	op.watch.response(t, len(body))
	state, terminal := t.Terminal()
	if op.watch == nil || !terminal {
		return
	}
	var err error
	if state != gen.TerminalSuccess {
		reason, _ := m.(gen.ResultDropReasonMetadata)
		err = cmp.Or(op.cause, op.watch.summary.Err, error(dropError(reason, body)))
	}
	op.watch.end(op.ID(), state, err)
	op.watch = nil
}

// message is the drop as it is sent.
func (e *DropError) message() (gen.ResultDropReasonMetadata, []byte) {
	m := gen.ResultDropReasonMetadata{DropReasonCode: e.Reason, Flags: gen.DropFinal}
	if e.Retryable {
		m.Flags |= gen.DropRetryable
	}
	return m, clip(e.Diagnostic)
}
