package simulation_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
)

// The smaller requests never stop coming, so one that they can pass is never served.
func TestALargeRequestIsNotOvertakenWithoutBound(t *testing.T) {
	trials(t, func(t *trial) {
		const think = time.Second
		budget := pick[int64](t.dice, mib, 2*mib)
		t.serve(work, nnrp.Limits{BodyBudget: int(budget)})
		own := t.connect(defaults, nnrp.WithMaxInFlight(pick(t.dice, 4, 64)))
		sibling, err := own.client.OpenSession(t.Context(), nnrp.WithMaxInFlight(64))
		require.NoError(t, err)
		rivals := pick(t.dice,
			[]nnrp.Caller{own}, []nnrp.Caller{sibling},
			[]nnrp.Caller{t.connect(defaults), t.connect(defaults), t.connect(defaults)},
			[]nnrp.Caller{own, sibling, t.connect(defaults)})

		ctx, stop := context.WithCancel(t.Context())
		var flood sync.WaitGroup
		defer flood.Wait()
		defer stop()
		const callers = 18
		smaller := job{Size: pick[int64](t.dice, 61*kib, 100*kib, budget/8), Think: think}.request()
		for i := range callers {
			pause := t.span(think) // so that the handlers never all return together
			flood.Go(func() {
				for sleep(ctx, pause) == nil {
					_, _ = rivals[i%len(rivals)].Submit(ctx, smaller)
					pause = time.Millisecond
				}
			})
		}
		time.Sleep(2 * think)

		// Each caller has one request ahead of it at most, and they might run one by one.
		patient, cancel := context.WithTimeout(ctx, (callers+2)*think)
		defer cancel()
		size := pick(t.dice, budget/3, budget/2+kib, budget-kib)
		assert.NoError(t, own.do(patient, job{Size: size}, nil), "%d bytes of %d, among %d rivals", size, budget, len(rivals))
	})
}
