package nnrp

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// untilQuick counts the quick handlers that it takes to get onto the reader, and then runs many more.
func untilQuick(p *inlinePolicy) (handlers int) {
	for ; !p.quick(); handlers++ {
		p.record(time.Microsecond, false)
	}
	for range 10_000 {
		p.record(time.Microsecond, false)
	}
	return handlers
}

func TestPaceOutlastsAHiccupAndNoMore(t *testing.T) {
	for name, c := range map[string]struct {
		upset func(*inlinePolicy)
		again int
	}{
		"a handler is held up":       {func(p *inlinePolicy) { p.record(200*time.Microsecond, false) }, 0},
		"a handler is slow":          {func(p *inlinePolicy) { p.record(500*time.Microsecond, false) }, minStreak},
		"a handler takes for ever":   {func(p *inlinePolicy) { p.record(1<<62, false) }, minStreak},
		"a handler prepares to wait": {func(p *inlinePolicy) { p.record(0, true) }, minStreak},
		"a handler keeps the reader": {(*inlinePolicy).keptReader, 2 * minStreak},
		"all handlers turn slowish": {func(p *inlinePolicy) {
			for range 9 {
				p.record(quickHandler, false)
			}
		}, minStreak},
	} {
		p := &inlinePolicy{enabled: true}
		assert.Equal(t, minStreak, untilQuick(p))
		c.upset(p)
		assert.Equal(t, c.again, untilQuick(p), name)
	}
}
