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

// tenant is a holder that notes what it is asked.
type tenant struct {
	*Share
	asked, checked atomic.Int64
}

func join(b *Budget) *tenant {
	t := &tenant{}
	t.Share = b.Join(Holder{GiveWay: func(n int) { t.asked.Store(int64(n)) }, Check: func() { t.checked.Add(1) }})
	return t
}

func served(c *Claim) bool {
	select {
	case <-c.Settled():
		return true
	default:
		return false
	}
}

func TestWhatCannotWaitHasItsFloorAndThenWhatTheLargestGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(Config{Limit: 1000, Floor: 10})
		large, rival, small := join(b), join(b), join(b)
		require.True(t, large.Take(610))
		require.True(t, rival.Take(410))
		require.False(t, large.Take(1))
		require.False(t, rival.Take(1), "it holds more than half of what the largest does")

		require.True(t, small.Take(10))
		synctest.Wait()
		require.Zero(t, large.asked.Load(), "a floor costs nobody anything")
		require.True(t, small.Take(200))
		require.False(t, small.Take(1), "the largest will keep only 410")
		synctest.Wait()
		assert.EqualValues(t, 200, large.asked.Load())
		assert.Zero(t, rival.asked.Load())

		require.True(t, join(b).Take(60))
		require.False(t, join(b).Take(11), "the overdraft is spent until somebody has given way")
		require.True(t, join(b).Take(10))
		large.Give(200)
		assert.True(t, join(b).Take(11))
	})
}

func TestFloorsBeyondTheirReserveComeOutOfThePool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(Config{Limit: 100, Floor: 5, Grace: time.Hour})
		var tenants []*tenant
		for range 25 {
			tenants = append(tenants, join(b))
			require.Nil(t, tenants[len(tenants)-1].TakeOrWait(5))
		}
		claim := join(b).TakeOrWait(5)
		require.False(t, served(claim))
		tenants[0].Give(5)
		assert.True(t, served(claim))
		assert.Equal(t, 125, b.Held())
	})
}

func TestSmallClaimsPassALargeOneButNotForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(Config{Limit: 100, Grace: time.Hour})
		first, second := join(b), join(b)
		require.Nil(t, first.TakeOrWait(10))
		large := join(b).TakeOrWait(100)
		passed := 0
		for holder, next := first, second; !served(large); holder, next = next, holder {
			// The two overlap, so the pool is never empty unless one of them has to wait.
			if next.TakeOrWait(10) == nil {
				passed += 10
			}
			holder.Give(10)
			require.LessOrEqual(t, passed, 200)
		}
		assert.Greater(t, passed, 100)
	})
}

func TestAWithdrawnClaimHoldsUpNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(Config{Limit: 100, Grace: time.Hour})
		holder, late := join(b), join(b)
		require.Nil(t, late.TakeOrWait(40))
		require.Nil(t, holder.TakeOrWait(20))
		first, second := join(b).TakeOrWait(50), late.TakeOrWait(30)
		require.False(t, served(second))
		require.True(t, first.Withdraw())
		require.True(t, served(second))
		require.False(t, second.Withdraw())
		late.Give(70)
		holder.Give(20)
		assert.Zero(t, b.Held())
		assert.Empty(t, b.holders)
		assert.Empty(t, b.ranked)
	})
}

func TestOnlyTheLargestGivesWayToAClaimAndOnlyAfterItsGrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(Config{Limit: 100, Grace: 5 * time.Second})
		large, small := join(b), join(b)
		require.Nil(t, large.TakeOrWait(60))
		require.Nil(t, small.TakeOrWait(35))
		overHalf := join(b).TakeOrWait(31)
		time.Sleep(time.Minute)
		assert.Positive(t, large.checked.Load())
		assert.Zero(t, large.asked.Load())

		claim := join(b).TakeOrWait(29)
		time.Sleep(4 * time.Second)
		assert.Zero(t, large.asked.Load())
		time.Sleep(time.Minute)
		assert.EqualValues(t, 24, large.asked.Load())
		assert.Zero(t, small.asked.Load())
		large.Give(30)
		assert.True(t, served(claim))
		assert.True(t, overHalf.Withdraw())
	})
}

func TestNobodyGivesWayWhileTheLineMoves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(Config{Limit: 100, Grace: 5 * time.Second})
		large, holder := join(b), join(b)
		require.Nil(t, large.TakeOrWait(90))
		require.Nil(t, holder.TakeOrWait(10))
		var claims []*Claim
		for range 5 {
			claims = append(claims, join(b).TakeOrWait(10))
		}
		last := holder.Share
		for _, claim := range claims {
			time.Sleep(4 * time.Second)
			last.Give(10)
			require.True(t, served(claim))
			last = claim.share
		}
		assert.Zero(t, large.asked.Load())
	})
}

func TestSpareBytesComeOnlyFromPlenty(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(Config{Limit: 100, Grace: time.Hour})
		s := join(b)
		require.True(t, s.TakeSpare(40))
		require.False(t, s.TakeSpare(11))
		claim := join(b).TakeOrWait(70)
		assert.False(t, s.TakeSpare(1))
		claim.Withdraw()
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
		most := slices.Max(slices.Collect(maps.Values(held)))
		wanted := dice.IntN(1 + most)
		owner, found := h.GivesWayTo(wanted)
		require.Equal(t, most > 0 && 2*wanted <= most, found)
		if found {
			require.Equal(t, most, h.Held(owner))
			require.Equal(t, most, held[owner])
		}
	}
}
