//go:build python

package python

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/tensor"
)

// Each file goes through `nnrp call` to a handler that decodes it and encodes it again, and back to the package that wrote it.
func TestPythonSafetensorsFilesAreDecodedAndCarried(t *testing.T) {
	written, returned := t.TempDir(), t.TempDir()
	require.NoError(t, Command(t, "testdata/files.py", "write", written).Run())
	command := filepath.Join(t.TempDir(), "nnrp")
	output, err := exec.CommandContext(t.Context(), "go", "build", "-o", command, "../../tools/nnrp").CombinedOutput()
	require.NoError(t, err, "%s", output)

	echo := tensor.HandlerFunc(func(_ context.Context, inputs tensor.Map) (tensor.Map, error) { return inputs, nil })
	arrived := make(chan []byte, 1)
	server := nnrp.NewServer(nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
		arrived <- op.Body()
		return echo.ServeNNRP(ctx, op)
	}))
	defer server.Close()
	addresses, err := server.Listen("tcp://127.0.0.1:0")
	require.NoError(t, err)

	files, err := os.ReadDir(written)
	require.NoError(t, err)
	types := map[tensor.DType]bool{}
	for _, entry := range files {
		in, out := filepath.Join(written, entry.Name()), filepath.Join(returned, entry.Name())
		file, err := os.ReadFile(in)
		require.NoError(t, err)
		tensors, err := tensor.Decode(file)
		require.NoError(t, err, entry.Name())
		for _, one := range tensors {
			types[one.DType] = true
		}
		output, err := exec.CommandContext(t.Context(), command, "call", addresses[0], "--file", in, "--output", out).CombinedOutput()
		require.NoError(t, err, "%s: %s", entry.Name(), output)
		assert.True(t, bytes.HasSuffix(<-arrived, file), "%s did not arrive whole, with its metadata", entry.Name())
	}
	assert.Len(t, types, 22, "safetensors 0.8 has so many")
	require.NoError(t, Command(t, "testdata/files.py", "compare", written, returned).Run())
}
