package nnrp

import (
	"cmp"
	"container/list"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/balance"
	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// firstClass is the part of the queue for calls that have had their turn once. The protocol's
// priority classes follow it.
const firstClass = 0

var (
	errNoAddress      = errors.New("the pool has no address")
	errNoOtherAddress = errors.New("no other address is healthy")
	errPaused         = errors.New("the server has paused its sessions")
)

// poolWaiter is a call that waits for a slot. It leaves with a session or an error.
type poolWaiter struct {
	since time.Time
	place balance.Place                // in Pool.waiters, unless
	avoid *balance.Node[*poolEndpoint] // this is set; then its place is
	retry *list.Element                // this one, in Pool.retrying

	wake    chan struct{}
	session *poolSession
	err     error
}

func (p *Pool) waiting() int { return p.waiters.Len() + p.retrying.Len() }

// classOf is where a new request waits. Without a priority it has that of the pool's sessions.
func (p *Pool) classOf(request *Request) int {
	class := uint16(p.shared.session.open.PriorityClass)
	if request.Priority != nil {
		class = min(request.Priority.PriorityClass, uint16(gen.PriorityBackground))
	}
	return firstClass + 1 + int(class)
}

// enqueue adds a waiter, which must then be given to await. The caller holds the lock.
func (p *Pool) enqueue(class int, avoid *balance.Node[*poolEndpoint]) *poolWaiter {
	w := &poolWaiter{since: time.Now(), avoid: avoid, wake: make(chan struct{})}
	if p.waiting() == 0 {
		p.unreachable = time.Time{}
	}
	if avoid != nil {
		w.retry = p.retrying.PushBack(w)
	} else {
		w.place = p.waiters.Push(w, class)
	}
	p.serveWaiters()
	return w
}

// await returns the waiter's slot, or why it got none.
func (p *Pool) await(ctx context.Context, w *poolWaiter) (*poolSession, error) {
	if driver.Wait(ctx, w.wake) == nil {
		return w.session, w.err
	}
	p.update(func() {
		if w.session != nil {
			p.release(w.session, balance.Unknown)
		} else if w.err == nil {
			p.wake(w, nil, nil)
		}
	})
	return nil, callError(ctx)
}

func (p *Pool) wake(w *poolWaiter, session *poolSession, err error) {
	if w.retry != nil {
		p.retrying.Remove(w.retry)
	} else {
		p.waiters.Remove(w.place)
	}
	w.session, w.err = session, err
	close(w.wake)
}

// serveWaiters hands out the free slots, and sees to it that more will come or the wait will end.
func (p *Pool) serveWaiters() {
	if p.waiting() == 0 {
		return
	}
	p.serveRetries()
	if p.closed {
		p.failWaiters(errPoolClosed)
		return
	}
	for p.waiters.Len() > 0 {
		session := p.take(nil)
		if session == nil {
			break
		}
		p.unreachable = time.Time{}
		p.wake(p.waiters.Next(), session, nil)
	}
	if p.waiting() == 0 {
		return
	}
	p.grow()
	// Whatever else can end the wait calls update when it happens.
	if at := cmp.Or(p.giveUp(), p.nodes.NextTrial()); !at.IsZero() {
		p.timer.Reset(time.Until(at))
	}
}

// serveRetries goes first, since these calls have had their turn once. One that cannot be served
// holds up nobody: the slot that it must avoid is good for any other call.
func (p *Pool) serveRetries() {
	for next := p.retrying.Front(); next != nil; {
		w := next.Value.(*poolWaiter)
		next = next.Next()
		if p.closed || !p.nodes.HasOther(w.avoid) {
			p.wake(w, nil, errNoOtherAddress)
		} else if session := p.take(w.avoid); session != nil {
			p.wake(w, session, nil)
		} else if !p.nodes.HasFree() && p.nodes.Healthy() > 1 {
			return // the same holds for the rest
		}
	}
}

// grow opens sessions for the waiting calls. Each endpoint opens its own share, so that one which
// does not answer holds up nobody.
func (p *Pool) grow() {
	p.nodes.Grow(math.MaxInt, p.extend)
	for more := true; more; {
		more = false
		for _, e := range p.endpoints {
			if p.sessions == p.limits.MaxSessions {
				return
			}
			if e.opening == 0 || e.link == nil || e.limited > 0 || e.node.Ejected() || !p.mayOpen(e) {
				continue
			}
			if coming := e.opening * e.link.slots * p.nodes.Healthy(); coming > 0 && coming < p.waiting() {
				p.open(e.link)
				more = true
			}
		}
	}
}

// giveUp fails the calls that no server will take, or that have waited too long for one.
// It returns when the next will have, if no server is in reach.
func (p *Pool) giveUp() (next time.Time) {
	if p.reachable > 0 {
		p.unreachable = time.Time{}
		return next
	}
	now, limit := time.Now(), p.limits.UnreachableTimeout
	p.unreachable = cmp.Or(p.unreachable, now)
	hopeful := func(e *poolEndpoint) bool { return !e.refused || e.dialling || e.link != nil }
	if len(p.endpoints) > 0 && !slices.ContainsFunc(p.endpoints, hopeful) {
		p.failWaiters(p.causes())
		return next
	}
	if now.Sub(p.unreachable) < limit {
		return p.unreachable.Add(limit)
	}
	var err error
	for w := range p.waiters.Oldest() {
		if due := w.since.Add(limit); !due.After(now) {
			if err == nil {
				err = fmt.Errorf("%w within %v: %w", ErrUnreachable, limit, p.causes())
			}
			p.wake(w, nil, err)
		} else if next.IsZero() || due.Before(next) {
			next = due
		}
	}
	return next
}

func (p *Pool) failWaiters(err error) {
	for w := range p.waiters.Oldest() {
		p.wake(w, nil, err)
	}
}

// causes says why no address takes a call.
func (p *Pool) causes() error {
	var causes []error
	for _, host := range slices.Sorted(maps.Keys(p.names)) {
		if name := p.names[host]; len(name.ips) == 0 {
			causes = append(causes, fmt.Errorf("looking up %s: %w", host, cmp.Or(name.err, errNoAddress)))
		}
	}
	named := map[string]bool{}
	for _, e := range p.endpoints {
		if named[e.name] {
			continue
		}
		named[e.name] = true
		cause := cmp.Or(e.err, errNoAnswer)
		if e.paused > 0 {
			cause = errPaused
		}
		if _, names := errors.AsType[*RouteError](cause); !names {
			cause = fmt.Errorf("%s: %w", e.name, cause)
		}
		causes = append(causes, cause)
	}
	return cmp.Or(errors.Join(causes...), errNoAddress)
}
