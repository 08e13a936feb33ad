// Package conformance tests the SDK against the protocol authors' golden bytes and recipes.
// Their files are no part of this repository, so these tests have a build tag; `make conformance` runs them.
package conformance

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// Read returns the authors' files that match pattern, by name, from the folder in $CONFORMANCE.
func Read(t testing.TB, pattern string) map[string][]byte {
	t.Helper()
	pattern = filepath.Join(os.Getenv("CONFORMANCE"), pattern)
	paths, err := filepath.Glob(pattern)
	require.NoError(t, err)
	require.NotEmpty(t, paths, "no file matches %s: run `make conformance`", pattern)
	files := map[string][]byte{}
	for _, path := range paths {
		files[filepath.Base(path)], err = os.ReadFile(path)
		require.NoError(t, err)
	}
	return files
}
