package nnrp

import (
	"time"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// control is a message with its body.
type control struct {
	gen.TypedMetadata
	body []byte
}

// requestControl ties a field of a Request to the message that carries it.
type requestControl struct {
	t gen.MessageType
	// write appends the messages for the field, on a client.
	write func(to []control, r attached) []control
	// read is its inverse, on a server. It clears ids and sequences, so that a gateway can send the request on.
	read func(r *Request, meta, body []byte)
}

// attached is those fields apart from their Request, which is dear to copy and would go to the heap if pointed at.
type attached struct {
	Trace    *TraceContext
	Objects  []ObjectReference
	Priority *gen.SchedulingMetadata
	Budget   *gen.BudgetMetadata
}

// requestControls is in the order of the wire. DEADLINE is not among them, since it always goes ahead
// of the submit and has other sources than the request; see session_deadline.go.
var requestControls = []requestControl{
	{gen.MessageTraceContext, func(to []control, r attached) []control {
		if r.Trace != nil {
			to = append(to, control{gen.MsgTraceContext.With(r.Trace.Metadata), r.Trace.Attributes})
		}
		return to
	}, func(r *Request, meta, body []byte) {
		r.Trace = &TraceContext{gen.MsgTraceContext.Read(meta), body}
		r.Trace.Metadata.BodyBytes = 0
	}},
	{gen.MessageObjectRef, func(to []control, r attached) []control {
		for _, object := range r.Objects {
			to = append(to, control{gen.MsgObjectRef.With(object.Metadata), object.Body})
		}
		return to
	}, func(r *Request, meta, body []byte) {
		m := gen.MsgObjectRef.Read(meta)
		m.OperationID, m.MetadataBytes = 0, 0
		r.Objects = append(r.Objects, ObjectReference{m, body})
	}},
	{gen.MessagePriorityUpdate, func(to []control, r attached) []control {
		if r.Priority != nil {
			to = append(to, control{gen.MsgPriorityUpdate.With(*r.Priority), nil})
		}
		return to
	}, func(r *Request, meta, _ []byte) {
		r.Priority = new(gen.MsgPriorityUpdate.Read(meta))
		r.Priority.OperationID, r.Priority.ControlSequence = 0, 0
	}},
	{gen.MessageBudgetUpdate, func(to []control, r attached) []control {
		if r.Budget != nil {
			to = append(to, control{gen.MsgBudgetUpdate.With(*r.Budget), nil})
		}
		return to
	}, func(r *Request, meta, _ []byte) {
		r.Budget = new(gen.MsgBudgetUpdate.Read(meta))
		r.Budget.OperationID = 0
	}},
}

// controls returns the messages that travel with the request.
func (r *Request) controls() (all []control) {
	for i := range requestControls {
		all = requestControls[i].write(all, attached{r.Trace, r.Objects, r.Priority, r.Budget})
	}
	return all
}

// requestControlOf returns nil if a Request has no field for messages of this type.
func requestControlOf(t gen.MessageType) *requestControl {
	for i := range requestControls {
		if requestControls[i].t == t {
			return &requestControls[i]
		}
	}
	return nil
}

// lastMillisecond is the end of the year 9999, at which a later deadline is held so that time.Time can hold it.
const lastMillisecond = 253402300799999

func timeOf(unixMilli uint64) time.Time {
	return time.UnixMilli(int64(min(unixMilli, lastMillisecond)))
}
