package main

import (
	"bytes"
	"fmt"
	"iter"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/nnrpgo/nnrp-go/internal/fuzz"
	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
)

// fuzzReport prints results: as they come in JSON, and at the end for people.
type fuzzReport struct {
	*app
	summary           fuzzSummary
	findings, unknown []fuzz.Result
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
		if !result.Random {
			r.unknown = append(r.unknown, result)
		}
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
	r.listUnknown(&text)
	r.listFindings(&text)
	s := r.summary
	fmt.Fprintf(&text, "%s in %.1f s: %d passed, %d unknown, %s", plural(s.Cases, "case"), s.Seconds, s.Passed, s.Unknown, plural(s.Findings, "finding"))
	if s.Random > 0 {
		fmt.Fprintf(&text, " (%d were random, from seed %d)", s.Random, s.Seed)
	}
	_, err := fmt.Fprintf(escaper{r.stdout}, "%s\n", &text)
	return err
}

// listUnknown groups the cases by why their verdict does not show, and then by message.
func (r *fuzzReport) listUnknown(text *bytes.Buffer) {
	for reason, results := range grouped(r.unknown, func(result fuzz.Result) string { return result.Detail }) {
		fmt.Fprintf(text, "Unknown, and not counted as passed: %s\n", reason)
		table := tabwriter.NewWriter(text, 0, 0, 2, ' ', 0)
		for message, results := range grouped(results, func(result fuzz.Result) string { return result.Message }) {
			var rules []string
			for _, result := range results {
				rules = append(rules, ruleName(result.Case))
			}
			fmt.Fprintf(table, "  %s\t%s\n", message, strings.Join(slices.Compact(rules), " "))
		}
		_ = table.Flush() // to memory
		text.WriteString("\n")
	}
}

func (r *fuzzReport) listFindings(text *bytes.Buffer) {
	if len(r.findings) == 0 {
		return
	}
	text.WriteString("Reproducers. Run one again with --only and its name, or give its JSON to --replay.\n")
	for _, f := range r.findings {
		fmt.Fprintf(text, "  %s, after the %s\n", f.Name(), f.After)
		for _, p := range f.Packets {
			fmt.Fprintf(text, "    %s\n", viewOfBytes(rawpacket.Packet(p)).short())
		}
		if f.Random {
			text.WriteString("    ")
			_ = writeJSON(text, f.Case) // to memory
		}
	}
	table := tabwriter.NewWriter(text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nMESSAGE\tRULE\tFINDING\tWHAT THE SERVER DID")
	for _, f := range r.findings {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", f.Message, ruleName(f.Case), f.Verdict, f.Detail)
	}
	_ = table.Flush() // to memory
	text.WriteString("\n")
}

func ruleName(c fuzz.Case) string { return strings.TrimPrefix(c.Name(), c.Message+".") }

// grouped yields the results that share a key, in the order in which the keys first come.
func grouped(results []fuzz.Result, key func(fuzz.Result) string) iter.Seq2[string, []fuzz.Result] {
	return func(yield func(string, []fuzz.Result) bool) {
		groups := map[string][]fuzz.Result{}
		for _, result := range results {
			groups[key(result)] = append(groups[key(result)], result)
		}
		for _, result := range results {
			if group := groups[key(result)]; group != nil && !yield(key(result), group) {
				return
			}
			delete(groups, key(result))
		}
	}
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
