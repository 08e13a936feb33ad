package gen_test

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"math/rand"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/leanovate/gopter"
	"github.com/leanovate/gopter/prop"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/gen"
)

var (
	compiledSchemas = flag.Int("schemas", 12, "how many random schemas to type-check")
	testedSchemas   = flag.Int("schemas.run", 2, "how many random schemas to run the generated tests of")
	schemaSeed      = flag.Int64("schemas.seed", 1, "the seed of the random schemas")
)

// randomSchema invents schemas until the loader accepts one.
func randomSchema(t *testing.T, r *rand.Rand) source {
	base := small(t)["base.yaml"]
	for range 10000 {
		inventor := &inventor{Rand: r}
		text, err := json.MarshalIndent(inventor.schema(), "", " ")
		require.NoError(t, err)
		s := source{"base.yaml": base, pick(inventor, awkwardFiles...): string(text)}
		if _, err := s.load(); err == nil {
			return s
		}
	}
	require.FailNow(t, "the loader accepts none of the random schemas")
	return nil
}

// sdkStub has the hand-written functions that the generated methods call.
const sdkStub = `package nnrp
import ("context"; "` + gen.SDKModule + `/nnrp/gen")
type (Session struct{}; ServerSession struct{}; Operation struct{})
type RuntimeEvent struct{ meta, Body []byte }
func notSent(err error) error { return err }
func (*Session) send(context.Context, gen.MessageType, uint64, gen.Metadata, ...[]byte) error { return nil }
func (*Session) ask(context.Context, gen.MessageType, gen.Metadata, ...[]byte) (RuntimeEvent, error) { return RuntimeEvent{}, nil }
func (*ServerSession) send(context.Context, gen.MessageType, gen.Metadata, ...[]byte) error { return nil }
func sendFor(context.Context, *Operation, gen.MessageType, gen.Metadata, ...[]byte) error { return nil }`

// compiler type-checks generated packages in memory, which is far quicker than building them.
type compiler struct {
	fset      *token.FileSet
	libraries types.Importer
	packages  map[string]*types.Package
}

func newCompiler(t *testing.T, libraries ...string) *compiler {
	libraries = append(libraries, "context", "testing", "encoding/json", "encoding/binary", "github.com/leanovate/gopter/prop")
	listing, err := exec.Command("go", append([]string{"list", "-export", "-deps", "-f", "{{.ImportPath}}={{.Export}}"}, libraries...)...).Output()
	require.NoError(t, err)
	exports := map[string]string{}
	for line := range strings.Lines(string(listing)) {
		importPath, file, _ := strings.Cut(strings.TrimSpace(line), "=")
		exports[importPath] = file
	}
	c := &compiler{fset: token.NewFileSet()}
	c.libraries = importer.ForCompiler(c.fset, "gc", func(importPath string) (io.ReadCloser, error) { return os.Open(exports[importPath]) })
	return c
}

func (c *compiler) Import(importPath string) (*types.Package, error) {
	if p := c.packages[importPath]; p != nil {
		return p, nil
	}
	return c.libraries.Import(importPath)
}

func (c *compiler) compile(files gen.Files) error {
	files["nnrp/stub.go"] = []byte(sdkStub)
	c.packages = map[string]*types.Package{}
	byPackage := map[string][]*ast.File{}
	for name, text := range files {
		if !strings.HasPrefix(name, "nnrp/") {
			continue
		}
		file, err := parser.ParseFile(c.fset, name, text, parser.ParseComments|parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		if err := checkComments(file); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		dir := path.Dir(name)
		if strings.HasSuffix(name, "_test.go") {
			dir += "_test"
		}
		byPackage[dir] = append(byPackage[dir], file)
	}
	for _, dir := range []string{"nnrp/gen", "nnrp/gen/gentest", "nnrp/gen_test", "nnrp"} {
		p, err := (&types.Config{Importer: c}).Check(gen.SDKModule+"/"+dir, c.fset, byPackage[dir], nil)
		if err != nil {
			return err
		}
		c.packages[p.Path()] = p
	}
	return nil
}

// checkComments looks for doc text that has become code or an instruction to a tool.
func checkComments(file *ast.File) error {
	for _, group := range file.Comments {
		for _, c := range group.List {
			wellFormed := c.Text == "//" || c.Text == "//go:noinline" || strings.HasPrefix(c.Text, "// ")
			if !wellFormed || strings.HasPrefix(c.Text, "// +build") {
				return fmt.Errorf("the comment %q is not plain text", c.Text)
			}
		}
	}
	for _, d := range file.Decls {
		if f, ok := d.(*ast.FuncDecl); ok && f.Name.Name == "init" {
			return errors.New("doc text declared a function")
		}
	}
	return nil
}

func TestEverySchemaThatPassesCompiles(t *testing.T) {
	t.Parallel()
	c := newCompiler(t)
	schemas := func(p *gopter.GenParameters) *gopter.GenResult {
		return gopter.NewGenResult(randomSchema(t, p.Rng), gopter.NoShrinker)
	}
	parameters := gopter.DefaultTestParametersWithSeed(*schemaSeed)
	parameters.MinSuccessfulTests = *compiledSchemas
	properties := gopter.NewProperties(parameters)
	properties.Property("it compiles", prop.ForAll(func(s source) (bool, error) {
		err := c.compile(s.generate(t))
		return err == nil, err
	}, schemas))
	properties.TestingRun(t)
}

func TestRandomSchemasPassTheirOwnTests(t *testing.T) {
	t.Parallel()
	root, r := t.TempDir(), rand.New(rand.NewSource(*schemaSeed))
	for _, name := range []string{"go.mod", "go.sum"} {
		require.NoError(t, os.WriteFile(filepath.Join(root, name), []byte(readFile(t, "../"+name)), 0o600))
	}
	for i := range *testedSchemas {
		name := fmt.Sprint("codec", i)
		files, err := gen.Generate(randomSchema(t, r).model(t), gen.SDKModule+"/"+name, name)
		require.NoError(t, err)
		_, err = files.Write(filepath.Join(root, name))
		require.NoError(t, err)
	}
	test := exec.Command("go", "test", "-vet=off", "./...") // vet would point out that random rules are redundant
	test.Dir = root
	output, err := test.CombinedOutput()
	require.NoError(t, err, string(output))
	assert.Equal(t, *testedSchemas, strings.Count(string(output), "ok  \t"), string(output))
}

func TestCommittedFilesAreCurrent(t *testing.T) {
	t.Parallel()
	differences, err := whole(t).generate(t).Compare("..")
	require.NoError(t, err)
	assert.Empty(t, differences, "run make generate")
}
