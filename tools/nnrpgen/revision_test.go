package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAddingAMessageIsASchemaEdit(t *testing.T) {
	addition, usage := read(t, "testdata/sampling.yaml"), read(t, "testdata/sampling_test.go")
	assert.Contains(t, read(t, filepath.Join(repository, "docs/schema.md")), addition, "the manual shows this very edit")

	t.Chdir(t.TempDir())
	for _, dir := range []string{"schema", "nnrp", "internal"} {
		require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join(repository, dir))))
	}
	for _, name := range []string{"go.mod", "go.sum"} {
		write(t, name, read(t, filepath.Join(repository, name)))
	}
	write(t, "schema/sampling.yaml", addition)
	nnrpgen(t, 0, "generate")

	changes, _ := nnrpgen(t, 0, "diff", filepath.Join(repository, "schema"))
	assert.Contains(t, changes, "compatible: SamplingUpdate: added [message-added]")
	assert.Contains(t, read(t, "docs/protocol.md"), "### SAMPLING_UPDATE\n\nChanges how a running operation picks its tokens.")

	write(t, "sampling_test.go", usage)
	output := command(t, "go", "test", "-v", "-vet=off", "-run=Sampling", ".", "./nnrp/gen")
	for _, name := range []string{"TestSamplingUpdateReachesTheServer", "TestSamplingMetadataProperties", "TestSamplingUpdatePackets", "FuzzSamplingMetadata"} {
		assert.Contains(t, output, "--- PASS: "+name)
	}
}
