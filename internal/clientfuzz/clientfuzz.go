// Package clientfuzz tests an NNRP client of any make, by playing its server. The nnrp command calls it.
//
// Each case (suite.go) starts the user's command anew (command.go), against a server on loopback that is honest but
// for one answer (server.go). That is a trial (trial.go), and judge.go turns how the command ended into a verdict.
// The edges, cases and verdicts are those of package fuzz. docs/fuzzing-clients.md has the contract with the command.
package clientfuzz

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leanovate/gopter"

	"github.com/nnrpgo/nnrp-go/internal/fuzz"
)

// Target is a client, and how to run it.
type Target struct {
	Command []string
	// Wait is how much longer than usual the command may take before it counts as hung.
	Wait time.Duration
	// Jobs is how many copies of the command run at once.
	Jobs int
	// Forecast, if not nil, is told ahead of a Run's cases how long they are likely to take.
	Forecast func(cases int, length time.Duration)
}

// run is the state of one Run or Replay. Its jobs share it, and change only the last two fields.
type run struct {
	Target
	ctx    context.Context
	stop   context.CancelFunc
	honest trial         // against an honest server
	pace   time.Duration // the quickest of the first trials
	suite  *suite

	outcomes sync.Map // from a case's key to the function that runs it once
	// randomFailed ends the random cases, which would otherwise find one fault many times over.
	randomFailed atomic.Bool
}

// newRun meets the command. The caller calls stop.
func newRun(ctx context.Context, target Target) (*run, error) {
	r := &run{Target: target}
	r.ctx, r.stop = context.WithCancel(ctx)
	if err := r.meetCommand(); err != nil {
		r.stop()
		return nil, err
	}
	r.suite = newSuite(*r.honest.hello, *r.honest.open)
	return r, nil
}

// Run gives each result to report, one at a time and in the order of the cases.
// The first finding under a name stands for the rest of its cases, which are not tried.
func Run(ctx context.Context, target Target, plan fuzz.Plan, report func(fuzz.Result) error) error {
	start := time.Now()
	r, err := newRun(ctx, target)
	if err != nil {
		return err
	}
	defer r.stop()
	wanted := func(c fuzz.Case) bool { return plan.Only == nil || plan.Only(c) }
	cases := slices.DeleteFunc(slices.Clone(r.suite.cases), func(c fuzz.Case) bool { return !wanted(c) })
	if r.Forecast != nil {
		r.Forecast(len(cases), time.Duration(len(cases))*r.pace/time.Duration(min(r.Jobs, runtime.GOMAXPROCS(0))))
	}
	if err := runSideBySide(r, slices.Values(byName(cases)), r.tryUntilFinding, report); err != nil {
		return err
	}
	random := func(yield func(fuzz.Case) bool) {
		parameters := gopter.DefaultGenParameters().CloneWithSeed(plan.Seed)
		for tried := 0; tried < plan.Random || time.Since(start) < plan.Duration; tried++ {
			if r.randomFailed.Load() || !yield(draw(parameters)) {
				return
			}
		}
	}
	return runSideBySide(r, random, r.tryRandom, report)
}

// Replay runs the given cases, such as the findings of an earlier run.
func Replay(ctx context.Context, target Target, cases []fuzz.Case, report func(fuzz.Result) error) error {
	r, err := newRun(ctx, target)
	if err != nil {
		return err
	}
	defer r.stop()
	return runSideBySide(r, slices.Chunk(cases, 1), r.tryUntilFinding, report)
}

// byName groups cases, in the order in which their names first come.
func byName(cases []fuzz.Case) (groups [][]fuzz.Case) {
	index := map[string]int{}
	for _, c := range cases {
		i, known := index[c.Name()]
		if !known {
			i = len(groups)
			index[c.Name()] = i
			groups = append(groups, nil)
		}
		groups[i] = append(groups[i], c)
	}
	return groups
}

func (r *run) tryUntilFinding(cases []fuzz.Case) (results []fuzz.Result, err error) {
	for _, c := range cases {
		verdict, detail, err := r.judge(c)
		if err != nil {
			return results, err
		}
		if verdict.IsFinding() {
			c.Source = sourceOf(c, verdict)
			return append(results, fuzz.Result{Case: c, Verdict: verdict, Detail: detail}), nil
		}
		results = append(results, fuzz.Result{Case: c, Verdict: verdict, Detail: detail})
	}
	return results, nil
}

// tryRandom shrinks a finding, by leaving out each random packet that it does not need.
func (r *run) tryRandom(c fuzz.Case) ([]fuzz.Result, error) {
	seen, err := r.observe(c)
	if err != nil {
		return nil, err
	}
	if seen.verdict.IsFinding() && r.randomFailed.Swap(true) {
		return nil, nil
	}
	for i := len(c.Packets) - 2; i >= 0 && seen.verdict.IsFinding(); i-- {
		smaller := c
		smaller.Packets = slices.Delete(slices.Clone(c.Packets), i, i+1)
		again, err := r.observe(smaller)
		if err == nil && again.verdict == seen.verdict {
			c, seen = smaller, again
		}
	}
	return []fuzz.Result{{Case: c, Verdict: seen.verdict, Detail: seen.detail, Random: true}}, nil
}

// remembered runs a case once, however many others are judged against it.
func (r *run) remembered(c fuzz.Case) (outcome, error) {
	once, _ := r.outcomes.LoadOrStore(c.Key(), sync.OnceValues(func() (outcome, error) { return r.observe(c) }))
	return once.(func() (outcome, error))()
}
