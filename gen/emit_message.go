package gen

import (
	"slices"

	"github.com/dave/jennifer/jen"
)

// The exported names whose definitions depend on the schema.
const (
	checkMessageFunc     = "CheckMessage"
	decodeMetadataFunc   = "DecodeMetadata"
	capabilityCountFunc  = "CapabilityCount"
	capabilityTokensFunc = "CapabilityTokens"
	maxTailPartsConst    = "MaxTailParts"
)

// emitMessages writes the tables and methods by which the runtime learns what each type of message is.
func emitMessages(o *output) {
	o.addSupport("protocol.gen.go", protocolSupport)
	f := o.codecFile()
	o.emitHandles(f)
	f.Line().Var().Id("messageInfos").Op("=").Index(jen.Lit(256)).Op("*").Id("MessageInfo").Add(lines(mapped(o.messages, o.messageInfo)...))
	emitTerminal(f, messageTypeEnum, "Terminal returns the outcome of an operation that a message of this type finishes, if it does.",
		o.messages, func(m *message) (*enumValue, *enumValue) { return m.code, m.terminal })
	emitTerminal(f, stateEnum, "Terminal returns the outcome of an operation in this state, if the state is a final one.",
		o.state.values, func(v *enumValue) (*enumValue, *enumValue) { return v, v.terminal })
	o.emitAccepts(f)
	o.emitReaddress(f)
	o.emitMatchKey(f)
	o.emitRefusal(f)
	o.emitCapabilityCount(f)
	o.emitDecodeMetadata(f)
	o.addGo(o.codecPath("messages.gen.go"), f)
}

// minTailParts is how many lengths Fill.Tail holds.
const minTailParts = 2

// emitHandles writes a constant for each message whose type names its struct, so that a wrong pairing does not compile.
func (o *output) emitHandles(f *jen.File) {
	f.Add(comment("Each type of message, tied to the struct that it carries. See [MessageOf].")).Const().DefsFunc(func(g *jen.Group) {
		for _, m := range o.messages {
			carried := noMetadata
			if m.metadata != nil {
				carried = m.metadata.goName
			}
			g.Add(m.comment()).Id(m.handle()).Op("=").Id("MessageOf").Types(jen.Id(carried)).Call(jen.Id(m.code.goName))
		}
	})
	longest := slices.Max(mapped(o.structs, func(s *layout) int { return len(s.tails) }))
	f.Add(comment(maxTailPartsConst + " bounds the parts that a message's tail declares.")).Const().Id(maxTailPartsConst).Op("=").Lit(max(longest, minTailParts))
}

// emitCapabilityCount writes the function that gives a list's announced length, for the hand-written check of its body.
func (o *output) emitCapabilityCount(f *jen.File) {
	f.Add(comment(capabilityCountFunc+" returns how many tokens the checked metadata of a capability list announces, if it has such a field.")).
		Func().Id(capabilityCountFunc).Params(jen.Id("t").Id(messageTypeEnum), jen.Id("meta").Add(byteSlice())).Params(jen.Uint16(), jen.Bool()).Block(
		jen.Switch(jen.Id("t")).BlockFunc(func(g *jen.Group) {
			for _, m := range o.messages {
				if m.capabilities && m.metadata != nil && m.metadata.marked(markCapabilities) != nil {
					count := jen.Id(m.handle()).Dot("Read").Call(jen.Id("meta")).Dot(m.metadata.marked(markCapabilities).goName)
					g.Case(jen.Id(m.code.goName)).Block(jen.Return(count, jen.True()))
				}
			}
		}),
		jen.Return(jen.Lit(0), jen.False()),
	)
}

