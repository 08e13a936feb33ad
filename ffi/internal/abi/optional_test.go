//go:build cgo && unix

package abi_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/gen"
	"github.com/nnrpgo/nnrp-go/schema"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

// The library has the first of these functions, and not the second.
const optionalFunctions = `
    current_protocol_version: {doc: Gives the version., optional: true, returns: ProtocolVersion}
    no_such_function: {doc: Does nothing., optional: true, params: [{name: handle, type: Handle}], returns: Status}
`

func TestALibraryMayLackAnOptionalFunction(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, schema.Files))
	text, err := schema.Files.ReadFile("abi.yaml")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "abi.yaml"), append(text, optionalFunctions...), 0o600))
	model, err := gen.Load(os.DirFS(dir), dir)
	require.NoError(t, err)
	files, err := gen.GenerateSDK(model, os.DirFS(rustpeer.Root()))
	require.NoError(t, err)

	replace := map[string]string{}
	for _, name := range []string{"types.gen.go", "calls.gen.go"} {
		replace[name] = filepath.Join(dir, name)
		require.NoError(t, os.WriteFile(replace[name], files["ffi/internal/abi/"+name], 0o600))
	}
	overlay, err := json.Marshal(map[string]any{"Replace": replace})
	require.NoError(t, err)
	path := filepath.Join(dir, "overlay.json")
	require.NoError(t, os.WriteFile(path, overlay, 0o600))
	out, err := exec.CommandContext(t.Context(), "go", "run", "-overlay", path, "./testdata/optional", rustpeer.Library(t)).CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Equal(t, "version 1, found true\nfound false\n", string(out))
}
