package budget

import (
	"maps"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAShareIsHalfAndTheLargestGivesWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit = 8 << 20
		c := NewCounter(limit)
		var yields atomic.Int32
		for range 2 {
			greedy := c.Join(func() { yields.Add(1) })
			require.True(t, greedy.Take(limit/2))
			require.False(t, greedy.Take(1))
		}
		late := c.Join(func() { t.Error("the modest one had to give way") })
		require.True(t, late.Take(limit/8))
		synctest.Wait()
		require.Zero(t, yields.Load(), "half of the overdraft costs nobody anything")
		require.True(t, late.Take(limit/8))
		require.False(t, late.Take(1))
		synctest.Wait()
		assert.EqualValues(t, 1, yields.Load())

		last := c.Join(nil)
		require.True(t, last.Take(modestShare), "although the overdraft is spent")
		require.False(t, last.Take(1))
		last.Give(modestShare)
		late.Give(limit / 4)
		assert.EqualValues(t, limit, c.used.Load())
	})
}

type holder struct{ asked, yielded atomic.Int64 }

func (h *holder) ReleaseStalled() bool { h.asked.Add(1); return false }
func (h *holder) Yield(n int)          { h.yielded.Store(int64(n)) }

func TestAHolderGetsHalfOrOneBody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, h := NewQueue(100, time.Second), &holder{}
		require.False(t, q.Take(h, 101, false, nil))
		require.True(t, q.Take(h, 90, false, nil))
		require.False(t, q.Take(h, 5, false, nil))
		q.Give(h, 90)
		require.True(t, q.Take(h, 20, false, nil) && q.Take(h, 30, false, nil))
		require.False(t, q.Take(h, 5, false, nil))
		time.AfterFunc(time.Hour, func() { q.Give(h, 50) })
		require.True(t, q.Take(h, 5, true, nil), "a patient one outwaits its own bodies")
		q.Give(h, 5)
		assert.Zero(t, q.used)
		assert.Empty(t, q.held)
		assert.Empty(t, q.waiters)
		assert.Zero(t, h.asked.Load()+h.yielded.Load(), "it was in nobody's way but its own")
	})
}

func TestSmallerBodiesGoFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, first := NewQueue(100, time.Hour), &holder{}
		require.True(t, q.Take(first, 100, false, nil))
		granted, done := make(chan int, 3), make(chan struct{})
		defer close(done)
		for _, size := range []int{90, 50, 40} {
			go func() {
				if q.Take(&holder{}, size, false, done) {
					granted <- size
				}
			}()
			synctest.Wait()
		}
		q.Give(first, 100)
		synctest.Wait()
		require.Len(t, granted, 2)
		assert.ElementsMatch(t, []int{40, 50}, []int{<-granted, <-granted})
	})
}

func TestOnlyTheLargestHolderYieldsAndOnlyToOneUnderHalfItsSize(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, large, small := NewQueue(100, 10*time.Second), &holder{}, &holder{}
		require.True(t, q.Take(large, 60, false, nil) && q.Take(small, 40, false, nil))
		require.True(t, q.Take(&holder{}, q.Modest(), false, nil), "a modest body never waits")
		require.False(t, q.Take(&holder{}, 31, false, nil))
		assert.Positive(t, large.asked.Load())
		assert.Zero(t, large.yielded.Load())
		require.False(t, q.Take(&holder{}, 20, false, nil))
		assert.EqualValues(t, 23, large.yielded.Load())
		assert.Zero(t, small.yielded.Load())
	})
}

func TestHoldingsAgreeWithACount(t *testing.T) {
	var h Holdings[int, int]
	var items []*Item[int, int]
	held, dice := map[int]int{}, rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		if owner := dice.IntN(9); len(items) == 0 || dice.IntN(2) == 0 {
			items = append(items, h.Add(owner, owner, 1+dice.IntN(5)))
			held[owner] += items[len(items)-1].weight
		} else {
			i := dice.IntN(len(items))
			h.Remove(items[i])
			held[items[i].Value] -= items[i].weight
			items = slices.Delete(items, i, i+1)
		}
		owner, most := h.Largest()
		require.Equal(t, slices.Max(slices.Collect(maps.Values(held))), most)
		require.Equal(t, most, h.Held(owner))
		require.Equal(t, most, held[owner])
	}
}
