package balance

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestKeysSpreadEvenlyOverSimilarNames(t *testing.T) {
	f := newFleet(make([]float64, 10)...)
	shares := make([]float64, 10)
	for i := range 20_000 {
		shares[f.Home(Want[int]{Key: Hash(fmt.Sprint(i))}).Value] += 1.0 / 20_000
	}
	for _, share := range shares {
		assert.InDelta(t, 0.1, share, 0.01)
	}
}

func TestNoKeyLoadsANodeBeyondTheBound(t *testing.T) {
	for _, keys := range []int{1, 3, 1000} {
		f := newFleet(0, 0, 0, 0, 0)
		for calls := 1; calls <= 500; calls++ {
			n := f.Pick(Want[int]{Key: Hash(fmt.Sprint(f.dice.IntN(keys)))})
			require.LessOrEqual(t, n.Load(), bound(calls, 5)+burst)
		}
	}
}

func TestOfEjectedNodesACallTakesThoseThatFailLeast(t *testing.T) {
	f := newFleet(1, 0.3, 0, 0)
	ownModel := Want[int]{Among: f.nodes[:2]}
	dead := 0
	for range 5000 {
		f.Done(f.Pick(Want[int]{Among: f.nodes[2:]}), Success)
		n, outcome := f.Pick(ownModel), Success
		if f.dice.Float64() < f.rates[n.Value] {
			outcome = Failure
		}
		if n.Value == 0 {
			dead++
		}
		f.Done(n, outcome)
	}
	assert.Less(t, dead, 100)
}

func TestALaneThatCannotMoveHoldsUpNoOtherAndCostsOneLook(t *testing.T) {
	var q Queue[string, string]
	for range 1000 {
		q.Push("stuck", 0, "stuck")
	}
	q.Push("free", 1, "free")
	looks := 0
	next, _ := q.Next(func(value string) Way {
		looks++
		return map[string]Way{"free": Direct}[value]
	})
	assert.Equal(t, "free", next)
	assert.Equal(t, 2, looks)
}

func TestADetourGivesWayForOneLengthOfTheQueue(t *testing.T) {
	var q Queue[bool, int]
	places := map[int]Place[bool]{0: q.Push(0, 0, true)}
	for i := 1; i < 10; i++ {
		places[i] = q.Push(i, 0, false)
	}
	wayOf := func(i int) Way { return map[bool]Way{true: Detour, false: Direct}[i == 0] }
	passed := 0
	for next, _ := q.Next(wayOf); next != 0 && passed < 100; next, _ = q.Next(wayOf) {
		q.Remove(places[next])
		places[10+passed] = q.Push(10+passed, 0, false)
		passed++
	}
	assert.InDelta(t, 10, passed, 1)
}

func TestRecentKeepsTheLatestAndForgetsTheRest(t *testing.T) {
	r := Recent[int, int]{Size: 100}
	for i := range 1050 {
		r.Put(i, -i)
	}
	value, ok := r.Get(950)
	assert.True(t, ok)
	assert.Equal(t, -950, value)
	_, ok = r.Get(849)
	assert.False(t, ok)
}

func BenchmarkPickByKey(b *testing.B) {
	for _, size := range []int{4, 256} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			f, key := newFleet(make([]float64, size)...), uint64(0)
			for b.Loop() {
				key++
				f.Done(f.Pick(Want[int]{Key: key}), Success)
			}
		})
	}
}

// In a full pool, a session that no waiting call can use would be opened and given up without end.
func TestACallGrowsOnlyWhatItWouldUse(t *testing.T) {
	grown := func(f *fleet, want Want[int]) (nodes []int) {
		f.Grow(want, 1, func(i int) bool {
			nodes = append(nodes, i)
			f.Update(f.nodes[i], true, Growing)
			return true
		})
		return nodes
	}
	f := newFleet(1, 0, 0)
	f.run(20, 1)
	f.nodes[0].trialCall = 0
	for _, n := range f.nodes {
		f.Update(n, true, Growable)
	}
	assert.Equal(t, []int{2}, grown(f, Want[int]{Avoid: f.nodes[1]}), "a retry is no trial")
	assert.Empty(t, grown(f, Want[int]{Among: f.nodes[1:], Key: f.nodes[2].name}), "a key waits for its own")
}
