package gen

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dave/jennifer/jen"
)

const noMetadata = "NoMetadata"

// emitPackets writes what encodes and checks whole packets. A message's own rules go with the struct
// that it carries, so that they see a value that is already decoded, or not yet encoded.
func emitPackets(o *output) {
	f := o.codecFile()
	groups := groupBy(o.messages, func(m *message) *layout { return m.metadata })
	o.emitCheckMessage(f, groups)
	for _, group := range groups {
		if s := group[0].metadata; s != nil {
			o.emitAppendHead(f, s, group)
			o.emitUnmarshalMessage(f, s, group)
		}
	}
	bare := slices.DeleteFunc(slices.Clone(o.messages), func(m *message) bool { return m.metadata != nil })
	o.emitAppendHead(f, &layout{decl: decl{name: noMetadata, goName: noMetadata}}, bare)
	o.addGo(o.codecPath("packets.gen.go"), f)
}

// framingField selects one of the header's framing fields from h.
func (o *output) framingField(name string) *jen.Statement {
	return jen.Id("h").Dot(find(o.header.fields, name).goName)
}

// packetParams are the parameters of a function that checks a whole packet.
func packetParams() jen.Code {
	return jen.Params(jen.Id("h").Op("*").Id(headerStruct), jen.List(jen.Id("meta"), jen.Id("body")).Add(byteSlice()))
}

// emitCheckMessage writes the check of a received packet. Each group holds the messages that carry one struct.
func (o *output) emitCheckMessage(f *jen.File, groups [][]*message) {
	zero := jen.Lit(0)
	f.Add(comment(checkMessageFunc+" applies every rule of the message that h announces: those of its metadata, its own, "+
		"and the length of its tail. It returns the operation that the metadata names, or 0, and allocates only to report an error.",
		"It takes the lengths from meta and body, not from h. Of a body it reads only the structs that a part repeats, and it does not look at who sent the message.")).
		Func().Id(checkMessageFunc).Add(packetParams()).Params(jen.Id("operationID").Uint64(), jen.Err().Error()).Block(
		jen.Id("t").Op(":=").Add(o.framingField(headerType)),
		jen.Switch(jen.Id("t")).BlockFunc(func(g *jen.Group) {
			for _, group := range groups {
				for _, alike := range groupBy(group, checkedAlike) {
					g.Case(codesOf(alike)...).BlockFunc(func(g *jen.Group) { checkMessage(g, alike[0]) })
				}
			}
		}),
		jen.Return(zero, jen.Id("unknownType").Call(jen.Id("t"))),
	)
}

// checkedAlike is equal for those of a struct's messages that can share a case of CheckMessage.
func checkedAlike(m *message) any {
	if m.metadata == nil {
		return m
	}
	return m.scope.name == scopeOperation
}

// checkMessage writes one case of CheckMessage.
func checkMessage(g *jen.Group, m *message) {
	zero := jen.Lit(0)
	if m.metadata == nil {
		g.Add(refuseMetadata(zero))
		messageRules(g, m, jen.Len(jen.Id("body")), zero)
		g.Return(zero, jen.Nil())
		return
	}
	unmarshal := jen.Id("m").Dot("UnmarshalMessage").Call(jen.Id("h"), jen.Id("meta"), jen.Id("body"))
	g.Var().Id("m").Id(m.metadata.goName)
	if m.scope.name == scopeOperation {
		g.Add(returnIfError(unmarshal, zero))
		g.Return(member(m.metadata.operation()), jen.Nil())
	} else {
		g.Return(zero, unmarshal)
	}
}

// emitUnmarshalMessage writes the method that decodes s and applies the rules of whichever message of the group carries it.
func (o *output) emitUnmarshalMessage(f *jen.File, s *layout, group []*message) {
	s.pointerMethod(f, "UnmarshalMessage", "is [CheckMessage] that also decodes meta into m.").Add(packetParams()).Error().BlockFunc(func(g *jen.Group) {
		for _, m := range group {
			if m.longerMetadata {
				g.If(o.framingField(headerType).Op("==").Id(m.code.goName)).Block(jen.Id("meta").Op("=").Add(m.ownBytes()))
			}
		}
		s.decode(g, jen.Id("meta"))
		g.Add(o.rulesByType(s, group, jen.Len(jen.Id("body"))))
		s.checkElements(g)
		g.Return(jen.Nil())
	})
}

// rulesByType returns the results, then an error, unless h announces one of the messages and its rules hold.
func (o *output) rulesByType(s *layout, messages []*message, bodyLength *jen.Statement, results ...jen.Code) jen.Code {
	t := o.framingField(headerType)
	return jen.Switch(t).BlockFunc(func(g *jen.Group) {
		for _, m := range messages {
			g.Case(jen.Id(m.code.goName)).BlockFunc(func(g *jen.Group) { messageRules(g, m, bodyLength, results...) })
		}
		g.Default().Block(jen.Return(append(results, jen.Id("wrongMetadata").Call(t, jen.Lit(s.name)))...))
	})
}

// messageRules returns the results, then an error, unless the message's own rules hold and its body has the right length.
func messageRules(g *jen.Group, m *message, bodyLength *jen.Statement, results ...jen.Code) {
	for _, r := range m.rules {
		g.Add(checkRule(m.code.name, r, results...))
	}
	switch {
	case m.tail.name == tailNone && !m.strayBody:
		g.If(bodyLength.Clone().Op("!=").Lit(0)).Block(jen.Return(append(results, jen.Id("strayBody").Call(jen.Id(m.code.goName), bodyLength))...))
	case m.tail.name == tailDeclared:
		g.Add(m.metadata.checkTailLength(m.code.name, bodyLength, results...))
	}
}

