package nnrp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"
	"unique"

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
	route *poolRoute
	lane  poolLane
	place balance.Place[poolLane]

	wake    chan struct{}
	session *poolSession
	err     error
}

// poolLane is what the calls have in common that wait for the same slots.
type poolLane struct {
	addresses unique.Handle[string]
	avoid     *poolNode
	home      *poolNode // of their keys, if they have any
}

func (l poolLane) withoutKey() poolLane {
	l.home = nil
	return l
}

// classOf is where a new request waits. Without a priority it has that of the pool's sessions.
func (p *Pool) classOf(request *Request) int {
	class := uint16(p.shared.session.open.PriorityClass)
	if request.Priority != nil {
		class = min(request.Priority.PriorityClass, uint16(gen.PriorityBackground))
	}
	return firstClass + 1 + int(class)
}

// enqueue adds a waiter, which must then be given to await. The caller holds the lock.
func (p *Pool) enqueue(class int, r *poolRoute) *poolWaiter {
	lane := poolLane{avoid: r.Avoid, home: p.nodes.Home(p.want(r))}
	if r.addresses != nil {
		lane.addresses = unique.Make(strings.Join(r.addresses, " "))
	}
	w := &poolWaiter{since: time.Now(), route: r, lane: lane, wake: make(chan struct{})}
	w.place = p.waiters.Push(w, class, lane)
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
	p.waiters.Remove(w.place)
	w.session, w.err = session, err
	close(w.wake)
}

// serveWaiters hands out the free slots, and sees to it that more will come or the wait will end.
func (p *Pool) serveWaiters() {
	if p.waiters.Len() == 0 {
		return
	}
	if p.closed {
		for w := range p.waiters.Leaders() {
			p.wake(w, nil, errPoolClosed)
		}
		return
	}
	for w, ok := p.waiters.Next(p.wayOf); ok; w, ok = p.waiters.Next(p.wayOf) {
		p.wake(w, p.take(w.route), nil)
	}
	if p.waiters.Len() == 0 {
		return
	}
	p.grow()
	// Whatever else can end the wait calls update when it happens.
	if at := earlier(p.giveUp(), p.nodes.NextTrial()); !at.IsZero() {
		p.timer.Reset(time.Until(at))
	}
}

func (p *Pool) wayOf(w *poolWaiter) balance.Way {
	switch node := p.nodes.Choose(p.want(w.route)); {
	case node == nil:
		return balance.NoWay
	case w.lane.home != nil && node != w.lane.home:
		return balance.Detour
	}
	return balance.Direct
}

// grow opens sessions for the waiting calls, first for the one that has waited longest.
func (p *Pool) grow() {
	leaders := slices.SortedFunc(p.waiters.Leaders(), func(a, b *poolWaiter) int { return a.since.Compare(b.since) })
	// Lanes that differ only by their keys are as many as the endpoints, and mostly need the same.
	var firsts []*poolWaiter
	waiting := map[poolLane]int{}
	keysMatter := p.nodes.HasGrowable()
	for _, w := range leaders {
		isFirst := waiting[w.lane.withoutKey()] == 0
		if isFirst {
			firsts = append(firsts, w)
		}
		if isFirst || keysMatter {
			p.nodes.Grow(p.want(w.route), math.MaxInt, p.extend)
		}
		waiting[w.lane.withoutKey()] += w.place.LaneLen()
	}
	for _, w := range firsts {
		p.openAhead(p.endpointsFor(w.route), waiting[w.lane.withoutKey()])
		if w.route.addresses != nil {
			p.makeRoom(w.route)
		}
	}
}

// openAhead opens as many sessions at once as the calls that wait for these endpoints need. Each
// opens its own share, so that one which does not answer holds up nobody.
func (p *Pool) openAhead(endpoints []*poolEndpoint, waiting int) {
	sharers := min(p.nodes.Healthy(), len(endpoints))
	for more := true; more; {
		more = false
		for _, e := range endpoints {
			if p.full() {
				return
			}
			if e.opening == 0 || e.link == nil || e.limited > 0 || e.node.Ejected() || !p.mayOpen(e) {
				continue
			}
			if coming := e.opening * e.link.slots * sharers; coming > 0 && coming < waiting {
				p.open(e.link)
				more = true
			}
		}
	}
}

// giveUp fails the calls that no server will take, or that have waited too long for one.
// It returns when the next will have, if it has no server in reach.
func (p *Pool) giveUp() (next time.Time) {
	for w := range p.waiters.Leaders() {
		due, err := p.patience(w)
		if err != nil {
			p.wake(w, nil, err)
		}
		next = earlier(next, due)
	}
	return next
}

// patience returns until when a call may wait, which is zero for no limit, or why it may wait no longer.
func (p *Pool) patience(w *poolWaiter) (time.Time, error) {
	if err := p.checkAddresses(w.route); err != nil {
		return time.Time{}, err
	}
	if w.route.Avoid != nil && len(p.nodes.Usable(p.want(w.route))) == 0 {
		return time.Time{}, errNoOtherAddress
	}
	if p.reaches(w.route) {
		return time.Time{}, nil
	}
	endpoints := p.endpointsFor(w.route)
	hopeful, lost := len(endpoints) == 0, []time.Time{w.since, p.removedAt}
	for _, e := range endpoints {
		hopeful = hopeful || !e.refused || e.dialling || e.link != nil
		lost = append(lost, e.lostAt)
	}
	if !hopeful {
		return time.Time{}, p.causes(endpoints)
	}
	limit := p.limits.UnreachableTimeout
	due := slices.MaxFunc(lost, time.Time.Compare).Add(limit)
	if time.Until(due) > 0 {
		return due, nil
	}
	return time.Time{}, fmt.Errorf("%w within %v: %w", ErrUnreachable, limit, p.causes(endpoints))
}

// causes says why none of these endpoints takes a call.
func (p *Pool) causes(endpoints []*poolEndpoint) error {
	var causes []error
	for _, host := range slices.Sorted(maps.Keys(p.names)) {
		if name := p.names[host]; len(name.ips) == 0 {
			causes = append(causes, fmt.Errorf("looking up %s: %w", host, cmp.Or(name.err, errNoAddress)))
		}
	}
	named := map[string]bool{}
	for _, e := range endpoints {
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
