// Command deleterules takes an oracle's path and rules, as OWNER.RULE. It compares without each rule in turn,
// and prints those whose absence goes unnoticed. It builds only under the overlay that the test gives it.
package main

import (
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/tests/differential"
	"github.com/nnrpgo/nnrp-go/tests/differential/release"
)

func main() {
	oracle, err := release.Start(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	defer oracle.Close()
	for _, rule := range os.Args[2:] {
		gen.DeletedRule = rule
		owner, _, _ := strings.Cut(rule, ".")
		report, err := differential.Compare(oracle, differential.Options{
			Seed: differential.SampleSeed, Rounds: differential.SampleRounds, Only: owner, Blind: true,
		})
		if err != nil {
			log.Fatal(err)
		}
		if report.Total().Disagreed == 0 {
			fmt.Println(rule)
		}
	}
}
