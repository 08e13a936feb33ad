package gen

import (
	"fmt"
	"slices"

	"github.com/dave/jennifer/jen"
)

// This file emits the capability tokens, and the methods that tell which of them a value needs. In the generated code
// tokens is the list that grows.

const appendNeedsMethod = "AppendNeeds"

func emitNeeds(o *output) {
	f := o.codecFile()
	o.emitCapabilities(f)
	emitted := false
	for _, s := range o.structs {
		if len(s.mayNeed()) > 0 {
			o.emitStructNeeds(f, s)
			emitted = true
		}
	}
	for _, x := range o.extensions {
		if len(x.mayNeed()) > 0 {
			o.emitExtensionNeeds(f, x)
			emitted = true
		}
	}
	if !o.imports {
		o.emitMessageNeeds(f)
	}
	if emitted || slices.ContainsFunc(o.messages, func(m *message) bool { return m.needs != "" }) {
		emitAddToken(f)
	}
	o.addGo(o.codecPath("capabilities.gen.go"), f)
}

func (o *output) emitCapabilities(f *jen.File) {
	if len(o.capabilities) > 0 {
		f.Add(comment("The capability tokens that the schema declares, each with what it stands for.")).Const().DefsFunc(func(g *jen.Group) {
			for _, c := range o.capabilities {
				g.Id(c.goName).Op("=").Lit(c.name).Comment("// " + inert(c.doc))
			}
		})
	}
	f.Add(comment(capabilityTokensFunc + " returns every known capability token, in the rising order that the wire requires.")).
		Func().Id(capabilityTokensFunc).Params().Index().String().
		Block(jen.Return(jen.Index().String().Add(lines(mapped(o.tokens(), o.token)...))))
}

// token refers to a capability: by its constant, unless another package has that.
func (o *output) token(name string) jen.Code {
	if c := find(o.capabilities, name); c != nil {
		return jen.Id(c.goName)
	}
	return jen.Lit(name)
}

func emitAddToken(f *jen.File) {
	tokens, token := jen.Id("tokens"), jen.Id("token")
	f.Line().Func().Id("addToken").Params(tokensParam(), jen.Id("token").String()).Index().String().Block(
		jen.If(jen.Qual("slices", "Contains").Call(tokens, token)).Block(jen.Return(tokens)),
		jen.Return(jen.Append(tokens, token)),
	)
}

func tokensParam() jen.Code { return jen.Id("tokens").Index().String() }

func (o *output) addToken(name string) jen.Code {
	return jen.Id("tokens").Op("=").Id("addToken").Call(jen.Id("tokens"), o.token(name))
}

// addNeedsOf adds what a struct's value needs.
func addNeedsOf(value jen.Code) jen.Code {
	return jen.Id("tokens").Op("=").Add(value).Dot(appendNeedsMethod).Call(jen.Id("tokens"))
}

// isSet tests whether any bit of the field's value is set.
func (f *field) isSet(value jen.Code) jen.Code {
	switch f.kind {
	case boolField:
		return value
	case bytesField:
		return jen.Add(value).Op("!=").Id(f.typeName()).Values()
	case floatField:
		value = jen.Qual("math", fmt.Sprintf("Float%dbits", 8*f.bytes)).Call(value)
	}
	return jen.Add(value).Op("!=").Lit(0)
}

func (o *output) addFieldNeeds(g *jen.Group, f *field, value jen.Code) {
	if f.needs != "" {
		g.If(f.isSet(value)).Block(o.addToken(f.needs))
	}
	for _, v := range f.gatedValues() {
		holds := jen.Add(value).Op("==").Id(v.goName)
		if f.enum.flags {
			holds = jen.Add(value).Dot("Has").Call(jen.Id(v.goName))
		}
		g.If(holds).Block(o.addToken(v.needs))
	}
}

func (o *output) emitStructNeeds(f *jen.File, s *layout) {
	s.method(f, appendNeedsMethod, "appends the capabilities that the fields of m need, unless tokens has them.").
		Params(tokensParam()).Index().String().BlockFunc(func(g *jen.Group) {
		for _, field := range s.fields {
			o.addFieldNeeds(g, field, member(field))
		}
		g.Return(jen.Id("tokens"))
	})
}

