package fuzz

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/leanovate/gopter"

	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/gen/gentest"
)

const (
	// headerName is the Message of a case that breaks a rule of the header.
	headerName = "Header"
	// headerCarrier is the message that such a case is made from. Every server answers it.
	headerCarrier = gen.MessageSessionOpen
)

// suite is the cases that cover each rule once. One that breaks a rule is its message's twin, a plain
// valid packet, changed as little as will break the rule.
type suite struct {
	twins map[gen.MessageType]rawpacket.Packet
	cases []Case
}

// Cases returns the cases that cover each rule once. A run's differ only in their request and session.
func Cases() []Case {
	return newSuite(ownPackets(openFor(gen.ProfileToken, 2), gen.FrameSubmitMetadata{PayloadKindBitmap: gen.PayloadOpaqueBytes}, []byte("hello"))).cases
}

func openFor(profile gen.ProfileID, inFlight uint16) gen.SessionOpenMetadata {
	return gen.SessionOpenMetadata{
		ProfileID: profile, PriorityClass: gen.PriorityBalanced, MaxInFlightOperations: inFlight,
		SchemaID: gen.TokenDeltaSchemaID, SchemaVersion: gen.TokenDeltaSchemaVersion, // servers know it by default, whatever the profile
	}
}

// ownPackets are those of an ordinary conversation, where the schema's examples would not get far.
func ownPackets(open gen.SessionOpenMetadata, submit gen.FrameSubmitMetadata, body []byte) map[gen.MessageType]rawpacket.Packet {
	submit.OperationID = newID
	packets := map[gen.MessageType]rawpacket.Packet{}
	add := func(m gen.TypedMetadata, body []byte) {
		meta, err := m.Metadata.AppendBinary(nil)
		if err != nil {
			panic(fmt.Errorf("the fuzzer's own %v: %w", m.Type, err))
		}
		packets[m.Type] = bind(rawpacket.New(gen.Header{Type: m.Type}, meta, body))
	}
	add(gen.MsgClientHello.With(message.NewHello(nil)), nil)
	add(gen.MsgSessionOpen.With(open), nil)
	add(gen.MsgFrameSubmit.With(submit), body)
	add(gen.MsgSessionClose.With(gen.SessionCloseMetadata{InFlightPolicy: gen.InFlightAbort}), nil)
	return packets
}

// newSuite adds a twin for every message that own lacks.
func newSuite(own map[gen.MessageType]rawpacket.Packet) *suite {
	s := &suite{twins: own}
	for _, t := range gen.MessageTypes() {
		s.addMessage(t)
	}
	for _, seed := range gentest.Seeds(rawpacket.HeaderLayout) {
		if seed.Rule != "" && len(seed.Data) == gen.HeaderSize {
			s.add(s.headerCase(seed.Data))
		}
	}
	s.addSequences()
	return s
}

func (s *suite) addMessage(t gen.MessageType) {
	var valid, broken []rawpacket.Packet
	parameters := gopter.DefaultGenParameters().CloneWithSeed(1)
	for _, seed := range gentest.PacketSeeds(t) {
		p := rawpacket.Packet(seed.Data)
		if seed.Rule == "" && t.Info().Tail == gen.TailFree {
			p = p.With(p.Meta(), nil) // random bytes would contradict what the metadata says of the body
		}
		if p.Rule() == "" {
			valid = append(valid, bind(p))
		} else {
			broken = append(broken, breakingOneRule(bind(p), parameters))
		}
	}
	if s.twins[t] != nil {
		valid = []rawpacket.Packet{s.twins[t]}
	}
	s.twins[t] = valid[0]
	if !t.Info().FromClient {
		s.add(sequence(ruleSender, Refuse, stageFor(t), valid[0]))
		return
	}
	for _, p := range valid {
		s.cases = append(s.cases, caseOf(p))
	}
	if t.Info().Capabilities {
		cutEntry, length := []byte{1}, inMetadata(rawpacket.Field(t.Info().Metadata, t.Info().Metadata.Tail[0]))
		s.add(caseOf(with(valid[0].With(valid[0].Meta(), cutEntry), length, uint64(len(cutEntry)))))
		s.add(caseOf(with(valid[0], length, uint64(len(valid[0].Body())+1)))) // a wrong length by a stray byte would break the list too
	}
	for i, p := range broken {
		broken[i] = bind(towards(valid[0], p, func(rawpacket.Packet) bool { return true }))
	}
	slices.SortStableFunc(broken, func(a, b rawpacket.Packet) int {
		return cmp.Or(len(rulesBrokenBy(a))-len(rulesBrokenBy(b)), distance(valid[0], a)-distance(valid[0], b))
	})
	for _, p := range broken {
		s.add(caseOf(p))
	}
}

