package gen_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/types"
	"math/rand"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/gen"
)

var driftEdits = flag.Int("edits", 5, "how many random valid edits of the SDK's schema to try")

// editsPerBuild is how many edits share one build of the SDK.
const editsPerBuild = 8

// sdk type-checks the hand-written runtime against generated files in memory, which is far quicker than building it.
type sdk struct {
	*compiler
	dirs  []string // in the order of their imports
	files map[string][]string
}

func newSDK(t *testing.T) *sdk {
	listing, err := exec.Command("go", "list", "-deps", "-f", "{{.ImportPath}}{{range .GoFiles}} {{.}}{{end}}", "../nnrp/nnrptest", "../nnrp/gen/gentest").Output()
	require.NoError(t, err)
	s, libraries := &sdk{files: map[string][]string{}}, []string(nil)
	for line := range strings.Lines(string(listing)) {
		words := strings.Fields(line)
		if dir, ours := strings.CutPrefix(words[0], gen.SDKModule+"/"); ours {
			s.dirs, s.files[dir] = append(s.dirs, dir), words[1:]
		} else if !strings.Contains(words[0], "internal") && !strings.HasPrefix(words[0], "vendor/") {
			libraries = append(libraries, words[0])
		}
	}
	s.compiler = newCompiler(t, libraries...)
	return s
}

func (s *sdk) check(t *testing.T, generated gen.Files) error {
	s.packages = map[string]*types.Package{}
	for _, dir := range s.dirs {
		var files []*ast.File
		for _, name := range s.files[dir] {
			text := generated[path.Join(dir, name)]
			if text == nil {
				text = []byte(readFile(t, path.Join("..", dir, name)))
			}
			file, err := parser.ParseFile(s.fset, path.Join(dir, name), text, parser.SkipObjectResolution)
			require.NoError(t, err)
			files = append(files, file)
		}
		p, err := (&types.Config{Importer: s, IgnoreFuncBodies: dir == "nnrp/gen"}).Check(gen.SDKModule+"/"+dir, s.fset, files, nil)
		if err != nil {
			return err
		}
		s.packages[p.Path()] = p
	}
	return nil
}

// TestNoEditDriftsSilently applies random edits to the SDK's schema. The generator must refuse each, or the SDK must
// stop compiling, or else every message must still arrive whole between a real client and server.
func TestNoEditDriftsSilently(t *testing.T) {
	t.Parallel()
	r, runtime, original := rand.New(rand.NewSource(*schemaSeed)), newSDK(t), whole(t)
	var refused, uncompiled, arrived int
	for refused+uncompiled+arrived < *driftEdits {
		current, kept, files := original, []string(nil), gen.Files(nil)
		for len(kept) < editsPerBuild && refused+uncompiled+arrived < *driftEdits {
			v := newRevision(t, r, current, 100*len(kept))
			edit, edited := v.edit(), v.over(t, current)
			m, err := edited.load()
			if err != nil {
				continue // not a valid edit
			}
			if generated, err := gen.GenerateSDK(m, os.DirFS("..")); err != nil {
				require.ErrorAs(t, err, new(gen.Findings))
				refused++
			} else if err := runtime.check(t, generated); err != nil {
				require.NotRegexp(t, `^nnrp/(\w+_methods.gen.go|gen/\w+\.gen\.go)`, err.Error(), "%s: only hand-written code may stop compiling", edit)
				uncompiled++
			} else {
				arrived++
				current, kept, files = edited, append(kept, edit), generated
			}
		}
		if output, err := probe(t, current, files); err != nil {
			t.Errorf("after these edits:\n%s\n%s", strings.Join(kept, "\n"), output)
		}
	}
	t.Logf("%d edits refused by the generator, %d by the compiler, and %d tried between a client and a server", refused, uncompiled, arrived)
}

// probe sends every message between a client and a server that both have these generated files.
func probe(t *testing.T, s source, files gen.Files) ([]byte, error) {
	return buildProbe(t, s, files).run("-test.skip=^Test(Peer|Pairs)$")
}

// builtProbe is testdata/drift, built on one revision of the SDK.
type builtProbe struct {
	Program string
	Methods string // in JSON, the names of each message's methods, by its code
}

// buildProbe puts these generated files in the place of the SDK's own. The build is most of a trial's cost, so it does
// without vet, optimisation and debugging data.
func buildProbe(t *testing.T, s source, files gen.Files) builtProbe {
	root, replaced := t.TempDir(), map[string]string{}
	for name, text := range files {
		place, err := filepath.Abs(filepath.Join("..", name))
		require.NoError(t, err)
		replaced[place] = filepath.Join(root, fmt.Sprint(len(replaced)))
		require.NoError(t, os.WriteFile(replaced[place], text, 0o600))
	}
	overlay, err := json.Marshal(object{"Replace": replaced})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(root, "overlay.json"), overlay, 0o600))

	methods := map[int]any{}
	for _, m := range newRevision(t, nil, s, 0).all("messages") {
		methods[integer(m["code"])] = m["methods"]
	}
	listing, err := json.Marshal(methods)
	require.NoError(t, err)
	p := builtProbe{Program: filepath.Join(root, "probe.exe"), Methods: string(listing)}
	output, err := exec.Command("go", "test", "-c", "-o", p.Program, "-vet=off", "-gcflags="+gen.SDKModule+"/...=-N -l -dwarf=false", "-ldflags=-s -w",
		"-overlay", filepath.Join(root, "overlay.json"), "./testdata/drift").CombinedOutput()
	require.NoError(t, err, "%s", output)
	return p
}

// run runs the probe's tests that a flag selects, with more in their environment.
func (p builtProbe) run(selection string, environment ...string) ([]byte, error) {
	test := exec.Command(p.Program, "-test.timeout=10m", selection)
	test.Env = slices.Concat(os.Environ(), environment, []string{"METHODS=" + p.Methods})
	return test.CombinedOutput()
}