// fillSources names the field of Fill that goes into a field with each mark.
var fillSources = map[string]string{markOperation: "OperationID", markSequence: "Sequence", markSender: "Sender", markCapabilities: "Capabilities"}

// filled returns the Go names of the fields that AppendHead sets.
func (s *layout) filled() (names []string) {
	for _, f := range s.fields {
		if f.mark != "" {
			names = append(names, f.goName)
		}
	}
	for _, t := range s.tails {
		if !slices.Contains(names, t.length.goName) {
			names = append(names, t.length.goName)
		}
	}
	return names
}

// listed joins words as a sentence would.
func listed(words []string) string {
	if last := len(words) - 1; last > 0 {
		return strings.Join(words[:last], ", ") + " and " + words[last]
	}
	return strings.Join(words, "")
}

// emitAppendHead writes the method by which every packet that carries s is sent. It fills in the marked fields and the
// lengths, applies the rules, and appends the header and the metadata. The caller adds the body.
func (o *output) emitAppendHead(f *jen.File, s *layout, group []*message) {
	doc := "implements [Metadata]."
	if names := s.filled(); len(names) > 0 {
		doc = fmt.Sprintf("implements [Metadata], with %s taken from f where zero.", listed(names))
	}
	b := jen.Id("b")
	s.method(f, "AppendHead", doc).Params(jen.Id("b").Add(byteSlice()), jen.Id("f").Op("*").Id("Fill")).
		Params(byteSlice(), jen.Error()).BlockFunc(func(g *jen.Group) {
		if len(group) == 0 { // go vet would call the rest unreachable
			g.Return(b, jen.Id("wrongMetadata").Call(jen.Id("f").Dot(headerStruct).Dot(find(o.header.fields, headerType).goName), jen.Lit(s.name)))
			return
		}
		for _, field := range s.fields {
			if field.mark != "" {
				g.If(member(field).Op("==").Lit(0)).Block(member(field).Op("=").Id("f").Dot(fillSources[field.mark]))
			}
		}
		for i, t := range s.tails {
			length := jen.Id("f").Dot("Tail").Index(jen.Lit(i))
			if i >= minTailParts {
				length = jen.Id("f").Dot("later").Index(jen.Lit(i - minTailParts))
			}
			g.If(jen.Op("!").Id("fillLength").Call(jen.Op("&").Add(member(t.length)), length, jen.Lit(t.unit()))).Block(
				jen.Return(b, jen.Id("wrongTail").Call(jen.Lit(s.name), jen.Lit(t.formula()), t.bytesAs("uint64"), length)))
		}
		s.checkValues(g, b)
		h, bodyLength := jen.Id("h"), jen.Id("bodyLen")
		g.List(h, bodyLength).Op(":=").List(jen.Op("&").Id("f").Dot(headerStruct), jen.Id("f").Dot("bodyLen").Call())
		g.Add(o.rulesByType(s, group, bodyLength, b))
		g.If(jen.Op("!").Id("setLength").Call(jen.Op("&").Add(o.framingField(headerBodyLen)), bodyLength)).
			Block(jen.Return(b, jen.Id("longBody").Call(bodyLength)))
		if s.size == 0 {
			g.Add(o.framingField(headerMetaLen)).Op("=").Lit(0)
			g.Return(h.Clone().Dot("appendTo").Call(b))
			return
		}
		g.Add(o.framingField(headerMetaLen)).Op("=").Add(s.sizeConst())
		g.List(b, jen.Err()).Op(":=").Add(h).Dot("appendTo").Call(b)
		g.If(jen.Err().Op("!=").Nil()).Block(jen.Return(b, jen.Err()))
		s.appendFields(g)
		g.Return(b, jen.Nil())
	})
}

// emitReaddress writes MessageType.Readdress, which undoes what AppendHead filled in, so that a proxy can send a message on.
func (o *output) emitReaddress(f *jen.File) {
	body := jen.Id("body")
	parts := func(list ...jen.Code) jen.Code { return jen.Index().Add(byteSlice()).Values(list...) }
	f.Add(comment("Readdress takes a checked message of this type apart, so that it can be sent on. The fields that a sender fills in "+
		"come back zero, except that an operation which the metadata names becomes operationID. The body comes back as the parts of its tail, the last of which takes what is left.")).
		Func().Params(jen.Id("v").Id(messageTypeEnum)).Id("Readdress").
		Params(jen.List(jen.Id("meta"), body).Add(byteSlice()), jen.Id("operationID").Uint64()).Params(jen.Id("Metadata"), jen.Index().Add(byteSlice())).Block(
		jen.Switch(jen.Id("v")).BlockFunc(func(g *jen.Group) {
			for _, group := range groupBy(o.messages, func(m *message) *layout { return m.metadata }) {
				s := group[0].metadata
				if s == nil {
					continue
				}
				g.Case(codesOf(group)...).BlockFunc(func(g *jen.Group) {
					g.Id("m").Op(":=").Id(group[0].handle()).Dot("Read").Call(jen.Id("meta"))
					split := parts(body)
					if last := len(s.tails) - 1; last > 0 {
						g.Id("parts").Op(":=").Add(parts(append(mapped(s.tails[:last], func(t *tail) jen.Code { return t.cut() }), jen.Nil())...))
						g.Id("parts").Index(jen.Lit(last)).Op("=").Add(body)
						split = jen.Id("parts")
					}
					for _, field := range s.fields {
						if field.mark == markOperation {
							g.If(member(field).Op("!=").Lit(0)).Block(member(field).Op("=").Id("operationID"))
						} else if slices.Contains(s.filled(), field.goName) {
							g.Add(member(field)).Op("=").Lit(0)
						}
					}
					g.Return(jen.Id("m"), split)
				})
			}
		}),
		jen.Return(jen.Id(noMetadata).Values(), parts(body)),
	)
}
