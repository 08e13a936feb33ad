//go:build python

package main

import (
	"bytes"
	"io"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Every client checks what it receives, so a run that passes shows that Go and Python agree on the workloads.
func TestEveryPythonContenderRuns(t *testing.T) {
	var out bytes.Buffer
	args := []string{"-suite", "python", "-python", os.Getenv("PYTHON"), "-duration", "1ms", "-rounds", "1"}
	require.NoError(t, run(t.Context(), args, &out, io.Discard))
	assert.Regexp(t, `\| tcp short-stream +\| [\d.]+x +\| [\d.]+x +\|`, out.String())
	assert.NotRegexp(t, "NaN|Inf|failed", out.String())
}
