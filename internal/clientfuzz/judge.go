package clientfuzz

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/fuzz"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

const (
	// shownTime is how exactly a report gives a time.
	shownTime = 100 * time.Millisecond
	// maxPeers is how many other faults of a message show whether a client reads it.
	maxPeers = 8
)

// outcome is the verdict on a case by itself, and whether the command succeeded.
type outcome struct {
	verdict   fuzz.Verdict
	detail    string
	succeeded bool
}

// observe runs a case. A busy machine can make a client hang, or give up, so that must come again with more patience.
func (r *run) observe(c fuzz.Case) (outcome, error) {
	var seen outcome
	for _, patience := range []time.Duration{r.patience(), 2 * r.patience()} {
		t, err := r.try(c, patience)
		if err != nil {
			return seen, err
		}
		seen.verdict, seen.detail = r.judgeTrial(c, t)
		seen.succeeded = t.succeeded()
		if seen.verdict != fuzz.Hung && seen.verdict != fuzz.Refused {
			break
		}
	}
	return seen, nil
}

func (r *run) judgeTrial(c fuzz.Case, t *trial) (fuzz.Verdict, string) {
	switch {
	case t.killed && t.played && c.End != "":
		return fuzz.Hung, fmt.Sprintf("still running after %v, though the connection had ended", t.patience.Round(shownTime))
	case t.killed:
		return fuzz.Hung, fmt.Sprintf("still running after %v", t.patience.Round(shownTime))
	case t.crashed():
		return fuzz.Died, t.describe()
	case !t.played && t.succeeded():
		return fuzz.Unknown, "the command does not come that far"
	case !t.played:
		return fuzz.Refused, fmt.Sprintf("it failed while the server was still honest (%s)", t.describe())
	case t.fault != nil:
		return fuzz.Garbled, "the server cannot take what it sent next: " + t.fault.Error()
	case t.succeeded():
		return r.judgeSuccess(c, t)
	case c.Want == fuzz.Accept:
		return fuzz.Refused, t.describe()
	}
	return fuzz.Pass, t.describe()
}

func (r *run) judgeSuccess(c fuzz.Case, t *trial) (fuzz.Verdict, string) {
	if c.Want == fuzz.Refuse {
		return fuzz.Accepted, "it exited with 0"
	}
	for n := 1; n <= r.honest.requests && !t.stdout.cut; n++ {
		if r.honest.printed(n) && !t.printed(n) {
			return fuzz.Accepted, fmt.Sprintf("it exited with 0, but did not print the result of its request %d", n)
		}
	}
	return fuzz.Pass, "it exited with 0"
}

// judge gives a case its verdict, for which it may run others.
func (r *run) judge(c fuzz.Case) (fuzz.Verdict, string, error) {
	twin, hasTwin := r.twinOf(c)
	var valid outcome
	if hasTwin {
		var err error
		valid, err = r.remembered(twin)
		if err != nil || valid.verdict.IsFinding() {
			return fuzz.Unknown, "not tried, as the plain message already fails", err
		}
	}
	seen, err := r.remembered(c)
	switch {
	case err != nil || !isBrokenAside(c):
	case seen.verdict == fuzz.Pass && hasTwin && !valid.succeeded:
		return fuzz.Unknown, "it fails on the valid message too", nil
	case seen.verdict == fuzz.Accepted && c.Message != gen.MessagePartialResult.String():
		return r.judgePassedOver(c)
	}
	return seen.verdict, seen.detail, err
}

// isBrokenAside tells whether a case has a broken message and then the true result.
func isBrokenAside(c fuzz.Case) bool {
	endsWell := len(c.Packets) == 2 && bytes.Contains(c.Packets[1], []byte(trueText))
	return endsWell && c.Want == fuzz.Refuse
}

// twinOf returns the plain valid case of c's message, unless that is c.
func (r *run) twinOf(c fuzz.Case) (fuzz.Case, bool) {
	i := slices.IndexFunc(r.suite.cases, func(twin fuzz.Case) bool {
		return twin.Message == c.Message && twin.After == c.After && twin.Rule == "" && twin.Edge == ""
	})
	if i < 0 || c.Rule == "" && c.Edge == "" {
		return fuzz.Case{}, false
	}
	return r.suite.cases[i], true
}

// judgePassedOver judges success after a broken control. A client may pass over a message that it has no use for, or
// discard a broken one, and neither shows. But one that fails on most other rules of the message, or on most other
// edges of this rule, has missed this one.
func (r *run) judgePassedOver(c fuzz.Case) (fuzz.Verdict, string, error) {
	var ofRule, ofOtherRules []fuzz.Case
	for _, peer := range r.suite.cases {
		switch {
		case peer.Message != c.Message || peer.Edge == c.Edge || !isBrokenAside(peer) || kindOfFault(peer) != kindOfFault(c):
		case peer.Rule == c.Rule:
			ofRule = append(ofRule, peer)
		default:
			ofOtherRules = append(ofOtherRules, peer)
		}
	}
	for _, peers := range [][]fuzz.Case{ofOtherRules, ofRule} {
		fails, err := r.failsOnMost(peers)
		if err != nil || fails {
			return fuzz.Accepted, "it exited with 0, though it fails on like faults of this message", err
		}
	}
	return fuzz.Unknown, "it went on to its result, as a client may that discards the message or has no use for it", nil
}

// failsOnMost tries an even sample of broken cases, and tells whether the client refuses at least half.
func (r *run) failsOnMost(cases []fuzz.Case) (bool, error) {
	tried, refused := min(len(cases), maxPeers), 0
	for i := range tried {
		seen, err := r.remembered(cases[i*len(cases)/tried])
		if err != nil {
			return false, err
		}
		if seen.verdict == fuzz.Pass {
			refused++
		}
	}
	return refused > 0 && 2*refused >= tried, nil
}

// faultKind sets apart the faults of one message that a client may well treat differently.
type faultKind struct {
	inLength      bool // which it can check without reading the message
	forConnection bool // where it may read only its session's messages
}

func kindOfFault(c fuzz.Case) faultKind {
	return faultKind{inLength: c.Rule == "size" || c.Rule == "tail_length", forConnection: firstPacket(c).Header().SessionID == 0}
}
