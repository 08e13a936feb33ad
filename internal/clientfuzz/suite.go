package clientfuzz

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/nnrpgo/nnrp-go/internal/fuzz"
	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/gen/gentest"
)

// suite is the cases for a client that sends this hello and this open. Each of a message's cases is its
// twin, a plain valid packet, moved to one of the schema's edges. sequences.go has what the schema cannot say.
type suite struct {
	hello gen.ClientHelloMetadata
	open  gen.SessionOpenMetadata
	cases []fuzz.Case
}

// Cases returns the cases of a run. They differ a little with what the client asks for.
func Cases() []fuzz.Case {
	return newSuite(message.NewHello(nil), gen.SessionOpenMetadata{ProfileID: gen.ProfileToken, SessionFlags: gen.SessionAllowResume}).cases
}

func newSuite(hello gen.ClientHelloMetadata, open gen.SessionOpenMetadata) *suite {
	s := &suite{hello: hello, open: open}
	s.addEdges(helloAck(hello), s.helloCase)
	s.addEdges(openAck(open), openCase)
	s.addEdges(result(trueText), resultCase)
	s.addEdges(closeAck(gen.CloseStatusClosed), closeCase)
	s.addHeaders()
	s.addSequences()
	for _, t := range asideTypes() {
		_, isTerminal := t.Terminal()
		if isTerminal {
			s.addEdges(twinOf(t), dropCase)
		} else {
			s.addEdges(twinOf(t), asideCase)
		}
	}
	return s
}

// asideTypes are the messages that a server may send, but for the answers of an honest conversation.
func asideTypes() []gen.MessageType {
	answers := []gen.MessageType{gen.MessageServerHelloAck, gen.MessageSessionOpenAck, gen.MessageResultPush, gen.MessageSessionCloseAck}
	return slices.DeleteFunc(gen.MessageTypes(), func(t gen.MessageType) bool { return !t.Info().FromServer || slices.Contains(answers, t) })
}

// twinOf is the schema's example of a message, addressed to the client's request.
func twinOf(t gen.MessageType) rawpacket.Packet {
	p := rawpacket.Packet(gentest.PacketSeeds(t)[0].Data)
	size := len(p.Body())
	if t.Info().Tail == gen.TailFree {
		size = 0 // the example's is random
	}
	return addressed(p.With(p.Meta(), bytes.Repeat([]byte("x"), size)))
}

func addressed(p rawpacket.Packet) rawpacket.Packet {
	if p.Type().Info().ForConnection {
		return fuzz.Bind(p, 0, 0, 0)
	}
	return fuzz.Bind(p, own, own, own)
}

func (s *suite) add(drafts ...draft) {
	for _, d := range drafts {
		s.cases = append(s.cases, fuzz.Case(d))
	}
}

// addEdges adds the twin and its edges, as stage plays them. That may leave out one that would show nothing.
func (s *suite) addEdges(twin rawpacket.Packet, stage func(draft) (d draft, keep bool)) {
	for _, c := range worthTrying(fuzz.Edges(twin)) {
		c.Client = true
		if d, keep := stage(draft(c).onFrameOf(twin)); keep {
			s.add(d)
		}
	}
}

// onFrameOf gives a broken edge that names no operation its twin's frame, or the client could take it for nobody's.
func (d draft) onFrameOf(twin rawpacket.Packet) draft {
	p := with(firstPacket(fuzz.Case(d)), "frame_id", uint64(twin.Header().FrameID))
	if d.Rule != "" && p.Rule() == d.Rule {
		d.Packets, d.Edge = []fuzz.Packet{fuzz.Packet(p)}, strings.TrimPrefix(d.Edge, "frame_id=0 ")
	}
	return d
}

// worthTrying keeps a run short, since each case starts a process. Of the values of a field that has no invalid
// one, it keeps only the largest.
func worthTrying(edges []fuzz.Case) (kept []fuzz.Case) {
	soleField := func(c fuzz.Case) string {
		if field, _, _ := strings.Cut(c.Edge, "="); !strings.Contains(c.Edge, " ") {
			return field
		}
		return ""
	}
	isChecked, largest := map[string]bool{"": true}, map[string]string{}
	for _, c := range edges {
		field := soleField(c)
		isChecked[field] = isChecked[field] || c.Rule != ""
		if numberIn(c.Edge) >= numberIn(largest[field]) {
			largest[field] = c.Edge
		}
	}
	return slices.DeleteFunc(edges, func(c fuzz.Case) bool { return !isChecked[soleField(c)] && c.Edge != largest[soleField(c)] })
}

// numberIn returns the value in an edge such as "queue_ms=0xffff", or 0.
func numberIn(edge string) uint64 {
	_, digits, _ := strings.Cut(edge, "=")
	n, _ := strconv.ParseUint(digits, 0, 64)
	return n
}

