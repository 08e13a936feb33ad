package simulation_test

import (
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
	pausedAt    []time.Time
}

// onWire is what a link has seen of one operation.
type onWire struct {
	submitted, settled bool
	calledOff          gen.MessageType
	terminal           gen.MessageType
	partialBytes       int
}

type pauseMark struct {
	offset int
	audit  *sessionAudit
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
		f.unparsed, f.parsed = f.unparsed[size:], f.parsed+size
		f.audit(p)
	}
}

func (f *flow) markPauses() {
	for len(f.pauses) > 0 && f.pauses[0].offset <= f.read {
		audit := f.pauses[0].audit
		audit.pausedAt, f.pauses = append(audit.pausedAt, time.Now()), f.pauses[1:]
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
	case gen.MessageDeadline:
		a.deadlineFor = frame
	case gen.MessageFrameSubmit:
		op := l.operationOf(p.Body)
		op.check(!op.wire.submitted && frame > a.lastFrame, "2: it was sent twice, or its frame id did not rise")
		op.check((op.deadline > 0) == (deadlineFor != 0), "4: its DEADLINE was lost, or sent unasked")
		op.wire.submitted, a.frames[frame], a.lastFrame = true, op, frame
		a.inFlight++
		op.check(a.inFlight <= op.session.limit, "5: %d operations were in flight", a.inFlight)
	case gen.MessageCancel, gen.MessageAbort, gen.MessageSupersede, gen.MessageFrameCancel:
		op := a.frames[frame]
		op.check(op.wire.calledOff == 0, "2: %v followed %v", kind, op.wire.calledOff)
		op.wire.calledOff = kind
		a.settle(op)
	default:
		l.check(false, "3: %v was sent unasked", kind)
	}
}

func (l *link) auditServer(p nnrp.Packet) {
	kind, a, f := p.Header.Type, l.auditOf(p.Header.SessionID), &l.toClient
	if kind == gen.MessageBackpressure {
		f.pauses = append(f.pauses, pauseMark{f.parsed, a})
	}
	op := a.frames[p.Header.FrameID]
	if op == nil {
		l.check(p.Header.FrameID == 0, "%v names a frame that was not submitted", kind)
		return
	}
	op.check(op.wire.terminal == 0, "1: the server sent %v after %v", kind, op.wire.terminal)
	if kind == gen.MessageResultPush {
		op.check(min(time.Since(op.repliedAt), time.Since(f.lastBlocked())) <= promptly, "its result lay unwritten")
	}
	if _, terminal := kind.Terminal(); terminal {
		op.wire.terminal = kind
		a.settle(op)
	} else if kind == gen.MessagePartialResult {
		op.wire.partialBytes += len(p.Body)
	} else if kind == gen.MessageCancel {
		a.settle(op)
	}
}
