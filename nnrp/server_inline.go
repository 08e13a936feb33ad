package nnrp

import (
	"sync/atomic"
	"time"
)

const (
	quickHandler = 50 * time.Microsecond
	minStreak    = 8
	maxPenalty   = 1024
	// The system holds up a handler now and then. A streak this much longer than needed outlasts that.
	spareStreak = 64
)

// inlinePolicy decides whether a connection's handlers are quick enough to run on its reader.
type inlinePolicy struct {
	enabled bool
	streak  atomic.Int32 // quick handlers, less minStreak for each span of quickHandler that the others took
	penalty atomic.Int32 // how much longer a streak must be, for each handler that kept the reader
}

func (p *inlinePolicy) needed() int32 { return minStreak + p.penalty.Load() }

func (p *inlinePolicy) quick() bool { return p.enabled && p.streak.Load() >= p.needed() }

func (p *inlinePolicy) record(took time.Duration, mayBlock bool) {
	was := p.streak.Load()
	streak := min(was+1, p.needed()+spareStreak)
	if mayBlock {
		streak = 0
	} else if took >= quickHandler {
		streak = int32(max(int64(was)-minStreak*int64(took/quickHandler), 0))
	}
	if streak != was {
		p.streak.Store(streak)
	}
}

func (p *inlinePolicy) keptReader() {
	p.streak.Store(0)
	p.penalty.Store(min(2*p.penalty.Load()+minStreak, maxPenalty))
}
