package fuzz

import (
	"encoding"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/leanovate/gopter"

	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/gen/gentest"
)

// A case that breaks the inside of a body has a rule of the form Struct.rule. These are the rules that the schema lacks.
const (
	ruleWhole    = "valid"         // the body that the struct's other cases are made from
	ruleInBounds = "in_bounds"     // a length or an offset stays within the body
	ruleNearby   = "nearby_length" // a length or an offset is a little off, which padding may hide
	ruleCutBody  = "cut_body"      // the body ends inside the struct
)

// block is a struct inside the body of a valid packet.
type block struct {
	layout *gen.Layout
	packet rawpacket.Packet
	at     int // from the packet's start
}

// bodyStruct returns the struct inside a body that a case breaks, and the rule.
func (c Case) bodyStruct() (layout *gen.Layout, rule string) {
	name, rule, found := strings.Cut(c.Rule, ".")
	if !found {
		return nil, ""
	}
	return gen.LayoutOf(name), rule
}

// blocks returns one of each struct that a client's bodies hold. Where it can, it takes them from the conversation's own
// request, which the server's application understands.
func (s *suite) blocks() []block {
	submit := s.twins[gen.MessageFrameSubmit]
	at := func(name string, p rawpacket.Packet, offset int) block {
		return block{gen.LayoutOf(name), p, len(head(p)) + offset}
	}
	var prelude gen.BodyRegionPrelude
	_ = prelude.UnmarshalBinary(submit.Body()[:min(len(submit.Body()), gen.BodyRegionPreludeSize)])
	if prelude.TypedPayloadDescriptorBytes == 0 {
		submit = submitOf(submit, drawBody(gentest.TokenBodies()))
		_ = prelude.UnmarshalBinary(submit.Body()[:gen.BodyRegionPreludeSize]) // it was built valid
	}
	regions := submit.Body()[gen.BodyRegionPreludeSize:]

	withExtension := prelude
	withExtension.ExtensionDescriptorBytes, withExtension.ExtensionPayloadBytes = gen.ExtensionFrameDescriptorSize, gen.BodyAlignment
	frame := gen.ExtensionFrameDescriptor{ExtensionKind: privateExtension, PayloadLength: gen.BodyAlignment}
	extended := submit.With(submit.Meta(), slices.Concat(encoded(withExtension), regions, encoded(frame), make([]byte, gen.BodyAlignment)))

	withReference, m := prelude, gen.MsgFrameSubmit.Read(submit.Meta())
	withReference.ObjectReferenceBytes, m.SubmitMode, m.ObjectRefMask = gen.ObjectReferenceBlockSize, gen.SubmitReference, gen.RefPayloadLayoutTemplate
	reference := gen.ObjectReferenceBlock{ObjectKind: gen.CachePayloadLayoutTemplate}
	referring := submit.With(encoded(m), slices.Concat(encoded(withReference), encoded(reference), regions))

	tensor := submitOf(submit, drawBody(gentest.TensorBodies()))
	table := sectionTableAt(tensor.Body())

	hello, greeting := s.twins[gen.MessageClientHello], gen.MsgClientHello.Read(s.twins[gen.MessageClientHello].Meta())
	entry := append(encoded(gen.ControlExtensionHeader{ExtType: privateExtension, ExtLen: gen.ControlExtensionAlignment}), make([]byte, gen.ControlExtensionAlignment)...)
	greeting.ControlExtensionBytes = uint32(len(entry))

	return []block{
		at("BodyRegionPrelude", submit, 0),
		at("TypedPayloadDescriptor", submit, gen.BodyRegionPreludeSize),
		at("ExtensionFrameDescriptor", extended, len(submit.Body())),
		at("ObjectReferenceBlock", referring, gen.BodyRegionPreludeSize),
		at("InlineObjectBlockHeader", tensor, table),
		at("TensorSectionDescriptor", tensor, table+gen.InlineObjectBlockHeaderSize),
		at("ControlExtensionHeader", hello.With(encoded(greeting), entry), 0),
	}
}

// privateExtension is a type of extension from the vendors' range, which no server knows.
const privateExtension = 0x8f17

// encoded is for the fuzzer's own values, which are valid.
func encoded(value encoding.BinaryAppender) []byte {
	data, err := value.AppendBinary(nil)
	if err != nil {
		panic(fmt.Errorf("the fuzzer's own %T: %w", value, err))
	}
	return data
}

// drawBody gives the same body every time.
func drawBody(generator gopter.Gen) gentest.Body {
	drawn, _ := generator(gopter.DefaultGenParameters().CloneWithSeed(1)).Retrieve()
	return drawn.(gentest.Body)
}

