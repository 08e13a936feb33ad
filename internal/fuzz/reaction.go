package fuzz

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// reaction is what the wire showed of a server's handling of one case.
type reaction struct {
	took      string // the packet which showed that it acted on the case
	no        denial
	busy      bool // it blamed its load
	malformed bool // it said that a packet is malformed

	fault       Verdict // one that needs no judging, if not ""
	faultDetail string

	misanswer  *misanswer        // the first answer that fitted nothing that was asked
	unanswered []gen.MessageType // the case's questions and submits that had no last answer by the conversation's end
}

// denial is a way in which a server says no.
type denial struct {
	force force
	code  string // equal for two denials of one kind
	text  string // the server's own words
}

// force orders denials. The weaker two are open to a server for valid messages as well.
type force int

const (
	none      force = iota
	byDrop          // it dropped the operation, or reported an error that blames nobody
	byAnswer        // its answer says no
	byProtest       // it blamed the message, or hung up
)

const hungUp = "it hung up"

func (r reaction) isSilent() bool { return r.took == "" && r.no.force == none }

func (r reaction) describe() string {
	if r.fault == Garbled {
		return r.faultDetail
	}
	return cmp.Or(r.no.code+r.no.text, r.took, "nothing came")
}

func (t *talk) denial(how force, code string, text []byte) denial {
	return denial{how, code, message.Quoted(t.run.redact(text))}
}

func (t *talk) deny(how force, code string, text []byte) {
	if how > t.reaction.no.force {
		t.reaction.no = t.denial(how, code, text)
	}
}

// note follows the conversation's state, and records what one arrival says of the current case.
func (t *talk) note(a arrival) {
	p, kind := &a.Packet, a.Header.Type
	switch {
	case message.IsBadInput(a.err):
		t.over, t.reaction.fault, t.reaction.faultDetail = true, Garbled, "it sent a bad packet: "+a.err.Error()
	case a.err != nil, kind == gen.MessageClose:
		t.over = true
		t.deny(byProtest, hungUp, p.Body)
	case kind == gen.MessageError:
		m := gen.MsgError.Read(p.Meta)
		t.over = m.IsFatal && m.ErrorScope != gen.ErrorScopeFrame
		t.noteError(p, m.ErrorCode, t.over)
	case kind == gen.MessageErrorRecoverable:
		t.noteError(p, gen.MsgErrorRecoverable.Read(p.Meta).ErrorCode, false)
	case kind.Info().Output || endsOperation(kind):
		t.noteOutput(p)
	default:
		t.noteAnswer(p)
	}
	if a.err == nil && saysBusy(p) {
		t.reaction.busy = true
	}
}

// saysBusy tells whether a packet refuses something for the lack of room, which other cases may have taken.
func saysBusy(p *wire.Packet) bool {
	isBusy := func(code gen.ErrorCode) bool { return code == gen.ErrorServerBusy || code == gen.ErrorLimitExceeded }
	switch p.Header.Type {
	case gen.MessageError:
		return isBusy(gen.MsgError.Read(p.Meta).ErrorCode)
	case gen.MessageErrorRecoverable:
		return isBusy(gen.MsgErrorRecoverable.Read(p.Meta).ErrorCode)
	case gen.MessageResultDropReason:
		return gen.MsgResultDropReason.Read(p.Meta).DropReasonCode == gen.DropBackpressure
	case gen.MessageSessionOpenAck:
		m := gen.MsgSessionOpenAck.Read(p.Meta)
		return m.SessionStatus == gen.SessionStatusRetryLater || m.SessionErrorCode == gen.SessionErrorLimitReached
	default:
		return false
	}
}

func (t *talk) noteMisanswer(m *misanswer) { t.reaction.misanswer = cmp.Or(t.reaction.misanswer, m) }

func endsOperation(t gen.MessageType) bool {
	_, isTerminal := t.Terminal()
	return isTerminal || t.Info().EndsOperation
}

func (t *talk) noteError(p *wire.Packet, code gen.ErrorCode, fatal bool) {
	refused, _, namesPacket := message.ReadRefusal(p)
	_, isQuestion := answerTo(refused.Type)
	malformed := code == gen.ErrorMalformedHeader || code == gen.ErrorMalformedBody
	// A question also gets this code when the application has no answer to it.
	unknown := namesPacket && code == gen.ErrorUnsupportedCapability && !isQuestion
	t.reaction.malformed = t.reaction.malformed || malformed
	how := byDrop
	if fatal || malformed || unknown {
		how = byProtest
	}
	t.deny(how, fmt.Sprintf("%v %v", p.Header.Type, code), p.Body)
}

