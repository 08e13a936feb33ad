// Command differential compares the generated codecs with nnrp-core. Run it from the top of the checkout,
// through `make differential`.
package main

import (
	"flag"
	"fmt"
	"os"
	"strings"

	"github.com/nnrpgo/nnrp-go/tests/differential"
	"github.com/nnrpgo/nnrp-go/tests/differential/release"
)

func main() {
	var options differential.Options
	flag.Int64Var(&options.Seed, "seed", differential.SampleSeed, "picks the cases")
	flag.IntVar(&options.Rounds, "rounds", differential.SampleRounds, "valid values to vary, for each struct and message")
	program := flag.String("oracle", "native/target/release/nnrp-oracle", "the `path` of the oracle")
	flag.Parse()
	if err := run(options, *program); err != nil {
		fmt.Fprintln(os.Stderr, "differential:", err)
		os.Exit(1)
	}
}

func run(options differential.Options, program string) error {
	if options.Rounds < 1 {
		return fmt.Errorf("-rounds is %d, and must be at least 1", options.Rounds)
	}
	oracle, err := release.Start(program)
	if err != nil {
		return err
	}
	defer oracle.Close()
	report, err := differential.Compare(oracle, options)
	if err != nil {
		return err
	}
	differences := report.Differences
	for _, line := range differences {
		fmt.Println(line)
	}
	fmt.Println("not compared, since nnrp-core has no parser for them:", strings.Join(report.Unparsed, ", "))
	total := report.Total()
	fmt.Printf("%d structs and messages, %d cases: both accept %d, both refuse %d, they disagree on %d\n",
		len(report.Subjects), total.Accepted+total.Refused+total.Disagreed, total.Accepted, total.Refused, total.Disagreed)
	if len(differences) > 0 {
		return fmt.Errorf("differences from schema/: %d", len(differences))
	}
	return nil
}
