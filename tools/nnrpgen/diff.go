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
	var waiverFile string
	var waived []string
	cmd := &cobra.Command{
		Use:   "diff OLD [NEW_DIR]",
		Short: "List the changes between two schemas, and fail if one is a break",
		Long: `List the changes between two schemas as wire-breaking, ABI-breaking, Go-API-breaking or compatible.
Then say in which order a running fleet can take them: any order, servers first, clients first, or all at once.

NEW_DIR is a folder, by default ./schema. OLD is a folder or, if there is none of that name,
a git revision at which NEW_DIR is read.

A waiver names a break that was meant, which then does not fail the command. It is the rule id
and the subject as they are listed, and then any words that say why. * stands for any text.`,
		Example: "  nnrpgen diff HEAD schema\n  nnrpgen diff --json old/ new/\n  nnrpgen diff --waive 'message-removed Stop' main",
		Args:    arguments(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			args = append(args, schemaDir)
			waivers, err := loadWaivers(waiverFile, waived)
			if err != nil {
				return err
			}
			after, err := loadDir(args[1])
			if err != nil {
				return failure{err}
			}
			before, err := loadOld(args[0], args[1])
			if err != nil {
				return failure{err}
			}
			return printDiff(cmd.OutOrStdout(), cmd.ErrOrStderr(), gen.Diff(before, after), waivers, asJSON)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the changes as a JSON array")
	cmd.Flags().StringArrayVar(&waived, "waive", nil, "allow a break that was meant, given as `'RULE SUBJECT'`; may be repeated")
	cmd.Flags().StringVar(&waiverFile, "waivers", "", "read waivers from `FILE`, one to a line; # starts a comment")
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

// listedChange is a change as diff prints it. The JSON is an array, so each change repeats the order of the whole.
type listedChange struct {
	gen.Change
	Waived  bool      `json:"waived,omitempty"`
	Rollout gen.Order `json:"rollout"`
}

func (c listedChange) String() string {
	if c.Waived {
		return c.Change.String() + " (waived)"
	}
	return c.Change.String()
}

func printDiff(stdout, stderr io.Writer, changes []gen.Change, waivers waivers, asJSON bool) error {
	rollout, listed, breaks := gen.Rollout(changes), []listedChange{}, 0
	for _, c := range changes {
		waived := waivers.cover(c)
		if c.Class != gen.Compatible && !waived {
			breaks++
		}
		listed = append(listed, listedChange{c, waived, rollout})
	}
	for _, w := range waivers.unused(changes) {
		fmt.Fprintf(stderr, "nnrpgen: %s: the waiver %q matches no break\n", w.place, w.rule+" "+w.subject)
	}
	if asJSON {
		encoder := json.NewEncoder(stdout)
		encoder.SetIndent("", "  ")
		if err := encoder.Encode(listed); err != nil {
			return err
		}
	} else if len(changes) > 0 {
		for _, c := range listed {
			fmt.Fprintln(stdout, c)
		}
		fmt.Fprint(stdout, "\n", gen.ExplainRollout(changes))
	}
	if breaks > 0 {
		return verdict(counted(breaks, "breaking change"))
	}
	return nil
}
