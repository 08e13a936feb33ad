package fuzz

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/gen/gentest"
)

// Package gentest finds the edges of the schema. This file picks those that are worth a conversation each,
// and moves them onto the packets of a real one.

const (
	// longBody is the most that an edge's body has, but for one edge of each message.
	longBody = 4096
	// mostMoved is how many fields set an edge apart from an example: two, and one that breaks a rule. One with more was drawn at random.
	mostMoved = 3
	// keptPerSet is how many edges are kept of those that move the same several fields with the same verdict.
	keptPerSet = 2
)

// The ids of the schema's rules about lengths.
const (
	ruleSize       = "size"
	ruleTailLength = "tail_length"
)

// sieve keeps every edge of a single field. Of those that move several, of which a rule with ten terms has thousands,
// it keeps a few for each set of fields, and any that gives a field's value a verdict that it has not had yet.
type sieve struct {
	fields   []gen.LayoutField
	examples [][]byte
	seen     map[string]int // how many edges have had each set of fields, and each value, with each verdict
}

func newSieve(fields []gen.LayoutField, examples [][]byte) *sieve {
	return &sieve{fields, examples, map[string]int{}}
}

// moved returns the fields in which data differs from the nearest example.
func (s *sieve) moved(data []byte) []gen.LayoutField {
	nearest := s.fields
	for _, example := range s.examples {
		if moved := differing(s.fields, example, data); len(moved) < len(nearest) {
			nearest = moved
		}
	}
	return nearest
}

func (s *sieve) keeps(data []byte, rule string) bool {
	moved := s.moved(data)
	switch {
	case rule == ruleSize || rule == ruleTailLength:
		return true
	case len(moved) > mostMoved:
		return false
	}
	set := fmt.Sprint(rule, moved)
	s.seen[set]++
	keeps := len(moved) <= 1 || s.seen[set] <= keptPerSet
	for _, field := range moved {
		value := fmt.Sprintf("%s %s=%x", rule, field.Name, rawpacket.Bytes(data, field))
		s.seen[value]++
		keeps = keeps || s.seen[value] == 1
	}
	return keeps
}

// differing returns the fields that a and b both have, with different values.
func differing(fields []gen.LayoutField, a, b []byte) (moved []gen.LayoutField) {
	for _, field := range fields {
		bothHaveIt := field.Offset+field.Width <= min(len(a), len(b))
		if bothHaveIt && !bytes.Equal(rawpacket.Bytes(a, field), rawpacket.Bytes(b, field)) {
			moved = append(moved, field)
		}
	}
	return moved
}

func slotsOf(layout *gen.Layout) []gen.LayoutField {
	if layout == nil {
		return nil
	}
	return slices.Concat(layout.Fields, layout.Fixed)
}

// headerSlots are those of the header, but for the two lengths, which follow from the rest.
var headerSlots = slices.DeleteFunc(slotsOf(rawpacket.HeaderLayout), func(f gen.LayoutField) bool { return f == metaLenField || f == bodyLenField })

// packetSlots are the slots of the header and then of the metadata, with offsets from the packet's start.
func packetSlots(t gen.MessageType) []gen.LayoutField {
	slots := slices.Clone(headerSlots)
	for _, field := range slotsOf(t.Info().Metadata) {
		slots = append(slots, inMetadata(field))
	}
	return slots
}

func isTailLength(t gen.MessageType, field gen.LayoutField) bool {
	return t.Info().Tail == gen.TailDeclared && field.Offset >= gen.HeaderSize && slices.Contains(t.Info().Metadata.Tail, field.Name)
}

// head is a packet without its body.
func head(p rawpacket.Packet) []byte { return p[:gen.HeaderSize+len(p.Meta())] }

// rulesBrokenBy lists the rules of its message that a packet breaks, of those in the schema.
func rulesBrokenBy(p rawpacket.Packet) []string {
	return gentest.RulesBrokenBy(gentest.Packet{Data: p, Header: p.Header(), Meta: p.Meta(), Body: p.Body()})
}

// messageEdges is what the schema gives for one message.
type messageEdges struct {
	examples []rawpacket.Packet
	edges    []rawpacket.Packet // none breaks a second rule, which would hide a missing check of the first
	sieve    *sieve
	// readsSession tells that a rule asks whether the header names a session, so that an edge's 0 there must stay.
	readsSession bool
}

// oncePerType puts off the work for a message until it is first asked for.
func oncePerType[T any](find func(gen.MessageType) T) map[gen.MessageType]func() T {
	byType := map[gen.MessageType]func() T{}
	for _, t := range gen.MessageTypes() {
		byType[t] = sync.OnceValue(func() T { return find(t) })
	}
	return byType
}

