package main

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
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

func commitAll(t *testing.T) {
	command(t, "git", "add", "--all")
	command(t, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false", "commit", "--quiet", "--no-verify", "-m", "next")
}

func TestARevisionIsReadAsItsCheckoutWouldBe(t *testing.T) {
	unchanged := func(t *testing.T, args ...string) {
		stdout, _ := nnrpgen(t, 0, append([]string{"diff", "HEAD"}, args...)...)
		assert.Empty(t, stdout)
	}
	for name, test := range map[string]func(t *testing.T){
		"attributes for archives": func(t *testing.T) {
			edit(t, "schema/paint.yaml", "text: first", `text: "$Format:%H$"`)
			write(t, ".gitattributes", "base.yaml export-ignore\npaint.yaml export-subst\n")
			commitAll(t)
			unchanged(t)
		},
		"links": func(t *testing.T) {
			require.NoError(t, os.Rename("schema", "real"))
			require.NoError(t, os.Rename("real/base.yaml", "shared.txt"))
			if err := errors.Join(os.Symlink("real", "schema"), os.Symlink("../shared.txt", "real/base.yaml")); err != nil {
				t.Skip(err)
			}
			commitAll(t)
			unchanged(t)
		},
		"a hook in a linked worktree": func(t *testing.T) {
			commitAll(t)
			linked := filepath.Join(t.TempDir(), "linked")
			command(t, "git", "worktree", "add", "--quiet", linked)
			t.Chdir(linked)
			t.Setenv("GIT_DIR", strings.TrimSpace(command(t, "git", "rev-parse", "--absolute-git-dir")))
			index := filepath.Join(os.Getenv("GIT_DIR"), "index")
			t.Setenv("GIT_INDEX_FILE", index)
			before := read(t, index)
			unchanged(t)
			assert.Equal(t, before, read(t, index))
		},
		"a repository apart from its files": func(t *testing.T) {
			commitAll(t)
			require.NoError(t, os.Rename(".git", "store"))
			t.Setenv("GIT_DIR", "store")
			t.Setenv("GIT_WORK_TREE", ".")
			unchanged(t)
		},
		"from inside the folder": func(t *testing.T) {
			commitAll(t)
			t.Chdir("schema")
			unchanged(t, ".")
		},
		"before the folder existed": func(t *testing.T) {
			commitAll(t)
			require.NoError(t, os.Rename("schema", "moved"))
			_, stderr := nnrpgen(t, 2, "diff", "HEAD", "moved")
			assert.Contains(t, stderr, "there is no schema in moved at the revision HEAD")
		},
	} {
		t.Run(name, func(t *testing.T) {
			enterSmallModule(t)
			command(t, "git", "init", "--quiet")
			test(t)
		})
	}
}

func TestCheckKnowsTheSDKsNamesWhereverTheSchemaIs(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join(repository, "schema"))))
	edit(t, filepath.Join(dir, "control.yaml"), "session: Abort", "session: Submit")
	_, stderr := nnrpgen(t, 1, "check", dir)
	assert.Contains(t, stderr, "the Go name Session.Submit is already taken")
}
