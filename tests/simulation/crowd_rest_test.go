package simulation_test

import (
	"slices"
	"testing/synctest"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/inspect"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// judgeAtRest looks for what the crowd has left behind: first in the counters, and then by asking for all that the limits allow.
func (c *crowd) judgeAtRest() {
	staying := slices.DeleteFunc(slices.Clone(c.members), func(m *member) bool { return m.quits != never })
	for _, m := range staying {
		for _, l := range m.lanes {
			if l.session != nil {
				_ = l.session.InvalidateCache(c.t.Context(), gen.CacheInvalidateMetadata{InvalidateScope: gen.InvalidateWholeSession}) // it may have closed
			}
		}
	}
	c.judgeCounters("after the crowd")

	newcomer := c.join(memberPlan{quits: never})
	newcomer.open(lanePlan{slots: 4, closes: never})
	staying = append(staying, newcomer)
	for _, m := range staying {
		c.askAtRest(m.lanes[0], 1, demandPlan{size: c.limits.BodyBudget})
		wide := m.lanes[0]
		if !m.pooled {
			wide = m.open(lanePlan{slots: c.limits.MaxInFlight, closes: never})
		}
		const size = 8
		handlers := c.limits.OperationBudget / (handlerCost + size)
		c.askAtRest(wide, min(handlers, c.limits.MaxInFlight, 64), demandPlan{size: size, think: 2 * slack})
	}
	largestObject := min(c.cache.SessionBytes, c.cache.ServerBytes, c.limits.BodyBudget) - objectCost
	c.askAtRest(newcomer.lanes[0], 1, demandPlan{put: true, size: largestObject})

	for _, m := range staying {
		for _, l := range m.lanes {
			_ = l.caller.Close()
		}
	}
	c.judgeCounters("with every session closed")
	each(slices.Concat(c.members, c.idlers), (*member).quit)
	c.judgeCounters("with every link cut")
}

// askAtRest makes count demands together, which must all be served at once.
func (c *crowd) askAtRest(l *lane, count int, plan demandPlan) {
	plan.at, plan.leaves = c.now(), c.now()+plan.think+slack
	demands := c.add(l, slices.Repeat([]demandPlan{plan}, count)...)
	c.make(demands)
	time.Sleep(creditLife)
	c.locked(func() {
		for _, d := range demands {
			d.check(d.err == nil, "rest", "an idle server did not serve it at once")
		}
	})
}

func (c *crowd) judgeCounters(when string) {
	time.Sleep(creditLife)
	synctest.Wait()
	subjects := []any{c.server}
	for _, m := range c.members {
		if m.pooled {
			continue
		}
		subjects = append(subjects, m.client)
		for _, l := range m.lanes {
			subjects = append(subjects, l.session)
		}
	}
	for _, subject := range subjects {
		err := inspect.AtRest(subject)
		c.check(err == nil, "counters", "%s, a %T has %v", when, subject, err)
	}
}
