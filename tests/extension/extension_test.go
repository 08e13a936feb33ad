// Package extension_test follows a vendor who declares extension frames in a module of their own.
package extension_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/gen"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

func TestAVendorExtendsTheProtocolWithoutAFork(t *testing.T) {
	sdk, module := rustpeer.Root(), t.TempDir()
	read := func(name string) string {
		data, err := os.ReadFile(filepath.Join(sdk, name))
		require.NoError(t, err)
		return string(data)
	}
	require.Contains(t, read("docs/schema.md"), read("tests/extension/testdata/schema/acme.yaml"), "the manual shows this very schema")
	require.NoError(t, os.CopyFS(module, os.DirFS("testdata")))
	_, requirements, _ := strings.Cut(read("go.mod"), "\n") // so that nothing needs downloading
	require.NoError(t, os.WriteFile(filepath.Join(module, "go.mod"), []byte("module example.com/app\n"+requirements), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(module, "go.sum"), []byte(read("go.sum")), 0o600))

	env := append(os.Environ(), "RUST_LIBRARY="+rustpeer.Library(t), "RUST_SERVER="+rustpeer.StartServer(t, rustpeer.TCP).Locator)
	run := func(args ...string) string {
		cmd := exec.Command("go", args...)
		cmd.Dir, cmd.Env = module, env
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, string(output))
		return string(output)
	}
	run("mod", "edit", "-require="+gen.SDKModule+"@v0.0.0", "-replace="+gen.SDKModule+"="+sdk, "-tool="+gen.SDKModule+"/tools/nnrpgen")
	run("tool", "nnrpgen", "generate", "--schema", "schema", "--out", "acme")
	run("tool", "nnrpgen", "diff", "schema", "schema")
	output := run("test", "-v", "-count=1", "./...")
	for _, name := range []string{"TestExtensionsTravel/rust_runtime,_rust_server", "TestCostProperties", "FuzzRouting"} {
		require.Contains(t, output, "--- PASS: "+name)
	}
}