var (
	examplesOf = oncePerType(findExamples)
	edgesOf    = oncePerType(findEdges)
)

// exampleCases are the [Edges] around each message's first example, which is the twin in every run.
var exampleCases = oncePerType(func(t gen.MessageType) []Case { return Edges(bind(examplesOf[t]()[0])) })

// findExamples returns the schema's examples of a message. A free body is left empty, since random bytes would contradict the metadata.
func findExamples(t gen.MessageType) (examples []rawpacket.Packet) {
	for _, seed := range gentest.PacketSeeds(t) {
		if seed.Rule != "" {
			break // the examples come first
		}
		p := rawpacket.Packet(seed.Data)
		if t.Info().Tail == gen.TailFree {
			p = p.With(p.Meta(), nil)
		}
		examples = append(examples, p)
	}
	return examples
}

func findEdges(t gen.MessageType) *messageEdges {
	m := &messageEdges{examples: examplesOf[t](), sieve: newSieve(packetSlots(t), nil)}
	for _, example := range m.examples {
		m.sieve.examples = append(m.sieve.examples, example)
		m.readsSession = m.readsSession || with(example, sessionField, 0).Rule() != with(example, sessionField, 1).Rule()
	}
	hasLong := false
	for edge := range gentest.PacketEdges(t) {
		isLong := len(edge.Body) > longBody
		if isLong && (hasLong || edge.Rule == "") {
			continue
		}
		if len(gentest.RulesBrokenBy(edge)) <= 1 && m.sieve.keeps(head(edge.Data), edge.Rule) {
			m.edges, hasLong = append(m.edges, edge.Data), hasLong || isLong
		}
	}
	if t.Info().Capabilities {
		m.edges = append(m.edges, capabilityEdges(m.examples[0])...)
	}
	return m
}

// capabilityEdges has good and bad lists of tokens, whose rules the schema leaves to hand-written code.
func capabilityEdges(example rawpacket.Packet) (edges []rawpacket.Packet) {
	tokens := slices.Sorted(slices.Values(gen.CapabilityTokens()))
	first, _ := message.EncodeCapabilities(tokens[0]) // they are registered
	second, _ := message.EncodeCapabilities(tokens[1])
	both := slices.Concat(first, second)
	add := func(count int, entries ...[]byte) {
		edges = append(edges, withCapabilities(example, count, slices.Concat(entries...)))
	}
	for count := range 4 {
		add(count, both)
	}
	add(2, second, first)
	add(2, first, first)
	add(2, []byte{0, 0}, first)
	add(2, both, []byte{0})
	add(1, bytes.ToUpper(first))
	for _, size := range []int{1, len(first) + 1, len(first) + 2, len(both) - 1} {
		add(2, both[:size])
	}
	return edges
}

func withCapabilities(p rawpacket.Packet, count int, entries []byte) rawpacket.Packet {
	layout := p.Type().Info().Metadata
	p = with(p.With(p.Meta(), entries), inMetadata(rawpacket.Field(layout, layout.Tail[0])), uint64(len(entries)))
	return with(p, inMetadata(rawpacket.Field(layout, "capability_count")), uint64(count))
}

// Edges returns a case for each edge of a message, valid or broken, in either direction. The twin is a valid packet of that
// message, and comes first. Each edge has the twin's ids, and its other values as far as the edge does not set them.
// The cases have no stage.
func Edges(twin rawpacket.Packet) []Case {
	m := edgesOf[twin.Type()]()
	packets := []rawpacket.Packet{twin}
	for _, edge := range slices.Concat(m.examples, m.edges) {
		packets = append(packets, m.onto(twin, edge))
	}
	// Where the twin has a value of its own, no edge is left with the example's.
	for _, field := range differing(m.sieve.fields, m.examples[0], twin) {
		if p := copyField(twin, m.examples[0], field); field.Offset >= gen.HeaderSize && p.Rule() == "" {
			packets = append(packets, m.withIDsOf(twin, p))
		}
	}
	return casesAround(twin, twin.Type().String(), packets)
}

// HeaderEdges is [Edges] for the rules of the header, which it breaks in a valid packet.
func HeaderEdges(carrier rawpacket.Packet) []Case {
	var packets []rawpacket.Packet
	for _, edge := range brokenSlots(rawpacket.HeaderLayout) {
		packets = append(packets, copyField(carrier, edge.data, edge.field))
	}
	return casesAround(carrier, HeaderName, packets)
}

