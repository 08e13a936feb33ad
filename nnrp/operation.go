package nnrp

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/nnrpgo/nnrp-go/internal/wire"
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
	id       uint64
	header   gen.Header
	metadata gen.FrameSubmitMetadata
	body     []byte
	controls *Request            // what came with the submit, if anything
	cached   map[cacheKey][]byte // the objects that it refers to
	hold     hold
	launched bool // the reader is done adding to it

	over      atomic.Bool // cause is set
	mayBlock  atomic.Bool // the handler has prepared to wait for something
	mu        sync.Mutex
	cause     error
	forgotten bool // a Rust client takes nothing more for it but a terminal
	settled   bool // it no longer counts as in flight
	ended     bool // nothing more may be sent
	expiry    *expiry
	watch     *observation
	unwritten <-chan error // a body that the handler gave up waiting for
	partials  uint64
	sequence  uint64
	scratch   [gen.ResultPushMetadataSize]byte

	ctxMu  sync.Mutex
	ctx    context.Context
	cancel context.CancelCauseFunc
}

// ID is the operation's id, which is unique within its session.
func (op *Operation) ID() uint64 { return op.id }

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
func sendFor[M gen.Metadata](ctx context.Context, op *Operation, t gen.MessageType, m M, tail, secondTail []byte) error {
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

func queueFor[M gen.Metadata](op *Operation, t gen.MessageType, m M, tail, secondTail []byte) (<-chan error, error) {
	c := op.session.conn
	state, terminal := t.Terminal()
	op.mu.Lock()
	defer op.mu.Unlock()
	switch named := m.Operation(); {
	case op.cause != nil && (op.ended || isResult(t) || op.forgotten && !terminal):
		return nil, fmt.Errorf("%w: %w", ErrOperationEnded, op.cause)
	case op.ended:
		return nil, ErrOperationEnded
	case named != 0 && named != op.id:
		return nil, fmt.Errorf("%w: this is operation %d, and the %v names %d", ErrInvalidID, op.id, t, named)
	}
	sequence := &op.sequence
	if t == gen.MessagePartialResult {
		sequence = &op.partials
	}
	var packets [1]wire.Packet
	p := &packets[0]
	p.Header, p.Meta = op.header, op.scratch[:0]
	p.Header.Type, p.Header.Flags = t, 0
	var fill gen.Fill
	fill.OperationID, fill.Sequence, fill.Sender = op.id, *sequence+1, gen.RoleServer
	if err := encode(p, m, &fill, tail, secondTail, c.config.limits.MaxPacketBytes); err != nil {
		return nil, err
	}
	info := t.Info()
	if terminal || info.EndsOperation {
		op.settle() // before the client can learn of it, and fill the slot
	}
	written, err := c.writer.Queue(packets[:]...)
	if err != nil {
		return nil, sendError(err)
	}
	*sequence++
	op.watch.response(t, len(p.Body))
	if terminal {
		op.ended = true
		op.observeTerminal(state, p)
	} else if info.EndsOperation {
		op.forgotten = true
		op.setCause(endCause(info.Ends))
	}
	return written, nil
}

func (op *Operation) observeTerminal(state gen.ResultTerminalState, p *wire.Packet) {
	if op.watch == nil {
		return
	}
	var err error
	if state != gen.TerminalSuccess {
		err = cmp.Or(op.cause, op.watch.summary.Err, error(dropError(metadataOf[gen.ResultDropReasonMetadata](p), p.Body)))
	}
	op.watch.end(op.id, state, err)
	op.watch = nil
}

func (op *Operation) settle() {
	if !op.settled {
		op.settled = true
		op.session.inFlight.Add(-1)
	}
}

// message is the drop as it is sent.
func (e *DropError) message() (gen.ResultDropReasonMetadata, []byte) {
	m := gen.ResultDropReasonMetadata{DropReasonCode: e.Reason, Flags: gen.DropFinal}
	if e.Retryable {
		m.Flags |= gen.DropRetryable
	}
	return m, clip(e.Diagnostic)
}
