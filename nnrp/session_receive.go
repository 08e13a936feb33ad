package nnrp

import (
	"cmp"

	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

func (k *sessionSink) Receive(packets []wire.Packet) (full bool) {
	s := (*Session)(k)
	s.mu.Lock()
	s.receiving = true
	var op *operation
	for i := 0; i < len(packets) && s.err == nil; i++ {
		p := &packets[i]
		if op == nil || op.frame != p.Header.FrameID {
			op = s.byFrame[p.Header.FrameID]
		}
		live, err := s.receive(p, op)
		if err != nil {
			s.reject(p, op, err)
		}
		if !live {
			op = nil
		}
	}
	full, s.receiving = len(s.fullQueues) > 0, false
	woken := s.woken
	s.woken = woken[:0]
	s.unlockAndFlush()
	for i, wake := range woken {
		woken[i] = nil
		signal(wake)
	}
	return full
}

// wake signals a caller, under the lock. One that a packet wakes is signalled once the whole read
// has been dealt with, since until then it could only wait for the lock.
func (s *Session) wake(caller chan struct{}) {
	if s.receiving {
		s.woken = append(s.woken, caller)
	} else {
		signal(caller)
	}
}

// reject fails the smallest thing that a valid packet touches, when it is out of place.
func (s *Session) reject(p *wire.Packet, op *operation, err error) {
	if op != nil {
		s.cancelLocked(op, gen.OperationFailed, err)
	} else if !s.isLate(p) {
		s.fail(err)
	}
}

// isLate tells whether a packet whose frame has no live operation is for one that has ended.
func (s *Session) isLate(p *wire.Packet) bool {
	return p.Header.FrameID != 0 && p.Header.FrameID <= s.lastFrame
}

// receive routes one packet. op is the live operation of its frame, if any, and live tells
// whether it still is.
func (s *Session) receive(p *wire.Packet, op *operation) (live bool, err error) {
	named, err := message.CheckInbound(p, gen.RoleServer)
	if err != nil {
		s.refuse(p, op, err)
		return false, nil
	}
	t := p.Header.Type
	info := t.Info()
	_, terminal := t.Terminal()
	if terminal && p.Header.FrameID <= s.lastFrame {
		s.answeredFrame = max(s.answeredFrame, p.Header.FrameID)
	}
	switch {
	case info.IsAnswer && s.answered(p, named):
		return false, nil
	case info.Family == gen.FamilyObject && s.takeAsk(p, op):
		return false, nil
	case info.Family == gen.FamilyConnection:
		return false, s.receiveFault(p)
	case info.Scope == gen.ScopeSession:
		if s.refusesQuestion(p) || s.takeCapabilities(p) || s.takeInputCredit(p, op) {
			return false, nil
		}
		s.applySignal(p)
	case op == nil:
		return false, s.receiveUnowned(p, named)
	case info.Scope == gen.ScopeOperation && named != op.id:
		return false, message.Violation("%v names operation %d on the frame of operation %d", t, named, op.id)
	}
	if op == nil {
		s.deliver(nil, p, named)
		return false, nil
	}
	op.watch.response(t, len(p.Body))
	if terminal {
		s.answeredID = max(s.answeredID, op.id)
		if op.expiry.isStale() { // and its timer is about to say so
			s.endLocally(op, droppedLocally, s.expiryCause(op))
			return false, nil
		}
		op.terminal = keepAlone(p, op.id)
		op.terminal.head.terminal = true
		s.end(op)
		return false, nil
	}
	op.hadOutput = op.hadOutput || info.Output
	s.deliver(op, p, op.id)
	if info.EndsOperation {
		s.endLocally(op, info.Ends, endCause(info.Ends))
		return false, nil
	}
	return true, nil
}

// receiveUnowned takes a message that could name an operation, when its frame has no live one.
func (s *Session) receiveUnowned(p *wire.Packet, named uint64) error {
	t, frame := p.Header.Type, p.Header.FrameID
	_, terminal := t.Terminal()
	lacksFrame := frame == 0 && (named != 0 || terminal)
	switch {
	case frame > s.lastFrame || lacksFrame:
		return message.Violation("%v names frame %d, which no submit had", t, frame)
	case t.Info().Output || t == gen.MessageResultDrop:
		return nil // late: frame ids only rise, so its operation has ended
	}
	s.deliver(nil, p, named)
	return nil
}

// receiveFault takes the connection-family messages that name a session and answer nothing.
func (s *Session) receiveFault(p *wire.Packet) error {
	switch p.Header.Type {
	case gen.MessageClose:
		s.fail(message.ErrPeerClosed)
	case gen.MessageError:
		m, err := gen.MsgError.Read(p.Meta), peerError(p)
		switch op := s.byFrame[cmp.Or(m.RelatedFrameID, p.Header.FrameID)]; {
		case m.ErrorScope == gen.ErrorScopeFrame && op != nil:
			s.endLocally(op, gen.OperationFailed, err)
		case m.ErrorScope != gen.ErrorScopeFrame && m.IsFatal:
			s.fail(err)
		default:
			s.deliver(nil, p, 0)
		}
	case gen.MessagePong:
	default:
		if p.Header.Type.Info().IsAnswer {
			return message.Violation("a %v came unasked", p.Header.Type)
		}
		s.deliver(nil, p, 0)
	}
	return nil
}

func (s *Session) queueOf(op *operation) *eventQueue {
	if op != nil && op.stream != nil {
		return op.stream
	}
	return &s.events
}

// deliver queues a packet for its consumer. op is its live operation, if it has one.
func (s *Session) deliver(op *operation, p *wire.Packet, operationID uint64) {
	q := s.queueOf(op)
	if q.owner == nil && s.config.discardEvents {
		return
	}
	// Whoever has used both SubmitNoWait and NextEvent wants that operation's events, however late.
	wanted := op != nil && op.unwatched() && s.listener.seen
	sheddable := q.owner == nil && !wanted
	var earlier *eventHead
	if op != nil {
		earlier = op.lastHead
	}
	e := keepEvent(p, operationID, earlier, sheddable)
	if op != nil && e.head != earlier && p.SmallBody() {
		op.lastHead = e.head
	}
	if q.push(e) {
		s.wake(q.wake)
	}
	if sheddable {
		s.listener.sheddable += e.cost()
		s.shedEvents()
	}
	s.produced(q, op, sheddable)
}
