package nnrp

import (
	"time"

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

	// Deadline, if set, is when the server should give up. A submit after it fails with [ErrExpired].
	Deadline time.Time
	// Trace, Objects, Priority and Budget are sent if set, with the operation id filled in.
	Trace    *TraceContext
	Objects  []ObjectReference
	Priority *gen.SchedulingMetadata
	Budget   *gen.BudgetMetadata

	// Started, if set, is called once the request is on its way, before any of its events is
	// returned. It gives what later controls need.
	Started func(session *Session, operationID uint64)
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

// eachControl visits the controls that follow the submit on the wire, until visit fails.
func (r *Request) eachControl(visit func(gen.MessageType, gen.Metadata, []byte) error) (err error) {
	if r.Trace != nil {
		err = visit(gen.MessageTraceContext, r.Trace.Metadata, r.Trace.Attributes)
	}
	for i := 0; i < len(r.Objects) && err == nil; i++ {
		err = visit(gen.MessageObjectRef, r.Objects[i].Metadata, r.Objects[i].Body)
	}
	if r.Priority != nil && err == nil {
		err = visit(gen.MessagePriorityUpdate, *r.Priority, nil)
	}
	if r.Budget != nil && err == nil {
		err = visit(gen.MessageBudgetUpdate, *r.Budget, nil)
	}
	return err
}

// travelsWithRequest tells whether a Request has a field for messages of this type.
func travelsWithRequest(t gen.MessageType) bool {
	switch t {
	case gen.MessageDeadline, gen.MessageTraceContext, gen.MessageObjectRef, gen.MessagePriorityUpdate, gen.MessageBudgetUpdate:
		return true
	default:
		return false
	}
}

// absorb is the server's inverse of eachControl. It clears ids and sequences, so that a gateway can
// send the request on.
func (r *Request) absorb(e RuntimeEvent) {
	switch m := e.Metadata().(type) {
	case gen.TraceContextMetadata:
		m.BodyBytes = 0
		r.Trace = &TraceContext{Metadata: m, Attributes: e.Body}
	case gen.ObjectReferenceMetadata:
		m.OperationID, m.MetadataBytes = 0, 0
		r.Objects = append(r.Objects, ObjectReference{Metadata: m, Body: e.Body})
	case gen.BudgetMetadata:
		m.OperationID = 0
		r.Budget = &m
	case gen.SchedulingMetadata:
		m.OperationID, m.ControlSequence = 0, 0
		if e.Header.Type == gen.MessageDeadline {
			r.Deadline = deadlineOf(m)
		} else {
			r.Priority = &m
		}
	}
}

// deadlineOf reads a deadline, holding one that is out of time.Time's reach at the year 9999.
func deadlineOf(m gen.SchedulingMetadata) time.Time {
	const lastMillisecond = 253402300799999
	return time.UnixMilli(int64(min(m.DeadlineUnixMs, lastMillisecond)))
}
