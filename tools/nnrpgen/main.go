// Command nnrpgen checks an NNRP schema, generates Go code from it, and compares two revisions of it.
//
// It exits with 1 when it finds what it was asked to look for (mistakes, stale files, breaking changes),
// and with 2 when it could not do its job.
package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/nnrpgo/nnrp-go/gen"
)

func main() { os.Exit(run(os.Args[1:], os.Stdout, os.Stderr)) }

// verdict is an error that is the answer to the question asked, not a failure to find one.
type verdict string

func (v verdict) Error() string { return string(v) }

func run(args []string, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use:           "nnrpgen",
		Short:         "Check an NNRP schema, generate Go code from it, and compare revisions of it",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.CompletionOptions.DisableDefaultCmd = true
	root.AddCommand(checkCommand(), generateCommand(), diffCommand(), initCommand(), editorCommand())
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)

	err := root.Execute()
	if err == nil {
		return 0
	}
	if findings, ok := errors.AsType[gen.Findings](err); ok {
		fmt.Fprintln(stderr, findings)
		err = verdict(counted(len(findings), "mistake") + " in the schema")
	}
	fmt.Fprintln(stderr, "nnrpgen:", err)
	if _, ok := errors.AsType[verdict](err); ok {
		return 1
	}
	return 2
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// schemaDir is where a schema is, unless a command is told otherwise.
const schemaDir = "schema"

func requireFolder(dir string) error {
	if info, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the schema folder %s does not exist", dir)
	} else if err == nil && !info.IsDir() {
		return fmt.Errorf("%s is a file; name the folder that holds the whole schema", dir)
	}
	return nil
}

func loadDir(dir string) (*gen.Model, error) {
	if err := requireFolder(dir); err != nil {
		return nil, err
	}
	return gen.Load(os.DirFS(dir), dir)
}

func checkCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check [SCHEMA_DIR]",
		Short: "Report every mistake in a schema (by default the one in ./schema)",
		Args:  arguments(0, 1),
		RunE:  func(_ *cobra.Command, args []string) error { return check(append(args, schemaDir)[0]) },
	}
}

// check also holds the schema against the SDK's hand-written code, if either it or the working folder is in the SDK's
// repository: that is where generate would take it.
func check(dir string) error {
	if err := requireFolder(dir); err != nil {
		return err
	}
	for _, place := range []string{dir, "."} {
		if module, inside, _ := findModule(place); module == gen.SDKModule {
			root, err := filepath.Rel(inside, ".")
			if err != nil {
				return err
			}
			return gen.Check(os.DirFS(dir), dir, os.DirFS(filepath.Join(place, root)))
		}
	}
	return gen.Check(os.DirFS(dir), dir, nil)
}

// arguments checks how many there are, and shows the command's form if that is wrong.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("got %s, but the form is: %s %s", counted(len(args), "argument"), cmd.Root().Name(), cmd.Use)
		}
		return nil
	}
}
