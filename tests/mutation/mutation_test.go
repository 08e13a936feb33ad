package mutation_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/tests/mutation"
)

func TestMutantsSurviveOnlyInTheGapsOfTheTests(t *testing.T) {
	shop, err := mutation.Plant(t.Context(), "testdata/shop", t.TempDir())
	require.NoError(t, err)
	probes, err := shop.Tests(t.Context(), "^Test")
	require.NoError(t, err)
	verdicts, err := shop.Judge(t.Context(), shop.Mutants, probes)
	require.NoError(t, err)

	killers := map[string]string{"Fits": "TestFits", "Setting.Decode": "TestDecode"}
	var survivors []string
	for _, v := range verdicts {
		assert.Equal(t, v.Decl != "Mask", v.Reached, v.Mutant)
		if v.KilledBy != "" {
			assert.Equal(t, killers[v.Decl], v.KilledBy, v.Mutant)
		} else if v.Reached {
			survivors = append(survivors, v.Place+" "+v.Change)
		}
	}
	assert.ElementsMatch(t, []string{
		"shop.go:7:37 <", "shop.go:7:60 +1", "shop.go:7:60 -1", "shop.go:7:37 wraps at 8 bits", "shop.go:25:2 skipped for zero",
	}, survivors)

	broken := mutation.Probe{Name: "broken", Command: []string{probes[0].Command[0], "-no-such-flag"}}
	_, err = shop.Judge(t.Context(), shop.Mutants, []mutation.Probe{broken})
	assert.ErrorContains(t, err, "broken fails with no mutant")
}
