// Package differential compares the generated codecs with nnrp-core, the authors' own, case by case.
package differential

import (
	"fmt"
	"math/rand"
	"regexp"
	"slices"
	"strings"

	"github.com/nnrpgo/nnrp-go/tests/differential/release"
)

// The sample that `make test` runs.
const (
	SampleSeed   = 1
	SampleRounds = 2
)

// Options says which cases to compare. The same options give the same cases.
type Options struct {
	Seed   int64
	Rounds int    // each round varies one valid value of every struct and message
	Only   string // if set, the one struct or message to compare
	// Blind leaves out the cases that start from the schema's examples of broken rules.
	Blind bool
}

// Report is the outcome of a comparison.
type Report struct {
	// Differences has a line for each name, code or size that differs, and one example of each kind of
	// disagreement on each struct or message.
	Differences []string
	// Unparsed names the structs that no message carries and that nnrp-core has no parser for.
	Unparsed []string
	// Subjects has the counts for each struct and message that was compared.
	Subjects map[string]Counts
}

// Counts sorts the cases that were compared.
type Counts struct{ Accepted, Refused, Disagreed int }

// Total adds up the counts of all structs and messages.
func (r Report) Total() (total Counts) {
	for _, c := range r.Subjects {
		total.Accepted += c.Accepted
		total.Refused += c.Refused
		total.Disagreed += c.Disagreed
	}
	return total
}

// Compare asks both sides about every case. An error means that the oracle failed.
func Compare(o *release.Oracle, options Options) (Report, error) {
	found := surveyOf(o)
	report := Report{Differences: found.differences, Unparsed: found.unparsed, Subjects: map[string]Counts{}}
	for _, s := range found.subjects {
		if options.Only != "" && options.Only != s.name {
			continue
		}
		t := trial{subject: s}
		if err := t.run(o, options); err != nil {
			return Report{}, fmt.Errorf("%s: %w", s.name, err)
		}
		for _, e := range t.examples {
			report.Differences = append(report.Differences, e.text)
		}
		report.Subjects[s.name] = t.Counts
	}
	return report, nil
}

// Refusals are of one kind if ours name the same rule, or theirs differ only in numbers.
var (
	ruleID  = regexp.MustCompile(`\(rule \w+\)$`)
	numbers = regexp.MustCompile(`\b\d\w*`)
)

// trial is the comparison of one subject.
type trial struct {
	subject
	Counts
	examples []example
}

// example stands for one kind of disagreement.
type example struct {
	kind      string
	fieldsSet int
	text      string
}

func (t *trial) run(o *release.Oracle, options Options) error {
	// With a source each, the blind cases are the same whether or not the others are drawn.
	blind, informed := rand.New(rand.NewSource(options.Seed)), rand.New(rand.NewSource(^options.Seed))
	for round := range options.Rounds {
		cases := t.round(blind)
		if round == 0 {
			cases = append(cases, t.nearExamples()...)
		}
		if !options.Blind {
			cases = append(cases, t.brokenRound(informed)...)
		}
		cases = t.distinct(cases)
		verdicts, err := o.Judge(t.index, cases)
		if err != nil {
			return err
		}
		for i, theirs := range verdicts {
			if ours, ok := t.judge(cases[i]); ok {
				t.tally(cases[i], ours, theirs)
			}
		}
	}
	return nil
}

func (t *trial) tally(data []byte, ours, theirs release.Verdict) {
	switch {
	case !ours.Accepted && !theirs.Accepted:
		t.Refused++
	case !ours.Accepted:
		t.Disagreed++
		t.note(ruleID.FindString(ours.Reason), "only the schema refuses: "+ours.Reason, data)
	case !theirs.Accepted:
		t.Disagreed++
		t.note(numbers.ReplaceAllString(theirs.Reason, ""), "only nnrp-core refuses: "+theirs.Reason, data)
	case slices.Equal(ours.Values, theirs.Values):
		t.Accepted++
	default:
		t.Disagreed++
		for i, name := range t.fields {
			if ours.Values[i] != theirs.Values[i] {
				t.note(name, fmt.Sprintf("%s differs: %#x in the schema, %#x in nnrp-core", name, ours.Values[i], theirs.Values[i]), data)
			}
		}
	}
}

// note keeps the case if it is the simplest of its kind so far.
func (t *trial) note(kind, detail string, data []byte) {
	var set []string
	for _, slot := range t.slots {
		if slot.Offset+slot.Width <= len(data) && get(data, slot) != 0 {
			set = append(set, fmt.Sprintf("%s: %#x", slot.Name, get(data, slot)))
		}
	}
	found := example{kind, len(set), fmt.Sprintf("%s: %s\n  for example {%s}\n  which is %x", t.name, detail, strings.Join(set, ", "), data)}
	if i := slices.IndexFunc(t.examples, func(e example) bool { return e.kind == kind }); i < 0 {
		t.examples = append(t.examples, found)
	} else if found.fieldsSet < t.examples[i].fieldsSet {
		t.examples[i] = found
	}
}
