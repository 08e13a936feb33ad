package nnrp

import (
	"cmp"
	"container/list"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/driver"
)

const (
	// poolTick is how often a pool with waiting calls looks for the end of a pause or a backoff.
	poolTick = 10 * time.Millisecond
	// pausePatience is how long an idle, paused session keeps its place in a full pool.
	pausePatience = 500 * time.Millisecond
)

// poolWaiter is a call in the queue. It leaves with a session or an error.
type poolWaiter struct {
	since   time.Time
	wake    chan struct{}
	session *poolSession
	err     error
}

// acquire reserves a slot for the call, and waits for one if it must.
func (p *Pool) acquire(call *poolCall) (*poolSession, error) {
	if call.Err() != nil {
		return nil, driver.ContextError(call)
	}
	session, place, err := p.takeOrQueue(call.attempts > 0)
	if place == nil {
		return session, err
	}
	w := place.Value.(*poolWaiter)
	defer call.watch.waitedSince(w.since)
	select {
	case <-w.wake:
		return w.session, w.err
	case <-call.Done():
	}
	p.update(func() {
		p.waiters.Remove(place)
		if w.session != nil {
			p.release(w.session)
		}
	})
	return nil, driver.ContextError(call)
}

func (p *Pool) takeOrQueue(hadItsTurn bool) (*poolSession, *list.Element, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch waiting := p.waiters.Len(); {
	case p.closed:
		return nil, nil, errPoolClosed
	case waiting >= p.limits.MaxWaiting && !hadItsTurn:
		return nil, nil, fmt.Errorf("%w: %d calls wait for the pool", ErrLimit, waiting)
	case waiting == 0:
		if session := p.take(); session != nil {
			return session, nil, nil
		}
		p.unreachable = time.Time{}
	}
	place := p.waiters.PushBack(&poolWaiter{since: time.Now(), wake: make(chan struct{})})
	if hadItsTurn {
		p.waiters.MoveToFront(place)
	}
	p.serveWaiters()
	return nil, place, nil
}

func (p *Pool) wakeFirst(session *poolSession, err error) {
	w := p.waiters.Remove(p.waiters.Front()).(*poolWaiter)
	w.session, w.err = session, err
	close(w.wake)
}

// serveWaiters hands out the free slots, and sees to it that more will come or the wait will end.
func (p *Pool) serveWaiters() {
	if p.closed {
		p.failWaiters(errPoolClosed, time.Now())
	}
	for p.waiters.Len() > 0 {
		session := p.take()
		if session == nil {
			break
		}
		p.unreachable = time.Time{}
		p.wakeFirst(session, nil)
	}
	if p.waiters.Len() == 0 {
		return
	}
	p.grow()
	if !slices.ContainsFunc(p.endpoints, (*poolEndpoint).troubled) {
		p.unreachable = time.Time{}
		return // the end of an operation or an open comes next
	}
	now := time.Now()
	p.evictPaused(now)
	p.giveUp(now)
	p.timer.Reset(poolTick)
}

// failWaiters fails the calls at the head of the queue that were waiting by the given time.
func (p *Pool) failWaiters(err error, by time.Time) {
	for p.waiters.Len() > 0 && !p.waiters.Front().Value.(*poolWaiter).since.After(by) {
		p.wakeFirst(nil, err)
	}
}

// grow opens sessions for the waiting calls. Each connected endpoint opens its own share, so that
// one which does not answer holds up nobody.
func (p *Pool) grow() {
	connected := 0
	for _, e := range p.endpoints {
		p.dial(e)
		if e.link != nil {
			connected++
		}
	}
	for {
		var smallest *poolEndpoint
		for _, e := range p.endpoints {
			wanted := e.link != nil && (e.opening == 0 || e.link.slots > 0 && e.opening*e.link.slots*connected < p.waiters.Len())
			if wanted && (smallest == nil || e.size() < smallest.size()) {
				smallest = e
			}
		}
		if smallest == nil || !p.open(smallest) {
			return
		}
	}
}

// evictPaused makes room in a full pool, whose server may be draining a long stream.
func (p *Pool) evictPaused(now time.Time) {
	for _, e := range p.endpoints {
		for _, s := range e.sessions {
			switch {
			case !s.Stats().Paused:
				s.pausedSince = time.Time{}
			case s.pausedSince.IsZero():
				s.pausedSince = now
			case s.inFlight == 0 && p.sessions == p.limits.MaxSessions && now.Sub(s.pausedSince) >= pausePatience:
				s.discard()
			}
		}
	}
}

// giveUp fails the calls that no server will take, or that have waited too long for one.
func (p *Pool) giveUp(now time.Time) {
	if slices.ContainsFunc(p.endpoints, (*poolEndpoint).reachable) {
		p.unreachable = time.Time{}
		return
	}
	if p.unreachable.IsZero() {
		p.unreachable = now
	}
	hopeful := func(e *poolEndpoint) bool { return !e.refused || e.dialling || e.link != nil }
	limit := p.limits.UnreachableTimeout
	if !slices.ContainsFunc(p.endpoints, hopeful) {
		p.failWaiters(p.causes(), now)
	} else if now.Sub(p.unreachable) >= limit {
		p.failWaiters(fmt.Errorf("%w within %v: %w", ErrUnreachable, limit, p.causes()), now.Add(-limit))
	}
}

var errNoAnswer = errors.New("no answer yet")

func (p *Pool) causes() error {
	var causes []error
	named := map[string]bool{}
	for _, e := range p.endpoints {
		if named[e.name] {
			continue
		}
		named[e.name] = true
		if _, names := errors.AsType[*RouteError](e.err); names {
			causes = append(causes, e.err)
		} else {
			causes = append(causes, fmt.Errorf("%s: %w", e.name, cmp.Or(e.err, errNoAnswer)))
		}
	}
	return errors.Join(causes...)
}
