package gen

import (
	"fmt"
	"slices"

	"github.com/dave/jennifer/jen"
)

// emitExtension writes a type that holds a whole payload. Its codec goes through the struct of the fixed part, called m.
func emitExtension(f *jen.File, x *extension) {
	f.Add(x.comment(x.sentence(), "It travels as an extension frame of a request or a result.")).Type().Id(x.goName).StructFunc(func(g *jen.Group) {
		for _, field := range x.fields() {
			structField(g, field)
		}
		for _, t := range x.layout.tails {
			g.Id(t.exported).Index().Id(t.elementType()).Tag(map[string]string{"json": t.name}).Comment("// " + inert(t.doc))
		}
	})
	method := func(name, doc string) *jen.Statement {
		return f.Add(comment(name + " " + doc)).Func().Params(jen.Id("x").Id(x.goName)).Id(name)
	}
	method("ExtensionType", "returns the number by which peers know the extension.").Params().Uint16().Block(jen.Return(hex(x.number)))
	method("ExtensionCritical", "reports whether a receiver that does not know the extension must refuse the body.").Params().Bool().
		Block(jen.Return(jen.Lit(x.critical)))
	method("Validate", "returns a [*ValidationError] for the first rule that x breaks.").Params().Error().
		Block(jen.List(jen.Id("_"), jen.Err()).Op(":=").Id("x").Dot("AppendBinary").Call(jen.Nil()), jen.Return(jen.Err()))
	method("MarshalBinary", "validates x and returns the frame's payload.").Params().Params(byteSlice(), jen.Error()).
		Block(jen.Return(jen.Id("x").Dot("AppendBinary").Call(jen.Nil())))
	method("AppendBinary", "validates x and appends the frame's payload to b. On an error it returns b as it was.").
		Params(jen.Id("b").Add(byteSlice())).Params(byteSlice(), jen.Error()).BlockFunc(x.encode)
	f.Add(comment("UnmarshalBinary decodes and validates a frame's whole payload, and keeps none of its memory.")).
		Func().Params(jen.Id("x").Op("*").Id(x.goName)).Id("UnmarshalBinary").Params(jen.Id("data").Add(byteSlice())).Error().BlockFunc(x.decode)
}

// encode writes the body of AppendBinary. It sets the length fields from the parts, and then appends the struct and the parts.
func (x *extension) encode(g *jen.Group) {
	s, b := x.layout, jen.Id("b")
	part := func(t *tail) jen.Code { return jen.Id("x").Dot(t.exported) }
	g.Id("m").Op(":=").Id(s.goName).Add(lines(mapped(x.fields(), func(f *field) jen.Code { return keyed(f.goName, jen.Id("x").Dot(f.goName)) })...))
	for i, t := range s.tails {
		wrong := jen.Op("!").Id("setLength").Call(jen.Op("&").Add(member(t.length)), jen.Len(part(t)))
		want := fmt.Sprintf("the length of %s must fit in a %s", t.name, t.length.integer)
		if first := slices.IndexFunc(s.tails, func(other *tail) bool { return other.length == t.length }); first < i {
			wrong, want = jen.Len(part(t)).Op("!=").Len(part(s.tails[first])), fmt.Sprintf("%s must be as long as %s", t.name, s.tails[first].name)
		}
		g.If(wrong).Block(jen.Return(b, invalid(x.name, ruleTailLength, want, "its length is %d", jen.Len(part(t)))))
	}
	if len(s.tails) == 0 {
		g.Return(jen.Id("m").Dot("AppendBinary").Call(b))
		return
	}
	parts := s.encodeParts(g, part, jen.Id, func(t *tail) jen.Code { return s.badElement(t, b) })
	g.List(jen.Id("whole"), jen.Err()).Op(":=").Id("m").Dot("AppendBinary").Call(b)
	g.If(jen.Err().Op("!=").Nil()).Block(jen.Return(b, jen.Err()))
	for _, encoded := range parts {
		g.Id("whole").Op("=").Append(jen.Id("whole"), jen.Add(encoded).Op("..."))
	}
	g.Return(jen.Id("whole"), jen.Nil())
}