// breakingOneRule replaces a packet that also breaks a second rule, which would hide a missing check
// of the first. It gives up where the one seems to imply the other.
func breakingOneRule(p rawpacket.Packet, parameters *gopter.GenParameters) rawpacket.Packet {
	const maxDraws = 100
	for i := 0; i < maxDraws && len(rulesBrokenBy(p)) > 1; i++ {
		p = bind(drawPacket(gentest.BadPackets(p.Type(), p.Rule()), parameters))
	}
	return p
}

// rulesBrokenBy lists the rules of its message that a packet breaks, of those in the schema.
func rulesBrokenBy(p rawpacket.Packet) []string {
	return gentest.RulesBrokenBy(gentest.Packet{Data: p, Header: p.Header(), Meta: p.Meta(), Body: p.Body()})
}

// add keeps the first case of each name.
func (s *suite) add(c Case) {
	if !slices.ContainsFunc(s.cases, func(other Case) bool { return other.Message == c.Message && other.Rule == c.Rule }) {
		s.cases = append(s.cases, c)
	}
}

// caseOf asks for the verdict that the rules give a bound packet.
func caseOf(p rawpacket.Packet) Case {
	c := sequence(p.Rule(), Refuse, stageFor(p.Type()), p)
	if c.Rule == "" {
		c.Want = Accept
	}
	return c
}

func (s *suite) headerCase(header []byte) Case {
	carrier := s.twins[headerCarrier]
	p := towards(carrier, rawpacket.Packet(header).With(carrier.Meta(), carrier.Body()), func(rawpacket.Packet) bool { return true })
	return Case{Message: headerName, Rule: p.Rule(), Want: Refuse, After: stageFor(headerCarrier), Packets: []Packet{Packet(p)}}
}

// twinOf returns the valid case that c is judged against, if a client may send its message.
func (s *suite) twinOf(c Case) (Case, bool) {
	t := headerCarrier
	if c.Message != headerName {
		if err := t.UnmarshalText([]byte(c.Message)); err != nil {
			return Case{}, false
		}
	}
	if t.Info() == nil || !t.Info().FromClient {
		return Case{}, false
	}
	return caseOf(s.twins[t]), true
}

// peersOf returns the cases that show whether the server speaks up about faults like c's: the other
// rules of its message or, failing those, its own rule in the other messages of its stage.
func (s *suite) peersOf(c Case) []Case {
	among := func(alike func(Case) bool) []Case {
		return slices.DeleteFunc(slices.Clone(s.cases), func(other Case) bool {
			isSame := other.Message == c.Message && other.Rule == c.Rule
			return other.Want != Refuse || isSame || !alike(other)
		})
	}
	if !c.isSequence() {
		if peers := among(func(other Case) bool { return other.Message == c.Message && !other.isSequence() }); len(peers) > 0 {
			return peers
		}
	}
	// Many servers hang up on any fault outside a session, and are silent within one.
	return among(func(other Case) bool {
		return other.Rule == c.Rule && other.After == c.After
	})
}
