package simulation_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"runtime"
	"sync"
	"time"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

type consumer int

const (
	viaSubmit consumer = iota
	viaStream
	viaNextEvent
)

type ending int

const (
	replies ending = iota
	fails
	panics
	exits
	drops
	cancels
	holds
)

// plan is what the seed decides about an operation.
type plan struct {
	consumer              consumer
	size                  int
	partials, partialSize int
	pace                  time.Duration // before each partial
	work                  time.Duration // of the handler, deaf to its context
	ending                ending
	pauses                bool // the handler pauses the session
	timeout, deadline     time.Duration
	leaveAfter            int // events of a stream; 0 for never
	dawdle                time.Duration
	control               gen.MessageType
	controlAfter          time.Duration
}

// operation is a plan and the books on it, under the world's lock.
type operation struct {
	plan
	session *session
	index   uint32
	id      uint64
	wire    onWire

	calledAt, returnedAt time.Time
	repliedAt            time.Time
	started, left        bool
	controlled           bool
	err                  error
	runs                 int
	seen, lastPartial    int
	unread               int // the most bytes of partials that the link took ahead of the stream's consumer
	results              []nnrp.Result
	lateDrop             bool
}

func (s *session) plan(d dice) *operation {
	p := plan{size: 8 + d.IntN(40)}
	if !d.chance(s.calm) {
		p = d.eventfulPlan(p.size)
	}
	op := &operation{plan: p, session: s, id: s.NewOperationID()}
	s.locked(func() {
		op.index = uint32(len(s.operations))
		s.operations, s.byID[op.id] = append(s.operations, op), op
	})
	return op
}

func (d dice) eventfulPlan(size int) plan {
	p := plan{
		consumer: pick(d, viaSubmit, viaStream, viaNextEvent), size: size, partials: pick(d, 0, 1, 3, 12), partialSize: pick(d, 8, 8, 300),
		work: pick(d, 0, d.moment()), ending: pick(d, replies, replies, replies, holds, ending(d.IntN(int(holds)))), pauses: d.chance(0.03),
	}
	switch roll := d.IntN(400); {
	case roll < 8:
		p.size = pick(d, 5000, 33<<10, 60<<10, 60<<10+1, 90<<10)
	case roll == 8:
		p.consumer, p.partials, p.partialSize, p.ending, p.dawdle = viaStream, 60, 4000, replies, time.Millisecond
	case roll < 13:
		p.partials, p.partialSize = 2, pick(d, 9000, 40<<10, 140<<10)
	case roll < 20:
		p.consumer, p.partials, p.partialSize, p.pace, p.dawdle = viaStream, 30, 300, 5*time.Millisecond, 50*time.Millisecond
	case roll < 40:
		p.dawdle = d.moment()
	}
	switch d.IntN(10) {
	case 0, 1:
		p.timeout = 1 + d.moment()
	case 2:
		p.leaveAfter = 1 + d.IntN(3)
	case 3:
		p.deadline = pick(d, -time.Second, 5*time.Millisecond, 100*time.Millisecond, time.Minute)
	}
	if d.chance(0.25) {
		p.control, p.controlAfter = pick(d, gen.MessageCancel, gen.MessageAbort, gen.MessageSupersede), d.moment()
	}
	return p
}

// content is a body that tells whose it is and where it belongs.
func (op *operation) content(sequence, size int) []byte { return stamped(op.index, sequence, size) }

func stamped(owner uint32, sequence, size int) []byte {
	return bytes.Repeat(binary.LittleEndian.AppendUint64(nil, uint64(sequence)<<32|uint64(owner)), size/8+1)[:size]
}

// scribble reuses a buffer, as a caller may once its call has returned, error or not.
func scribble(b []byte) {
	for n := copy(b, "reused"); n < len(b); n *= 2 {
		copy(b[n:], b[:n])
	}
}

