package nnrp

import (
	"context"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/body"
	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Request is one submit, with the controls that travel with it. Start from a builder such as
// [TokenRequest]. Sending a Request does not change it, so it can be sent again.
type Request struct {
	// OperationID must be new to the session. Left zero here and in Metadata, it is chosen.
	OperationID uint64
	// FrameID must be above all that the session has used. Left zero, it is chosen.
	FrameID uint32

	// Flags, ViewID, RouteID and TraceID go into the header. TraceID defaults to that of Trace.
	Flags   gen.HeaderFlags
	ViewID  uint16
	RouteID uint16
	TraceID uint64

	Metadata gen.FrameSubmitMetadata
	Body     []byte
	// BodyParts follow Body on the wire, and large ones are written from where they are.
	// The server gets all of it as one Body.
	BodyParts [][]byte

	// Deadline, if set, is when the operation ends with [ErrExpired], wherever it waits. The deadline
	// of the call's context applies if that is earlier. A server of another SDK is told only of one set here:
	// as Metadata.LatencyBudgetMs if that is zero, and by a DEADLINE where that cannot block its session.
	Deadline time.Time
	// Trace, Objects, Priority and Budget are sent if set, with the operation id filled in.
	Trace    *TraceContext
	Objects  []ObjectReference
	Priority *gen.SchedulingMetadata
	Budget   *gen.BudgetMetadata

	// Key, if set, makes a [Pool] send the request where others with that key go: to one address, the
	// same in every process, unless that has too much of the load; and there to one session, while
	// that has a free slot. A key that is an address, as [EndpointStats] names it, goes to that address.
	Key string
	// Addresses, unless it is nil, lists the only addresses of a [Pool] that can serve the request: each as
	// the pool was given it, or as [EndpointStats] names it. Neither it nor Key is sent, and a Session ignores both.
	Addresses []string

	// Started, if set, is called once the request is on its way, before any of its events is
	// returned. It gives what later controls need.
	Started func(session *Session, operationID uint64)
	// AbandonWithCancel makes a caller that leaves send CANCEL in place of FRAME_CANCEL. Some servers
	// stop their work only for that, but a Rust one reports an error if it comes late.
	AbandonWithCancel bool

	// Input, if set, streams more input to the operation while it runs; the handler ranges over [Operation.Input].
	// It is called at most once, on a goroutine of its own, when the server is ready. Returning nil ends the input,
	// and an error cancels the operation. ctx ends with the operation, and the call does not wait for Input to return.
	//
	// send waits while the handler is behind, and skips an empty piece. If it fails, the operation has ended.
	// Input needs this release's Go runtime at both ends. Otherwise the error is [ErrNotSent] and [errors.ErrUnsupported].
	Input func(ctx context.Context, send func(piece []byte) error) error

	// What SetExtension and Knowing added. Copies of a request share them, so they never change.
	extensions body.Extensions
	known      []uint16
	// lastObject leads to all that Attach and Embed added.
	lastObject *objectVersion
	// implied is Deadline, in Unix milliseconds, if it came from the context of a proxy's client.
	implied int64
}

func (r *Request) size() int { return len(r.Body) + wire.Size(r.BodyParts) }

// addBodies counts its own body, less the bytes that are left out of it, and those of its controls.
func (r *Request) addBodies(all *driver.Bodies, leftOut int) {
	all.Add(r.size() - leftOut)
	if r.Trace != nil {
		all.Add(len(r.Trace.Attributes))
	}
	for _, object := range r.Objects {
		all.Add(len(object.Body))
	}
}

// asksForDeadline tells whether somebody set Deadline on purpose.
func (r *Request) asksForDeadline() bool {
	return !r.Deadline.IsZero() && r.Deadline.UnixMilli() != r.implied
}

// TraceContext is the TRACE_CONTEXT of a request.
type TraceContext struct {
	Metadata   gen.TraceContextMetadata
	Attributes []byte
}

// ObjectReference is an OBJECT_REF of a request.
type ObjectReference struct {
	Metadata gen.ObjectReferenceMetadata
	// Body is the reference's own metadata bytes, if any.
	Body []byte
}

// RawRequest returns a request whose body is sent as it is, marked as opaque bytes.
func RawRequest(body []byte) Request {
	return Request{Body: body, Metadata: gen.FrameSubmitMetadata{
		PayloadKindBitmap:   gen.PayloadOpaqueBytes,
		LossTolerancePolicy: gen.LossInheritSession,
	}}
}
