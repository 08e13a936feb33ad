package simulation_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// slack is more than a crowd's links take to move all that it has, and much less than its slow handlers take.
const slack = time.Second

// check fails the crowd unless ok. It reports each rule once, since one fault breaks it for many demands.
func (c *crowd) check(ok bool, rule, format string, args ...any) {
	if !ok && !c.broken[rule] {
		c.broken[rule] = true
		c.t.Errorf("[%s] %s", rule, fmt.Sprintf(format, args...))
	}
}

func (d *demand) check(ok bool, rule, format string, args ...any) {
	if !ok {
		d.lane.member.crowd.check(false, rule, "%s\n%v", fmt.Sprintf(format, args...), d)
	}
}

func (d *demand) String() string {
	m := d.lane.member
	text := fmt.Sprintf("demand %d at %v: put %t, size %d, priority %t, trace %d, hint %d, think %v, deaf %t, leaves %v, deadline %t\n",
		d.number, d.at, d.put, d.size, d.priority, d.trace, d.hint, d.think, d.deaf, d.leaves, d.deadline)
	text += fmt.Sprintf("of member %d (pooled %t, delay %v, quits %v), lane %d (slots %d, fail-fast %t, closes %v)\n",
		m.number, m.pooled, m.delay, m.quits, slices.Index(m.lanes, d.lane), d.lane.slots, d.lane.failFast, d.lane.closes)
	text += fmt.Sprintf("its handler started %v, was stopped %v and exited %v; it returned at %v with: %v", d.started, d.stopped, d.exited, d.returned, d.err)
	return strings.ReplaceAll(text, never.String(), "never")
}

func (c *crowd) judge(tally map[string]int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, d := range c.demands {
		tally[d.judgeEnd()]++
		d.judgeLeaving()
		d.judgeFailFast()
		d.judgeOrder()
		d.judgeMemory()
		if d.judgeSmall() {
			tally["passed a body that waited"]++
		}
	}
	c.judgeIdleness()
	c.judgeSurvival()
}

// abandoned is when the demand's caller, session or client went away.
func (d *demand) abandoned() time.Duration { return min(d.leaves, d.lane.closes, d.lane.member.quits) }

// waitsUntil is when its wait for the server ended, in any way.
func (d *demand) waitsUntil() time.Duration { return min(d.started, d.returned) }

// decided is when the server's decision to end it was first seen.
func (d *demand) decided() time.Duration { return min(d.stopped, d.returned) }

func (d *demand) fellows() []*demand { return d.lane.member.crowd.demands }

func count(demands []*demand, counts func(*demand) bool) (n int) {
	for _, d := range demands {
		if counts(d) {
			n++
		}
	}
	return n
}

// judgeEnd finds a reason for the way in which the demand ended, and names it.
func (d *demand) judgeEnd() string {
	drop, dropped := errors.AsType[*nnrp.DropError](d.err)
	// A deadline travels in whole milliseconds.
	left := d.returned >= d.abandoned()-time.Millisecond
	tooLarge := d.largeBytes()-large(d.hint) > d.lane.member.crowd.limits.BodyBudget
	switch {
	case d.err == nil && d.put:
		return "stored"
	case d.err == nil && d.started-d.at > nnrp.DefaultLimits().StallTimeout:
		return "served after a long wait"
	case d.err == nil:
		return "served"
	case left && d.started == never:
		return "left while it waited"
	case left:
		return "left while it ran"
	case errors.Is(d.err, nnrp.ErrBusy):
		return "busy"
	case tooLarge && (dropped || errors.Is(d.err, nnrp.ErrTooLarge) || errors.Is(d.err, nnrp.ErrCacheRejected)):
		return "too large"
	case errors.Is(d.err, nnrp.ErrCacheRejected):
		d.check(d.cacheMayBeFull() || d.operationBudgetSpent() || d.gaveWay(), "dropped", "a put was rejected though there was space")
		return "not stored"
	case dropped:
		d.check(drop.Reason == gen.DropBackpressure && (drop.Retryable || d.started != never), "retryable", "overload gave another drop than retryable backpressure")
		return d.judgeDrop()
	case errors.Is(d.err, context.Canceled):
		d.check(false, "served", "it was never served")
	default:
		d.check(false, "failed", "it failed")
	}
	return "failed"
}

func (d *demand) judgeDrop() string {
	switch {
	case d.operationBudgetSpent():
		return "operation budget spent"
	case d.started == never && d.sessionFull():
		return "in-flight limit spent"
	case d.gaveWay():
		return "gave way"
	case d.hint > d.lane.member.crowd.limits.BodyBudget:
		return "too large"
	}
	d.check(false, "dropped", "it was dropped though nothing had run out")
	return "failed"
}

// judgeLeaving holds a caller that leaves to being let go at once, and its handler to being told at once.
func (d *demand) judgeLeaving() {
	d.check(d.returned <= d.leaves+promptly, "cancel", "its caller was kept")
	if d.started == never {
		return
	}
	told := min(d.stopped, d.exited)
	d.check(told <= max(d.at, d.abandoned())+slack, "cancel", "its handler was not told until %v", told)
}

