// Package fuzzing shows how to test your own code with package gentest.
package fuzzing

import (
	"testing"

	"github.com/leanovate/gopter"
	"github.com/leanovate/gopter/prop"
	"github.com/stretchr/testify/assert"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/gen/gentest"
)

// filled is the code under test: how many cells of a 40-cell progress bar to fill.
func filled(p gen.ProgressMetadata) int {
	if p.PercentX100 == gen.PercentUnknown {
		return 0
	}
	return int(p.PercentX100) * 40 / gen.PercentComplete
}

func TestBarNeverOverflows(t *testing.T) {
	properties := gopter.NewProperties(nil)
	properties.Property("fits", prop.ForAll(
		func(p gen.ProgressMetadata) bool { return filled(p) <= 40 },
		gentest.ValidProgressMetadata(),
	))
	properties.TestingRun(t)
}

func FuzzBar(f *testing.F) {
	for _, seed := range gentest.Seeds(gen.LayoutOf("ProgressMetadata")) {
		f.Add(seed.Data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var p gen.ProgressMetadata
		if p.UnmarshalBinary(data) == nil {
			assert.LessOrEqual(t, filled(p), 40)
		}
	})
}
