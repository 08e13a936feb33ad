package balance

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// fleet is a set whose nodes fail at given rates. A failure ends at once, and a success stays in
// flight while others start, which is what draws calls to a broken server.
type fleet struct {
	Set[int]
	rates   []float64
	running []*Node[int]
	dice    *rand.Rand
}

func newFleet(rates ...float64) *fleet {
	f := &fleet{rates: rates, dice: rand.New(rand.NewPCG(1, 2))}
	for i := range rates {
		f.Update(f.Add(i, Hash(fmt.Sprint("nnrp://10.0.0.", i))), true, Free)
	}
	return f
}

// run makes calls, and returns each node's share of them and the share that failed.
func (f *fleet) run(calls, inFlight int) (shares []float64, failed float64) {
	shares = make([]float64, len(f.rates))
	for range calls {
		n := f.Pick(Want[int]{})
		shares[n.Value] += 1 / float64(calls)
		if f.dice.Float64() < f.rates[n.Value] {
			failed += 1 / float64(calls)
			f.Done(n, Failure)
			continue
		}
		f.running = append(f.running, n)
		if len(f.running) >= inFlight {
			f.Done(f.running[0], Success)
			f.running = f.running[1:]
		}
	}
	return shares, failed
}

func TestBadNodesFailFewCalls(t *testing.T) {
	for _, rates := range [][]float64{{1, 0}, {1, 0, 0, 0}, {0.5, 0, 0, 0}, {0.2, 0, 0, 0}, {1, 1, 1, 0}, slices.Repeat([]float64{1, 0}, 10)} {
		for _, inFlight := range []int{1, 16, 200} {
			_, failed := newFleet(rates...).run(10_000, inFlight)
			assert.Less(t, failed, 0.02, "rates %v, %d in flight", rates, inFlight)
		}
	}
}

func TestFailuresEverywhereKeepTheLoadEven(t *testing.T) {
	for _, rate := range []float64{0, 0.02, 0.1, 0.3, 0.7, 1} {
		for _, inFlight := range []int{1, 16, 200} {
			shares, _ := newFleet(rate, rate, rate, rate).run(20_000, inFlight)
			assert.InDeltaSlice(t, []float64{0.25, 0.25, 0.25, 0.25}, shares, 0.05, "rate %v, %d in flight", rate, inFlight)
		}
	}
}

func TestADeadNodeIsFoundAmongBadRequests(t *testing.T) {
	shares, _ := newFleet(1, 0.3, 0.3, 0.3).run(10_000, 16)
	assert.Less(t, shares[0], 0.02)
}

func TestANodeThatRecoversGetsItsShareBack(t *testing.T) {
	f := newFleet(1, 0, 0, 0)
	f.run(5000, 16)
	require.True(t, f.nodes[0].Ejected())
	f.rates[0] = 0
	f.run(500, 16)
	shares, _ := f.run(1000, 16)
	assert.InDelta(t, 0.25, shares[0], 0.01)
}

func TestTimeBringsATrialWhereCallsAreRare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(1, 0)
		f.run(10, 1)
		time.Sleep(time.Until(f.NextTrial()) - 1)
		assert.Equal(t, 1, f.Pick(Want[int]{}).Value)
		time.Sleep(time.Nanosecond)
		assert.Equal(t, 1, f.Pick(Want[int]{Avoid: f.nodes[0]}).Value, "a retry is no trial")
		assert.Equal(t, 0, f.Pick(Want[int]{}).Value)
		assert.Equal(t, 1, f.Pick(Want[int]{}).Value, "one trial at a time")
	})
}

func TestTheEjectedServeWhenNoOtherIsUp(t *testing.T) {
	for _, lose := range []func(*fleet){
		func(f *fleet) { f.Update(f.nodes[1], false, NoVacancy) },
		func(f *fleet) { f.Remove(f.nodes[1]) },
	} {
		f := newFleet(1, 0)
		f.run(10, 1)
		f.Update(f.nodes[1], true, NoVacancy)
		require.Nil(t, f.Pick(Want[int]{}), "a healthy node that is only full is worth the wait")
		lose(f)
		shares, _ := f.run(100, 1)
		assert.InDelta(t, 1, shares[0], 1e-9)
	}
}

func TestPickAndGrowAgreeWithAScan(t *testing.T) {
	f := newFleet(make([]float64, 9)...)
	leastLoad := func(vacancy Vacancy, avoid *Node[int]) int {
		least := math.MaxInt
		for _, n := range f.nodes {
			if n.vacancy == vacancy && n != avoid {
				least = min(least, n.load)
			}
		}
		return least
	}
	for range 20_000 {
		some := f.nodes[f.dice.IntN(len(f.nodes))]
		switch f.dice.IntN(4) {
		case 0:
			f.Update(some, true, []Vacancy{NoVacancy, Growable, Growing, Free}[f.dice.IntN(4)])
		case 1:
			want, got := leastLoad(Free, some), math.MaxInt
			if n := f.Pick(Want[int]{Avoid: some}); n != nil {
				require.NotSame(t, some, n)
				got = n.Load() - 1
			}
			require.Equal(t, want, got)
		case 2:
			got := math.MaxInt
			f.Grow(Want[int]{}, math.MaxInt, func(i int) bool { got = f.nodes[i].Load(); return false })
			require.Equal(t, leastLoad(Growable, nil), got)
		default:
			if some.Load() > 0 {
				f.Done(some, Success)
			}
		}
	}
}

func TestBudgetHoldsRetriesToItsShare(t *testing.T) {
	budget := Budget{Share: 0.125}
	for range 1000 { // calm times save up no more than the reserve
		budget.Earn()
	}
	retries := 0
	for range 801 {
		budget.Earn()
		if budget.Spend() {
			retries++
		}
	}
	assert.Equal(t, reserve+100, retries)
}

func TestBackoffDoublesUpToItsLimit(t *testing.T) {
	var backoff Backoff
	for _, most := range []time.Duration{20, 40, 80, 100, 100} {
		pause := backoff.Next(100 * time.Millisecond)
		assert.LessOrEqual(t, pause, most*time.Millisecond)
		assert.GreaterOrEqual(t, pause, most*time.Millisecond/2)
	}
}

func TestQueueGoesByClassAndStarvesNone(t *testing.T) {
	type call struct {
		class, number int
		place         Place[string]
	}
	var q Queue[string, *call]
	for number := range 100 {
		for class := 2; class >= 0; class-- {
			c := &call{class: class, number: number}
			c.place = q.Push(c, class, fmt.Sprint(number%3))
		}
	}
	var served [3]int
	for range 100 {
		c, _ := q.Next(func(*call) Way { return Direct })
		q.Remove(c.place)
		require.Equal(t, served[c.class], c.number, "a class keeps its order")
		served[c.class]++
	}
	assert.Greater(t, served[0], 75)
	assert.GreaterOrEqual(t, served[1], served[2])
	assert.GreaterOrEqual(t, served[2], 9)

	for c := range q.Leaders() {
		if c.number < 90 {
			q.Remove(c.place)
		}
	}
	assert.Equal(t, 30, q.Len())
}
