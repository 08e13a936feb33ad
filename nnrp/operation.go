package nnrp

import (
	"context"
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
// writer's lock, so no packet that a bit forbids can follow one that was queued after it was set.
const (
	opStopped      uint32 = 1 << iota // the handler's context has ended
	opTerminalOnly                    // the client has dropped it, and a Rust one rejects any message for it except a terminal
	opSettled                         // it no longer counts as in flight
	opEnded                           // nothing more may be sent
	opMayBlock                        // the handler has prepared to wait for something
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
