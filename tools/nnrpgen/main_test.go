package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/gen"
)

// repository is the checkout's root, found before any test changes the working folder.
var repository, _ = filepath.Abs("../..")

// nnrpgen runs the command, requires its exit status, and returns what it printed.
func nnrpgen(t *testing.T, status int, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, complaints strings.Builder
	require.Equal(t, status, run(args, &out, &complaints), "%s%s", &out, &complaints)
	return out.String(), complaints.String()
}

func command(t *testing.T, name string, args ...string) string {
	t.Helper()
	output, err := exec.Command(name, args...).CombinedOutput()
	require.NoError(t, err, string(output))
	return string(output)
}

func read(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(name)
	require.NoError(t, err)
	return string(data)
}

func write(t *testing.T, name, text string) {
	t.Helper()
	require.NoError(t, os.WriteFile(name, []byte(text), 0o600))
}

func edit(t *testing.T, name, old, replacement string) {
	t.Helper()
	require.Contains(t, read(t, name), old)
	write(t, name, strings.Replace(read(t, name), old, replacement, 1))
}

// enterSmallModule moves to a new module whose schema folder holds a small schema.
func enterSmallModule(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "go.mod", "module example.com/app\n")
	require.NoError(t, os.CopyFS("schema", os.DirFS(filepath.Join(repository, "gen/testdata/small"))))
}

func TestCheck(t *testing.T) {
	enterSmallModule(t)
	stdout, stderr := nnrpgen(t, 0, "check")
	assert.Empty(t, stdout+stderr)

	edit(t, "schema/paint.yaml", "type: Color}", "type: Colour}")
	edit(t, "schema/paint.yaml", "code: 0x02", "code: 02")
	_, stderr = nnrpgen(t, 1, "check", "schema")
	assert.Contains(t, stderr, filepath.FromSlash("schema/paint.yaml")+`:28:36: unknown type "Colour"; did you mean "Color"?`)
	assert.Contains(t, stderr, "2 mistakes in the schema")
}

func TestUsageMistakesAreNamed(t *testing.T) {
	enterSmallModule(t)
	for args, want := range map[string]string{
		"check absent":             "the schema folder absent does not exist",
		"check schema/base.yaml":   "name the folder",
		"diff":                     "the form is: nnrpgen diff OLD [NEW_DIR]",
		"generate schema":          "the form is: nnrpgen generate [--schema DIR",
		"generate":                 "--out DIR",
		"generate --out my-codec":  `"my-codec" cannot be the name of a Go package`,
		"generate --out ../codec":  "is not inside a Go module",
		"init schema":              "already holds base.yaml",
		"diff --json -- --output=": "git cannot read schema at that revision",
	} {
		_, stderr := nnrpgen(t, 2, strings.Fields(args)...)
		assert.Contains(t, stderr, want, args)
	}
}

func TestInitRefusesAFolderWithAnyFileThatWouldJoinTheSchema(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("MINE.YAML", nil, 0o600))
	_, stderr := nnrpgen(t, 2, "init", ".")
	assert.Contains(t, stderr, "already holds MINE.YAML")
}

func TestEachModelineFindsTheJSONSchema(t *testing.T) {
	enterSmallModule(t)
	nnrpgen(t, 0, "init", "protocol")
	stdout, _ := nnrpgen(t, 0, "json-schema")
	assert.Contains(t, stdout, gen.Modeline)
	modeline, _, _ := strings.Cut(read(t, "protocol/common.yaml"), "\n")
	_, target, _ := strings.Cut(modeline, "# yaml-language-server: $schema=")
	for _, dir := range []string{"protocol", "schema"} {
		assert.JSONEq(t, read(t, filepath.Join(repository, "schema", gen.JSONSchemaFile)), read(t, filepath.Join(dir, strings.TrimSpace(target))))
	}
}

func TestThePackageIsNamedAsTheFilesBesideIt(t *testing.T) {
	for name, test := range map[string]struct {
		files         map[string]string
		flag          string
		want, refusal string
	}{
		"a file":                {files: map[string]string{"doc.go": "package wire"}, want: "wire"},
		"an external test":      {files: map[string]string{"a_test.go": "package wire_test"}, want: "wire"},
		"another system's file": {files: map[string]string{"a_plan9.go": "package wire"}, want: "wire"},
		"a script":              {files: map[string]string{"make.go": "//go:build ignore\n\npackage main", "_old.go": "package old"}, want: "v2"},
		"the same flag":         {files: map[string]string{"doc.go": "package wire"}, flag: "wire", want: "wire"},
		"another flag":          {files: map[string]string{"doc.go": "package wire"}, flag: "codec", refusal: "doc.go belongs to package wire, but --package says codec"},
		"two packages":          {files: map[string]string{"a.go": "package a", "b.go": "package b"}, refusal: "a folder holds one package"},
		"a command":             {files: map[string]string{"main.go": "package main"}, refusal: "main.go makes the folder a command"},
	} {
		t.Run(name, func(t *testing.T) {
			enterSmallModule(t)
			nnrpgen(t, 0, "generate", "--out", "v2", "--package", "earlier")
			for name, text := range test.files {
				write(t, filepath.Join("v2", name), text)
			}
			generate := []string{"generate", "--out", "v2", "--package", test.flag}
			if test.refusal != "" {
				_, stderr := nnrpgen(t, 2, generate...)
				assert.Contains(t, stderr, test.refusal)
				return
			}
			nnrpgen(t, 0, generate...)
			assert.Contains(t, read(t, "v2/codec.gen.go"), "\npackage "+test.want+"\n")
		})
	}
}

