package main

import (
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// checkFlags refuses what the parser would take in silence: a second value for a flag that has one,
// and an empty name for a file. A variable that is not set would make --token-file "$FILE" no token.
func checkFlags(cmd *cobra.Command, args []string) error {
	given := map[string]string{}
	return cmd.Flags().ParseAll(args, func(flag *pflag.Flag, value string) error {
		if placeholder, _ := pflag.UnquoteUsage(flag); placeholder == "file" && value == "" {
			return fmt.Errorf("--%s needs the name of a file, and was given an empty one", flag.Name)
		}
		_, repeatable := flag.Value.(pflag.SliceValue)
		if earlier, again := given[flag.Name]; again && earlier != value && !repeatable {
			return fmt.Errorf("--%s takes one value, and was given two", flag.Name)
		}
		given[flag.Name] = value
		return nil
	})
}