// moves tells whether an edge moves a field that has one of these words in its name.
func (d draft) moves(words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(d.Edge, word) })
}

// answering puts an edge at its stage. A client may decline a valid one that changes the terms: the fields with one of these words in their names.
func (d draft) answering(after fuzz.Stage, terms ...string) draft {
	d.After = after
	if d.Want == fuzz.Accept && d.moves(terms...) {
		d.Want = fuzz.Survive
	}
	return d
}

func (s *suite) helloCase(d draft) (draft, bool) {
	d = d.answering(fuzz.AfterHello, "bitmap", "bytes", "session_id", "retry_after", "lane", "cache", "policy")
	if d.Rule != "" {
		return d, true
	}
	err := message.CheckHelloAck(s.hello, gen.MsgServerHelloAck.Read(firstPacket(fuzz.Case(d)).Meta()))
	switch {
	case errors.Is(err, wire.ErrProtocol):
		d.Rule, d.Want = ruleNotOffered, fuzz.Refuse
	case err != nil:
		d.Rule, d.Want = ruleRefusal, fuzz.Refuse
	}
	return d, true
}

func openCase(d draft) (draft, bool) {
	d = d.answering(fuzz.AfterOpen, "profile", "schema", "error_code", "flags", "session_status")
	if d.Rule != "" {
		return d, true
	}
	ack := gen.MsgSessionOpenAck.Read(firstPacket(fuzz.Case(d)).Meta())
	switch {
	case ack.SessionStatus == gen.SessionStatusRejected || ack.SessionStatus == gen.SessionStatusRetryLater:
		d.Rule, d.Want = ruleRefusal, fuzz.Refuse
	case ack.ResumeTokenBytes != 0 || ack.SessionExtensionBytes != 0:
		d.Rule, d.Want = ruleMissingBody, fuzz.Refuse
	}
	// Another session id belongs in the header too, and has cases of its own.
	return d, !d.moves("session_id")
}

// resultCase leaves a client free to refuse a result whose metadata no longer describes its body.
func resultCase(d draft) (draft, bool) {
	return d.answering(fuzz.AfterSubmit, "tile", "section", "payload", "profile"), true
}

// closeCase asks only that the client end in order, since it has its result by then.
func closeCase(d draft) (draft, bool) {
	d.After, d.Want = fuzz.AfterClose, fuzz.Survive
	return d.thenClose(), true
}

// dropCase leaves out a valid drop of another operation, which would leave the client waiting.
func dropCase(d draft) (draft, bool) {
	d.After, d.Want = fuzz.AfterSubmit, fuzz.Refuse
	return d, d.Rule != "" || !d.moves("operation_id")
}

// harmless are the messages that end nothing and ask for nothing, so that no valid one is a reason to fail.
var harmless = []gen.MessageType{
	gen.MessagePartialResult, gen.MessageProgress, gen.MessageResultHint, gen.MessageFlowUpdate, gen.MessageBackpressure,
	gen.MessageCreditUpdate, gen.MessageTraceContext, gen.MessageRouteHint, gen.MessageExecutionHint,
}

// asideCase sends a message ahead of the result.
func asideCase(d draft) (draft, bool) {
	d = d.answering(fuzz.AfterSubmit, "operation_id", "scope_id", "object")
	if d.Want == fuzz.Accept && !slices.Contains(harmless, firstPacket(fuzz.Case(d)).Type()) {
		d.Want = fuzz.Survive
	}
	return d.then(result(trueText)), true
}

// addHeaders changes the header of a result. Its ids have cases of their own.
func (s *suite) addHeaders() {
	twin := result(trueText)
	for _, c := range fuzz.HeaderEdges(twin) {
		c.Client, c.After = true, fuzz.AfterSubmit
		s.add(draft(c).then(drop(""))) // for a client that skips what it cannot read
	}
	changed := func(want fuzz.Want, field string, value uint64) draft {
		p := with(twin, field, value)
		d := play(p.Rule(), want, fuzz.AfterSubmit, p).at(fmt.Sprintf("%s=%#x", field, value))
		d.Message = fuzz.HeaderName
		return d
	}
	for rest := uint64(gen.NamedBits[gen.HeaderFlags]()); rest != 0; rest &= rest - 1 {
		s.add(changed(fuzz.Accept, "flags", rest&-rest))
	}
	s.add(changed(fuzz.Accept, "trace_id", math.MaxUint64), changed(fuzz.Accept, "route_id", math.MaxUint16), changed(fuzz.Survive, "view_id", math.MaxUint16))
	for _, length := range []uint64{gen.MaxPacketSize, math.MaxInt32 + 1, math.MaxUint32} {
		// The client may wait for the rest.
		s.add(changed(fuzz.Refuse, "meta_len", length).thenClose(), changed(fuzz.Refuse, "body_len", length).thenClose())
	}
}
