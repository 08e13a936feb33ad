// Package python tests the SDK against the authors' Python SDK and other Python packages.
// Its tests have a build tag, and `make test-python` installs what they need and runs them.
package python

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

// Command prepares a run of the interpreter in $PYTHON, which ends with the test at the latest.
// What it writes to standard error goes to the test's output.
func Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	interpreter := os.Getenv("PYTHON")
	require.NotEmpty(t, interpreter, "run `make test-python`")
	cmd := exec.CommandContext(t.Context(), interpreter, args...)
	cmd.Stderr = t.Output()
	return cmd
}
