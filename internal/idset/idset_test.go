package idset

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSetAgreesWithAMap(t *testing.T) {
	dice := rand.New(rand.NewPCG(1, 2))
	var s Set
	want := map[uint64]bool{}
	near := func() uint64 { return dice.Uint64N(200) - 100 } // both ends of the range
	for range 5000 {
		if id := near(); dice.IntN(10) == 0 {
			s.Add(id)
			want[id] = true
		} else {
			require.Equal(t, want[id], s.Has(id), "id %d", id)
		}
	}
	assert.False(t, s.Has(math.MaxInt64))
}

func TestIDsWithoutGapsTakeOneRange(t *testing.T) {
	var s Set
	for _, id := range rand.New(rand.NewPCG(3, 4)).Perm(2000) {
		s.Add(uint64(id))
	}
	assert.Equal(t, []span{{0, 1999}}, s.spans)
}

func TestAFullSetForgetsItsLowestRangeAndNeverRefusesAFreshID(t *testing.T) {
	var s Set
	const last = 2 * (MaxRanges + 10)
	for id := uint64(2); id <= last; id += 2 {
		s.Add(id)
	}
	assert.Len(t, s.spans, MaxRanges)
	for id := range uint64(last + 2) {
		require.Equal(t, id > 20 && id%2 == 0, s.Has(id), "id %d", id)
	}
}
