// Package mutation measures how many small faults in a Go package some check notices.
//
// [Plant] rewrites the package so that it holds every mutant at once, each behind a switch that the environment sets.
// So it is compiled once, where the published tools for Go compile each mutant. A [Probe] is any command that runs the
// result: a test, or a program that is pointed at a mutated server. [Package.Judge] gives each mutant to the probes
// that reach it, until one fails. A program that is slow to start can instead call two functions that the package gains,
// SwitchMutant and MutantsReachedBy.
//
// Constant declarations, array lengths and the keys of literals must be known to the compiler, so they are not mutated.
// Each use of a constant is.
package mutation

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Mutant is one fault.
type Mutant struct {
	ID     int
	Place  string // file:line:column
	Decl   string // the function, method or variable that it is in
	Code   string // the source around it, with the part that changes between « and »
	Change string // what becomes of that part
}

// String leaves out the place, so that it stays the same when other code moves.
func (m Mutant) String() string { return fmt.Sprintf("%s: %s => %s", m.Decl, m.Code, m.Change) }

// Package is a Go package with its mutants planted. Its own files are untouched.
type Package struct {
	Mutants []Mutant
	Overlay string // the value of the go command's -overlay flag that builds it with them

	dir, scratch string
}

//go:embed switches.go.tmpl
var switches string

// Plant finds the mutants of the package in dir, and writes what builds them to the folder scratch.
func Plant(ctx context.Context, dir, scratch string) (*Package, error) {
	r, files, err := load(ctx, dir)
	if err != nil {
		return nil, err
	}
	sources := map[string]string{}
	for _, file := range files {
		name := r.fset.File(file.Pos()).Name()
		source, err := os.ReadFile(name)
		if err != nil {
			return nil, err
		}
		sources[name] = r.rewrite(file, string(source))
	}
	sources[filepath.Join(filepath.Dir(r.fset.File(files[0].Pos()).Name()), "mutant_switches.go")] = strings.NewReplacer(
		"PACKAGE", r.pkg.Name(), "COUNT", fmt.Sprint(len(r.mutants)), "ACTIVE_ENV", activeEnv, "REACHED_ENV", reachedEnv).Replace(switches)

	replaced := map[string]string{}
	for name, source := range sources {
		replaced[name] = filepath.Join(scratch, filepath.Base(name)+".txt")
		if err := os.WriteFile(replaced[name], []byte(source), 0o600); err != nil {
			return nil, err
		}
	}
	overlay, err := json.Marshal(map[string]any{"Replace": replaced})
	if err != nil {
		return nil, err
	}
	p := &Package{Mutants: r.mutants, Overlay: filepath.Join(scratch, "overlay.json"), dir: dir, scratch: scratch}
	return p, os.WriteFile(p.Overlay, overlay, 0o600)
}

// load parses and type-checks the package in dir, against the compiled form of its imports.
func load(ctx context.Context, dir string) (*rewriter, []*ast.File, error) {
	listing, err := goCommand(ctx, dir, "list", "-deps", "-export", "-json=Dir,ImportPath,Export,GoFiles", ".")
	if err != nil {
		return nil, nil, err
	}
	var listed struct { // the package itself comes last
		Dir, ImportPath, Export string
		GoFiles                 []string
	}
	exports := map[string]string{}
	for decoder := json.NewDecoder(bytes.NewReader(listing)); decoder.More(); {
		if err := decoder.Decode(&listed); err != nil {
			return nil, nil, err
		}
		exports[listed.ImportPath] = listed.Export
	}

	r := &rewriter{fset: token.NewFileSet(), info: &types.Info{Types: map[ast.Expr]types.TypeAndValue{}}}
	var files []*ast.File
	for _, name := range listed.GoFiles {
		file, err := parser.ParseFile(r.fset, filepath.Join(listed.Dir, name), nil, parser.SkipObjectResolution)
		if err != nil {
			return nil, nil, err
		}
		files = append(files, file)
	}
	open := func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) }
	config := types.Config{Importer: importer.ForCompiler(r.fset, "gc", open)}
	r.pkg, err = config.Check(listed.ImportPath, r.fset, files, r.info)
	return r, files, err
}

func goCommand(ctx context.Context, dir string, args ...string) ([]byte, error) {
	var complaints bytes.Buffer
	command := exec.CommandContext(ctx, "go", args...)
	command.Dir, command.Stderr = dir, &complaints
	output, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("go %s: %w\n%s", args[0], err, &complaints)
	}
	return output, nil
}
