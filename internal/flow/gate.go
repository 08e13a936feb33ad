package flow

import (
	"cmp"
	"math"
	"sync"
	"sync/atomic"
	"time"
)

// Gate keeps the signals of one scope: a connection, a session or an operation. The zero Gate is
// open. The reader applies signals under any lock, and anybody may look at it without one.
type Gate struct {
	// Expired, if set, is called under no lock when a stop has ended by itself.
	Expired func()

	state atomic.Pointer[State] // nil until the first signal

	mu         sync.Mutex
	epoch      uint32
	stopUntil  time.Time // zero for a stop that only another signal ends
	quietUntil time.Time
	timer      *time.Timer
	changed    chan struct{}
}

// State is a gate at one moment. A nil State restricts nothing.
type State struct {
	stopped, quiet, draining, backgroundOnly bool

	credit int // how many operations may be in flight
	free   int // how many more may start whatever is in flight
	// lifted is the credit to go back to when a limit that is only for now ends, or 0 if this one is not.
	lifted int
}

const unlimited = math.MaxInt32

// State returns the gate's state, which never changes afterwards.
func (g *Gate) State() *State { return g.state.Load() }

// Stopped tells whether the peer wants nothing more for now.
func (s *State) Stopped() bool { return s != nil && (s.stopped || s.quiet || s.credit == 0) }

// HasCredit tells whether the peer has set a number of operations.
func (s *State) HasCredit() bool { return s != nil && s.credit < unlimited }

// Draining tells whether the peer only finishes what it has.
func (s *State) Draining() bool { return s != nil && s.draining }

// Limit is how many operations may be in flight, given how many are. background says whether they
// are background work.
func (s *State) Limit(inFlight int, background bool) int {
	switch {
	case s == nil:
		return unlimited
	case s.Stopped(), s.draining:
		return 0
	case s.backgroundOnly && !background:
		return 0
	case s.free > 0:
		return max(s.credit, inFlight+min(s.free, unlimited-inFlight))
	}
	return s.credit
}

// Spend counts an operation that has started.
func (g *Gate) Spend() {
	if s := g.State(); s != nil && s.free > 0 {
		g.change(func(s *State) { s.free = max(s.free-1, 0) })
	}
}

// Apply takes in a signal, unless a later one has come before it.
func (g *Gate) Apply(signal Signal) {
	g.change(func(s *State) {
		until := time.Now().Add(signal.retryAfter)
		switch {
		case signal.waitOnly:
			if until.After(g.quietUntil) {
				s.quiet, g.quietUntil = true, until
			}
			return
		case signal.hasEpoch && signal.epoch < g.epoch:
			return
		case signal.hasEpoch:
			g.epoch, s.draining, s.backgroundOnly = signal.epoch, signal.drain, signal.backgroundOnly
		}
		s.stopped, s.free, g.stopUntil = signal.stop, 0, time.Time{}
		switch {
		case signal.hasCredit && signal.pressure:
			s.credit, s.lifted = signal.credit, cmp.Or(s.lifted, s.credit)
		case signal.hasCredit && signal.credit == 0:
			s.credit, s.lifted = 0, unlimited
		case signal.hasCredit:
			s.credit, s.lifted = signal.credit, 0
		case signal.grants:
			s.lift()
		}
		// The specification's window is what may be in flight. The authors' vLLM adapter sends what is
		// left of its own, and again with each change. This obeys either reading.
		if signal.creditIsFree {
			s.free = signal.credit
		}
		if signal.retryAfter > 0 {
			g.stopUntil = until
		}
	})
}

func (s *State) lift() { s.credit, s.lifted = cmp.Or(s.lifted, s.credit), 0 }

func (g *Gate) change(apply func(*State)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	s := State{credit: unlimited}
	if old := g.State(); old != nil {
		s = *old
	}
	apply(&s)
	g.expire(&s)
	g.state.Store(&s)
	if g.changed != nil {
		close(g.changed)
		g.changed = nil
	}
}

// expire ends the stops whose time has come, and sets the timer for the next.
func (g *Gate) expire(s *State) {
	now := time.Now()
	s.quiet = now.Before(g.quietUntil)
	if !g.stopUntil.IsZero() && !now.Before(g.stopUntil) {
		s.stopped, g.stopUntil = false, time.Time{}
		s.lift()
	}
	next := g.stopUntil
	if s.quiet && (next.IsZero() || g.quietUntil.Before(next)) {
		next = g.quietUntil
	}
	g.stopTimer()
	if !next.IsZero() {
		g.timer = time.AfterFunc(next.Sub(now), func() {
			g.change(func(*State) {})
			if g.Expired != nil {
				g.Expired()
			}
		})
	}
}

func (g *Gate) stopTimer() {
	if g.timer != nil {
		g.timer.Stop()
		g.timer = nil
	}
}

// Changed returns nil if the gate is not stopped, and otherwise a channel that closes with its next change.
func (g *Gate) Changed() <-chan struct{} {
	if !g.State().Stopped() {
		return nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.State().Stopped() {
		return nil
	}
	if g.changed == nil {
		g.changed = make(chan struct{})
	}
	return g.changed
}

// Close stops the gate's timer, which would keep its owner in memory.
func (g *Gate) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.stopTimer()
}