// decode writes the body of UnmarshalBinary. It copies parts of plain bytes, which would otherwise point into data.
func (x *extension) decode(g *jen.Group) {
	s, data := x.layout, jen.Id("data")
	items := mapped(x.fields(), func(f *field) jen.Code { return keyed(f.goName, member(f)) })
	g.Var().Id("m").Id(s.goName)
	if len(s.tails) == 0 {
		g.Add(returnIfError(jen.Id("m").Dot("UnmarshalBinary").Call(data)))
	} else {
		g.Add(returnIfError(jen.Id("m").Dot("UnmarshalBinary").Call(jen.Id("data").Index(jen.Empty(), jen.Min(jen.Len(data), s.sizeConst())))))
		var parts []jen.Code
		for i, t := range s.tails {
			parts = append(parts, jen.Id(fmt.Sprint("part", i)))
			if t.counted {
				items = append(items, keyed(t.exported, parts[i]))
			} else {
				items = append(items, keyed(t.exported, jen.Append(byteSlice().Call(jen.Nil()), jen.Add(parts[i]).Op("..."))))
			}
		}
		g.List(append(parts, jen.Err())...).Op(":=").Id("m").Dot("SplitBody").Call(jen.Id("data").Index(s.sizeConst(), jen.Empty()))
		g.If(jen.Err().Op("!=").Nil()).Block(jen.Return(jen.Err()))
	}
	g.Op("*").Id("x").Op("=").Id(x.goName).Add(lines(items...))
	g.Return(jen.Nil())
}

// importedElements returns the imported structs that the model's tails repeat.
func (m *Model) importedElements() (elements []*layout) {
	for _, s := range m.structs {
		for _, t := range s.tails {
			isImported := m.imports && slices.Contains(m.base.structs, t.element)
			if isImported && !slices.Contains(elements, t.element) {
				elements = append(elements, t.element)
			}
		}
	}
	return elements
}

// emitImports gives the SDK's declarations that the schema uses a name in its package, so that the rest of the code
// is the same whoever declared them.
func emitImports(o *output) {
	const sdk = SDKModule + "/" + sdkDir + "/gen"
	types, constants := map[string]bool{"ValidationError": true}, map[string]bool{}
	own := reserved(slices.Concat(namesOf(o.constants), namesOf(o.enums), mapped(o.structs, func(s *layout) string { return s.name + "Size" }))...)
	isImported := func(name string) bool { _, declared := own[name]; return !declared }
	for _, s := range o.importedElements() {
		types[s.goName], constants[s.goName+"Size"] = true, true
	}
	for _, s := range o.structs {
		for _, f := range s.slots {
			if f.enum != nil && isImported(f.enum.name) {
				types[f.enum.goName] = true
				for _, v := range f.gatedValues() {
					constants[v.goName] = true
				}
			}
			if f.source != nil && isImported(f.source.name) {
				constants[f.source.goName] = true
			}
		}
		for _, r := range s.rules {
			for e := range r.require.parts {
				isNamedConstant, declaration := e.constant && typeNaming.pattern.MatchString(e.text), e.text
				if e.enum != nil {
					declaration = e.enum.name
				}
				if isNamedConstant && isImported(declaration) {
					constants[e.text] = true
				}
			}
		}
	}
	f := o.codecFile()
	f.ImportAlias(sdk, "nnrpgen")
	f.PackageComment(fmt.Sprintf("// Package %s holds extension frames for NNRP, generated from their schema.", o.pkg))
	for _, name := range keysOf(types) {
		f.Add(comment(name+" is the SDK's.")).Type().Id(name).Op("=").Qual(sdk, name)
	}
	for _, name := range keysOf(constants) {
		f.Add(comment(name+" is the SDK's.")).Const().Id(name).Op("=").Qual(sdk, name)
	}
	o.addGo(o.codecPath("imports.gen.go"), f)
}
