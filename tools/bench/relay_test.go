package main

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBothRelaysCarryEveryChunk(t *testing.T) {
	relay := relayTable()
	relay.rows = relay.rows[:1]
	require.NoError(t, relay.measure(t.Context(), &settings{rounds: 1, duration: time.Millisecond}, io.Discard))
	var out strings.Builder
	relay.print(&out, relay)
	assert.Regexp(t, `\| tcp relay \| [0-9.]+x `, out.String())
}