// submitOf returns a submit with the ids of another, and the given body.
func submitOf(other rawpacket.Packet, body gentest.Body) rawpacket.Packet {
	body.Submit.OperationID = operationOf(other)
	return other.With(encoded(body.Submit), body.Data)
}

// sectionTableAt finds the inline object that holds the sections of a valid tensor body.
func sectionTableAt(body []byte) int {
	for at := gen.BodyRegionPreludeSize; ; {
		var object gen.InlineObjectBlockHeader
		_ = object.UnmarshalBinary(body[at:][:gen.InlineObjectBlockHeaderSize]) // it was built valid
		if object.ObjectKind == gen.CacheTensorSectionTable {
			return at
		}
		at += gen.InlineObjectBlockHeaderSize + int(object.ObjectBytes)
		at += -at & (gen.BodyAlignment - 1)
	}
}

// cases returns the valid packet, and then the block broken in each way.
func (b block) cases() []Case {
	cases := []Case{b.caseOf(ruleWhole, Survive, b.packet)}
	seen := map[string]bool{} // several examples can have the same edge
	for _, edge := range brokenSlots(b.layout) {
		p := b.with(edge.field, rawpacket.Get(edge.data, edge.field))
		if rule := b.ruleBrokenBy(p); rule != "" && !seen[string(p)] {
			cases, seen[string(p)] = append(cases, b.caseOf(rule, Refuse, p)), true
		}
	}
	cases = append(cases, b.extentCases()...)
	for size := range b.layout.Size {
		body := b.packet[len(head(b.packet)) : b.at+size]
		c := b.caseOf(ruleCutBody, Survive, b.packet.With(b.packet.Meta(), body))
		c.Edge = fmt.Sprint("body_len=", len(body))
		cases = append(cases, c)
	}
	return cases
}

// extentCases moves each length and offset past the body's end, alone and in pairs whose sum wraps back to what it was.
func (b block) extentCases() (cases []Case) {
	add := func(rule string, want Want, p rawpacket.Packet) {
		if b.ruleBrokenBy(p) == "" {
			cases = append(cases, b.caseOf(rule, want, p))
		}
	}
	extents := slices.DeleteFunc(slices.Clone(b.layout.Fields), func(field gen.LayoutField) bool { return !isExtent(field) })
	for i, field := range extents {
		now := rawpacket.Get(b.packet[b.at:], field)
		// Some lengths must be whole numbers of blocks, and this is a multiple of the size of each.
		const step = 48
		for _, n := range []uint64{now + step*uint64(len(b.packet)), now + 1<<16, now + 1<<31, math.MaxUint32, math.MaxUint32 / step * step} {
			add(ruleInBounds, Refuse, b.with(field, n))
		}
		if b.isPadded() {
			add(ruleNearby, Survive, b.with(field, now+1))
		} else {
			add(ruleInBounds, Refuse, b.with(field, now+1))
		}
		if now > 0 {
			add(ruleNearby, Survive, b.with(field, now-1))
		}
		if now > 1 {
			add(ruleNearby, Survive, b.with(field, 0))
		}
		for _, other := range extents[i+1:] {
			moved := block{b.layout, b.with(field, now+1<<31), b.at}
			add(ruleInBounds, Refuse, moved.with(other, rawpacket.Get(b.packet[b.at:], other)+1<<31))
		}
	}
	return cases
}

// isPadded tells whether padding may follow what the block measures. What the others measure ends with its region.
func (b block) isPadded() bool {
	return b.layout.Name == "InlineObjectBlockHeader" || b.layout.Name == "TensorSectionDescriptor"
}

// isExtent tells by its name whether a field is a length or an offset within the body.
func isExtent(field gen.LayoutField) bool {
	hasSuffix := func(suffix string) bool { return strings.HasSuffix(field.Name, suffix) }
	return slices.ContainsFunc([]string{"_bytes", "offset", "length", "_len"}, hasSuffix)
}

func (b block) with(field gen.LayoutField, n uint64) rawpacket.Packet {
	field.Offset += b.at
	return with(b.packet, field, n)
}

func (b block) ruleBrokenBy(p rawpacket.Packet) string {
	return rawpacket.RuleOf(b.layout.New().UnmarshalBinary(p[b.at:][:b.layout.Size]))
}

func (b block) caseOf(rule string, want Want, p rawpacket.Packet) Case {
	c := sequence(b.layout.Name+"."+rule, want, stageFor(p.Type()), p)
	c.Edge = describeFields(differing(slotsOf(b.layout), b.packet[b.at:], p[b.at:]), p[b.at:])
	return c
}
