package simulation_test

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/nnrpgo/nnrp-go/nnrp"
)

// This file works out, from when handlers ran, how much of each budget the server can have held. Its figures are those of
// docs/limits.md.
const (
	largeAbove     = 60 * kib // a larger body counts against the body budget, and any other against the operation budget
	handlerCost    = 16 * kib
	messageCost    = 256
	objectCost     = 256
	operationFloor = 13 * handlerCost // what a connection may always have

	// creditLife is how long a client may keep credit that it has not used.
	creditLife = 2*time.Second + transit
	// transit is the longest that a packet is on its way in a crowd.
	transit = 200 * time.Millisecond
)

func large(size int) int {
	if size > largeAbove {
		return size
	}
	return 0
}

// largeBytes is the most that the demand takes of the body budget.
func (d *demand) largeBytes() int { return large(d.size) + large(d.trace) + large(d.hint) }

// operationBytes is the most that it takes of the operation budget. It may have four messages beside its submit.
func (d *demand) operationBytes() int {
	return handlerCost + 4*messageCost + d.size + d.trace + d.hint - d.largeBytes()
}

// stay returns the longest time for which the server can have held the demand, if it can have at all.
func (d *demand) stay() (from, to time.Duration, ok bool) {
	_, dropped := errors.AsType[*nnrp.DropError](d.err)
	switch {
	case d.started != never && d.largeBytes() > 0:
		return max(d.at, d.started-transit), d.exited, true
	case d.started != never:
		return d.started, d.exited, true
	case errors.Is(d.err, nnrp.ErrNotSent), dropped && d.largeBytes() == 0 && d.returned < d.abandoned()-time.Millisecond:
		return 0, 0, false
	}
	return max(d.at, d.returned-transit), d.returned + transit, true
}

// peak returns the most that the other demands can have weighed together, at the time when the server decided d's end.
func (d *demand) peak(weight func(*demand) int) (most int) {
	type step struct {
		at     time.Duration
		change int
	}
	var steps []step
	for _, o := range d.fellows() {
		from, to, ok := o.stay()
		if ok && o != d && from <= d.decided() && to >= d.decided()-transit {
			steps = append(steps, step{from, weight(o)}, step{to + 1, -weight(o)})
		}
	}
	slices.SortFunc(steps, func(a, b step) int { return cmp.Or(cmp.Compare(a.at, b.at), a.change-b.change) })
	sum := 0
	for _, s := range steps {
		sum += s.change
		most = max(most, sum)
	}
	return most
}

// held returns the most that the demand's connection, and that all, can have held with it.
func (d *demand) held(weight func(*demand) int) (own, all int) {
	own = d.peak(func(o *demand) int {
		if o.lane.member != d.lane.member {
			return 0
		}
		return weight(o)
	})
	return own + weight(d), d.peak(weight) + weight(d)
}

func (d *demand) operationBudgetSpent() bool {
	budget := d.lane.member.crowd.limits.OperationBudget
	own, all := d.held((*demand).operationBytes)
	return own > operationFloor && all > budget
}

// sessionFull tells whether the session can have been at the server's limit, as when cancelled handlers linger.
func (d *demand) sessionFull() bool {
	others := d.peak(func(o *demand) int {
		if o.lane == d.lane && (o.sessionID == d.sessionID || o.sessionID == 0) {
			return 1
		}
		return 0
	})
	return others >= d.lane.member.crowd.limits.MaxInFlight
}

// gaveWay tells whether another connection waited for the body budget, for less than half of what this one held.
func (d *demand) gaveWay() bool {
	own, _ := d.held((*demand).largeBytes)
	return d.bodyBudgetWanted() && slices.ContainsFunc(d.fellows(), func(o *demand) bool {
		until := o.waitsUntil()
		if o.hint > largeAbove { // that waits while the handler runs
			until = o.returned
		}
		waited := o.at <= d.decided() && until >= d.decided()-transit
		return o.lane.member != d.lane.member && waited && o.smallestLargePart() <= own/2
	})
}

// bodyBudgetWanted tells whether the demand and those around it can have wanted more than the body budget.
func (d *demand) bodyBudgetWanted() bool {
	budget, wanted := d.lane.member.crowd.limits.BodyBudget, d.largeBytes()
	credit := map[*member]int{}
	for _, o := range d.fellows() {
		end := o.returned
		if o.started != never {
			end = max(end, o.exited)
		}
		if o == d || o.largeBytes() == 0 || o.at > d.returned {
			continue
		}
		if end+transit >= d.at {
			wanted += o.largeBytes()
		}
		if o.earnsCredit() && end+creditLife >= d.at {
			credit[o.lane.member] = max(credit[o.lane.member], budget/32, min(o.largeBytes(), budget/8))
		}
	}
	for _, unused := range credit {
		wanted += unused
	}
	return d.largeBytes() > 0 && wanted > budget
}

// earnsCredit tells whether the server may have answered the demand with credit for more like it.
func (d *demand) earnsCredit() bool {
	return !errors.Is(d.err, nnrp.ErrNotSent) && d.smallestLargePart() <= d.lane.member.crowd.limits.BodyBudget/8
}

func (d *demand) smallestLargePart() int {
	least := math.MaxInt
	for _, size := range []int{d.size, d.trace, d.hint} {
		if size > largeAbove {
			least = min(least, size)
		}
	}
	return least
}

func (d *demand) cacheMayBeFull() bool {
	limits, stored := d.lane.member.crowd.cache, 0
	for _, o := range d.fellows() {
		if o.put && o.at <= d.returned {
			stored += o.size + objectCost
		}
	}
	return d.size+objectCost > limits.SessionBytes || stored > limits.ServerBytes
}

// judgeMemory holds the handlers that ran when this one started to the budgets. Without it, a server that ignored them would pass.
func (d *demand) judgeMemory() {
	if d.started == never {
		return
	}
	c, bodies, operations := d.lane.member.crowd, 0, 0
	for _, o := range d.fellows() {
		if o.started <= d.started && o.exited > d.started {
			bodies += large(o.size)
			operations += handlerCost + o.size - large(o.size)
		}
	}
	d.check(bodies <= c.limits.BodyBudget+c.limits.BodyBudget/4, "bounded", "handlers held %d bytes of large bodies", bodies)
	// The floors' reserve and the overdraft are a quarter each.
	d.check(operations <= c.limits.OperationBudget*3/2+len(c.members)*operationFloor, "bounded", "handlers held %d bytes of the operation budget", operations)
}
