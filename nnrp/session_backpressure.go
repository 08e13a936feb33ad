package nnrp

import (
	"fmt"
	"slices"
	"time"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// A consumer that falls behind holds back its own operation: a Go server is asked to pause it. Any
// other server can be held back only by leaving the whole link unread, and a consumer that makes
// others wait for that is failed. Everything here runs under the session's lock.

// backlog is how many bytes of q wait for a consumer that is expected to come.
func (s *Session) backlog(q *eventQueue) int {
	if q.owner == nil && !s.listener.active {
		return q.bytes - s.listener.sheddable
	}
	return q.bytes
}

// pauseBytes is the backlog at which an operation is paused. It is well below the queue's limit,
// because what is on its way still arrives, and shares the link with everybody else's.
func (s *Session) pauseBytes() int { return s.client.config.limits.QueueBytes / 8 }

// holdsLink tells whether the link must be left unread until q has been read from.
func (s *Session) holdsLink(q *eventQueue) bool {
	limits := &s.client.config.limits
	over := s.backlog(q) - limits.QueueBytes
	streamEnded := q.owner != nil && q.owner.ended
	if over <= 0 || s.err != nil || streamEnded {
		return false
	}
	// A pause may have to wait behind a packet of the largest size, and another may have begun by then.
	return !s.goServer || over/2 > limits.MaxPacketBytes
}

// produced follows an event of op, or of none, that was added to q.
func (s *Session) produced(q *eventQueue, op *operation, sheddable bool) {
	if s.backlog(q) <= s.pauseBytes() {
		return
	}
	canPause := s.goServer && op != nil && !op.paused
	wanted := !sheddable || s.listener.active
	if canPause && wanted {
		op.paused, q.paused = true, append(q.paused, op.frame)
		s.sendFlow(op, gen.FlowReasonPause, gen.BackpressureHard)
	}
	if sheddable {
		s.watchListener()
	}
	if s.holdsLink(q) && !slices.Contains(s.fullQueues, q) {
		s.fullQueues = append(s.fullQueues, q)
	}
}

// consumed follows the reading of q.
func (s *Session) consumed(q *eventQueue) {
	if len(q.paused) > 0 && s.backlog(q) <= s.pauseBytes()/2 {
		s.resume(q, func(*operation) bool { return true })
	}
	if q.eased == nil {
		return
	}
	if q.drained >= s.client.config.limits.QueueBytes/2 {
		q.drained, q.heldUp = 0, 0
	}
	if !s.holdsLink(q) {
		signal(q.eased)
	}
}

// resume lets those of q's paused operations go on that are chosen.
func (s *Session) resume(q *eventQueue, chosen func(*operation) bool) {
	q.paused = slices.DeleteFunc(q.paused, func(frame uint32) bool {
		op := s.byFrame[frame]
		if op != nil && chosen(op) {
			op.paused = false
			s.sendFlow(op, gen.FlowReasonResume, gen.BackpressureNone)
		}
		return op == nil || !op.paused
	})
}

func (s *Session) sendFlow(op *operation, reason gen.FlowUpdateReason, level gen.BackpressureLevel) {
	m := gen.MsgFlowUpdate.With(gen.FlowUpdateMetadata{
		ScopeKind: gen.FlowScopeOperation, OperationID: op.id, UpdateReason: reason, BackpressureLevel: level,
	})
	s.epochs.Number(&m)
	s.queueOwn(op, m)
}

func (k *sessionSink) AwaitConsumers(holdsPeerBack bool) {
	s := (*Session)(k)
	s.mu.Lock()
	for len(s.fullQueues) > 0 {
		s.waitForConsumer(s.fullQueues[0], holdsPeerBack)
		s.fullQueues[0], s.fullQueues = nil, s.fullQueues[1:]
	}
	s.unlockAndFlush()
}

// waitForConsumer is called with the lock held, and lets go of it while it waits.
func (s *Session) waitForConsumer(q *eventQueue, holdsPeerBack bool) {
	limit := s.client.config.limits.SlowConsumerTimeout
	if q.eased == nil {
		q.eased, q.drained = make(chan struct{}, 1), 0
	}
	// Others can turn up at any time, so look for them now and then.
	period := limit / 20
	look := time.NewTicker(period)
	defer look.Stop()
	for s.holdsLink(q) {
		if q.heldUp >= limit {
			s.failSlow(q, fmt.Errorf("%w: %d unread bytes held up the link for %v", ErrSlowConsumer, q.bytes, limit))
			continue
		}
		othersWait := !holdsPeerBack || s.othersWaitOn(q)
		start := time.Now()
		s.unlockAndFlush()
		select {
		case <-q.eased:
		case <-look.C:
		case <-s.done:
		}
		s.mu.Lock()
		if othersWait {
			q.heldUp += min(time.Since(start), 2*period) // any more was a pause of the whole process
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
	switch {
	case q.owner != nil:
		s.cancelLocked(q.owner, gen.OperationFailed, err)
	case s.listener.active && s.listener.sheddable > 0:
		q.heldUp = 0
		s.giveUpListener()
	default:
		s.fail(err)
	}
}
