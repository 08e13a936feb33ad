package main

import (
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/nnrpgo/nnrp-go/schema"
)

func initCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "init DIR",
		Short: "Write the SDK's schema to a folder, as a start for your own",
		Args:  arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			dir := args[0]
			if existing, _ := fs.Glob(os.DirFS(dir), "[^.]*.y*ml"); len(existing) > 0 { // the pattern is well formed
				return fmt.Errorf("%s already holds %s; choose a folder without YAML files", dir, existing[0])
			}
			if err := os.CopyFS(dir, schema.Files); err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "wrote the schema to %s\nnext: nnrpgen generate --schema %[1]s --out DIR\n", dir)
			return nil
		},
	}
}
