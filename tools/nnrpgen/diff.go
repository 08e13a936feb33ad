package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/nnrpgo/nnrp-go/gen"
)

func diffCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "diff OLD [NEW_DIR]",
		Short: "List the changes between two schemas, and fail if one is a break",
		Long: `List the changes between two schemas as wire-breaking, ABI-breaking, Go-API-breaking or compatible.

NEW_DIR is a folder, by default ./schema. OLD is a folder or, if there is none of that name,
a git revision at which NEW_DIR is read.`,
		Example: "  nnrpgen diff HEAD schema\n  nnrpgen diff --json old/ new/",
		Args:    arguments(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			args = append(args, schemaDir)
			after, err := loadDir(args[1])
			if err != nil {
				return failure{err}
			}
			before, err := loadOld(args[0], args[1])
			if err != nil {
				return failure{err}
			}
			return printChanges(cmd.OutOrStdout(), gen.Diff(before, after), asJSON)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the changes as a JSON array")
	return cmd
}

// failure hides what kind of error it holds, so that a schema with mistakes does not pass for one with a break.
type failure struct{ error }

// isSchemaPath tells whether a folder or a schema file of this name exists.
func isSchemaPath(name string) bool {
	info, err := os.Stat(name)
	if err != nil {
		return false
	}
	return info.IsDir() || gen.IsSchemaFile(info.Name())
}

func loadOld(old, newDir string) (*gen.Model, error) {
	if isSchemaPath(old) {
		return loadDir(old)
	}
	return loadRevision(old, newDir)
}

func printChanges(w io.Writer, changes []gen.Change, asJSON bool) error {
	breaks := 0
	for _, c := range changes {
		if c.Class != gen.Compatible {
			breaks++
		}
		if !asJSON {
			fmt.Fprintln(w, c)
		}
	}
	if asJSON {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		if err := encoder.Encode(changes); err != nil {
			return err
		}
	}
	if breaks > 0 {
		return verdict(counted(breaks, "breaking change"))
	}
	return nil
}
