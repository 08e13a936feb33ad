// Package clientfuzz tests an NNRP client of any make, by playing its server. The nnrp command calls it.
//
// Each case starts the user's command anew (command.go), against a server on loopback that is honest but for one
// answer (server.go). That is a trial (trial.go), and judge.go turns how the command ended into a verdict.
// docs/fuzzing-clients.md has the contract with the command.
package clientfuzz

import (
	"context"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/fuzz"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

const shownTime = 100 * time.Millisecond

// Target is a client, and how to run it.
type Target struct {
	Command []string
	// Wait is how much longer than usual the command may take before it counts as hung.
	Wait time.Duration
}

// run is the state of one Run.
type run struct {
	Target
	ctx    context.Context
	honest trial // against an honest server
}

// Run gives each result to report.
func Run(ctx context.Context, target Target, report func(Result) error) error {
	r := &run{Target: target, ctx: ctx}
	if err := r.meetCommand(); err != nil {
		return err
	}
	cut := newCase("cut", fuzz.Refuse, fuzz.AfterSubmit, result(trueText)).at("before the last byte").then(HangUp)
	cut.Unsent = 1
	for _, c := range []Case{
		cut,
		newCase("", fuzz.Accept, fuzz.AfterSubmit, partial(1, "a"), result(trueText)),
		newCase("doubled", fuzz.Survive, fuzz.AfterSubmit, result(trueText), result(falseText)),
		newCase("refused", fuzz.Refuse, fuzz.AfterOpen, openRefusal(gen.SessionStatusRejected)),
	} {
		t, err := r.try(c, r.patience())
		if err != nil {
			return err
		}
		verdict, detail := r.judge(c, t)
		if err := report(Result{Case: c, Verdict: verdict, Detail: detail}); err != nil {
			return err
		}
	}
	return nil
}