// judgeFailFast holds a fail-fast session to waiting for nothing but the link, and to ErrBusy only when something is full.
func (d *demand) judgeFailFast() {
	busy, waited := errors.Is(d.err, nnrp.ErrBusy), d.waitsUntil()-d.at
	if !d.lane.failFast || d.put {
		d.check(!busy, "fail-fast", "ErrBusy came unasked")
		return
	}
	d.check(waited <= slack+d.creditRoundTrips(), "fail-fast", "it waited")
	d.check(!busy || !d.hadSlot() || d.bodyBudgetWanted(), "fail-fast", "ErrBusy came though nothing was full")
	holders := count(d.fellows(), func(o *demand) bool {
		return o.lane == d.lane && !o.put && o.started < d.at && o.returned > d.at+promptly
	})
	d.check(holders < d.lane.slots || waited <= promptly, "fail-fast", "it waited on a full session")
}

// creditRoundTrips is how long it may take a large demand to reach the head of its connection's queue, while the server has memory.
func (d *demand) creditRoundTrips() time.Duration {
	m := d.lane.member
	ahead := count(d.fellows(), func(o *demand) bool {
		return d.largeBytes() > 0 && o.largeBytes() > 0 && o.lane.member == m && o.at <= d.at && o.waitsUntil() >= d.at
	})
	return time.Duration(ahead) * 2 * m.delay
}

// hadSlot tells whether a slot was surely free when the demand was made.
func (d *demand) hadSlot() bool {
	slots := d.lane.slots
	if d.lane.member.pooled {
		slots *= 256 // the sessions that a pool may open
	}
	rivals := count(d.fellows(), func(o *demand) bool {
		return o != d && o.lane == d.lane && !o.put && o.at <= d.at+promptly && o.returned >= d.at
	})
	return rivals < slots
}

// judgeSmall holds a small request with a slot to reaching the server at once. It reports whether a body waited meanwhile.
func (d *demand) judgeSmall() (passed bool) {
	if d.put || d.largeBytes() > 0 || !d.hadSlot() {
		return false
	}
	d.check(d.waitsUntil()-d.at <= slack, "small", "a small request waited though it had a slot")
	return slices.ContainsFunc(d.fellows(), func(o *demand) bool {
		return o.lane.member == d.lane.member && o.at < d.at && o.waitsUntil() > d.at+slack
	})
}

// judgeOrder holds the large requests of a session to starting in the order in which they were made. Only those that
// get their slots in the same instant may change places.
func (d *demand) judgeOrder() {
	if d.lane.member.pooled || d.size <= largeAbove || d.started == never {
		return
	}
	passed := count(d.fellows(), func(o *demand) bool {
		return o.lane == d.lane && o.size > largeAbove && o.at > d.at+promptly && o.started < d.started-slack
	})
	d.check(passed == 0 || passed < d.lane.slots && !d.hadSlot(), "overtaken", "%d later requests of its session went first", passed)
}

// judgeIdleness bounds every wait: while anything waits, the server is at work. So no demand takes longer than all would one by one.
func (c *crowd) judgeIdleness() {
	type span struct{ from, to time.Duration }
	work := []span{{never, never}}
	for _, d := range c.demands {
		if d.started != never {
			work = append(work, span{d.started, d.exited})
		} else if !errors.Is(d.err, nnrp.ErrNotSent) { // it may have stored it, or refused it
			work = append(work, span{d.returned, d.returned})
		}
		if d.earnsCredit() { // a body that needs nearly all of the budget waits for that to come back
			work = append(work, span{d.waitsUntil(), d.waitsUntil() + creditLife})
		}
	}
	slices.SortFunc(work, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	idleFrom := time.Duration(0)
	for _, next := range work {
		if next.from-idleFrom > slack {
			for _, d := range c.demands {
				from, to := max(d.at, idleFrom), min(d.returned, d.abandoned(), next.from)
				d.check(to-from <= slack, "idle", "it waited from %v to %v while the server did nothing", from, to)
			}
		}
		idleFrom = max(idleFrom, next.to)
	}
}

// watchLinks holds the server to reading every connection, whatever waits for memory. Otherwise a cancel would wait if there were one.
func (c *crowd) watchLinks(ctx context.Context) {
	for sleep(ctx, 2*slack) == nil {
		c.locked(func() {
			for _, m := range c.members {
				_, unread := m.links[0].ToServer.Backlog()
				c.check(unread <= slack || m.endedBy != nil, "unread", "at %v the link of member %d had not been read for %v", c.now(), m.number, unread)
			}
		})
	}
}

func (c *crowd) judgeSurvival() {
	for _, m := range c.members {
		if m.quits != never {
			continue
		}
		c.check(m.endedBy == nil, "survives", "member %d lost its connection: %v", m.number, m.endedBy)
		for i, l := range m.lanes {
			if l.session != nil && l.closes == never {
				c.check(l.session.Err() == nil, "survives", "member %d lost the session of lane %d: %v", m.number, i, l.session.Err())
			}
		}
	}
}
