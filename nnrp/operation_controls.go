package nnrp

import (
	"bytes"
	"context"

	"github.com/nnrpgo/nnrp-go/internal/flow"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// applyControl acts on the controls that the server enforces by itself.
func (op *Operation) applyControl(p *wire.Packet) {
	switch t := p.Header.Type; {
	case t == gen.MessageCancel && gen.MsgCancel.Read(p.Meta).ReasonCode == gen.ReasonDeadlineExpired:
		_, cause := op.expiresAt()
		op.stop(cause, 0)
	case t == gen.MessageFrameCancel, t == gen.MessageSupersede:
		op.stop(endCause(t.Info().Ends), opTerminalOnly)
	case t.Info().EndsOperation:
		op.stop(endCause(t.Info().Ends), 0)
	case t == gen.MessageDeadline:
		op.moveExpiry(&op.deadline, p)
	case t == gen.MessageExpireAt:
		op.moveExpiry(&op.extras().expireAt, p)
	}
}

func (op *Operation) applySignal(signal flow.Signal) {
	op.extras().gate.Apply(signal)
}

// controlQueue holds an operation's later controls until its handler asks, under the operation's lock.
type controlQueue struct {
	events []Event
	bytes  int
	shed   int           // since the last of events
	wake   chan struct{} // made by the first NextControl
}

// unaskedControls is how many bytes of controls are kept for a handler that has not asked for any.
const unaskedControls = 64 << 10

// queueControl keeps a control for NextControl, if it fits.
func (op *Operation) queueControl(p *wire.Packet) {
	c, q := op.session.conn, &op.extras().controls
	op.mu.Lock()
	defer op.mu.Unlock()
	limit := unaskedControls
	if q.wake != nil {
		limit = c.config.limits.QueueBytes
	}
	cost := eventOverhead + len(p.Meta) + len(p.Body)
	if op.is(opEnded) || q.bytes+cost > limit || !c.load.Take(cost) {
		q.shed++
	} else {
		own := *p
		if own.OwnsBody() {
			own.Body = bytes.Clone(own.Body) // the event handler gets the packet's
		}
		q.events = append(q.events, keepAlone(&own, op.ID()).afterGap(q.shed))
		q.bytes, q.shed = q.bytes+cost, 0
	}
	signal(q.wake)
}

// NextControl returns the next message that the client sent about this operation after its request,
// such as a new priority or a cancel. Each comes once, and in order. Flow control is not among them.
// Once the handler's context has ended and all are read, the error is its cause. Past 64 KiB before the first
// call, or [Limits.QueueBytes] after it, messages are shed, and [ErrEventsShed] comes in their place.
// For data that must not be lost, see [Operation.Input].
func (op *Operation) NextControl(ctx context.Context) (RuntimeEvent, error) {
	q := &op.extras().controls
	for {
		op.mu.Lock()
		if q.wake == nil {
			q.wake = make(chan struct{}, 1)
		}
		event, err := op.popControl(q)
		op.mu.Unlock()
		if control, ok := event.Runtime(); ok || err != nil {
			return control, err
		}
		select {
		case <-q.wake:
		case <-op.done():
		case <-ctx.Done():
			if !op.is(opStopped) {
				return RuntimeEvent{}, contextError(ctx)
			}
		}
	}
}

func (op *Operation) popControl(q *controlQueue) (event Event, err error) {
	switch {
	case len(q.events) > 0 && q.events[0].head.gap > 0:
		err = q.events[0].takeGap()
		signal(q.wake) // for another caller
	case len(q.events) > 0:
		event, q.events[0], q.events = q.events[0], Event{}, q.events[1:]
		q.bytes -= event.cost()
		op.session.conn.load.Give(event.cost())
		signal(q.wake) // for another caller
	case q.shed > 0:
		err, q.shed = errShed(q.shed), 0
	default:
		err = op.cause
	}
	return event, err
}
