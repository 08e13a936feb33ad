package clientfuzz

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nnrpgo/nnrp-go/internal/fuzz"
	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// The rules of a conversation, which the schema cannot express.
const (
	ruleRefusal      = "refusal"         // the server said no
	ruleNotOffered   = "not_offered"     // a hello's ack chooses from what the hello offered
	ruleMissingBody  = "missing_body"    // an open's ack has the token and the extensions that it announces
	ruleSessionSet   = "session_set"     // a granted session has an id
	ruleWrongAnswer  = "wrong_answer"    // another message stands in for an ack
	ruleOtherFrame   = "other_frame"     // a terminal is for the frame that it names
	ruleOtherSession = "other_session"   // and for the session that it names
	ruleDoubled      = "doubled"         // an operation ends once, and a question is answered once
	ruleLate         = "late"            // nothing of an operation follows its terminal
	ruleSender       = "sender"          // only a client may send the message
	ruleCut          = "cut"             // the connection ends
	ruleSplit        = "split"           // a packet may come in any pieces
	ruleRandom       = "random_sequence" // anything at all
)

// sequenceSpecs leaves out the rules that only the runtime has.
var sequenceSpecs = map[string]string{
	ruleRefusal:      "design/v1-preview1 §15.1 and design/v1-preview3 §7.1B",
	ruleMissingBody:  "design/v1-preview3 §7.1A",
	ruleWrongAnswer:  fuzz.SpecStates,
	ruleOtherFrame:   fuzz.SpecCorrelation,
	ruleOtherSession: fuzz.SpecSessionID,
	ruleSessionSet:   fuzz.SpecSessionID,
	ruleDoubled:      fuzz.SpecTerminals,
	ruleLate:         fuzz.SpecTerminals,
	ruleCut:          fuzz.SpecByteStream,
	ruleSplit:        fuzz.SpecByteStream,
}

// largeText is more than one read of a socket is likely to bring.
var largeText = strings.Repeat("x", 128<<10) + trueText

func (s *suite) addSequences() {
	s.addHandshakes()
	s.addStreams()
	s.addStrangers()
	s.addTerminals()
	s.addCuts(fuzz.Refuse, fuzz.AfterHello, helloAck(s.hello))
	s.addCuts(fuzz.Refuse, fuzz.AfterOpen, openAck(s.open))
	s.addCuts(fuzz.Refuse, fuzz.AfterSubmit, result(trueText))
	s.addCuts(fuzz.Refuse, fuzz.AfterSubmit, partial(1, "a piece"))
	s.addCuts(fuzz.Survive, fuzz.AfterClose, closeAck(gen.CloseStatusClosed))
	for _, t := range gen.MessageTypes() {
		if !t.Info().FromServer {
			s.add(play(ruleSender, fuzz.Survive, fuzz.AfterSubmit, twinOf(t), result(trueText)))
		}
	}
}

// with returns a copy of p in which every field of this name has another value.
func with(p rawpacket.Packet, name string, value uint64) rawpacket.Packet {
	p = slices.Clone(p)
	for _, field := range fieldsOf(p) {
		if field.Name == name {
			rawpacket.Put(p, field, value)
		}
	}
	return p
}

func (s *suite) addHandshakes() {
	hello, open := helloAck(s.hello), openAck(s.open)
	failure := packet(gen.Header{}, gen.MsgError.With(gen.ErrorMetadata{ErrorCode: gen.ErrorServerBusy, IsFatal: true}), nil)
	s.add(
		play(ruleNotOffered, fuzz.Refuse, fuzz.AfterHello, with(hello, "selected_version_major", gen.VersionMajor+1)).at("the next version"),
		play(ruleRefusal, fuzz.Refuse, fuzz.AfterHello, failure).at("of the hello").thenClose(),
		play(ruleRefusal, fuzz.Refuse, fuzz.AfterSubmit, failure).at("of the request").thenClose(),
		play(ruleWrongAnswer, fuzz.Refuse, fuzz.AfterHello, open).thenClose(),
		play(ruleWrongAnswer, fuzz.Refuse, fuzz.AfterOpen, hello).thenClose(),
		play(ruleDoubled, fuzz.Survive, fuzz.AfterHello, hello, hello),
		play(ruleDoubled, fuzz.Survive, fuzz.AfterOpen, open, open),
		play(ruleSessionSet, fuzz.Refuse, fuzz.AfterOpen, with(open, "session_id", 0)),
		play(ruleRefusal, fuzz.Refuse, fuzz.AfterOpen, openRefusal(gen.SessionStatusRejected)).at("rejected, with a text"),
		play(ruleRefusal, fuzz.Refuse, fuzz.AfterOpen, openRefusal(gen.SessionStatusRetryLater)).at("retry_later, with a text"),
		play("", fuzz.Survive, fuzz.AfterClose, closeAck(gen.CloseStatusAcknowledged), closeAck(gen.CloseStatusClosed)).at("acknowledged, then closed"),
	)
	if s.open.RequestedSessionID == 0 {
		s.add(play("", fuzz.Accept, fuzz.AfterOpen, with(open, "session_id", 1<<32-1)).at("the largest session id"))
	}
	if s.open.SessionFlags.Has(gen.SessionAllowResume) {
		ack, token := gen.MsgSessionOpenAck.Read(open.Meta()), []byte("a token to resume with")
		ack.SessionFlagsAck, ack.ResumeWindowMs, ack.ResumeTokenBytes = gen.SessionAckResumeEnabled, 60_000, uint32(len(token))
		s.add(play("", fuzz.Accept, fuzz.AfterOpen, packet(ofSession, gen.MsgSessionOpenAck.With(ack), token)).at("a resume token"))
	}
}

