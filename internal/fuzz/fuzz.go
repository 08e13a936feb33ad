// Package fuzz tests a running NNRP server of any make, with cases that come from the generated tables.
// The nnrp command calls it. One goroutine plans and judges a run, and others hold its conversations.
//
// Each case is an ordinary conversation (hello, open, submit, close) with some packets put in at one stage.
// suite.go gathers the cases, most of them from the schema's edges (edges.go). hold.go sends one and notes the server's
// reaction, with a ledger of what the server owes. crowd.go does that for many at once, watch.go checks that the server
// outlived them, and judge.go turns each reaction into a verdict.
package fuzz

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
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
	// Jobs is the most cases that run side by side, or 0 for [DefaultJobs].
	Jobs int
	// WholePackets is for a carrier that has a message for each packet, so that none can be split.
	WholePackets bool
}

// Plan chooses the cases of a run. Every edge is tried, and then random cases are.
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
	Garbled  Verdict = "garbled"  // it sent an invalid packet, or an answer that fits nothing that was asked
	Hung     Verdict = "hung"
	Died     Verdict = "died"
)

// IsFinding tells whether the verdict blames the server.
func (v Verdict) IsFinding() bool { return v != Pass && v != Unknown }

// Result is a case with its verdict. A random case with a finding is shrunk to the smallest that still shows it.
type Result struct {
	Case
	Verdict Verdict `json:"verdict"`
	Detail  string  `json:"detail"` // it may quote the server
	Random  bool    `json:"random,omitempty"`
	// Suspects are the other cases that were under way when the server stopped for good.
	Suspects []Case `json:"suspects,omitempty"`
}

// ErrNoConversation reports a server that does not get through a hello and an open, so that nothing can be tested.
var ErrNoConversation = errors.New("no session could be opened")

// Run gives each result to report. If the server stops serving, the cases that are left are reported as unknown.
func Run(ctx context.Context, target Target, plan Plan, report func(Result) error) error {
	start := time.Now()
	r, err := newRun(ctx, target, report)
	if err != nil {
		return err
	}
	defer r.finish()
	unwanted := func(c Case) bool { return plan.Only != nil && !plan.Only(c) || !r.applies(c) }
	for _, cases := range [][]Case{r.suite.plain, r.suite.cases} {
		if err := r.tryAll(slices.DeleteFunc(slices.Clone(cases), unwanted), false); err != nil {
			return err
		}
	}

	// Past this many draws in a row, the kinds of case that are left are taken to be none.
	const maxSkipped = 20_000
	draw := newDrawer(r.suite, plan.Seed)
	tried, skipped := 0, 0
	wantsMore := func() bool {
		return r.stopped == nil && skipped < maxSkipped && (tried < plan.Random || time.Since(start) < plan.Duration)
	}
	for wantsMore() {
		var batch []Case
		for len(batch) < 2*r.habits.room && wantsMore() {
			c := draw.next()
			if unwanted(c) || r.reasonToSkip(c) != "" {
				skipped++
				continue
			}
			batch, tried, skipped = append(batch, c), tried+1, 0
		}
		if err := r.tryAll(batch, true); err != nil {
			return err
		}
	}
	return nil
}

// Replay runs the given cases one at a time, such as the findings of an earlier run.
func Replay(ctx context.Context, target Target, cases []Case, report func(Result) error) error {
	target.Jobs = 1
	r, err := newRun(ctx, target, report)
	if err != nil {
		return err
	}
	defer r.finish()
	r.replaying = true
	return r.tryAll(cases, false)
}

// run is the state of one Run or Replay.
type run struct {
	Target
	ctx    context.Context
	report func(Result) error
	own    map[gen.MessageType]rawpacket.Packet // what an ordinary conversation sends
	suite  *suite
	habits habits

	replaying bool // so every case is tried, whatever the others showed

	// The conversations share these.
	closing      sync.WaitGroup
	slowestReply atomic.Int64 // to a recent submit, in nanoseconds
	lingers      atomic.Bool  // a conversation waits for the server to hang up

	width     int                 // how many cases now run side by side
	watch     *talk               // a bystander's connection, which no case may harm
	last      *Case               // the latest case that was sent
	stopped   *Result             // the case after which the server served no more
	reactions map[string]reaction // by Case.Key; those to random cases only until they are judged
	scouted   map[string]bool     // by Case.Key, the cases that have run in a batch
	failed    map[string]bool     // the cases with a finding, by name and, unless they are random, by key too
}

