package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheWholeImageCrossesTheWireOnlyToAServerThatLacksIt(t *testing.T) {
	const row, image, perCall = 4 * width, 4 * width * height, 256
	var steps []int64
	require.NoError(t, run(t.Context(), func(step string, sent int64) {
		steps = append(steps, sent)
		t.Logf("%s: %d bytes", step, sent)
	}))
	require.Len(t, steps, 3)
	assert.InDelta(t, image, steps[0], perCall)
	assert.InDelta(t, calls*row, steps[1], calls*perCall)
	assert.InDelta(t, image, steps[2], perCall)
}