// messageInfo writes one entry of the table of messages. Most traits are left out where they are zero.
func (o *output) messageInfo(m *message) jen.Code {
	items := []jen.Code{keyed("Type", jen.Id(m.code.goName)), keyed("Name", jen.Lit(m.code.name))}
	if m.metadata != nil {
		items = append(items, keyed("Metadata", jen.Op("&").Id("layoutOf"+m.metadata.goName)), keyed("MetadataSize", m.metadata.sizeConst()))
	}
	items = append(items, keyed("Tail", jen.Id(m.tail.goName)), keyed("Family", jen.Id(m.family.goName)), keyed("Scope", jen.Id(m.scope.goName)))
	items = append(items, keyed("FromClient", jen.Lit(m.fromClient)), keyed("FromServer", jen.Lit(m.fromServer)))
	if parts := len(m.tails()); parts > 0 {
		items = append(items, keyed("TailParts", jen.Lit(parts)))
	}
	traits := map[string]bool{"Capabilities": m.capabilities, "Output": m.output, "ForConnection": m.forConnection, "GoOnly": m.goOnly}
	for _, name := range keysOf(traits) {
		if traits[name] {
			items = append(items, keyed(name, jen.True()))
		}
	}
	if m.needs != "" {
		items = append(items, keyed("Needs", o.token(m.needs)))
	}
	if tokens := o.mayNeed(m); len(tokens) > 0 {
		items = append(items, keyed("MayNeed", jen.Index().String().Values(mapped(tokens, o.token)...)))
	}
	if answer := m.answer(); answer != nil {
		items = append(items, keyed("Answer", jen.Id(answer.code.goName)), keyed("IsQuestion", jen.True()))
	}
	if m.question() != nil {
		items = append(items, keyed("IsAnswer", jen.True()))
	}
	if len(m.copies) > 0 {
		copies := mapped(m.copies, func(c fieldCopy) jen.Code { return jen.Id("h").Dot(c.to.goName).Op("=").Add(member(c.from)) })
		items = append(items, keyed("FillHeader", jen.Func().Params(jen.Id("h").Id(headerStruct), jen.Id("m").Id("Metadata")).Id(headerStruct).
			Block(ifCarries(m, copies...), jen.Return(jen.Id("h")))))
	}
	if m.ends != nil {
		items = append(items, keyed("Ends", jen.Id(m.ends.goName)), keyed("EndsOperation", jen.True()))
	}
	return keyed(m.code.goName, lines(items...))
}

// emitCapabilities writes a constant for each token, and the list of them all, sorted.
func emitTerminal[T any](f *jen.File, receiver, doc string, sources []T, mapping func(T) (from, to *enumValue)) {
	f.Add(comment(doc)).Func().Params(jen.Id("v").Id(receiver)).Id("Terminal").Params().Params(jen.Id(terminalEnum), jen.Bool()).Block(
		jen.Switch(jen.Id("v")).BlockFunc(func(g *jen.Group) {
			for _, source := range sources {
				if from, to := mapping(source); to != nil {
					g.Case(jen.Id(from.goName)).Block(jen.Return(jen.Id(to.goName), jen.True()))
				}
			}
		}),
		jen.Return(jen.Lit(0), jen.False()),
	)
}

// groupBy splits the messages into groups with the same key, in order of their first members.
func groupBy[K comparable](messages []*message, key func(*message) K) (groups [][]*message) {
	index := map[K]int{}
	for _, m := range messages {
		if _, seen := index[key(m)]; !seen {
			index[key(m)] = len(groups)
			groups = append(groups, nil)
		}
		groups[index[key(m)]] = append(groups[index[key(m)]], m)
	}
	return groups
}

func codesOf(messages []*message) []jen.Code {
	return mapped(messages, func(m *message) jen.Code { return jen.Id(m.code.goName) })
}

// emitAccepts writes MessageType.Accepts, for callers that pair a type with metadata only at run time.
func (o *output) emitAccepts(f *jen.File) {
	f.Add(comment("Accepts reports whether m is a value, not a pointer, of the struct that messages of this type carry.",
		"A type without metadata accepts [NoMetadata] and nil.")).
		Func().Params(jen.Id("v").Id(messageTypeEnum)).Id("Accepts").Params(jen.Id("m").Id("Metadata")).Params(jen.Id("ok").Bool()).Block(
		jen.Switch(jen.Id("v")).BlockFunc(func(g *jen.Group) {
			for _, group := range groupBy(o.messages, func(m *message) *layout { return m.metadata }) {
				if s := group[0].metadata; s != nil {
					g.Case(codesOf(group)...).Block(jen.List(jen.Id("_"), jen.Id("ok")).Op("=").Id("m").Assert(jen.Id(s.goName)))
				} else {
					g.Case(codesOf(group)...).Block(jen.Id("ok").Op("=").Id("m == nil || m == Metadata(NoMetadata{})"))
				}
			}
		}),
		jen.Return(jen.Id("ok")),
	)
}

