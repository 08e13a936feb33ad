package nnrp

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/balance"
	"github.com/nnrpgo/nnrp-go/internal/wire"
)

var errServerDraining = errors.New("the server is draining")

// poolSession is a session as its pool accounts for it, under the pool's lock.
type poolSession struct {
	*Session
	number    uint64 // among all that the pool has opened, from 1
	link      *poolLink
	close     context.CancelFunc
	first     int // its limit until the server sends credit
	limit     int
	inFlight  int
	openedAt  time.Duration
	idleSince time.Duration
	free      bool // it is in its endpoint's free list
	paused    bool // the server wants no call on it now
	limited   bool // the server has paused it, or cut its credit
	spent     bool // it takes no more calls, and closes after its last
}

// take reserves a slot, if there is one. A less loaded endpoint that had none gets one for next time.
func (p *Pool) take(r *poolRoute) *poolSession {
	want := p.want(r)
	node := p.nodes.Pick(want)
	if node == nil {
		return nil
	}
	s := p.sessionFor(node.Value, want.Key)
	s.link.used = true
	p.count(s, 1)
	p.nodes.Grow(want, node.Load(), p.extend)
	return s
}

// release frees a slot that take reserved.
func (p *Pool) release(s *poolSession, outcome balance.Outcome) {
	p.nodes.Done(s.link.endpoint.node, outcome)
	p.count(s, -1)
	if s.inFlight == 0 {
		s.idleSince = wire.Now()
	}
	p.review(s) // it may have ended, or its credit may depend on what is in flight
	if outcome == balance.Success && s.turnIsOver() {
		p.spend(s)
	}
}

// count changes the calls in flight on a session.
func (p *Pool) count(s *poolSession, change int) {
	link := s.link
	s.inFlight += change
	link.inFlight += change
	p.inFlight += change
	p.place(s)
	if link.gate.State().HasCredit() { // which its sessions share
		for _, other := range link.endpoint.sessions {
			p.review(other)
		}
	}
}

// place keeps a session in its endpoint's free list exactly while it can take a call, and closes it
// once it is spent and empty.
func (p *Pool) place(s *poolSession) {
	e := s.link.endpoint
	if free := s.inFlight < s.limit && !s.paused && !s.spent; free != s.free {
		s.free = free
		if free {
			e.free = append(e.free, s)
		} else {
			at := len(e.free) - 1 // where it is, if a call has just filled it
			if e.free[at] != s {
				at = slices.Index(e.free, s)
			}
			e.free = slices.Delete(e.free, at, at+1)
		}
		p.refresh(e)
	}
	if s.spent && s.inFlight == 0 {
		s.close()
	}
}

// review takes in what the server has said of a session: a pause, new credit, a drain or its end.
func (p *Pool) review(s *poolSession) {
	if s.Session == nil || s.spent {
		return
	}
	stats := s.Stats()
	if stats.Draining || s.Err() != nil {
		p.spend(s)
		p.failLink(s.link, cmp.Or(s.Err(), errServerDraining))
		return
	}
	link, e := s.link, s.link.endpoint
	shared := link.gate.State()
	linkFull := shared.HasCredit() && link.inFlight >= shared.Limit(link.inFlight, true)
	paused := stats.Paused || linkFull
	s.limit = stats.Limit
	if !s.slots.gate.State().HasCredit() {
		s.limit = min(s.limit, s.first)
	}
	setCounted(&s.paused, paused, &e.paused)
	setCounted(&s.limited, paused || stats.Limit < s.slots.limit, &e.limited)
	p.place(s)
	p.refresh(e)
}

// spend gives a session no more calls.
func (p *Pool) spend(s *poolSession) {
	if s.spent {
		return
	}
	e := s.link.endpoint
	e.live--
	setCounted(&s.spent, true, &p.leaving)
	setCounted(&s.paused, false, &e.paused)
	setCounted(&s.limited, false, &e.limited)
	p.place(s)
	p.refresh(e)
}

// open starts to open a session. The pool must be below its limit.
func (p *Pool) open(link *poolLink) {
	p.opened++
	e, s := link.endpoint, &poolSession{link: link, number: p.opened}
	p.countSessions(1)
	p.opening++
	link.sessions++
	e.opening++
	p.refresh(e)
	p.tasks.Go(func() {
		late := p.noteIfLate(e)
		session, err := link.OpenSession(link.ctx, func(c *sessionConfig) {
			c.failFast, c.discardEvents = true, true
			c.onChange = func() { p.update(func() { p.review(s) }) }
		})
		late.Stop()
		if err == nil {
			p.keepSession(s, session)
			return
		}
		p.update(func() {
			p.opening--
			e.opening--
			p.failLink(link, err)
			p.forgetSession(link)
		})
	})
}

// keepSession holds a session until it ends, is spent, or has been idle for too long.
func (p *Pool) keepSession(s *poolSession, session *Session) {
	link, e := s.link, s.link.endpoint
	ctx, cancel := context.WithCancel(link.ctx)
	defer cancel()
	var left time.Duration
	p.update(func() {
		s.Session, s.close = session, cancel
		s.openedAt, s.idleSince = wire.Now(), wire.Now()
		if link.slots == 0 {
			e.foreign = isForeign(session)
		}
		s.first = p.firstSlots(s)
		_, left = p.idleTimeout(e)
		p.opening--
		e.opening--
		e.live++
		e.sessions, link.slots = append(e.sessions, s), s.first
		if e.link == link {
			e.err, e.refused = nil, false
		}
		if e.ctx.Err() != nil {
			p.spend(s)
		}
		p.review(s)
	})
	for ctx.Err() == nil && session.Err() == nil {
		rest(ctx, left, session.Done())
		p.update(func() {
			p.review(s)
			left = p.idleTimeLeft(s)
			if left <= 0 {
				p.spend(s)
			}
		})
	}
	_ = session.Close() // the pool has no use for a missing ack
	p.update(func() {
		p.review(s)
		p.leaving--
		e.sessions = slices.DeleteFunc(e.sessions, func(other *poolSession) bool { return other == s })
		p.forgetSession(link)
		p.refresh(e)
	})
}

// idleTimeLeft is how long a session may be left alone. With none left, it should close.
func (p *Pool) idleTimeLeft(s *poolSession) time.Duration {
	timeout, recheck := p.idleTimeout(s.link.endpoint)
	// A paused session stays: in its absence the pool would open another, and defeat the pause.
	if s.inFlight > 0 || s.paused {
		return recheck
	}
	return min(timeout-(wire.Now()-s.idleSince), recheck)
}

func (p *Pool) forgetSession(link *poolLink) {
	p.countSessions(-1)
	link.sessions--
	if link.endpoint.link != link {
		link.retire()
	}
}
