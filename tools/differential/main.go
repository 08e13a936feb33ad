// Command differential compares the generated codecs with nnrp-core. Run it from the top of the checkout,
// through `make differential` or `make upstream`.
package main

import (
	"flag"
	"fmt"
	"os"

	"github.com/nnrpgo/nnrp-go/tests/differential"
)

func main() {
	var options differential.Options
	flag.Int64Var(&options.Seed, "seed", differential.SampleSeed, "picks the cases")
	flag.IntVar(&options.Rounds, "rounds", differential.SampleRounds, "valid values to vary, for each struct and message")
	version := flag.String("upstream", "", "a `version` of nnrp-core to compare with, in place of the pinned one")
	flag.Parse()
	if err := run(options, *version); err != nil {
		fmt.Fprintln(os.Stderr, "differential:", err)
		os.Exit(1)
	}
}

func run(options differential.Options, version string) error {
	if options.Rounds < 1 {
		return fmt.Errorf("-rounds is %d, and must be at least 1", options.Rounds)
	}
	if version == "" {
		return compare("native/target/release/nnrp-oracle", nil, options)
	}
	dir, err := os.MkdirTemp("", "nnrp-upstream")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	program, gone, err := differential.BuildUpstream("native/oracle/src", version, dir)
	if err != nil {
		return err
	}
	return compare(program, gone, options)
}

func compare(program string, differences []string, options differential.Options) error {
	oracle, err := differential.Start(program)
	if err != nil {
		return err
	}
	defer oracle.Close()
	report, err := oracle.Compare(options)
	if err != nil {
		return err
	}
	differences = append(differences, report.Differences...)
	for _, line := range differences {
		fmt.Println(line)
	}
	total := report.Total()
	fmt.Printf("%d structs and messages, %d cases: both accept %d, both refuse %d, they disagree on %d\n",
		len(report.Subjects), total.Accepted+total.Refused+total.Disagreed, total.Accepted, total.Refused, total.Disagreed)
	if len(differences) > 0 {
		return fmt.Errorf("differences from schema/: %d", len(differences))
	}
	return nil
}
