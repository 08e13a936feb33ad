package nnrp

import (
	"bytes"
	"fmt"
	"math"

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
	// Four words, so that it travels in registers.
	data []byte // the metadata, and then the body unless head has it
	head *eventHead
}

// eventHead is the rest of an Event. It never changes, so a run of partial results shares one.
type eventHead struct {
	header      gen.Header // with BodyLen zero
	operationID uint64
	largeBody   []byte
	cause       error
	state       gen.OperationState
	kind        EventKind
	terminal    bool
	sheddable   bool // it may be discarded while nobody reads its queue
	// gap counts the events that were shed just before this one. It is the exception: a head that has
	// a gap is its event's own, and loses the gap before the event leaves its queue.
	gap uint32
}

// afterGap returns the event with more shed events before it.
func (e Event) afterGap(shed int) Event {
	if shed == 0 {
		return e
	}
	head := *e.head
	head.gap = uint32(min(uint64(head.gap)+uint64(shed), math.MaxUint32))
	return Event{e.data, &head}
}

// takeGap reports the gap before a queued event, once.
func (e Event) takeGap() error {
	shed := e.head.gap
	if shed == 0 {
		return nil
	}
	e.head.gap = 0
	return errShed(int(shed))
}

func errShed(events int) error { return fmt.Errorf("%w: %d of them", ErrEventsShed, events) }

var noEvent eventHead

func (e Event) about() *eventHead {
	if e.head == nil {
		return &noEvent
	}
	return e.head
}

func (e Event) meta() []byte {
	size := e.head.header.MetaLen
	return e.data[:size:size]
}

func (e Event) body() []byte {
	if e.head.largeBody != nil {
		return e.head.largeBody
	}
	return e.data[e.head.header.MetaLen:]
}

func (e Event) is(t gen.MessageType) bool { return e.head != nil && e.head.header.Type == t }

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
func (e Event) Kind() EventKind { return e.about().kind }

// OperationID is the operation that the event is about, or 0.
func (e Event) OperationID() uint64 { return e.about().operationID }

// Runtime returns the message, if the event is one.
func (e Event) Runtime() (RuntimeEvent, bool) {
	if e.Kind() != KindRuntime {
		return RuntimeEvent{}, false
	}
	r := RuntimeEvent{Header: e.head.header, OperationID: e.head.operationID, Body: e.body(), meta: e.meta()}
	r.Header.BodyLen = uint32(len(r.Body))
	return r, true
}

// Lifecycle returns the local ending, if the event is one.
func (e Event) Lifecycle() (LifecycleEvent, bool) {
	if e.Kind() != KindLifecycle {
		return LifecycleEvent{}, false
	}
	return LifecycleEvent{OperationID: e.head.operationID, State: e.head.state, Cause: e.head.cause}, true
}

// Partial returns the body, if the event is a PARTIAL_RESULT.
func (e Event) Partial() ([]byte, bool) {
	if !e.is(gen.MessagePartialResult) {
		return nil, false
	}
	return e.body(), true
}

// Result returns the outcome, if the event is the one that ended its operation. A drop reason that
// comes after the end is not.
func (e Event) Result() (Result, bool) {
	head := e.about()
	if !head.terminal {
		return Result{}, false
	}
	state, _ := head.state.Terminal()
	if head.kind == KindRuntime {
		state, _ = head.header.Type.Terminal()
	}
	return Result{OperationID: head.operationID, State: state, Event: e}, true
}

// String names the event without showing its body.
func (e Event) String() string {
	switch e.Kind() {
	case KindRuntime:
		return fmt.Sprintf("%v for operation %d, %d bytes", e.head.header.Type, e.OperationID(), len(e.body()))
	case KindLifecycle:
		return fmt.Sprintf("operation %d %v", e.OperationID(), e.head.state)
	}
	return "no event"
}

func lifecycleEvent(operationID uint64, state gen.OperationState, cause error) Event {
	return Event{head: &eventHead{operationID: operationID, kind: KindLifecycle, state: state, cause: cause, terminal: true}}
}

// keepEvent copies a packet from the reader's buffer. It shares the head of an earlier event
// of the same operation, if there is one and it fits.
func keepEvent(p *wire.Packet, operationID uint64, earlier *eventHead, sheddable bool) Event {
	size := len(p.Meta)
	if p.SmallBody() {
		size += len(p.Body)
	}
	data := make([]byte, size)
	copy(data[copy(data, p.Meta):], p.Body)
	header := p.Header
	header.MetaLen, header.BodyLen = uint32(len(p.Meta)), 0
	sameHead := earlier != nil && earlier.header == header && earlier.sheddable == sheddable
	if sameHead && p.SmallBody() {
		return Event{data, earlier}
	}
	head := &eventHead{header: header, operationID: operationID, kind: KindRuntime, sheddable: sheddable}
	if !p.SmallBody() {
		head.largeBody = p.KeepBody()
	}
	return Event{data, head}
}

// keepAlone is keepEvent with nothing shared.
func keepAlone(p *wire.Packet, operationID uint64) Event {
	return keepEvent(p, operationID, nil, false)
}

// NewEvent returns the event that a session would make of a message, for a [Caller] that fakes or
// changes one. It is checked and filled in as by [NewPacket]. A result or a drop makes a terminal.
func NewEvent(operationID uint64, t gen.MessageType, m gen.Metadata, tails ...[]byte) (Event, error) {
	p, err := newPacket(gen.Fill{Header: gen.Header{Type: t}, OperationID: operationID, Sender: gen.RoleServer}, m, tails)
	if err != nil {
		return Event{}, err
	}
	p.Body = bytes.Clone(p.Body)
	event := keepAlone((*wire.Packet)(&p), operationID)
	_, event.head.terminal = t.Terminal()
	return event, nil
}

// NewLifecycleEvent returns the terminal of an operation that ended on this side.
func NewLifecycleEvent(l LifecycleEvent) Event {
	return lifecycleEvent(l.OperationID, l.State, l.Cause)
}
