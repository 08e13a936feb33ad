package fuzz

import (
	"fmt"
	"slices"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// judge gives the verdict on a reaction. Most messages have no answer, so silence is read by comparison:
// with the reaction to the valid twin, and with those to the message's other faults.
func (r *run) judge(c Case, seen reaction) Result {
	result := Result{Case: c, Verdict: seen.fault, Detail: seen.faultDetail}
	switch {
	case seen.fault != "":
	case c.Want == Accept:
		result.Verdict, result.Detail = r.judgeValid(c, seen)
	case c.Want == Refuse:
		result.Verdict, result.Detail = r.judgeBroken(c, seen)
	default:
		result.Verdict, result.Detail = Pass, "the server went on serving"
	}
	return result
}

func (r *run) judgeValid(c Case, seen reaction) (Verdict, string) {
	answer, isQuestion := answerTo(c.Packets[0].raw().Type())
	switch {
	case seen.no.force == byProtest && slices.ContainsFunc(c.Packets, mayEnd):
		if seen.no.code == hungUp {
			return Pass, "it hung up, as it was asked to"
		}
		return Unknown, "it may have ended the conversation as it was asked to, or refused: " + seen.describe()
	case seen.no.force == byProtest:
		return Refused, seen.describe()
	case seen.took != "" || seen.no.force == byAnswer:
		return Pass, "answered with " + seen.describe()
	case seen.no.force == byDrop:
		return Unknown, "turned down, as a valid message may be: " + seen.describe()
	case answer == gen.MessageSessionCloseAck && isQuestion, isQuestion && !c.isSequence() && r.answersTwin(c):
		return Hung, fmt.Sprintf("no %v within %v", answer, r.Wait)
	case isQuestion:
		return Unknown, fmt.Sprintf("no %v came", answer)
	case r.speaksUp(c, seen):
		return Pass, "no complaint, from a server that reports this message's faults"
	}
	return Unknown, silentServer
}

const silentServer = "no reaction, from a server that does not report such faults"

func (r *run) judgeBroken(c Case, seen reaction) (Verdict, string) {
	breaksOneMessage := c.Message != headerName && !c.isSequence()
	switch {
	case seen.took != "":
		return Accepted, "answered with " + seen.took
	case r.standsOut(c, seen):
		return Pass, seen.describe()
	case seen.isSilent() && r.answersTwin(c) && breaksOneMessage && r.speaksUp(c, seen):
		return Hung, "neither answered nor refused, by a server that reports the like faults"
	case seen.isSilent() && r.answersTwin(c):
		return Pass, "never answered, though the valid message is"
	case r.speaksUp(c, seen):
		return Accepted, "treated as a valid message, by a server that reports the like faults: " + seen.describe()
	case seen.isSilent():
		return Unknown, silentServer
	}
	return Unknown, "the valid message gets the same: " + seen.describe()
}

// twinReaction is silence for a case that has no twin.
func (r *run) twinReaction(c Case) reaction {
	if twin, ok := r.suite.twinOf(c); ok {
		return r.remembered(twin)
	}
	return reaction{}
}

// standsOut tells whether the server said no to a case in a way that it does not to the twin.
func (r *run) standsOut(c Case, seen reaction) bool {
	return seen.no.force != none && seen.no.code != r.twinReaction(c).no.code
}

// answersTwin leaves out the reaction to a control, which may lose a race with its operation's end.
func (r *run) answersTwin(c Case) bool {
	twin, ok := r.suite.twinOf(c)
	if !ok || twin.After == AfterSubmit {
		return false
	}
	seen := r.remembered(twin)
	return seen.took != "" || seen.no.force == byAnswer || seen.no.force == byDrop
}

// speaksUp tells whether the server refuses at least half of the like faults, in a way that differs from seen.
func (r *run) speaksUp(c Case, seen reaction) bool {
	peers, spoken := r.suite.peersOf(c), 0
	for i, peer := range peers {
		if 2*spoken >= len(peers) || 2*(spoken+len(peers)-i) < len(peers) {
			break
		}
		if other := r.remembered(peer); r.standsOut(peer, other) && other.no.code != seen.no.code {
			spoken++
		}
	}
	return spoken > 0 && 2*spoken >= len(peers)
}
