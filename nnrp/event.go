package nnrp

import (
	"fmt"

	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// EventKind tells the two forms of an [Event] apart.
type EventKind uint8

// The kinds of event. The zero Event, which comes with some errors, has neither.
const (
	KindRuntime   EventKind = iota + 1 // a message from the peer
	KindLifecycle                      // an operation ended on this side
)

// RuntimeEvent is a validated message from the peer.
type RuntimeEvent struct {
	Header gen.Header
	// OperationID is the operation that the message is about, or 0.
	OperationID uint64
	// Body is all that follows the metadata.
	Body []byte
	meta []byte
}

// Metadata returns the message's typed metadata, such as a [gen.ProgressMetadata], or nil if it has none.
func (e RuntimeEvent) Metadata() gen.Metadata {
	m, _ := gen.DecodeMetadata(e.Header.Type, e.meta)
	return m
}

// LifecycleEvent says that an operation ended without a terminal message. It has no wire header.
type LifecycleEvent struct {
	OperationID uint64
	State       gen.OperationState
	// Cause is why, such as [ErrCancelled] or an [ErrLinkLost].
	Cause error
}

// Event is exactly one of a [RuntimeEvent] and a [LifecycleEvent].
type Event struct {
	runtime  RuntimeEvent
	cause    error
	state    gen.OperationState
	kind     EventKind
	terminal bool
}

// Match calls the function for the event's kind and returns its result. Both are required.
// For the zero Event it calls neither.
func Match[T any](e Event, runtime func(RuntimeEvent) T, lifecycle func(LifecycleEvent) T) (result T) {
	if runtime == nil || lifecycle == nil {
		panic("nnrp: Match needs both functions")
	}
	if r, ok := e.Runtime(); ok {
		return runtime(r)
	}
	if l, ok := e.Lifecycle(); ok {
		return lifecycle(l)
	}
	return result
}

// Kind tells which form the event has.
func (e Event) Kind() EventKind { return e.kind }

// OperationID is the operation that the event is about, or 0.
func (e Event) OperationID() uint64 { return e.runtime.OperationID }

// Runtime returns the message, if the event is one.
func (e Event) Runtime() (RuntimeEvent, bool) {
	if e.kind != KindRuntime {
		return RuntimeEvent{}, false
	}
	return e.runtime, true
}

// Lifecycle returns the local ending, if the event is one.
func (e Event) Lifecycle() (LifecycleEvent, bool) {
	if e.kind != KindLifecycle {
		return LifecycleEvent{}, false
	}
	return LifecycleEvent{OperationID: e.runtime.OperationID, State: e.state, Cause: e.cause}, true
}

// Partial returns the body, if the event is a PARTIAL_RESULT.
func (e Event) Partial() ([]byte, bool) {
	if e.runtime.Header.Type != gen.MessagePartialResult {
		return nil, false
	}
	return e.runtime.Body, true
}

// Result returns the outcome, if the event is the one that ended its operation. A drop reason that
// comes after the end is not.
func (e Event) Result() (Result, bool) {
	if !e.terminal {
		return Result{}, false
	}
	state, _ := e.state.Terminal()
	if e.kind == KindRuntime {
		state, _ = e.runtime.Header.Type.Terminal()
	}
	return Result{OperationID: e.runtime.OperationID, State: state, Event: e}, true
}

// String names the event without showing its body.
func (e Event) String() string {
	switch e.kind {
	case KindRuntime:
		return fmt.Sprintf("%v for operation %d, %d bytes", e.runtime.Header.Type, e.OperationID(), len(e.runtime.Body))
	case KindLifecycle:
		return fmt.Sprintf("operation %d %v", e.OperationID(), e.state)
	}
	return "no event"
}

func lifecycleEvent(operationID uint64, state gen.OperationState, cause error) Event {
	return Event{runtime: RuntimeEvent{OperationID: operationID}, kind: KindLifecycle, state: state, cause: cause, terminal: true}
}

// keep makes e a copy of a packet in the reader's buffer, in memory from alloc.
func (e *RuntimeEvent) keep(p *wire.Packet, operationID uint64, alloc func(int) []byte) {
	e.Header, e.OperationID = p.Header, operationID
	metaSize := len(p.Meta)
	if p.OwnsBody() {
		e.meta, e.Body = alloc(metaSize), p.Body
	} else {
		data := alloc(metaSize + len(p.Body))
		e.meta, e.Body = data[:metaSize:metaSize], data[metaSize:]
		copy(e.Body, p.Body)
	}
	copy(e.meta, p.Meta)
}

func allocate(size int) []byte { return make([]byte, size) }