func (o *output) emitExtensionNeeds(f *jen.File, x *extension) {
	f.Add(comment(appendNeedsMethod + " appends the capabilities that x needs, unless tokens has them.")).
		Func().Params(jen.Id("x").Id(x.goName)).Id(appendNeedsMethod).Params(tokensParam()).Index().String().BlockFunc(func(g *jen.Group) {
		if x.needs != "" {
			g.Add(o.addToken(x.needs))
		}
		for _, field := range x.fields() {
			o.addFieldNeeds(g, field, jen.Id("x").Dot(field.goName))
		}
		for _, t := range x.layout.tails {
			part := jen.Id("x").Dot(t.exported)
			o.addFieldNeeds(g, t.length, jen.Len(part))
			if len(t.mayNeed()) > 0 {
				g.For(jen.Id("_, element").Op(":=").Range().Add(part)).Block(addNeedsOf(jen.Id("element")))
			}
		}
		g.Return(jen.Id("tokens"))
	})
}

func (o *output) emitMessageNeeds(f *jen.File) {
	f.Add(comment(appendNeedsMethod+" appends the capabilities that a checked message of this type needs, unless tokens has them. "+
		"[MessageInfo.MayNeed] lists all that it can append.",
		"The body may come in pieces. It is joined and read only if it repeats a struct that can need a capability. "+
			"Nothing else allocates, while tokens has the capacity.")).
		Func().Params(jen.Id("v").Id(messageTypeEnum)).Id(appendNeedsMethod).
		Params(tokensParam(), jen.Id("h").Op("*").Id(headerStruct), jen.Id("meta").Add(byteSlice()), jen.Id("pieces").Op("...").Add(byteSlice())).
		Index().String().BlockFunc(func(g *jen.Group) {
		g.Switch(jen.Id("v")).BlockFunc(func(g *jen.Group) {
			for _, alike := range groupBy(o.messages, needsOfType) {
				if needs := needsOfType(alike[0]); needs != (typeNeeds{}) {
					g.Case(codesOf(alike)...).BlockFunc(func(g *jen.Group) { o.addMessageNeeds(g, alike[0], needs) })
				}
			}
		})
		if len(o.header.mayNeed()) > 0 {
			g.Add(addNeedsOf(jen.Id("h")))
		}
		g.Return(jen.Id("tokens"))
	})
}

// typeNeeds is equal for the messages that can share a case of AppendNeeds, and zero for those that have none.
type typeNeeds struct {
	token    string
	metadata *layout // nil if it can need nothing
}

func needsOfType(m *message) typeNeeds {
	if m.metadata == nil || len(m.metadata.mayNeedWithTails()) == 0 {
		return typeNeeds{token: m.needs}
	}
	return typeNeeds{m.needs, m.metadata}
}

func (o *output) addMessageNeeds(g *jen.Group, m *message, needs typeNeeds) {
	if needs.token != "" {
		g.Add(o.addToken(needs.token))
	}
	if needs.metadata == nil {
		return
	}
	g.Id("m").Op(":=").Id(m.handle()).Dot("Read").Call(jen.Id("meta"))
	if len(needs.metadata.mayNeed()) > 0 {
		g.Add(addNeedsOf(jen.Id("m")))
	}
	addElementNeeds(g, needs.metadata.tails)
}

// addElementNeeds walks the body as far as its last part whose elements can need something.
func addElementNeeds(g *jen.Group, parts []*tail) {
	for len(parts) > 0 && len(parts[len(parts)-1].mayNeed()) == 0 {
		parts = parts[:len(parts)-1]
	}
	if len(parts) == 0 {
		return
	}
	g.Id("body").Op(":=").Id("joined").Call(jen.Id("pieces"))
	for _, t := range parts {
		if len(t.mayNeed()) == 0 {
			g.Add(t.cut())
			continue
		}
		element := jen.Id("element")
		g.For(jen.Range().Int().Call(member(t.length))).Block(
			jen.Var().Add(element).Id(t.element.goName),
			jen.Id("_").Op("=").Add(element).Dot("UnmarshalBinary").Call(jen.Id("cut").Call(jen.Op("&").Id("body"), t.element.sizeConst())).
				Comment("// the message is checked"),
			addNeedsOf(element),
		)
	}
}