func TestGenerateAndCheck(t *testing.T) {
	enterSmallModule(t)
	generate := []string{"generate", "--out", "my-codec", "--package", "codec"}
	check := append(slices.Clone(generate), "--check")
	paint := filepath.FromSlash("my-codec/paint_types.gen.go")

	stdout, _ := nnrpgen(t, 1, check...)
	assert.Contains(t, stdout, "missing "+paint)
	assert.NoDirExists(t, "my-codec")
	nnrpgen(t, 0, generate...)
	nnrpgen(t, 0, check...)
	assert.Contains(t, read(t, paint), "package codec\n")

	edit(t, "schema/paint.yaml", "blue: 2", "blue: two")
	before := read(t, paint)
	nnrpgen(t, 1, generate...)
	edit(t, "schema/paint.yaml", "blue: two", "blue: 3")
	stdout, _ = nnrpgen(t, 1, check...)
	assert.Contains(t, stdout, "stale "+paint)
	assert.Equal(t, before, read(t, paint))

	require.NoError(t, os.Rename("schema/paint.yaml", "schema/varnish.yaml"))
	stdout, _ = nnrpgen(t, 1, check...)
	assert.Contains(t, stdout, "orphaned "+paint)
	stdout, _ = nnrpgen(t, 0, generate...)
	assert.Contains(t, stdout, "removed "+paint)
	assert.NoFileExists(t, paint)
}

func TestGeneratedFilesAreRebuiltFromNothing(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "go.mod", "module "+gen.SDKModule+"\n")
	nnrpgen(t, 0, "init", "schema")
	t.Chdir("schema") // where go generate runs it
	stdout, _ := nnrpgen(t, 0, "generate")
	require.NotEmpty(t, stdout)
	for line := range strings.Lines(stdout) {
		name := strings.TrimSpace(strings.TrimPrefix(line, "created "))
		assert.Equal(t, read(t, filepath.Join(repository, "schema", name)), read(t, name), name)
	}
}

func TestDiff(t *testing.T) {
	enterSmallModule(t)
	require.NoError(t, os.CopyFS("old", os.DirFS("schema")))
	command(t, "git", "init", "--quiet")
	command(t, "git", "add", "schema")
	command(t, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false", "commit", "--quiet", "--no-verify", "-m", "first")

	stdout, _ := nnrpgen(t, 0, "diff", "--json", "HEAD")
	assert.JSONEq(t, "[]", stdout)

	edit(t, "schema/paint.yaml", "blue: 2", "blue: 2, pink: 3")
	stdout, _ = nnrpgen(t, 0, "diff", "old", "schema")
	assert.Equal(t, filepath.FromSlash("schema/paint.yaml")+`:14:41: compatible: Color.pink: added [value-added]

Old and new may fail together either way round, because of:
  Color.pink: added
Rollout: all at once
`, stdout)

	edit(t, "schema/paint.yaml", "code: 0x02", "code: 0x03")
	for _, old := range []string{"old", "HEAD"} {
		stdout, stderr := nnrpgen(t, 1, "diff", "--json", old, "schema")
		var changes []gen.Change
		require.NoError(t, json.Unmarshal([]byte(stdout), &changes))
		require.Len(t, changes, 2)
		assert.Equal(t, gen.WireBreaking, changes[0].Class)
		assert.Equal(t, "message-renumbered", changes[0].Rule)
		assert.Contains(t, stderr, "1 breaking change")
	}

	edit(t, "old/paint.yaml", "at: 10", "at: 010")
	_, stderr := nnrpgen(t, 2, "diff", "old")
	assert.Contains(t, stderr, "ambiguous")
}

// requirements returns the repository's go.mod without its module line, so that a scratch module needs no download.
func requirements(t *testing.T) string {
	_, rest, _ := strings.Cut(read(t, filepath.Join(repository, "go.mod")), "\n")
	return rest
}

func TestFromAnotherModule(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "go.mod", "module example.com/app\n"+requirements(t))
	write(t, "go.sum", read(t, filepath.Join(repository, "go.sum")))
	command(t, "go", "mod", "edit", "-require="+gen.SDKModule+"@v0.0.0", "-replace="+gen.SDKModule+"="+repository, "-tool="+gen.SDKModule+"/tools/nnrpgen")

	command(t, "go", "tool", "nnrpgen", "init", "protocol")
	command(t, "go", "tool", "nnrpgen", "generate", "--schema", "protocol", "--out", "internal/wire")
	assert.NotContains(t, command(t, "go", "list", "-deps", "-test", "./..."), gen.SDKModule)
	assert.Contains(t, command(t, "go", "test", "./..."), "ok  \texample.com/app/internal/wire")
}
