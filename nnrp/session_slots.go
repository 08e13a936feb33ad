package nnrp

import (
	"cmp"
	"container/list"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/flow"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// SessionStats is a session's load at one moment.
type SessionStats struct {
	// Limit is how many operations may be in flight: the smallest of what was asked, what was acked,
	// and the credit that the server has given since.
	Limit    int
	InFlight int
	// Waiting counts the submits that wait for a slot, or for the end of a pause.
	Waiting int
	// Paused says that the server has asked for no new submits.
	Paused bool
	// Draining says that it only finishes what it has, as before a shutdown.
	Draining bool
}

// Stats reports the session's load. It takes no lock.
func (s *Session) Stats() SessionStats {
	l, background := &s.slots, s.config.open.PriorityClass == gen.PriorityBackground
	own, shared := l.gate.State(), s.client.gate.State()
	stats := SessionStats{
		Limit: l.limit, InFlight: int(l.taken.Load()), Waiting: int(l.waiting.Load()), Draining: own.Draining() || shared.Draining(),
	}
	credit := min(own.Limit(stats.InFlight, background), shared.Limit(int(s.client.inFlight.Load()), background))
	stats.Paused = credit == 0
	if !stats.Paused {
		stats.Limit = min(stats.Limit, credit)
	}
	return stats
}

// slots admits submits in the order they came. It changes only under its session's lock.
type slots struct {
	limit          int
	gate           flow.Gate
	taken, waiting atomic.Int32
	closed         bool
	queue          list.List // of *slotWaiter
}

type slotWaiter struct {
	wake    chan struct{}
	granted bool
}

func (l *slots) close() {
	l.closed = true
	l.gate.Close()
}

// trySlot takes a slot if the session's limit and the server's signals leave one.
func (s *Session) trySlot() bool {
	l, c, background := &s.slots, s.client, s.config.open.PriorityClass == gen.PriorityBackground
	if taken := int(l.taken.Load()); taken >= min(l.limit, l.gate.State().Limit(taken, background)) {
		return false
	}
	if c.gate.State() != nil { // the sessions share the connection's credit
		c.credit.Lock()
		defer c.credit.Unlock()
		if taken := int(c.inFlight.Load()); taken >= c.gate.State().Limit(taken, background) {
			return false
		}
		c.gate.Spend()
	}
	l.gate.Spend()
	l.taken.Add(1)
	c.inFlight.Add(1)
	return true
}

func (s *Session) releaseSlot() {
	s.slots.taken.Add(-1)
	s.client.inFlight.Add(-1)
	if s.client.gate.State().HasCredit() {
		s.client.flowChanged()
	}
	s.grantSlots()
	s.checkDrained()
}

// grantSlots wakes the waiters that can have a slot, or all of them once none ever will.
func (s *Session) grantSlots() {
	for l := &s.slots; l.queue.Len() > 0 && (l.closed || s.trySlot()); {
		waiter := l.queue.Remove(l.queue.Front()).(*slotWaiter)
		l.waiting.Add(-1)
		waiter.granted = !l.closed
		signal(waiter.wake)
	}
}

// refusal says why the session takes no submit, if it does not.
func (s *Session) refusal() error {
	if s.err == nil && s.slots.closed {
		return errSessionClosed
	}
	return s.err
}

// takeSlot is called with the lock held, and lets go of it while it waits.
func (s *Session) takeSlot(wait *requestWait, watch *observation) error {
	l := &s.slots
	switch {
	case l.closed:
		return s.refusal()
	case l.queue.Len() == 0 && s.trySlot():
		return nil
	case s.config.failFast:
		return ErrBusy
	}
	ctx := s.beginWait(wait)
	waiter := &slotWaiter{wake: make(chan struct{}, 1)}
	place := l.queue.PushBack(waiter)
	l.waiting.Add(1)
	s.mu.Unlock()
	start := time.Now()
	_ = s.channel.Await(ctx, waiter.wake)
	watch.waitedSince(start)
	s.mu.Lock()
	err := cmp.Or(s.err, callError(ctx))
	switch {
	case waiter.granted && err != nil:
		s.releaseSlot()
	case waiter.granted:
	case l.closed:
		err = s.refusal()
	default:
		l.queue.Remove(place)
		l.waiting.Add(-1)
	}
	return err
}

// applySignal pauses, limits or resumes submits, if that is what the server's message asks.
func (s *Session) applySignal(p *wire.Packet) {
	switch signal, ok := flow.Read(p); {
	case !ok:
	case signal.Scope == gen.FlowScopeConnection:
		if p.Header.SessionID != 0 { // or else the client has seen it
			s.client.applySignal(p)
		}
	case signal.Scope == gen.FlowScopeSession && signal.SessionID == uint64(s.id):
		s.slots.gate.Apply(signal)
		s.flowChangedLocked()
	}
}

func (s *Session) flowChanged() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.flowChangedLocked()
}

func (s *Session) flowChangedLocked() {
	s.grantSlots()
	if s.config.onChange != nil {
		s.config.onChange()
	}
}

// applySignal takes in what the server asks of the whole connection.
func (c *Client) applySignal(p *wire.Packet) {
	if signal, ok := flow.Read(p); ok && signal.Scope == gen.FlowScopeConnection {
		c.gate.Apply(signal)
		c.flowChanged()
	}
}

// flowChanged tells every session, on a goroutine because the caller may hold the lock of one.
func (c *Client) flowChanged() {
	if c.waking.Swap(true) {
		return
	}
	go func() {
		c.waking.Store(false)
		c.mu.Lock()
		sessions := slices.Collect(maps.Keys(c.sessions))
		c.mu.Unlock()
		for _, s := range sessions {
			s.flowChanged()
		}
	}()
}
