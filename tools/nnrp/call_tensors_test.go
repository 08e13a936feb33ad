package main

import (
	"context"
	"encoding/binary"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/tensor"
)

func TestCallSendsAndSavesSafetensors(t *testing.T) {
	// All of this file is UTF-8, and must not go as text for that.
	const header = `{"__metadata__":{"k":"v"},"x":{"dtype":"I8","shape":[2],"data_offsets":[0,2]}}`
	file := string(binary.LittleEndian.AppendUint64(nil, uint64(len(header)))) + header + "\x01\x02"
	in, out := filepath.Join(t.TempDir(), "in.SafeTensors"), filepath.Join(t.TempDir(), "out.safetensors")
	require.NoError(t, os.WriteFile(in, []byte(file), 0o600))
	saved := func() string {
		data, err := os.ReadFile(out)
		require.NoError(t, err)
		return string(data)
	}

	echo := handling(t, func(ctx context.Context, op *nnrp.Operation) error {
		if _, err := tensor.Read(op); err != nil {
			return err
		}
		_ = op.Partial(ctx, []byte("working"))
		return op.Reply(ctx, op.Body())
	})
	assert.Equal(t, file, succeeds(t, "", "call", echo, "-f", in))
	assert.Empty(t, succeeds(t, "", "call", echo, "-f", in, "-o", out))
	assert.Equal(t, file, saved())
	assert.Equal(t, "\"x\" I8 [2]\n", runApp(t.Context(), app{stdoutIsTerminal: true}, "", "call", echo, "-f", in).stdout)

	talker := handling(t, func(ctx context.Context, op *nnrp.Operation) error { return op.Reply(ctx, []byte("no tensors")) })
	piped(t, "", "call", talker, "-f", in, "-o", out).failsWith(t, 1, "not safetensors")
	piped(t, "", "call", echo, "hello", "-o", out).failsWith(t, 1, "dropped")
	assert.Equal(t, file, saved(), "a call that fails leaves the file alone")

	require.NoError(t, os.WriteFile(in, []byte(file[:len(file)-1]), 0o600))
	piped(t, "", "call", echo, "-f", in).failsWith(t, 2, "from byte 0 to 2 of 1")
}