func (op *operation) call(working *sync.WaitGroup) {
	s, ctx := op.session, context.Background()
	request := nnrp.RawRequest(op.content(0, op.size))
	body := request.Body
	if op.index%3 == 0 {
		request.Body, request.BodyParts = body[:3], [][]byte{body[3 : op.size/2], nil, body[op.size/2:]}
	}
	request.OperationID = op.id
	request.Started = func(*nnrp.Session, uint64) {
		s.locked(op.markStarted)
		if op.control != 0 {
			working.Go(op.callOff)
		}
	}
	if op.deadline != 0 {
		// A failure shows in the submit that follows.
		_ = s.UpdateDeadline(ctx, gen.SchedulingMetadata{OperationID: op.id, DeadlineUnixMs: uint64(time.Now().Add(op.deadline).UnixMilli())})
	}
	if op.timeout != 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, op.timeout)
		defer cancel()
	}
	op.calledAt = time.Now()
	err := op.submit(ctx, request)
	scribble(body)
	s.locked(func() { op.err, op.returnedAt = err, time.Now() })
}

func (op *operation) submit(ctx context.Context, request nnrp.Request) error {
	s := op.session
	switch op.consumer {
	case viaSubmit:
		result, err := s.Submit(ctx, request)
		s.locked(func() { op.receive(result.Event, viaSubmit) })
		return err
	case viaNextEvent:
		_, err := s.SubmitNoWait(ctx, request)
		return err
	default:
		return op.stream(ctx, request)
	}
}

func (op *operation) stream(ctx context.Context, request nnrp.Request) (err error) {
	var event nnrp.Event
	for event, err = range op.session.Stream(ctx, request) {
		left := false
		op.session.locked(func() {
			op.receive(event, viaStream)
			op.left = len(op.results) == 0 && err == nil && op.leaveAfter != 0 && op.seen == op.leaveAfter
			left = op.left
		})
		if left {
			break
		}
		if _, partial := event.Partial(); partial {
			time.Sleep(op.dawdle)
		}
	}
	return err
}

// callOff sends its control twice, and the second must always come too late.
func (op *operation) callOff() {
	s, ctx := op.session, context.Background()
	time.Sleep(op.controlAfter)
	var m gen.Metadata = gen.ControlRequestMetadata{OperationID: op.id}
	if op.control == gen.MessageSupersede {
		m = gen.SupersedeMetadata{OldOperationID: op.id, NewOperationID: s.NewOperationID()}
	}
	for attempt := range 2 {
		err := s.SendControl(ctx, op.control, m, nil)
		s.locked(func() { op.controlReturned(attempt, err) })
	}
}

// ServeNNRP does what the operation's plan says.
func (w *world) ServeNNRP(ctx context.Context, served *nnrp.Operation) error {
	var op *operation
	w.locked(func() {
		op = w.operationOf(served.Body())
		op.runs++
	})
	if !bytes.Equal(served.Body(), op.content(0, op.size)) {
		w.check(false, "8: operation %d arrived changed", op.index)
	}
	if op.pauses {
		_ = served.Session().SendBackpressure(ctx, gen.PressureMetadata{PressureLevel: gen.PressurePaused, RetryAfterMs: uint32(pauseSpan.Milliseconds())})
	}
	for i := range op.partials {
		if err := op.sendPartial(ctx, served, i+1); err != nil {
			return err
		}
	}
	time.Sleep(op.work)
	return op.end(ctx, served)
}

func (op *operation) sendPartial(ctx context.Context, served *nnrp.Operation, sequence int) error {
	time.Sleep(op.pace)
	body, began := op.content(sequence, op.partialSize), time.Now()
	err := served.Partial(ctx, body)
	scribble(body)
	op.session.locked(func() {
		op.check(err != nil || !op.wire.held || began.Sub(op.wire.heldChanged) <= promptly, "7: its handler sent during a pause")
	})
	return err
}

func (op *operation) end(ctx context.Context, served *nnrp.Operation) error {
	switch op.ending {
	case fails:
		return errors.New("planned")
	case panics:
		panic("planned")
	case exits:
		runtime.Goexit()
	case drops:
		return &nnrp.DropError{Reason: gen.DropBudgetExceeded}
	case cancels:
		return served.SendCancel(ctx, gen.ControlRequestMetadata{}, nil)
	case holds:
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
	case replies:
	}
	op.session.locked(func() { op.repliedAt = time.Now() })
	defer scribble(served.Body())
	return served.Reply(ctx, served.Body())
}