// ownBytes is the part of meta that holds the message's struct.
func (m *message) ownBytes() jen.Code {
	if m.longerMetadata {
		return jen.Id("meta").Index(jen.Empty(), jen.Min(jen.Len(jen.Id("meta")), m.metadata.sizeConst()))
	}
	return jen.Id("meta")
}

// refuseMetadata returns the result, then an error, if a message of type t has metadata.
func refuseMetadata(result jen.Code) jen.Code {
	length := jen.Len(jen.Id("meta"))
	return jen.If(length.Clone().Op("!=").Lit(0)).Block(jen.Return(result, jen.Id("strayMetadata").Call(jen.Id("t"), length)))
}

// emitDecodeMetadata writes the function that decodes any message's metadata into an interface value.
func (o *output) emitDecodeMetadata(f *jen.File) {
	type decoding struct {
		metadata *layout
		longer   bool
	}
	f.Add(comment(decodeMetadataFunc+" returns the metadata of a message of type t as a value of its struct, or nil for a type without any.",
		"It applies the struct's rules only. [CheckMessage] applies the message's too.")).
		Func().Id(decodeMetadataFunc).Params(jen.Id("t").Id(messageTypeEnum), jen.Id("meta").Add(byteSlice())).Params(jen.Id("Metadata"), jen.Error()).Block(
		jen.Switch(jen.Id("t")).BlockFunc(func(g *jen.Group) {
			for _, group := range groupBy(o.messages, func(m *message) decoding { return decoding{m.metadata, m.longerMetadata} }) {
				g.Case(codesOf(group)...).BlockFunc(func(g *jen.Group) {
					if m := group[0]; m.metadata == nil {
						g.Add(refuseMetadata(jen.Nil()))
						g.Return(jen.Nil(), jen.Nil())
					} else {
						g.Var().Id("m").Id(m.metadata.goName)
						g.Add(returnIfError(jen.Id("m").Dot("UnmarshalBinary").Call(m.ownBytes()), jen.Nil()))
						g.Return(jen.Id("m"), jen.Nil())
					}
				})
			}
		}),
		jen.Return(jen.Nil(), jen.Id("unknownType").Call(jen.Id("t"))),
	)
}

// emitLayouts writes the description of each struct that tools read at run time.
func emitLayouts(o *output) {
	f := o.codecFile()
	f.Var().Id("layouts").Op("=").Index().Op("*").Id("Layout").Add(lines(mapped(o.structs, func(s *layout) jen.Code {
		return jen.Op("&").Id("layoutOf" + s.goName)
	})...))
	for _, s := range o.structs {
		items := []jen.Code{keyed("Name", jen.Lit(s.name)), keyed("Size", s.sizeConst())}
		list := func(key, element string, values []jen.Code) {
			if len(values) > 0 {
				items = append(items, keyed(key, jen.Index().Id(element).Add(lines(values...))))
			}
		}
		list("Fields", "LayoutField", mapped(s.fields, layoutField))
		list("Fixed", "LayoutField", mapped(slices.DeleteFunc(slices.Clone(s.slots), func(f *field) bool { return !f.isFixed() }), layoutField))
		list("Tail", "string", mapped(s.tails, func(t *tail) jen.Code { return jen.Lit(t.length.name) }))
		if s.hasCounted() {
			list("TailUnits", "int", mapped(s.tails, func(t *tail) jen.Code { return jen.Lit(t.unit()) }))
		}
		items = append(items, keyed("New", jen.Func().Params().Id("Codec").Values(jen.Return(jen.New(jen.Id(s.goName))))))
		f.Line().Var().Id("layoutOf" + s.goName).Op("=").Id("Layout").Add(lines(items...))
	}
	o.addGo(o.codecPath("layouts.gen.go"), f)
}

// layoutField writes the description of one slot.
func layoutField(f *field) jen.Code {
	items := []jen.Code{keyed("Name", jen.Lit(f.name)), keyed("Offset", jen.Lit(f.at)), keyed("Width", jen.Lit(f.bytes))}
	if f.signed {
		items = append(items, keyed("Signed", jen.True()))
	}
	if trait := map[fieldKind]string{floatField: "Float", bytesField: "Bytes"}[f.kind]; trait != "" {
		items = append(items, keyed(trait, jen.True()))
	}
	return jen.Values(items...)
}
