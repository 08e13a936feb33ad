package nnrp

import (
	"bytes"

	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// A request's controls come ahead of its submit or, from a client that is not a Go one, in the same read.
// The reader gathers them here for Operation.Request.

// earlyControls are the controls of a submit that has not come yet.
type earlyControls struct {
	request Request
	hold    hold
}

// earlyDeadline is the DEADLINE of the next submit. Most requests have one, so it has a place that costs no allocation.
type earlyDeadline struct {
	frame   uint32 // 0 for none
	due     dueTime
	implied bool
	arrival arrival // of the last read that had any time in it
}

// keepNextDeadline takes a DEADLINE whose submit is still to come, unless another is waiting.
func (s *ServerSession) keepNextDeadline(p *wire.Packet) bool {
	next, frame := &s.nextDeadline, p.Header.FrameID
	if frame <= s.lastFrame || next.frame > s.lastFrame && next.frame != frame {
		return false
	}
	m := gen.MsgDeadline.Read(p.Meta)
	next.frame, next.due = frame, s.dueTimeOf(&p.Header, &m)
	next.implied = m.Flags == impliedDeadline && s.conn.goClient()
	return true
}

// attach adds a control to the request that it came with or ahead of, and reports whether there is one.
func (s *ServerSession) attach(p *wire.Packet, op *Operation) (bool, error) {
	frame := p.Header.FrameID
	if p.Header.Type != gen.MessageDeadline && requestControlOf(p.Header.Type) == nil {
		return false, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	comesAhead := op == nil && frame > s.lastFrame
	comesWith := op != nil && !op.is(opStarted) && !s.conn.goClient()
	if s.err != nil || !comesAhead && !comesWith {
		return false, nil
	}
	if op == nil && s.early[frame] == nil && len(s.early) >= s.conn.config.limits.MaxInFlight {
		return false, message.Violation("controls came ahead of more than %d submits", len(s.early))
	}
	held, err := s.conn.holdFor(p, eventCost)
	if err != nil {
		return false, err
	}
	var request *Request
	if op != nil {
		request = op.ownRequest()
		op.hold.add(held)
	} else {
		if s.early == nil {
			s.early = map[uint32]*earlyControls{}
		}
		if s.early[frame] == nil {
			s.early[frame] = &earlyControls{}
		}
		request = &s.early[frame].request
		s.early[frame].hold.add(held)
	}
	if m, ok := gen.MsgDeadline.Match(p.Header.Type, p.Meta); ok {
		request.Deadline = timeOf(m.DeadlineUnixMs)
	} else {
		body := p.KeepBody()
		if op != nil && p.OwnsBody() {
			body = bytes.Clone(body) // the event handler gets the packet's
		}
		requestControlOf(p.Header.Type).read(request, p.Meta, body)
	}
	return true, nil
}

// adoptEarly gives a new operation what came ahead of it. The caller holds the lock.
func (s *ServerSession) adoptEarly(op *Operation) {
	frame := op.header.FrameID
	var due dueTime
	if early := s.takeEarly(frame); early != nil {
		op.extras().request = &early.request
		op.hold.add(early.hold)
		if deadline := early.request.Deadline; !deadline.IsZero() {
			due = s.arrival().byWallClock(uint64(deadline.UnixMilli()))
		}
	}
	if next := &s.nextDeadline; next.frame == frame && frame != 0 {
		due, next.frame = next.due, 0
		if next.implied {
			op.mark(opImpliedDeadline)
		}
	}
	if due.unixMilli != 0 {
		op.firstDeadline = due.unixMilli
		op.deadline.Store(int64(due.at))
		s.watchExpiry(op)
	}
}

// takeEarly marks frame as submitted, and returns the controls that came ahead of it. The caller holds the lock.
func (s *ServerSession) takeEarly(frame uint32) *earlyControls {
	s.lastFrame = max(s.lastFrame, frame)
	if len(s.early) == 0 {
		return nil
	}
	early := s.early[frame]
	delete(s.early, frame)
	return early
}

// giveUpEarly frees the controls whose submits have not come, and returns what they held.
// Those submits will be dropped.
func (s *ServerSession) giveUpEarly() (freed hold) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for frame, early := range s.early {
		s.starved.Add(uint64(frame))
		freed.add(early.hold)
	}
	s.early = nil
	s.conn.release(freed)
	return freed
}
