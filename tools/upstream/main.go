// Command upstream turns a published release of the authors' crates into an edit of schema/, and
// pins native/ to a release. Run it from the top of the checkout, through `make upstream` or `make pin`.
//
// The oracle in native/oracle, built against the release, reports its declarations and answers for
// its parsers. An editor changes the schema's YAML in memory to match. The comparison in
// tests/differential then runs on the edited schema, and finds what is left. docs/revising.md shows the use.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

const (
	schemaDir = "schema"
	nativeDir = "native"
)

func main() {
	apply := flag.Bool("apply", false, "write the edit to "+schemaDir+"/ as well as printing it")
	repin := flag.Bool("pin", false, "only pin "+nativeDir+"/ to the release")
	flag.Parse()
	if err := run(flag.Args(), *apply, *repin); err != nil {
		fmt.Fprintln(os.Stderr, "upstream:", err)
		os.Exit(1)
	}
}

func run(args []string, apply, repin bool) error {
	if len(args) != 1 || args[0] == "" {
		return errors.New("say which release, as in: make upstream VERSION=4.15")
	}
	version, err := releaseOf(args[0])
	if err != nil {
		return err
	}
	if !repin {
		return report(os.Stdout, version, apply)
	}
	if err := pin(nativeDir, version); err != nil {
		return err
	}
	fmt.Printf("%s/ is pinned to %s\n", nativeDir, version)
	return nil
}

// report prints the edit, and after it, as YAML comments, all that is left for a person.
func report(out io.Writer, version string, apply bool) error {
	root, err := os.Getwd()
	if err != nil {
		return err
	}
	native, err := readWorkspace(nativeDir)
	if err != nil {
		return err
	}
	oracle, program, err := startOracle(native, version)
	if err != nil {
		return err
	}
	defer oracle.Close()
	e, err := newEditor(oracle, os.DirFS(schemaDir))
	if err != nil {
		return err
	}
	if err := e.edit(); err != nil {
		return err
	}
	if version != native.release() {
		pinned, _, err := startOracle(native, native.release())
		if err != nil {
			return err
		}
		defer pinned.Close()
		e.noteUnbound(&pinned.FFI)
	}
	changes := e.changes()
	if changes == "" {
		comment(out, "The schema has the layouts and the C ABI of "+version+".")
	}
	fmt.Fprint(out, changes)
	if len(e.notes) > 0 {
		comment(out, append([]string{"To decide:"}, e.notes...)...)
	}
	verdicts, agree, err := compareVerdicts(root, e.edited(), program, compareRounds)
	if err != nil {
		return err
	}
	comment(out, append([]string{"Verdicts, with any edit above applied:"}, verdicts...)...)

	if apply {
		if err := e.write(schemaDir); err != nil {
			return err
		}
	}
	switch {
	case changes != "" && !apply:
		return fmt.Errorf("%s/ differs from %s; APPLY=1 writes the edit", schemaDir, version)
	case !agree && changes != "":
		return fmt.Errorf("the edit is written, and %s/ still differs from %s as the verdicts say", schemaDir, version)
	case !agree:
		return fmt.Errorf("%s/ differs from %s as the verdicts say", schemaDir, version)
	}
	return nil
}

// comment prints a heading, and the lines indented below it.
func comment(out io.Writer, lines ...string) {
	fmt.Fprintf(out, "\n# %s\n", strings.ReplaceAll(strings.Join(lines, "\n"), "\n", "\n#   "))
}

// write saves the files that the edit changed.
func (e *editor) write(dir string) error {
	for name, file := range e.edited() {
		if string(file.Data) != e.read[name] {
			if err := os.WriteFile(filepath.Join(dir, name), file.Data, 0o644); err != nil {
				return err
			}
		}
	}
	return nil
}
