package fuzz

import (
	"bytes"
	"slices"

	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

const (
	// HeaderName is the Message of a case that breaks a rule of the header.
	HeaderName = "Header"
	// headerCarrier is the message that such a case is made from. Every server answers it.
	headerCarrier = gen.MessageSessionOpen
)

// suite is the cases of a run, but for the random ones. Most are a message's twin, a plain valid packet, with one edge put in.
type suite struct {
	twins map[gen.MessageType]rawpacket.Packet
	// plain has each twin as a case. They run first, since the others are judged against them.
	plain []Case
	cases []Case

	byName map[string][]Case
	// firsts has the first case of each rule that must be refused, for each session that the rule is broken on.
	firsts []Case
}

// Cases returns the cases of a run, but for the random ones. A run's differ only in their request and session.
func Cases() []Case {
	s := newSuite(sampleConversation())
	return slices.Concat(s.plain, s.cases)
}

// Examples returns the schema's examples of each message that a client may send, with the ids that a case would have.
func Examples() (packets []rawpacket.Packet) {
	own := sampleConversation()
	for _, t := range gen.MessageTypes() {
		if own[t] != nil {
			packets = append(packets, own[t])
		} else if t.Info().FromClient {
			for _, example := range examplesOf[t]() {
				packets = append(packets, bind(example))
			}
		}
	}
	return packets
}

func sampleConversation() map[gen.MessageType]rawpacket.Packet {
	return ownPackets(openFor(gen.ProfileToken, 2), gen.FrameSubmitMetadata{PayloadKindBitmap: gen.PayloadOpaqueBytes}, []byte("hello"))
}

func openFor(profile gen.ProfileID, inFlight uint16) gen.SessionOpenMetadata {
	return gen.SessionOpenMetadata{
		ProfileID: profile, PriorityClass: gen.PriorityBalanced, MaxInFlightOperations: inFlight,
		SchemaID: gen.TokenDeltaSchemaID, SchemaVersion: gen.TokenDeltaSchemaVersion, // servers know it by default, whatever the profile
	}
}

// ownPackets are those of an ordinary conversation, where the schema's examples would not get far.
func ownPackets(open gen.SessionOpenMetadata, submit gen.FrameSubmitMetadata, body []byte) map[gen.MessageType]rawpacket.Packet {
	submit.OperationID = newOperation
	packets := map[gen.MessageType]rawpacket.Packet{}
	add := func(m gen.TypedMetadata, body []byte) {
		packets[m.Type] = bind(rawpacket.New(gen.Header{Type: m.Type}, encoded(m.Metadata), body))
	}
	add(gen.MsgClientHello.With(message.NewHello(nil)), nil)
	add(gen.MsgSessionOpen.With(open), nil)
	add(gen.MsgFrameSubmit.With(submit), body)
	add(gen.MsgSessionClose.With(gen.SessionCloseMetadata{InFlightPolicy: gen.InFlightAbort}), nil)
	return packets
}

// newSuite takes the schema's first example as the twin of every message that own lacks.
func newSuite(own map[gen.MessageType]rawpacket.Packet) *suite {
	s := &suite{twins: map[gen.MessageType]rawpacket.Packet{}, byName: map[string][]Case{}}
	for _, t := range gen.MessageTypes() {
		s.twins[t] = own[t]
		if own[t] == nil {
			s.twins[t] = bind(examplesOf[t]()[0])
		}
		if !t.Info().FromClient {
			s.add(sequence(ruleSender, Refuse, stageFor(t), s.twins[t]))
			continue
		}
		var edges []Case
		if own[t] != nil {
			edges = Edges(own[t])
		} else {
			edges = slices.Clone(exampleCases[t]())
		}
		edges = at(stageFor(t), edges)
		s.plain = append(s.plain, edges[0])
		s.add(edges[1:]...)
		s.add(forSession(edges)...)
	}
	s.add(at(stageFor(headerCarrier), HeaderEdges(s.twins[headerCarrier]))...)
	for _, b := range s.blocks() {
		s.add(b.cases()...)
	}
	s.addSequences()
	s.addWrites()
	return s
}

// forSession repeats the first case of each rule of a control with operation 0, which stands for the whole session
// and which servers handle apart. Not every control has a meaning there, so the valid one need not be taken.
func forSession(edges []Case) (cases []Case) {
	twin := edges[0].Packets[0].raw()
	if twin.Type().Info().Scope != gen.ScopeOperation || twin.Type() == gen.MessageFrameSubmit {
		return nil
	}
	seen := map[string]bool{}
	for _, c := range edges {
		p := Bind(c.Packets[0].raw(), liveSession, 0, 0)
		if seen[c.Rule] || p.Header().FrameID != 0 || operationOf(p) != 0 || bytes.Equal(p, c.Packets[0]) {
			continue
		}
		seen[c.Rule] = true
		c.Edge, c.Packets = describeEdge(twin, p), []Packet{Packet(p)}
		if c.Rule == "" {
			c.Want = Survive
		}
		cases = append(cases, c)
	}
	return cases
}

func at(stage Stage, cases []Case) []Case {
	for i := range cases {
		cases[i].After = stage
	}
	return cases
}

func (s *suite) add(cases ...Case) {
	for _, c := range cases {
		if c.Want == Refuse && !slices.ContainsFunc(s.byName[c.Name()], c.sharesSession) {
			s.firsts = append(s.firsts, c)
		}
		s.cases, s.byName[c.Name()] = append(s.cases, c), append(s.byName[c.Name()], c)
	}
}

// caseOf asks for the verdict that the rules give a bound packet.
func (s *suite) caseOf(p rawpacket.Packet) Case {
	c := sequence(p.Rule(), Refuse, stageFor(p.Type()), p)
	if c.Rule == "" {
		c.Want = wantOfValid(s.twins[p.Type()], p)
	}
	return c
}

// twinOf returns the valid case that c is judged against, if a client may send its message.
func (s *suite) twinOf(c Case) (Case, bool) {
	if layout, _ := c.bodyStruct(); layout != nil {
		whole := s.byName[Case{Message: c.Message, Rule: layout.Name + "." + ruleWhole}.Name()]
		if len(whole) > 0 {
			return whole[0], true
		}
	}
	name := c.Message
	if name == HeaderName {
		name = headerCarrier.String()
	}
	i := slices.IndexFunc(s.plain, func(twin Case) bool { return twin.Message == name })
	if i < 0 {
		return Case{}, false
	}
	return s.plain[i], true
}

// maxSiblings is how many of a rule's other edges a case is compared with.
const maxSiblings = 8

// siblingsOf returns other edges of c's rule, from all over their range. They show whether the server speaks up about that rule.
func (s *suite) siblingsOf(c Case) (siblings []Case) {
	others := slices.DeleteFunc(slices.Clone(s.byName[c.Name()]), func(other Case) bool {
		return other.Edge == c.Edge || other.Want != Refuse || !c.sharesSession(other)
	})
	count := min(len(others), maxSiblings)
	for i := range count {
		siblings = append(siblings, others[i*len(others)/count])
	}
	return siblings
}

// peersOf returns the cases that show whether the server speaks up about c's message, or its struct in a body: one for each other rule of that.
func (s *suite) peersOf(c Case) []Case {
	if c.isSequence() {
		return nil
	}
	layout, _ := c.bodyStruct()
	return s.firstsWhere(func(other Case) bool {
		otherLayout, _ := other.bodyStruct()
		return other.Message == c.Message && other.Rule != c.Rule && otherLayout == layout && !other.isSequence() && c.sharesSession(other)
	})
}

// cousinsOf returns a case of c's rule for each other message of its stage. They show a message that the server does not check at all.
func (s *suite) cousinsOf(c Case) []Case {
	return s.firstsWhere(func(other Case) bool {
		return other.Message != c.Message && other.Rule == c.Rule && other.After == c.After && c.sharesSession(other)
	})
}

func (s *suite) firstsWhere(holds func(Case) bool) (cases []Case) {
	for _, c := range s.firsts {
		if holds(c) {
			cases = append(cases, c)
		}
	}
	return cases
}

// sharesSession matters because many servers hang up on any fault outside a session, and are silent within one.
func (c Case) sharesSession(other Case) bool {
	return rawpacket.Get(c.Packets[0], sessionField) == rawpacket.Get(other.Packets[0], sessionField)
}
