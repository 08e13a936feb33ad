package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

func TestTheDemoTakesEveryStep(t *testing.T) {
	output, err := os.Create(filepath.Join(t.TempDir(), "output"))
	require.NoError(t, err)
	defer output.Close()
	defer func(stdout *os.File) { os.Stdout = stdout }(os.Stdout)
	os.Stdout = output

	require.NoError(t, run(filepath.Dir(rustpeer.Library(t))))
	printed, err := os.ReadFile(output.Name())
	require.NoError(t, err)
	assert.Regexp(t, `(?s)through cgo\.\ncancel: .*\[operation cancelled\]\n.*got back \[0 0.25 0.5 0.75 1 1.25\].*resume:  session 1 .*through cgo\.\n$`, string(printed))
}
