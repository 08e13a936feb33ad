package nnrp

import (
	"cmp"
	"container/list"
	"context"
	"sync/atomic"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// SessionStats is a session's load at one moment.
type SessionStats struct {
	// Limit is how many operations may be in flight: the smaller of what was asked and acked.
	Limit    int
	InFlight int
	// Waiting counts the submits that wait for a slot, or for the end of a pause.
	Waiting int
	// Paused says that the server has asked for no new submits.
	Paused bool
}

// Stats reports the session's load. It takes no lock.
func (s *Session) Stats() SessionStats {
	return SessionStats{
		Limit:    s.slots.limit,
		InFlight: int(s.slots.taken.Load()),
		Waiting:  int(s.slots.waiting.Load()),
		Paused:   s.slots.paused.Load(),
	}
}

// slots admits submits in the order they came. It changes only under its session's lock.
type slots struct {
	limit          int
	taken, waiting atomic.Int32
	paused         atomic.Bool
	failFast       bool
	closed         bool
	queue          list.List // of *slotWaiter
	retry          *time.Timer
}

type slotWaiter struct {
	wake    chan struct{}
	granted bool
}

func (l *slots) free() bool { return int(l.taken.Load()) < l.limit && !l.paused.Load() }

func (l *slots) release() {
	l.taken.Add(-1)
	l.grant()
}

func (l *slots) grant() {
	for l.queue.Len() > 0 && (l.closed || l.free()) {
		waiter := l.queue.Remove(l.queue.Front()).(*slotWaiter)
		l.waiting.Add(-1)
		l.taken.Add(1)
		waiter.granted = true
		signal(waiter.wake)
	}
}

func (l *slots) close() {
	l.closed = true
	l.stopRetry()
	l.grant()
}

func (l *slots) stopRetry() {
	if l.retry != nil {
		l.retry.Stop()
		l.retry = nil
	}
}

// takeSlot is called with the lock held, and lets go of it while it waits.
func (s *Session) takeSlot(ctx context.Context, watch *observation) error {
	l := &s.slots
	if s.err != nil {
		return s.err
	}
	if l.free() {
		l.taken.Add(1)
		return nil
	}
	if l.failFast {
		return ErrBusy
	}
	waiter := &slotWaiter{wake: make(chan struct{}, 1)}
	place := l.queue.PushBack(waiter)
	l.waiting.Add(1)
	s.mu.Unlock()
	start := time.Now()
	_ = s.channel.Await(ctx, waiter.wake)
	watch.waitedSince(start)
	s.mu.Lock()
	err := cmp.Or(s.err, driver.ContextError(ctx))
	if !waiter.granted {
		l.queue.Remove(place)
		l.waiting.Add(-1)
	} else if err != nil {
		l.release()
	}
	return err
}

// applyPressure pauses or resumes submits, as the server's message asks.
func (s *Session) applyPressure(p *wire.Packet) {
	switch p.Header.Type {
	case gen.MessageBackpressure:
		if m := message.MetadataOf[gen.PressureMetadata](p); m.Flags&gen.PressureAppliesToOperation == 0 {
			s.setPaused(m.PressureLevel == gen.PressurePaused, m.RetryAfterMs)
		}
	case gen.MessageCreditUpdate:
		if m := message.MetadataOf[gen.PressureMetadata](p); m.Flags&gen.PressureAppliesToOperation == 0 && m.CreditWindow > 0 {
			s.setPaused(false, 0)
		}
	case gen.MessageFlowUpdate:
		if m := message.MetadataOf[gen.FlowUpdateMetadata](p); m.ScopeKind != gen.FlowScopeOperation {
			s.setPaused(m.BackpressureLevel == gen.BackpressurePaused || m.UpdateReason == gen.FlowReasonPause ||
				m.FlowFlags&gen.FlowDrainInFlightOnly != 0, m.RetryAfterMs)
		}
	default:
	}
}

func (s *Session) setPaused(paused bool, retryAfterMs uint32) {
	l := &s.slots
	l.stopRetry()
	l.paused.Store(paused)
	l.grant()
	if !paused || retryAfterMs == 0 {
		return
	}
	var retry *time.Timer
	retry = time.AfterFunc(time.Duration(retryAfterMs)*time.Millisecond, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if l.retry == retry {
			s.setPaused(false, 0)
		}
	})
	l.retry = retry
}
