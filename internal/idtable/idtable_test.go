package idtable_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/internal/idtable"
)

func TestATableAgreesWithAMap(t *testing.T) {
	// A stride of 1024 puts every id in one place of the ring.
	for _, stride := range []uint64{1, 3, 1024, 1 << 56} {
		random := rand.New(rand.NewPCG(stride, 0))
		var table idtable.Table[uint64, uint64]
		want := map[uint64]*uint64{}
		for step := range 20_000 {
			id := (uint64(step/100) + random.Uint64N(50)) * stride
			require.Same(t, want[id], table.Get(id))
			if want[id] == nil {
				want[id] = &id
				table.Add(id, &id)
			} else {
				delete(want, id)
				table.Remove(id)
			}
			require.Equal(t, len(want), table.Len())
		}
		assert.ElementsMatch(t, slices.Collect(maps.Values(want)), slices.Collect(table.Values()))
	}
}
