package nnrp

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/cachestore"
	"github.com/nnrpgo/nnrp-go/internal/flow"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Operation is one submit on a server. Its methods may be called from any goroutine until the
// handler returns, and wait while the client reads more slowly than they send, or has paused them.
//
// Once the handler's context has ended, results, partial results and progress are refused with the
// context's cause. A drop can still be sent, whatever the state of the context that it is given.
// A quarter of a second past a deadline, the server sends one by itself.
type Operation struct {
	// The reader sets these before the handler starts.
	session       *ServerSession
	header        gen.Header
	metadata      gen.FrameSubmitMetadata
	body          []byte
	hold          hold
	number        uint64 // among those of its connection
	firstDeadline int64  // the one that came with the request, in Unix milliseconds, or 0

	state    atomic.Uint32
	deadline atomic.Int64 // the client's last, by wire.Now, or 0
	more     atomic.Pointer[operationExtras]
	waiters  contextWaiters

	// Under the lock of the connection's writer.
	partials, controlsSent uint64

	mu    sync.Mutex
	cause error // never changes once opStopped is set
	watch *observation
}

// operationExtras is what few operations have, apart so that the others allocate less.
type operationExtras struct {
	cached    map[gen.CacheKey]*cachestore.Entry // the cache entries that it refers to
	request   *Request                           // the controls that came with it
	replaced  atomic.Pointer[Request]
	gate      flow.Gate
	expireAt  atomic.Int64             // by wire.Now, or 0
	graceEnds int64                    // likewise, under the session's lock
	send      atomic.Pointer[SendFunc] // the interceptors
	input     *inputQueue
	quality   atomic.Pointer[Quality]

	// Under the operation's lock.
	controls  controlQueue
	objects   operationObjects
	unwritten *wire.Loan // a body that the handler gave up waiting for
}

func (op *Operation) extras() *operationExtras {
	if op.more.Load() == nil {
		op.more.CompareAndSwap(nil, new(operationExtras))
	}
	return op.more.Load()
}

// ownRequest is where the reader puts the controls that came with the submit.
func (op *Operation) ownRequest() *Request {
	x := op.extras()
	if x.request == nil {
		x.request = new(Request)
	}
	return x.request
}

// The bits of an operation's state, of which only opRecycles is ever cleared. A send looks at them under
// the writer's lock, so no packet that a bit forbids can follow one that was queued after it was set.
const (
	opStopped         uint32 = 1 << iota // the handler's context has ended
	opTerminalOnly                       // the client has dropped it, and a Rust one rejects any message for it except a terminal
	opSettled                            // it no longer counts as in flight
	opEnded                              // nothing more may be sent
	opStarted                            // the reader has added all that came with it
	opFailedStatus                       // its result had the status of a failure, so an observer hears what the handler returns
	opRecycles                           // nobody has a use for the body once the handler returns
	opBodyShared                         // the body was given to somebody who may keep it
	opImpliedDeadline                    // its deadline is that of the client's context
	opMayBlock                           // the handler has prepared to wait for something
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

// FrameID is the id of the operation's frame, which is unique within its session. A stale result names an earlier one; see [Quality].
func (op *Operation) FrameID() uint32 { return op.header.FrameID }

// Session is the session that the operation belongs to.
func (op *Operation) Session() *ServerSession { return op.session }

// Body is the request's raw body, which the handler may keep.
func (op *Operation) Body() []byte {
	if op.more.Load() != nil {
		return op.Request().Body
	}
	op.shareBody()
	return op.body
}

// Request is what the client submitted, with the controls that came with it; [Operation.NextControl]
// has later ones. Its operation and frame ids are left zero, so that it can be sent on as it is, with its input.
// The handler may keep it, and its views.
func (op *Operation) Request() Request {
	op.shareBody()
	return op.request()
}

// BorrowRequest is [Operation.Request] for a caller that needs the body, and its views, only until the
// outermost handler returns. So it leaves [Operation.RecycleBody] free to act. If shared is true,
// somebody may be keeping the body, and it must not be changed.
func (op *Operation) BorrowRequest() (request Request, shared bool) {
	return op.request(), op.is(opBodyShared)
}

// RecycleBody lets the server reuse the memory of the request's body and its objects, once the outermost handler has
// returned. That happens only if nobody may be keeping it: if the body was never read except through
// [Operation.BorrowRequest], before this call or after it.
func (op *Operation) RecycleBody() {
	for {
		was := op.state.Load()
		if was&opBodyShared != 0 || op.state.CompareAndSwap(was, was|opRecycles) {
			return
		}
	}
}

// shareBody notes that the body is given to somebody who may keep it, which overrules RecycleBody for good.
func (op *Operation) shareBody() {
	for {
		was := op.state.Load()
		if was&opBodyShared != 0 || op.state.CompareAndSwap(was, was&^opRecycles|opBodyShared) {
			return
		}
	}
}

func (op *Operation) request() Request {
	var r Request
	if x := op.more.Load(); x != nil {
		if replaced := x.replaced.Load(); replaced != nil {
			return *replaced
		} else if x.request != nil {
			r = *x.request
		}
		if x.input != nil {
			r.Input = x.input.pipe
		}
	}
	r.Flags, r.ViewID, r.RouteID, r.TraceID = op.header.Flags, op.header.ViewID, op.header.RouteID, op.header.TraceID
	r.Metadata, r.Body = op.metadata, op.body
	r.Metadata.OperationID = 0
	if r.Deadline.IsZero() && op.firstDeadline != 0 {
		r.Deadline = time.UnixMilli(op.firstDeadline)
		if op.is(opImpliedDeadline) {
			r.implied = op.firstDeadline
		}
	}
	return r
}

// SetRequest makes Request, Body and Input give r from now on. It is for middleware, before it calls the next handler.
func (op *Operation) SetRequest(r Request) {
	if r.BodyParts != nil {
		r.Body, r.BodyParts = wire.Join(append([][]byte{r.Body}, r.BodyParts...)), nil
	}
	op.shareBody() // the new body is the middleware's, and may be a view of the old one
	op.extras().replaced.Store(&r)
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

// SendResultParts is [Operation.SendResult] for a body in parts. Large ones are written from where they are.
//
//go:noinline
func (op *Operation) SendResultParts(ctx context.Context, m gen.ResultPushMetadata, parts ...[]byte) error {
	return sendFor(ctx, op, gen.MsgResultPush.Type(), &m, parts...)
}
