package simulation_test

import (
	"math"
	"time"

	"github.com/nnrpgo/nnrp-go/nnrp"
)

// never is the time of what has not happened. Times in a crowd count from its start.
const never = time.Duration(math.MaxInt64 / 2)

// crowdPlan is what the seed decides about a crowd.
type crowdPlan struct {
	limits    nnrp.Limits
	cache     nnrp.CacheLimits
	socket    bool // connections look like sockets
	hooks     bool // the server has an accept function and an event handler
	squatters bool // idle sessions have filled the server before the crowd comes
	prompts   bool // most requests are small and slow, so that it is the operation budget that runs out
	waveBytes int  // what a wave may move, which bounds the cost of a run
}

// memberPlan is one client, which has one connection.
type memberPlan struct {
	pooled bool
	delay  time.Duration
	rate   int
	quits  time.Duration // when it drops its link
}

// lanePlan is one session of a member, or its pool.
type lanePlan struct {
	slots    int
	failFast bool
	closes   time.Duration
}

// demandPlan is one request, or one cache put.
type demandPlan struct {
	at       time.Duration
	put      bool
	size     int
	priority bool
	trace    int // bytes of attributes, if it has a trace
	hint     int // bytes of a control that follows it
	think    time.Duration
	deaf     bool          // its handler does not stop for a cancel
	leaves   time.Duration // when its caller gives up
	deadline bool          // the server is told that time
}

func (d dice) crowdPlan(members int, heavy bool) crowdPlan {
	p := crowdPlan{
		limits: nnrp.Limits{
			BodyBudget:      pick(d, 100*kib, 256*kib, 256*kib, mib, mib, mib, 2*mib, 4*mib),
			OperationBudget: pick(d, mib, mib, 4*mib, 256*mib),
			MaxInFlight:     pick(d, 4, 64, 256),
			MaxConnections:  members + 1, // the last is for a newcomer
		},
		cache:  nnrp.CacheLimits{SessionBytes: pick(d, 100*kib, 8*mib), ServerBytes: pick(d, 200*kib, mib, 16*mib)},
		socket: d.chance(0.5), hooks: d.chance(0.25), squatters: d.chance(0.1), waveBytes: 2 * mib,
	}
	if d.chance(0.25) {
		p.prompts, p.limits.OperationBudget, p.limits.MaxInFlight = true, pick(d, mib, 2*mib), 256
	}
	if heavy {
		p.waveBytes = 24 * mib
	}
	return p
}

func (d dice) memberPlan() memberPlan {
	return memberPlan{
		pooled: d.chance(0.25), delay: pick(d, 0, 0, 200*time.Microsecond, 2*time.Millisecond, 30*time.Millisecond),
		rate: pick(d, 0, 0, 200*mib), quits: d.perhaps(0.1),
	}
}

func (d dice) lanePlan(p crowdPlan) lanePlan {
	slots := pick(d, 1, 4, 4, 16, 256)
	if p.prompts {
		slots = pick(d, 16, 256)
	}
	return lanePlan{slots: min(slots, p.limits.MaxInFlight), failFast: d.chance(0.2), closes: d.perhaps(0.1)}
}

// pause is a time on any of a crowd's scales: that of a link, of a handler, or of the SDK's time limits.
func (d dice) pause() time.Duration {
	return pick(d, 0, time.Millisecond, d.span(10*time.Millisecond), d.span(200*time.Millisecond), d.span(5*time.Second), d.span(time.Minute))
}

func (d dice) perhaps(chance float64) time.Duration {
	if d.chance(chance) {
		return d.pause()
	}
	return never
}

// size is at, just beside or well clear of a size at which the SDK changes its ways.
func (d dice) size(budget int) int {
	threshold := pick(d, kib, 4*kib, 8*kib, 32*kib, 60*kib, 60*kib, 64*kib, 64*kib, 128*kib, budget/32, budget/4, budget/2, budget/2, budget)
	const framing = 150 // about a packet's header and metadata
	return threshold + pick(d, -1, 0, 1, -d.IntN(framing), d.IntN(framing), -d.IntN(threshold/2), d.IntN(threshold/2))
}

// wave returns demands that are alike and come together.
func (d dice) wave(p crowdPlan, mayPut bool) []demandPlan {
	budget := p.limits.BodyBudget
	model := demandPlan{
		at: d.pause(), put: mayPut && d.chance(0.12), size: d.size(budget), deaf: d.chance(0.2), deadline: d.chance(0.3),
		think: pick(d, 0, 2*time.Millisecond, 40*time.Millisecond, 3*time.Second, 3*time.Second, 12*time.Second, 45*time.Second),
	}
	mixed, spacing := d.chance(0.3), pick(d, 0, 0, time.Microsecond, 5*time.Millisecond, time.Second)
	leaving, patience, together := pick(d, 0, 0, 0.3, 0.9, 1), d.pause(), d.chance(0.5)
	controlled := pick(d, 0, 0, 0.3, 1)
	if p.prompts && d.chance(0.8) {
		model.size, model.think = pick(d, 8, 8*kib, 32*kib, 60*kib), pick(d, 3*time.Second, 45*time.Second)
	}

	var wave []demandPlan
	count := pick(d, 1, 3, 12, 12, 40, p.waveBytes/(16*kib))
	for moved := 0; len(wave) < count && (moved < p.waveBytes || len(wave) < 3); {
		next := model
		next.at += time.Duration(len(wave)) * spacing
		next.leaves = never
		if mixed {
			next.size = d.size(budget)
		}
		if !together {
			patience = d.pause()
		}
		if d.chance(leaving) {
			next.leaves = max(model.at+patience, next.at)
		}
		if !next.put && d.chance(controlled) {
			next.priority = d.chance(0.7)
			next.trace = pick(d, 0, 20, 20, 20, 20, 20, 5*kib, d.size(budget))
			next.hint = pick(d, 0, 0, 0, 0, 0, 0, 20, d.size(budget))
		}
		wave = append(wave, next)
		moved += next.size + next.trace + next.hint
	}
	return wave
}

// probes are small requests, spread over the time in which the waves come.
func (d dice) probes() (probes []demandPlan) {
	for range 6 {
		probes = append(probes, demandPlan{at: d.pause() + d.pause(), size: pick(d, 8, 8, 50*kib), leaves: never})
	}
	return probes
}
