package budget

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCounterRefusesWithoutTaking(t *testing.T) {
	c := NewCounter(10)
	require.True(t, c.Take(6))
	require.False(t, c.Take(5))
	require.True(t, c.Take(4))
	c.Give(10)
	assert.True(t, c.Take(10))
}

func TestAShareIsHalfAndNeverNothing(t *testing.T) {
	const limit = 1 << 20
	c := NewCounter(limit)
	for range 2 {
		greedy := &Share{Of: c}
		require.True(t, greedy.Take(limit/2))
		require.False(t, greedy.Take(1))
	}
	late := &Share{Of: c}
	require.True(t, late.Take(alwaysGranted))
	require.False(t, late.Take(1))
	late.Give(alwaysGranted)
	assert.EqualValues(t, limit, c.used.Load())
}

type holder struct {
	stalledFor time.Duration
	evicted    atomic.Bool
}

func (h *holder) StalledFor() time.Duration { return h.stalledFor }
func (h *holder) Evict()                    { h.evicted.Store(true) }

func TestAHolderGetsHalfOrOneBody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, h := NewQueue(100), &holder{}
		require.False(t, q.Take(h, 101, time.Hour, nil))
		require.True(t, q.Take(h, 90, time.Second, nil))
		require.False(t, q.Take(h, 1, time.Second, nil))
		q.Give(h, 90)
		require.True(t, q.Take(h, 20, time.Second, nil) && q.Take(h, 30, time.Second, nil))
		require.False(t, q.Take(h, 1, time.Second, nil))
		q.Give(h, 50)
		assert.Zero(t, q.used)
		assert.Empty(t, q.held)
		assert.Empty(t, q.waiters)
	})
}

func TestSmallerBodiesGoFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, first := NewQueue(100), &holder{}
		require.True(t, q.Take(first, 100, time.Second, nil))
		granted, done := make(chan int, 3), make(chan struct{})
		defer close(done)
		for _, size := range []int{90, 50, 40} {
			go func() {
				if q.Take(&holder{}, size, time.Hour, done) {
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

func TestOnlyAStalledHolderThatStarvesAnotherIsEvicted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, stalled, busy := NewQueue(100), &holder{stalledFor: Patience + 1}, &holder{}
		require.True(t, q.Take(stalled, 50, 0, nil) && q.Take(busy, 40, 0, nil))
		require.False(t, q.Take(stalled, 20, time.Minute, nil))
		assert.False(t, stalled.evicted.Load())
		require.False(t, q.Take(&holder{}, 20, time.Second, nil))
		assert.True(t, stalled.evicted.Load())
		assert.False(t, busy.evicted.Load())
	})
}
