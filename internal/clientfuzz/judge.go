package clientfuzz

import (
	"fmt"

	"github.com/nnrpgo/nnrp-go/internal/fuzz"
)

// judge gives the verdict on one trial of a case.
func (r *run) judge(c Case, t *trial) (fuzz.Verdict, string) {
	switch {
	case t.killed && c.Then != "":
		return fuzz.Hung, fmt.Sprintf("still running after %v, though the connection had ended", t.patience.Round(shownTime))
	case t.killed:
		return fuzz.Hung, fmt.Sprintf("still running after %v", t.patience.Round(shownTime))
	case t.crashed():
		return fuzz.Died, t.exit.String()
	case t.fault != nil:
		return fuzz.Garbled, "it sent " + t.fault.Error()
	case !t.played:
		return fuzz.Unknown, "the command does not come that far"
	case t.succeeded():
		return r.judgeSuccess(c, t)
	case c.Want == fuzz.Accept:
		return fuzz.Refused, t.exit.String()
	}
	return fuzz.Pass, t.exit.String()
}

func (r *run) judgeSuccess(c Case, t *trial) (fuzz.Verdict, string) {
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
