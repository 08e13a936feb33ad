// Package fuzz tests a running NNRP server of any make, with cases that come from the generated tables.
// The nnrp command calls it. A run is one goroutine, which holds one conversation at a time.
//
// Each case is an ordinary conversation (hello, open, submit, close) with some packets put in at one
// stage. talk.go holds it and notes the server's reaction, watch.go checks that the server outlived
// it, and judge.go turns the reaction into a verdict.
package fuzz

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Target is a server, and how to talk to it.
type Target struct {
	// Dial connects and sends nothing.
	Dial func(context.Context) (net.Conn, error)
	// Credentials go in each SESSION_OPEN as it is sent, and so are in no case.
	Credentials []byte
	// Submit and Body are the request that starts an operation.
	Submit gen.FrameSubmitMetadata
	Body   []byte
	// Wait is how long the server may take over an answer before it counts as hung.
	Wait time.Duration
}

// Plan chooses the cases of a run. Every rule is tried once, and then random cases are.
type Plan struct {
	Seed int64
	// Random is how many random cases to try. They go on past that until the run has lasted Duration.
	Random   int
	Duration time.Duration
	// Only, if not nil, leaves out the cases for which it returns false.
	Only func(Case) bool
}

// Verdict is what a case showed.
type Verdict string

// The verdicts. All but the first two are findings.
const (
	Pass     Verdict = "pass"
	Unknown  Verdict = "unknown"  // the wire cannot show what the server did
	Accepted Verdict = "accepted" // it took what it must refuse
	Refused  Verdict = "refused"  // it refused what is valid
	Garbled  Verdict = "garbled"  // it sent an invalid packet
	Hung     Verdict = "hung"
	Died     Verdict = "died"
)

// IsFinding tells whether the verdict blames the server.
func (v Verdict) IsFinding() bool { return v != Pass && v != Unknown }

// Result is a case with its verdict. The case of a finding is the smallest that still shows it.
type Result struct {
	Case
	Verdict Verdict `json:"verdict"`
	Detail  string  `json:"detail"` // it may quote the server
	Random  bool    `json:"random,omitempty"`
}

// ErrNoConversation reports a server that does not get through a hello and an open, so that nothing can be tested.
var ErrNoConversation = errors.New("no session could be opened")

// Run gives each result to report. If the server stops serving, the rules that are left are reported as unknown.
func Run(ctx context.Context, target Target, plan Plan, report func(Result) error) error {
	start := time.Now()
	r, err := newRun(ctx, target, report)
	if err != nil {
		return err
	}
	defer r.finish()
	wanted := func(c Case) bool { return plan.Only == nil || plan.Only(c) }
	rules := slices.DeleteFunc(slices.Clone(r.suite.cases), func(c Case) bool { return !wanted(c) })
	if err := r.tryAll(slices.Values(rules), false); err != nil {
		return err
	}
	return r.tryAll(func(yield func(Case) bool) {
		// Past this many draws in a row, the kinds of case that are left are taken to be none.
		const maxSkipped = 20_000
		draw := newDrawer(r.suite, plan.Seed)
		tried, skipped := 0, 0
		planWantsMore := func() bool { return tried < plan.Random || time.Since(start) < plan.Duration }
		for r.stopped == nil && skipped < maxSkipped && planWantsMore() {
			c := draw.next()
			if !wanted(c) || r.isKnownToFail(c) {
				skipped++
				continue
			}
			tried, skipped = tried+1, 0
			if !yield(c) {
				return
			}
		}
	}, true)
}

// Replay runs the given cases, such as the findings of an earlier run.
func Replay(ctx context.Context, target Target, cases []Case, report func(Result) error) error {
	r, err := newRun(ctx, target, report)
	if err != nil {
		return err
	}
	defer r.finish()
	return r.tryAll(slices.Values(cases), false)
}

// run is the state of one Run or Replay.
type run struct {
	Target
	ctx    context.Context
	report func(Result) error
	own    map[gen.MessageType]rawpacket.Packet // what an ordinary conversation sends
	suite  *suite
	habits habits

	closing   sync.WaitGroup
	watch     *talk               // a bystander's connection, which no case may harm
	last      *Case               // the latest case that was sent
	stopped   *Result             // the case after which the server served no more
	reactions map[string]reaction // by Case.key, for the suite's cases and those replayed
	failed    map[string]bool     // the cases with a finding, by name and, unless they are random, by key too
}

func newRun(ctx context.Context, target Target, report func(Result) error) (*run, error) {
	r := &run{Target: target, ctx: ctx, report: report, reactions: map[string]reaction{}, failed: map[string]bool{}}
	if err := r.learnHabits(); err != nil {
		r.finish()
		return nil, errors.Join(ctx.Err(), fmt.Errorf("%w: %w", ErrNoConversation, err))
	}
	return r, nil
}

func (r *run) tryAll(cases iter.Seq[Case], random bool) error {
	for c := range cases {
		result, wasServing := Result{Case: c, Verdict: Unknown, Detail: "not tried, as the server had stopped"}, r.stopped == nil
		if _, seen := r.reactions[c.key()]; wasServing || seen {
			result = r.try(c, random)
		}
		if err := r.ctx.Err(); err != nil {
			return err
		}
		results := []Result{result}
		// Judging one case can take running others, and a server can die a little after the case that killed it.
		if wasServing && r.stopped != nil && r.stopped.key() != result.key() {
			results = append(results, *r.stopped)
		} else if !wasServing && r.stopped.key() == c.key() {
			continue
		}
		for _, result := range results {
			result.Random = random
			r.failed[result.Name()] = r.failed[result.Name()] || result.Verdict.IsFinding()
			if err := r.report(result); err != nil {
				return err
			}
		}
	}
	return nil
}

// try runs a case. It believes a finding only if that comes again with more patience.
func (r *run) try(c Case, random bool) Result {
	if twin, ok := r.suite.twinOf(c); ok && c.Rule != "" && c.After == twin.After && r.failed[twin.key()] {
		return Result{Case: c, Verdict: Unknown, Detail: "not tried, as the valid message already fails"}
	}
	observe := r.remembered
	if random {
		observe = func(c Case) reaction { return r.observe(c, false) }
	}
	result := r.judge(c, observe(c))
	if result.Verdict.IsFinding() && r.stopped == nil {
		result = r.judge(c, r.observe(c, true))
	}
	if result.Verdict.IsFinding() && r.stopped == nil {
		result = r.shrink(result)
	}
	if result.Verdict.IsFinding() && !random {
		r.failed[c.key()] = true
	}
	return result
}

// remembered runs a case once, however many others are judged against it.
func (r *run) remembered(c Case) reaction {
	seen, ok := r.reactions[c.key()]
	if !ok && r.stopped == nil {
		seen = r.observe(c, false)
		r.reactions[c.key()] = seen
	}
	return seen
}

// isKnownToFail keeps random cases from finding the same fault again, which for a hang is slow.
func (r *run) isKnownToFail(c Case) bool {
	failsWhenValid := func(p Packet) bool { return r.failed[Case{Message: p.raw().Type().String()}.Name()] }
	return r.failed[c.Name()] || slices.ContainsFunc(c.Packets, failsWhenValid)
}