// casesAround leaves out repeats, and puts first the cases that differ least from the twin.
func casesAround(twin rawpacket.Packet, name string, packets []rawpacket.Packet) (cases []Case) {
	seen := map[string]bool{}
	for _, p := range packets {
		if seen[string(p)] {
			continue
		}
		seen[string(p)] = true
		c := Case{Message: name, Rule: p.Rule(), Edge: describeEdge(twin, p), Want: Refuse, Packets: []Packet{Packet(p)}}
		if c.Rule == "" {
			c.Want = wantOfValid(twin, p)
		}
		cases = append(cases, c)
	}
	slices.SortStableFunc(cases, func(a, b Case) int { return strings.Count(a.Edge, "=") - strings.Count(b.Edge, "=") })
	return cases
}

// onto gives an edge the twin's value in each field that the edge is not about, unless that changes its verdict.
func (m *messageEdges) onto(twin, p rawpacket.Packet) rawpacket.Packet {
	t, verdict := twin.Type(), rulesBrokenBy(p)
	if t.Info().Tail == gen.TailFree {
		p = p.With(p.Meta(), twin.Body())
	}
	wasDrawn := len(m.sieve.moved(head(p))) > mostMoved
	moved := differing(m.sieve.fields, head(m.examples[0]), head(p))
	isAbout := func(field gen.LayoutField) bool {
		switch {
		case isTailLength(t, field):
			return true
		case field == sessionField && m.readsSession:
			return true
		case wasDrawn:
			return false
		case field.Offset < gen.HeaderSize: // which is the same for every message, so one tries its values
			isCopied := field == traceField && t.Info().FillHeader != nil
			return (t == gen.MessageFrameSubmit || isCopied) && slices.Contains(moved, field)
		}
		return slices.Contains(moved, field)
	}
	for _, field := range differing(m.sieve.fields, head(twin), head(p)) {
		if isAbout(field) {
			continue
		}
		if changed := copyField(p, twin, field); slices.Equal(rulesBrokenBy(changed), verdict) {
			p = changed
		}
	}
	return m.withIDsOf(twin, p)
}

// withIDsOf puts p in the twin's session. A submit names a new operation, so any ids will do; others name the twin's.
func (m *messageEdges) withIDsOf(twin, p rawpacket.Packet) rawpacket.Packet {
	header := twin.Header()
	if m.readsSession && p.Header().SessionID == 0 {
		header.SessionID = 0
	}
	if header.Type == gen.MessageFrameSubmit {
		return with(p, sessionField, uint64(header.SessionID))
	}
	return Bind(p, header.SessionID, header.FrameID, operationOf(twin))
}

// copyField returns a copy of p that has one field from other.
func copyField(p rawpacket.Packet, other []byte, field gen.LayoutField) rawpacket.Packet {
	p = slices.Clone(p)
	copy(rawpacket.Bytes(p, field), rawpacket.Bytes(other, field))
	return p
}

// describeEdge names what sets p apart from its twin, as in "submit_mode=3".
func describeEdge(twin, p rawpacket.Packet) string {
	fields := append(packetSlots(twin.Type()), metaLenField, bodyLenField)
	return describeFields(differing(fields, head(twin), head(p)), p)
}

func describeFields(fields []gen.LayoutField, data []byte) string {
	var words []string
	for _, field := range fields {
		format := "%s=%#x"
		if rawpacket.Get(data, field) <= 0xff {
			format = "%s=%d"
		}
		words = append(words, fmt.Sprintf(format, field.Name, rawpacket.Get(data, field)))
	}
	return strings.Join(words, " ")
}

// structSieve is for the edges of a struct alone.
func structSieve(layout *gen.Layout) *sieve {
	var examples [][]byte
	for _, seed := range gentest.Seeds(layout) {
		if seed.Rule == "" {
			examples = append(examples, seed.Data)
		}
	}
	return newSieve(slotsOf(layout), examples)
}

// slotEdge is an encoding of a struct that is broken by one field.
type slotEdge struct {
	data  []byte
	field gen.LayoutField
}

func brokenSlots(layout *gen.Layout) (edges []slotEdge) {
	s := structSieve(layout)
	for edge := range gentest.Edges(layout) {
		if moved := s.moved(edge.Data); edge.Rule != "" && len(edge.Data) == layout.Size && len(moved) == 1 {
			edges = append(edges, slotEdge{edge.Data, moved[0]})
		}
	}
	return edges
}