func (t *talk) noteOutput(p *wire.Packet) {
	kind, isLive := p.Header.Type, p.Header.FrameID == liveID && t.owed
	if _, isTerminal := kind.Terminal(); isTerminal || kind.Info().Output {
		t.noteMisanswer(t.ledger.settleOutput(p))
	}
	if isLive && endsOperation(kind) {
		t.live, t.owed = false, !kind.Info().Output
	} else if endsOperation(kind) {
		t.unanswered--
	}
	if kind.Info().Output {
		if !isLive && t.current.submits() {
			t.reaction.took = cmp.Or(t.reaction.took, kind.String())
		}
		return
	}
	code, reason := kind.String(), gen.DropNone
	if m, ok := gen.MsgResultDropReason.Match(kind, p.Meta); ok {
		code, reason = fmt.Sprintf("%v %v", kind, m.DropReasonCode), m.DropReasonCode
	}
	callsOff := slices.ContainsFunc(t.current.Packets, func(sent Packet) bool {
		info := sent.raw().Type().Info()
		return info != nil && info.EndsOperation
	})
	saysCalledOff := reason == gen.DropPeerCancelled || reason == gen.DropSuperseded
	switch {
	case t.asking && t.asked == gen.MessageSessionCloseAck: // the close did that
	case isLive && t.denial(byDrop, code, p.Body) == t.run.habits.usualDrop:
	case callsOff && saysCalledOff:
		t.reaction.took = code
	default:
		t.deny(byDrop, code, p.Body)
	}
}

func (t *talk) noteAnswer(p *wire.Packet) {
	kind := p.Header.Type
	why, refused, final := t.follow(p)
	t.noteMisanswer(t.ledger.settleAnswer(p, final))
	isOwn := t.asking && kind == t.asked
	isCases := slices.ContainsFunc(t.current.Packets, func(sent Packet) bool {
		answer, ok := answerTo(sent.raw().Type())
		return ok && answer == kind
	})
	if isOwn && final {
		t.asking = false
	}
	if isCases && !isOwn && final {
		t.unanswered--
	}
	wasAskedFor := isOwn || isCases
	switch {
	case refused && wasAskedFor:
		t.deny(byAnswer, fmt.Sprintf("%v %s", kind, why), p.Body)
	case isCases && !isOwn:
		t.reaction.took = kind.String()
	}
}

// follow takes in an answer, and tells whether it says no and whether it is the last word.
func (t *talk) follow(p *wire.Packet) (why string, refused, final bool) {
	switch kind := p.Header.Type; kind {
	case gen.MessageServerHelloAck:
		m := gen.MsgServerHelloAck.Read(p.Meta)
		t.greeted = m.AuthStatus == 0
		return fmt.Sprintf("auth_status %d", m.AuthStatus), !t.greeted, true
	case gen.MessageSessionOpenAck:
		m := gen.MsgSessionOpenAck.Read(p.Meta)
		granted := m.SessionStatus == gen.SessionStatusOpened || m.SessionStatus == gen.SessionStatusResumed
		if granted {
			// After other cases a session may have ended unseen, and its id be free again.
			isTaken := t.open[m.SessionID] && t.current.Rule == ruleTwoSessions
			if m.SessionID == 0 || isTaken {
				t.noteMisanswer(&misanswer{kind, fmt.Sprintf("%v grants the session id %d, which is not free", kind, m.SessionID), SpecSessionID})
			}
			t.inFlight = min(m.MaxInFlightOperations, m.GrantedOperationCredit)
			t.session, t.open[m.SessionID] = m.SessionID, true
		}
		return m.SessionErrorCode.String(), !granted, true
	case gen.MessageSessionCloseAck:
		status := gen.MsgSessionCloseAck.Read(p.Meta).CloseStatus
		refused = status == gen.CloseStatusRejected
		switch {
		case refused:
		case t.open[p.Header.SessionID]:
			delete(t.open, p.Header.SessionID)
		case t.asking && t.asked == kind && len(t.current.Packets) == 0: // it names the wrong session, which the ledger reports
			delete(t.open, t.session)
		}
		return status.String(), refused, refused || status == gen.CloseStatusClosed
	default:
		m, _ := gen.DecodeMetadata(kind, p.Meta) // checked on arrival
		_, refused = kind.Refusal(m)
		return "that says no", refused, true
	}
}
