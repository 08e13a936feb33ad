package main

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/fuzz"
	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
)

// fuzzReport prints results: as they come in JSON, and at the end for people.
type fuzzReport struct {
	*app
	peer     string // what is tested, as the table's heading names it
	summary  fuzzSummary
	findings []fuzz.Result
}

type fuzzSummary struct {
	Cases    int     `json:"cases"`
	Passed   int     `json:"passed"`
	Unknown  int     `json:"unknown"`
	Findings int     `json:"findings"`
	Random   int     `json:"random"`
	Seed     int64   `json:"seed"`
	Seconds  float64 `json:"seconds"`
}

// of times a run that gives its results to add, and ends the report. It fails if there are findings.
// A run that fails before its first result has no report.
func (r *fuzzReport) of(run func() error) error {
	start := time.Now()
	err := run()
	if err != nil && r.summary.Cases == 0 {
		return err
	}
	r.summary.Seconds = float64(time.Since(start).Milliseconds()) / 1000
	err = errors.Join(err, r.finish())
	if err == nil && r.summary.Findings > 0 {
		err = errors.New(plural(r.summary.Findings, "finding"))
	}
	return err
}

func (r *fuzzReport) add(result fuzz.Result) error {
	r.summary.Cases++
	if result.Random {
		r.summary.Random++
	}
	switch result.Verdict {
	case fuzz.Pass:
		r.summary.Passed++
	case fuzz.Unknown:
		r.summary.Unknown++
	default:
		r.summary.Findings++
		r.findings = append(r.findings, result)
		if r.stderrIsTerminal && !r.json {
			r.notef("%s: %s", result.Name(), result.Verdict)
		}
	}
	if r.json && (!result.Random || result.Verdict.IsFinding()) {
		return writeJSON(r.stdout, result)
	}
	return nil
}

func (r *fuzzReport) finish() error {
	if r.json {
		return writeJSON(r.stdout, map[string]fuzzSummary{"summary": r.summary})
	}
	var text bytes.Buffer
	r.listFindings(&text)
	s := r.summary
	fmt.Fprintf(&text, "%s in %.1f s: %d passed, %d unknown, %s", plural(s.Cases, "case"), s.Seconds, s.Passed, s.Unknown, plural(s.Findings, "finding"))
	if s.Random > 0 {
		fmt.Fprintf(&text, " (%d were random, from seed %d)", s.Random, s.Seed)
	}
	if s.Unknown > 0 {
		text.WriteString("\nThe unknown ones were not tried, or the wire did not show their verdict. --json gives each with its reason.")
	}
	_, err := fmt.Fprintf(escaper{r.stdout}, "%s\n", &text)
	return err
}

func (r *fuzzReport) listFindings(text *bytes.Buffer) {
	if len(r.findings) == 0 {
		return
	}
	text.WriteString("Reproducers. Run one again with --only and its name, or give its JSON to --replay.\n")
	for _, f := range r.findings {
		fmt.Fprintf(text, "  %s, after the %s", f.Name(), f.After)
		if f.Edge != "" {
			fmt.Fprintf(text, ", with %s", f.Edge)
		}
		text.WriteString("\n")
		for _, p := range f.Packets {
			fmt.Fprintf(text, "    %s\n", viewOfBytes(rawpacket.Packet(p)).short())
		}
		if f.Source != "" {
			fmt.Fprintf(text, "    The rule comes from %s.\n", f.Source)
		}
		if f.Random {
			text.WriteString("    ")
			_ = writeJSON(text, f.Case) // to memory
		}
	}
	table := tabwriter.NewWriter(text, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "\nMESSAGE\tRULE\tFINDING\tWHAT THE %s DID\n", r.peer)
	for _, f := range r.findings {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", f.Message, ruleName(f.Case), f.Verdict, f.Detail)
	}
	_ = table.Flush() // to memory
	text.WriteString("\n")
}

func ruleName(c fuzz.Case) string { return strings.TrimPrefix(c.Name(), c.Message+".") }

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
