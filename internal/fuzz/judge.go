package fuzz

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// judge gives the verdict on a reaction. Most messages have no answer, so silence is read by comparison:
// with the reaction to the valid twin, and with those to the message's other faults.
func (r *run) judge(c Case, seen reaction) Result {
	result := Result{Case: c, Verdict: seen.fault, Detail: seen.faultDetail}
	switch {
	case seen.misanswer != nil && r.isNews(c, seen.misanswer) && seen.fault != Died:
		result.Verdict, result.Detail, result.Source = Garbled, seen.misanswer.what, Source(seen.misanswer.spec)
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

// isNews has a misanswer that every conversation gets reported once, for the message that it answers.
func (r *run) isNews(c Case, m *misanswer) bool {
	isUsual := r.habits.misanswer != nil && r.habits.misanswer.kind == m.kind
	return !isUsual || r.replaying || r.isTwin(c) && m.answers(c.Packets[0].raw().Type())
}

func (r *run) judgeValid(c Case, seen reaction) (Verdict, string) {
	answer, isQuestion := answerTo(c.Packets[0].raw().Type())
	isBlamed := seen.no.force == byProtest || r.soundsBroken(c, seen.no)
	owed := slices.IndexFunc(seen.unanswered, func(question gen.MessageType) bool { return r.owesAnswer(c, question) })
	switch {
	case seen.no.force == byProtest && slices.ContainsFunc(c.Packets, mayEnd) && !seen.malformed:
		if seen.no.code == hungUp {
			return Pass, "it hung up, as it was asked to"
		}
		return Unknown, "it may have ended the conversation as it was asked to, or refused: " + seen.describe()
	case isBlamed && r.mayRefuseBody(c):
		return Unknown, "refused, by a server that compares a submit's metadata with its body"
	case isBlamed:
		return Refused, seen.describe()
	case seen.no.force == byAnswer:
		return Pass, "answered with " + seen.describe()
	case owed >= 0 && seen.no.force == none && seen.unanswered[owed] == gen.MessageFrameSubmit:
		return Hung, fmt.Sprintf("the operation had no terminal within %v, nor once it was cancelled; a slow model needs a longer --wait", r.Wait)
	case owed >= 0 && seen.no.force == none:
		answer, _ = answerTo(seen.unanswered[owed])
		return Hung, fmt.Sprintf("no %v within %v", answer, r.Wait)
	case seen.took != "":
		return Pass, "answered with " + seen.describe()
	case seen.no.force == byDrop:
		return Unknown, "turned down, as a valid message may be: " + seen.describe()
	case isQuestion:
		return Unknown, fmt.Sprintf("no %v came", answer)
	case r.speaksUp(r.suite.peersOf(c), seen):
		return Pass, "no complaint, from a server that reports this message's faults"
	}
	return Unknown, silentServer
}

// minWording is how many bytes a server's refusals must start with in common, to count as its words for a broken packet.
const minWording = 16

// soundsBroken tells whether the server turned a valid packet down as it does broken ones of that message: with the
// same code, and a text that starts as all of theirs do. A drop or a "no" is otherwise its right.
func (r *run) soundsBroken(c Case, no denial) bool {
	if len(no.text) < minWording {
		return false
	}
	var texts []string
	for _, peer := range r.suite.peersOf(Case{Message: c.Message, Packets: c.Packets[len(c.Packets)-1:]}) {
		for _, broken := range append(r.suite.siblingsOf(peer), peer) {
			if other := r.remembered(broken).no; other.code == no.code {
				texts = append(texts, other.text)
			}
		}
	}
	// One that drops every operation in the very same words has not told the two apart.
	saysTheSame := no == r.habits.usualDrop && !slices.ContainsFunc(texts, func(text string) bool { return text != no.text })
	if len(texts) == 0 || saysTheSame {
		return false
	}
	wording := texts[0]
	for _, text := range texts {
		for !strings.HasPrefix(text, wording) {
			wording = wording[:len(wording)-1]
		}
	}
	return len(wording) >= minWording && strings.HasPrefix(no.text, wording)
}

// owesAnswer tells whether silence about one of a case's packets is a fault. A server need not know every question,
// so most are owed an answer only if the twin gets one.
func (r *run) owesAnswer(c Case, question gen.MessageType) bool {
	_, isQuestion := answerTo(question)
	switch {
	case !isQuestion || c.Want != Accept || c.Rule == ruleOnConnection:
		return false
	case r.isTwin(c):
		return question == gen.MessageFrameSubmit || question == gen.MessageSessionClose
	case question == gen.MessageFrameSubmit:
		return r.habits.endsWork && !r.mayRefuseBody(c)
	}
	return r.answersTwin(Case{Message: question.String()})
}

// mayRefuseBody tells whether a submit's metadata and body may disagree, and the server is one that minds.
func (r *run) mayRefuseBody(c Case) bool {
	isRefused := func(contradiction Case) bool { return r.remembered(contradiction).took == "" }
	return r.suite.misdescribesBody(c) && slices.ContainsFunc(r.suite.contradictions(), isRefused)
}

const silentServer = "no reaction, from a server that does not report such faults"

func (r *run) judgeBroken(c Case, seen reaction) (Verdict, string) {
	inBody, _ := c.bodyStruct()
	breaksOneMessage := c.Message != HeaderName && !c.isSequence()
	getsTwinsAnswer := seen.no.force != byProtest && seen.no == r.twinReaction(c).no
	reportsThisRule := func() bool { return r.speaksUp(r.suite.siblingsOf(c), seen) }
	reportsTheLike := func() bool {
		return reportsThisRule() || r.speaksUp(r.suite.peersOf(c), seen) || r.speaksUp(r.suite.cousinsOf(c), seen)
	}
	switch {
	case seen.took != "" && inBody == nil:
		return Accepted, "answered with " + seen.took
	case seen.took != "" && seen.no.force == none && reportsTheLike():
		return Accepted, "answered with " + seen.took + ", by a server that refuses the like faults in a body"
	case seen.took != "" && seen.no.force == none:
		return Pass, "answered, by a server that does not check this part of a body, as none need"
	case r.standsOut(c, seen):
		return Pass, seen.describe()
	case seen.isSilent() && r.answersTwin(c) && (reportsThisRule() || breaksOneMessage && reportsTheLike()):
		return Hung, "neither answered nor refused, by a server that reports the like faults"
	case seen.isSilent() && r.answersTwin(c):
		return Pass, "never answered, though the valid message is"
	case (seen.isSilent() || getsTwinsAnswer) && reportsTheLike():
		return Accepted, "treated as a valid message, by a server that reports the like faults: " + seen.describe()
	case seen.isSilent():
		return Unknown, silentServer
	}
	return Unknown, "the valid message gets the same: " + seen.describe()
}

func (r *run) isTwin(c Case) bool {
	twin, ok := r.suite.twinOf(c)
	return ok && c.Rule == "" && twin.Key() == c.Key()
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

// speaksUp tells whether the server refuses at least half of some broken cases, in a way that differs from seen.
func (r *run) speaksUp(peers []Case, seen reaction) bool {
	// A message that fails when it is valid shows nothing, and may hang again.
	peers = slices.DeleteFunc(peers, func(peer Case) bool { return r.twinReaction(peer).fault != "" })
	spoken := 0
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
