package credit

import (
	"context"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/internal/budget"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

const (
	limit  = 3200 << 10
	oneWay = 10 * time.Millisecond
)

func newBudget() *budget.Budget {
	return budget.New(budget.Config{Limit: limit, Floor: Window(limit), Grace: 24 * time.Hour})
}

// delayLine runs functions in order, each oneWay after it was given.
func delayLine(t *testing.T) func(func()) {
	type event struct {
		due time.Time
		run func()
	}
	events := make(chan event, 1<<12)
	go func() {
		for {
			select {
			case e := <-events:
				time.Sleep(time.Until(e.due))
				e.run()
			case <-t.Context().Done():
				return
			}
		}
	}()
	return func(run func()) { events <- event{time.Now().Add(oneWay), run} }
}

// connection is a Spender and its Granter, with a delay between them.
type connection struct {
	t        *testing.T
	spender  *Spender
	granter  *Granter
	share    *budget.Share
	toServer func(func())
}

func connect(t *testing.T, b *budget.Budget) *connection {
	c := &connection{t: t, share: b.Join(budget.Holder{}), toServer: delayLine(t)}
	toClient := delayLine(t)
	c.spender = NewSpender(limit, func(m gen.BudgetMetadata) { c.toServer(func() { c.granter.Stated(m) }) })
	c.granter = NewGranter(c.share, limit, func(m gen.BudgetMetadata) { toClient(func() { c.spender.Granted(m) }) })
	return c
}

// send sends a body that the server then holds for a while, and returns how long it waited for its credit.
func (c *connection) send(ctx context.Context, size int, held time.Duration) time.Duration {
	begin := time.Now()
	if covered, _ := c.spender.Wait(ctx, nil, size, nil); covered {
		c.toServer(func() {
			if assert.True(c.t, c.granter.Spend(size), "a body came that the server had no memory for") {
				time.AfterFunc(held, func() { c.share.Give(size) })
			}
		})
		c.spender.Done(size, true)
	}
	return time.Since(begin)
}

func TestEveryBodyThatLeavesHasItsMemoryAndNothingStaysBehind(t *testing.T) {
	for seed := range uint64(100) {
		synctest.Test(t, func(t *testing.T) {
			dice, b := rand.New(rand.NewPCG(seed, 0)), newBudget()
			span := func(most time.Duration) time.Duration { return time.Duration(dice.Int64N(int64(most))) }
			connections := []*connection{connect(t, b), connect(t, b), connect(t, b)}
			var calls sync.WaitGroup
			for range 100 {
				time.Sleep(span(2 * oneWay))
				c, size, held := connections[dice.IntN(3)], 1+dice.IntN(limit>>dice.IntN(9)), span(5*oneWay)
				patience := []time.Duration{span(4 * oneWay), time.Hour}[dice.IntN(2)]
				calls.Go(func() {
					ctx, cancel := context.WithTimeout(t.Context(), patience)
					defer cancel()
					assert.Less(t, c.send(ctx, size, held), time.Hour, "seed %d", seed)
					assert.LessOrEqual(t, b.Held(), limit+limit/4)
				})
			}
			calls.Wait()
			time.Sleep(shelfLife + time.Second)
			assert.Zero(t, b.Held(), "seed %d", seed)
			for _, c := range connections {
				assert.Zero(t, c.spender.Held(), "seed %d", seed)
			}
		})
	}
}

func TestOnlyTheFirstOfASteadyRunOfBodiesWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := connect(t, newBudget())
		require.Equal(t, 2*oneWay, c.send(t.Context(), 5000, 0))
		for _, pause := range []time.Duration{3 * oneWay, time.Second} {
			for range 100 {
				time.Sleep(pause)
				require.Zero(t, c.send(t.Context(), 5000, 0))
			}
		}
		time.Sleep(time.Minute)
	})
}

func TestCreditThatLapsedIsNoLongerHeld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBudget()
		g := NewGranter(b.Join(budget.Holder{}), limit, func(gen.BudgetMetadata) {})
		g.Stated(Counts{Until: 1 << 60}.In(gen.BudgetMetadata{}))
		require.Equal(t, limit, b.Held(), "no more is granted than there is")
		require.Zero(t, g.Lapse(time.Second))
		time.Sleep(time.Second)
		require.Equal(t, limit, g.Lapse(time.Second))
		assert.False(t, g.Spend(1))
		assert.Zero(t, b.Held())
	})
}
