package main

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
)

func TestFramesAreSkippedOnlyWhileTheModelIsSlow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		require.NoError(t, run(t.Context(), nnrptest.NewSession(t, newModel()), &out))
		t.Log("\n", out.String())
		lines := strings.Split(strings.TrimSpace(out.String()), "\n")[1:]
		require.Len(t, lines, seconds+1)
		for second, want := range map[int]int{0: 0, 4: 17, 8: 0} {
			var offered, answered, skipped int
			_, err := fmt.Sscan(lines[second], &offered, &answered, &skipped)
			require.NoError(t, err)
			assert.InDelta(t, want, skipped, float64(want)/5, "second %d", second)
		}
	})
}
