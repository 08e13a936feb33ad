package nnrp

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

func (k *sessionSink) Receive(packets []wire.Packet) (full bool) {
	s := (*Session)(k)
	mustFlush := false
	s.mu.Lock()
	var op *operation
	for i := 0; i < len(packets) && s.err == nil; i++ {
		p := &packets[i]
		if op == nil || op.frame != p.Header.FrameID {
			op = s.byFrame.Get(p.Header.FrameID)
		}
		live, err := s.receive(p, op)
		if err != nil {
			mustFlush = s.reject(p, op, err) || mustFlush
		}
		if !live {
			op = nil
		}
	}
	full = len(s.fullQueues) > 0
	s.mu.Unlock()
	if mustFlush {
		s.channel.Flush()
	}
	return full
}

// reject fails the smallest thing that a bad packet touches.
func (s *Session) reject(p *wire.Packet, op *operation, err error) (mustFlush bool) {
	if op != nil {
		return s.cancelLocked(op, gen.OperationFailed, err)
	}
	if late := p.Header.FrameID != 0 && p.Header.FrameID <= s.lastFrame; !late {
		s.fail(err)
	}
	return false
}

// receive routes one packet. op is the live operation of its frame, if any, and live tells
// whether it still is.
func (s *Session) receive(p *wire.Packet, op *operation) (live bool, err error) {
	named, err := message.CheckInbound(p, gen.RoleServer)
	if err != nil {
		return false, err
	}
	t := p.Header.Type
	info := t.Info()
	switch {
	case info.Family == gen.FamilyConnection:
		return false, s.receiveFault(p)
	case info.Scope == gen.ScopeSession:
		s.applyPressure(p)
		if t == gen.MessageCacheAck && s.cacheAcked(message.MetadataOf[gen.CacheAckMetadata](p)) {
			return false, nil
		}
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
	if _, terminal := t.Terminal(); terminal {
		s.answeredID = max(s.answeredID, op.id)
		op.terminal = keepAlone(p, op.id)
		op.terminal.head.terminal = true
		s.end(op)
		return false, nil
	}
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
	switch {
	case frame > s.lastFrame || frame == 0 && (named != 0 || terminal):
		return message.Violation("%v names frame %d, which no submit had", t, frame)
	case message.IsOutput(t) || t == gen.MessageResultDrop:
		return nil // late: frame ids only rise, so its operation has ended
	}
	s.deliver(nil, p, named)
	return nil
}

// receiveFault takes the connection-family messages that name a session, none of which is an event.
func (s *Session) receiveFault(p *wire.Packet) error {
	switch p.Header.Type {
	case gen.MessageClose:
		s.fail(message.ErrPeerClosed)
	case gen.MessageError:
		m, err := message.MetadataOf[gen.ErrorMetadata](p), peerError(p)
		switch op := s.byFrame.Get(cmp.Or(m.RelatedFrameID, p.Header.FrameID)); {
		case m.ErrorScope == gen.ErrorScopeFrame && op != nil:
			s.endLocally(op, gen.OperationFailed, err)
		case m.ErrorScope != gen.ErrorScopeFrame && m.IsFatal:
			s.fail(err)
		default:
			s.deliver(nil, p, 0)
		}
	default:
		return message.Violation("a %v came unasked", p.Header.Type)
	}
	return nil
}

func (s *Session) queueOf(op *operation) *eventQueue {
	if op != nil && op.stream != nil {
		return op.stream
	}
	return &s.events
}

func (s *Session) deliver(op *operation, p *wire.Packet, operationID uint64) {
	q := s.queueOf(op)
	var earlier *eventHead
	if op != nil {
		earlier = op.lastHead
	}
	e := keepEvent(p, operationID, q.alloc(keptBytes(p)), earlier)
	if op != nil && e.head != earlier && p.SmallBody() {
		op.lastHead = e.head
	}
	s.enqueue(q, e)
}

// enqueue adds e to q, and applies the bounds of q.
func (s *Session) enqueue(q *eventQueue, e Event) {
	q.push(e)
	if q.owner == nil && e.head.kind == KindLifecycle {
		s.localEnds++
	}
	if q.owner == nil && !s.listening && !e.head.terminal {
		if s.sheddable += e.cost(); s.sheddable > q.limit {
			events, freed := q.shed(s.sheddable - q.limit/2)
			s.shed += events
			s.sheddable -= freed
		}
	}
	if q.full() && s.holdsLink(q) && !slices.Contains(s.fullQueues, q) {
		s.fullQueues = append(s.fullQueues, q)
	}
}

// holdsLink tells whether the link must wait for q to be read.
func (s *Session) holdsLink(q *eventQueue) bool {
	switch {
	case s.err != nil:
		return false
	case q.owner != nil:
		return q.full() && !q.owner.ended
	case s.listening:
		return q.full()
	default:
		return q.bytes-s.sheddable > q.limit
	}
}

func (k *sessionSink) WaitRoom(holdsPeerBack bool) {
	s := (*Session)(k)
	s.mu.Lock()
	for len(s.fullQueues) > 0 {
		s.waitForConsumer(s.fullQueues[0], holdsPeerBack)
		s.fullQueues[0], s.fullQueues = nil, s.fullQueues[1:]
	}
	s.mu.Unlock()
	s.channel.Flush()
}

// waitForConsumer is called with the lock held, and lets go of it while it waits.
func (s *Session) waitForConsumer(q *eventQueue, holdsPeerBack bool) {
	limit := s.client.config.limits.SlowConsumerTimeout
	if q.room == nil {
		q.room = make(chan struct{}, 1)
	}
	// Others can turn up at any time, so look for them now and then.
	look := time.NewTicker(limit / 20)
	defer look.Stop()
	for s.holdsLink(q) {
		if q.heldUp >= limit {
			s.failSlow(q, fmt.Errorf("%w: %d unread bytes held up the link for %v", ErrSlowConsumer, q.bytes, limit))
			return
		}
		othersWait := !holdsPeerBack || s.othersWaitOn(q)
		start := time.Now()
		s.mu.Unlock()
		select {
		case <-q.room:
		case <-look.C:
		case <-s.done:
		}
		s.mu.Lock()
		if othersWait {
			q.heldUp += time.Since(start)
		}
	}
}

func (s *Session) othersWaitOn(q *eventQueue) bool {
	awaited := int(s.client.awaited.Load())
	if q.owner != nil {
		return awaited > 1
	}
	return awaited > s.unwatched || s.slots.waiting.Load() > 0
}

func (s *Session) failSlow(q *eventQueue, err error) {
	if q.owner != nil {
		s.cancelLocked(q.owner, gen.OperationFailed, err)
	} else {
		s.fail(err)
	}
}
