package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/nnrpgo/nnrp-go/gen"
	"github.com/nnrpgo/nnrp-go/schema"
)

func initCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "init DIR",
		Short: "Write the SDK's schema to a folder, as a start for your own",
		Args:  arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			dir := args[0]
			existing, _ := os.ReadDir(dir) // CopyFS reports a folder that cannot be used
			for _, file := range existing {
				if gen.IsSchemaFile(file.Name()) {
					return fmt.Errorf("%s already holds %s; choose a folder without YAML files", dir, file.Name())
				}
			}
			if err := os.CopyFS(dir, schema.Files); err != nil {
				return err
			}
			if _, err := gen.JSONSchema().Write(dir); err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "wrote the schema to %s\nnext: nnrpgen generate --schema %[1]s --out DIR\n", dir)
			return nil
		},
	}
}

func editorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "json-schema [SCHEMA_DIR]",
		Short: "Write the language's JSON Schema beside a schema (by default ./schema), for editors",
		Args:  arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			dir := append(args, schemaDir)[0]
			if err := requireFolder(dir); err != nil {
				return err
			}
			if _, err := gen.JSONSchema().Write(dir); err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "wrote %s\nstart each YAML file with: %s\n", filepath.Join(dir, gen.JSONSchemaFile), gen.Modeline)
			return nil
		},
	}
}