func newRun(ctx context.Context, target Target, report func(Result) error) (*run, error) {
	target.Jobs = cmp.Or(target.Jobs, DefaultJobs)
	r := &run{Target: target, ctx: ctx, report: report, reactions: map[string]reaction{}, scouted: map[string]bool{}, failed: map[string]bool{}}
	r.lingers.Store(true)
	if err := r.learnHabits(); err != nil {
		r.finish()
		return nil, errors.Join(ctx.Err(), fmt.Errorf("%w: %w", ErrNoConversation, err))
	}
	return r, nil
}

// applies leaves out the cases that the carrier cannot send, or the server's sessions have no room for.
func (r *run) applies(c Case) bool {
	hasTwoOperations := c.Rule == ruleOneWrite && c.submits()
	if hasTwoOperations && r.habits.inFlight < 2 {
		return false
	}
	return len(c.Splits) == 0 || !r.WholePackets
}

func (r *run) tryAll(cases []Case, random bool) error {
	for i, c := range cases {
		wasServing := r.stopped == nil
		if r.needsScouting(c) {
			r.scout(cases[i:])
		}
		var results []Result
		if r.stopped == nil || r.stopped.Key() != c.Key() {
			results = append(results, r.try(c, random))
		}
		// Judging one case can take running others, and a server can die a little after the case that killed it.
		if wasServing && r.stopped != nil {
			results = slices.DeleteFunc(results, func(result Result) bool { return result.Key() == r.stopped.Key() })
			results = append(results, *r.stopped)
		}
		if err := r.ctx.Err(); err != nil {
			return err
		}
		for _, result := range results {
			result.Random = random
			if result.Verdict.IsFinding() {
				r.failed[result.Name()] = true
				result.Source = cmp.Or(result.Source, sourceOf(result.Case))
			}
			if err := r.report(result); err != nil {
				return err
			}
		}
	}
	return nil
}

// try judges a case. It believes a finding only if that comes again, alone and with more patience.
func (r *run) try(c Case, random bool) Result {
	c.Source = "" // a replayed one has that of its earlier finding
	if random {
		defer r.forget(c)
	}
	if reason := r.reasonToSkip(c); reason != "" {
		return Result{Case: c, Verdict: Unknown, Detail: "not tried, as " + reason}
	}
	result := r.judge(c, r.remembered(c))
	if result.Verdict.IsFinding() && r.stopped == nil {
		seemedHung := result.Verdict == Hung
		r.reactions[c.Key()] = r.observe(c, true)
		result = r.judge(c, r.reactions[c.Key()])
		if seemedHung && !result.Verdict.IsFinding() {
			r.narrow()
		}
	}
	switch {
	case !result.Verdict.IsFinding():
	case !random:
		r.failed[c.Key()] = true
	case r.stopped == nil:
		result = r.shrink(result)
	}
	return result
}

// reasonToSkip keeps a run from finding the same fault again and again, which for a hang is slow. It is "" for a case that is to be tried.
func (r *run) reasonToSkip(c Case) string {
	_, hasRun := r.reactions[c.Key()]
	twin, hasTwin := r.suite.twinOf(Case{Message: c.Message})
	failsWhenValid := func(p Packet) bool { return r.failed[Case{Message: p.raw().Type().String()}.Name()] }
	switch {
	case r.stopped != nil && !hasRun:
		return "the server had stopped"
	case c.After == AfterResult && !r.habits.endsWork:
		return fmt.Sprintf("an operation does not end within %v", r.Wait)
	case c.After == AfterClose && !r.habits.acksClose:
		return "a session's close is not answered"
	case r.replaying:
	case r.failed[c.Name()]:
		return "its rule already has a finding"
	case hasTwin && c.Rule != ruleOnConnection && r.failed[twin.Key()], c.Rule == ruleRandom && slices.ContainsFunc(c.Packets, failsWhenValid):
		return "the valid message already fails"
	}
	return ""
}

// remembered runs a case once, however many others are judged against it.
func (r *run) remembered(c Case) reaction {
	seen, ok := r.reactions[c.Key()]
	if !ok && r.stopped == nil {
		seen = r.observe(c, false)
		r.reactions[c.Key()] = seen
	}
	return seen
}

// forget keeps a long run's memory flat.
func (r *run) forget(c Case) {
	if !r.isTwin(c) {
		delete(r.reactions, c.Key())
		delete(r.scouted, c.Key())
	}
}
