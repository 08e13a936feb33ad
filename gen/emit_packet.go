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

func packetParams() jen.Code {
	return jen.Params(jen.Id("h").Op("*").Id(headerStruct), jen.List(jen.Id("meta"), jen.Id("body")).Add(byteSlice()))
}

func (o *output) emitCheckMessage(f *jen.File, groups [][]*message) {
	zero := jen.Lit(0)
	f.Add(comment(checkMessageFunc+" applies every rule of the message that h announces: those of its metadata, its own, "+
		"and the length of its tail. It returns the operation that the metadata names, or 0, and allocates only to report an error.",
		"It takes the lengths from meta and body, not from h. It does not look inside a body, nor at who sent the message.")).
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

func (o *output) emitUnmarshalMessage(f *jen.File, s *layout, group []*message) {
	s.pointerMethod(f, "UnmarshalMessage", "is [CheckMessage] that also decodes meta into m.").Add(packetParams()).Error().BlockFunc(func(g *jen.Group) {
		for _, m := range group {
			if m.longerMetadata {
				g.If(o.framingField(headerType).Op("==").Id(m.code.goName)).Block(jen.Id("meta").Op("=").Add(m.ownBytes()))
			}
		}
		s.decode(g, jen.Id("meta"))
		g.Add(o.rulesByType(s, group, jen.Len(jen.Id("body"))))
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

func messageRules(g *jen.Group, m *message, bodyLength *jen.Statement, results ...jen.Code) {
	for _, r := range m.rules {
		g.Add(checkRule(m.code.name, r, results...))
	}
	switch {
	case m.tail.name == tailNone && !m.strayBody:
		g.If(bodyLength.Clone().Op("!=").Lit(0)).Block(jen.Return(append(results, jen.Id("strayBody").Call(jen.Id(m.code.goName), bodyLength))...))
	case m.tail.name == tailDeclared:
		sum := jen.Null()
		for i, t := range m.tails() {
			if i > 0 {
				sum.Op("+")
			}
			sum.Uint64().Call(member(t.length))
		}
		fields := strings.Join(mapped(m.tails(), func(t *tail) string { return t.length.name }), " + ")
		g.If(jen.Id("n").Op(":=").Add(sum), jen.Id("n").Op("!=").Uint64().Call(bodyLength)).
			Block(jen.Return(append(results, jen.Id("wrongTail").Call(jen.Lit(m.code.name), jen.Lit(fields), jen.Id("n"), bodyLength))...))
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
	return append(names, mapped(s.tails, func(t *tail) string { return t.length.goName })...)
}

// listed joins words as a sentence would.
func listed(words []string) string {
	if last := len(words) - 1; last > 0 {
		return strings.Join(words[:last], ", ") + " and " + words[last]
	}
	return strings.Join(words, "")
}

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
			g.If(jen.Op("!").Id("fillLength").Call(jen.Op("&").Add(member(t.length)), length)).Block(
				jen.Return(b, jen.Id("wrongTail").Call(jen.Lit(s.name), jen.Lit(t.length.name), jen.Uint64().Call(member(t.length)), length)))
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
