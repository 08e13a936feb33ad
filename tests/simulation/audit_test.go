package simulation_test

import (
	"bytes"
	"time"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// sessionAudit is what a link has seen of one session.
type sessionAudit struct {
	frames      map[uint32]*operation
	lastFrame   uint32
	inFlight    int
	deadlineFor uint32 // the frame whose DEADLINE was the last packet
	closed      bool
	unconfirmed bool   // it was resumed, and the client has yet to show that it has the new ticket
	epoch       uint32 // of the client's last FLOW_UPDATE
	pausedAt    []time.Time
}

// onWire is what a link has seen of one operation.
type onWire struct {
	submitted, settled bool
	paused, everPaused bool // by the client
	held               bool // the server has read that
	heldChanged        time.Time
	gaveUp             bool // its CANCEL said that its deadline had passed
	calledOff          gen.MessageType
	terminal           gen.MessageType
	partialBytes       int
	begunAt            time.Time // when the first byte of its submit was given to the link
}

// readHook is what to book once a flow has been read up to offset.
type readHook struct {
	offset int
	book   func()
}

func (l *link) auditOf(session uint32) *sessionAudit {
	if l.audits[session] == nil {
		l.audits[session] = &sessionAudit{frames: map[uint32]*operation{}}
	}
	return l.audits[session]
}

// parse audits the packets that end within the first offset bytes of the flow.
func (f *flow) parse(offset int) {
	for offset-f.parsed >= gen.HeaderSize {
		var header gen.Header
		if err := header.UnmarshalBinary(f.unparsed[:gen.HeaderSize]); err != nil {
			f.link.check(false, "8: a packet was torn: %v", err)
			return
		}
		bodyAt := gen.HeaderSize + int(header.MetaLen)
		size := bodyAt + int(header.BodyLen)
		if offset-f.parsed < size {
			return
		}
		p := nnrp.Packet{Header: header, Meta: f.unparsed[gen.HeaderSize:bodyAt], Body: f.unparsed[bodyAt:size]}
		for len(f.calls) > 1 && f.calls[1].offset <= f.parsed {
			f.calls = f.calls[1:]
		}
		f.unparsed, f.parsed = f.unparsed[size:], f.parsed+size
		f.audit(p)
	}
}

// whenRead calls book once the packet that is being audited has been read.
func (f *flow) whenRead(book func()) { f.hooks = append(f.hooks, readHook{f.parsed, book}) }

func (f *flow) runHooks() {
	for ; len(f.hooks) > 0 && f.hooks[0].offset <= f.read; f.hooks = f.hooks[1:] {
		f.hooks[0].book()
	}
}

func (a *sessionAudit) settle(op *operation) {
	if !op.wire.settled {
		op.wire.settled = true
		a.inFlight--
	}
}

func (l *link) auditClient(p nnrp.Packet) {
	if p.Header.SessionID == 0 {
		return
	}
	kind, frame, a := p.Header.Type, p.Header.FrameID, l.auditOf(p.Header.SessionID)
	l.check(!a.closed, "%v followed the session's close", kind)
	deadlineFor := a.deadlineFor
	a.deadlineFor = 0
	l.check(deadlineFor == 0 || kind == gen.MessageFrameSubmit && frame == deadlineFor, "4: %v followed a DEADLINE", kind)
	switch kind {
	case gen.MessageSessionClose:
		a.closed = true
	case gen.MessagePing:
		l.check(a.unconfirmed, "3: PING was sent unasked")
		a.unconfirmed = false
	case gen.MessageDeadline:
		a.deadlineFor = frame
	case gen.MessageFrameSubmit:
		op := l.operationOf(p.Body)
		op.check(!op.wire.submitted && frame > a.lastFrame, "2: it was sent twice, or its frame id did not rise")
		op.check((op.deadline > 0 || op.timeout > 0 && op.consumer != viaNextEvent) == (deadlineFor != 0), "4: its DEADLINE was lost, or sent unasked")
		op.check(bytes.Equal(p.Body, op.content(0, op.size)), "8: its request was changed on its way out")
		op.wire.begunAt = l.toServer.calls[0].at
		op.wire.submitted, a.frames[frame], a.lastFrame = true, op, frame
		a.inFlight++
		op.check(a.inFlight <= op.session.limit, "5: %d operations were in flight", a.inFlight)
	case gen.MessageCancel, gen.MessageAbort, gen.MessageSupersede, gen.MessageFrameCancel:
		op := a.frames[frame]
		op.check(op.wire.calledOff == 0, "2: %v followed %v", kind, op.wire.calledOff)
		op.wire.calledOff = kind
		if m, ok := gen.MsgCancel.Match(kind, p.Meta); ok && m.ReasonCode == gen.ReasonDeadlineExpired {
			op.wire.gaveUp = true
		}
		a.settle(op)
	case gen.MessageFlowUpdate:
		op, m := a.frames[frame], gen.MsgFlowUpdate.Read(p.Meta)
		pauses := m.BackpressureLevel == gen.BackpressureHard
		op.check(m.ScopeKind == gen.FlowScopeOperation && m.OperationID == op.id && m.CreditEpoch > a.epoch, "7: %+v was sent for it", m)
		op.check(l.tight && op.wire.calledOff == 0 && pauses != op.wire.paused, "7: it was paused or resumed for no reason")
		op.wire.paused, a.epoch = pauses, m.CreditEpoch
		op.wire.everPaused = true
		l.toServer.whenRead(func() { op.wire.held, op.wire.heldChanged = pauses, time.Now() })
		l.tally["paused"]++
	default:
		l.check(false, "3: %v was sent unasked", kind)
	}
}

func (l *link) auditServer(p nnrp.Packet) {
	kind, a, f := p.Header.Type, l.auditOf(p.Header.SessionID), &l.toClient
	if kind == gen.MessageBackpressure {
		f.whenRead(func() { a.pausedAt = append(a.pausedAt, time.Now()) })
	}
	if ack, ok := gen.MsgSessionOpenAck.Match(kind, p.Meta); ok {
		a.unconfirmed = ack.SessionStatus == gen.SessionStatusResumed
	}
	op := a.frames[p.Header.FrameID]
	if op == nil {
		l.check(p.Header.FrameID == 0, "%v names a frame that was not submitted", kind)
		return
	}
	op.check(op.wire.terminal == 0, "1: the server sent %v after %v", kind, op.wire.terminal)
	if kind == gen.MessageResultPush {
		op.check(bytes.Equal(p.Body, op.content(0, op.size)), "8: its result was changed on its way out")
		op.check(min(time.Since(op.repliedAt), time.Since(op.wire.heldChanged), time.Since(f.lastBlocked())) <= promptly, "its result lay unwritten")
	}
	if _, terminal := kind.Terminal(); terminal {
		op.wire.terminal = kind
		a.settle(op)
	} else if kind == gen.MessagePartialResult {
		op.check(bytes.Equal(p.Body, op.content(op.wire.partialBytes/op.partialSize+1, op.partialSize)), "8: a partial was changed on its way out")
		op.wire.partialBytes += len(p.Body)
	} else if kind == gen.MessageCancel {
		a.settle(op)
	}
}