// addStreams adds valid answers of unusual size and timing.
func (s *suite) addStreams() {
	dribbled := func(after fuzz.Stage, packets ...rawpacket.Packet) draft {
		d := play(ruleSplit, fuzz.Accept, after, packets...).at("a byte at a time")
		for offset := 1; offset < d.size(); offset++ {
			d.Splits = append(d.Splits, offset)
		}
		return d
	}
	var stream []rawpacket.Packet
	for sequence := range uint64(50) {
		stream = append(stream, partial(sequence+1, "a piece "))
	}
	s.add(
		dribbled(fuzz.AfterHello, helloAck(s.hello)),
		dribbled(fuzz.AfterOpen, openAck(s.open)),
		dribbled(fuzz.AfterSubmit, result(trueText)),
		dribbled(fuzz.AfterSubmit, partial(1, "é"), result(trueText)),
		play("", fuzz.Accept, fuzz.AfterSubmit, result(largeText)).at("128 KiB"),
		play("", fuzz.Accept, fuzz.AfterSubmit, append(stream, result(trueText))...).at("50 in one write"),
		play("", fuzz.Accept, fuzz.AfterSubmit, partial(1, "\xc3"), partial(2, "\xa9"), result(trueText)).at("half a character in each"),
		play("", fuzz.Refuse, fuzz.AfterSubmit, drop("\xff\x00 is no text")).at("a diagnostic that is not UTF-8"),
		play("", fuzz.Refuse, fuzz.AfterSubmit, partial(1, "a piece"), drop("")).at("and then a drop"),
		play("", fuzz.Survive, fuzz.AfterSubmit, twinOf(gen.MessagePing), twinOf(gen.MessagePing), result(trueText)).at("twice"),
	)
}

// addStrangers adds messages for a request that the client never made. It may fail on them, or pass over them.
func (s *suite) addStrangers() {
	for _, stranger := range []struct{ rule, field string }{{ruleOtherFrame, "frame_id"}, {ruleOtherSession, "session_id"}} {
		for _, id := range []uint64{0, other} {
			theirs := func(p rawpacket.Packet) rawpacket.Packet {
				return with(with(p, stranger.field, id), "operation_id", other)
			}
			where := fmt.Sprintf("%s=%#x", stranger.field, id)
			s.add(
				play(stranger.rule, fuzz.Refuse, fuzz.AfterSubmit, theirs(result(falseText)), drop("")).at(where+", then a drop"),
				play(stranger.rule, fuzz.Survive, fuzz.AfterSubmit, theirs(result(falseText)), result(trueText)).at(where+", then the result"),
				play(stranger.rule, fuzz.Survive, fuzz.AfterSubmit, theirs(drop("")), result(trueText)).at(where),
				play(stranger.rule, fuzz.Survive, fuzz.AfterSubmit, theirs(partial(1, falseText)), result(trueText)).at(where),
			)
		}
	}
}

// addTerminals has the first terminal count. A client that has ended by the second is right, and so is one that objects to it.
func (s *suite) addTerminals() {
	bareDrop := twinOf(gen.MessageResultDrop)
	s.add(play(ruleDoubled, fuzz.Survive, fuzz.AfterSubmit, result(trueText), result(falseText)).at("then another"))
	for _, dropped := range []rawpacket.Packet{bareDrop, drop("")} {
		s.add(
			play(ruleDoubled, fuzz.Survive, fuzz.AfterSubmit, result(trueText), dropped).at("then "+dropped.Type().String()),
			play(ruleDoubled, fuzz.Refuse, fuzz.AfterSubmit, dropped, result(falseText)).at("then a result"),
			play(ruleDoubled, fuzz.Refuse, fuzz.AfterSubmit, dropped, dropped).at("then another"),
		)
	}
	for _, late := range []rawpacket.Packet{result(falseText), bareDrop, drop(""), partial(1, falseText)} {
		s.add(play(ruleLate, fuzz.Survive, fuzz.AfterResult, late))
	}
	s.add(play(ruleCut, fuzz.Survive, fuzz.AfterSubmit, result(trueText)).at("after all of it").thenClose())
}

// addCuts ends the connection on either side of each boundary within an answer.
func (s *suite) addCuts(want fuzz.Want, after fuzz.Stage, p rawpacket.Packet) {
	body := len(p) - len(p.Body())
	places := []int{0, 1, gen.HeaderSize - 1, gen.HeaderSize, gen.HeaderSize + 1, body - 1, body, body + 1, len(p) - 1, len(p)}
	slices.Sort(places)
	for _, sent := range slices.Compact(places) {
		answers := sent == len(p) && p.Type() != gen.MessagePartialResult
		if sent > len(p) || answers {
			continue
		}
		for _, end := range []string{byClose, byReset} {
			d := play(ruleCut, want, after, p).at(fmt.Sprintf("%s after %d of %d bytes", end, sent, len(p)))
			d.End, d.SentBytes = end, sent
			s.add(d)
		}
	}
}
