package gen

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dave/jennifer/jen"
)

// emitTypes writes the constants, enums and structs of each schema file to a Go file named after it.
func emitTypes(o *output) {
	files := map[string]*jen.File{}
	fileOf := func(d *decl) *jen.File {
		name := d.topic() + "_types.gen.go"
		if files[name] == nil {
			files[name] = o.codecFile()
		}
		return files[name]
	}
	for _, c := range o.constants {
		fileOf(&c.decl).Add(c.comment(c.sentence()).Const().Id(c.goName).Op("=").Id(c.literal()))
	}
	for _, e := range o.enums {
		emitEnum(fileOf(&e.decl), e, e == o.messageType)
	}
	for _, s := range o.structs {
		emitStruct(fileOf(&s.decl), s)
	}
	for _, x := range o.extensions {
		emitExtension(fileOf(&x.decl), x)
	}
	for _, k := range o.keys {
		emitKey(fileOf(&k.decl), k)
	}
	for name, f := range files {
		o.addGo(o.codecPath(name), f)
	}
}

// literal does not depend on how the schema spells the number, so that equal schemas give equal code.
func (c *constant) literal() string {
	const largestCount = 1 << 32
	switch {
	case c.isText:
		return fmt.Sprintf("%q", c.text)
	case c.number >= largestCount:
		return fmt.Sprintf("%#x", c.number)
	}
	return fmt.Sprint(c.number)
}

// emitEnum writes an enum's type, its constants and the table of their names. With sentences, each value's doc goes
// above it, as a sentence that starts with its name.
func emitEnum(f *jen.File, e *enum, sentences bool) {
	doc := e.sentence()
	if e.open {
		doc += " Values without a name are valid too."
	}
	f.Add(e.comment(doc).Type().Id(e.goName).Id(e.goType()))
	f.Add(comment(fmt.Sprintf("The values of %s.", e.goName))).Const().DefsFunc(func(g *jen.Group) {
		for _, v := range e.values {
			if sentences {
				g.Add(v.comment(v.sentence())).Id(v.goName).Id(e.goName).Op("=").Add(hex(v.number))
			} else {
				v.listItem(g, jen.Id(v.goName).Id(e.goName).Op("=").Add(hex(v.number)))
			}
		}
	})

	table, text := jen.Id("namesOf"+e.goName), "enum"
	if e.flags {
		text = "flags"
	}
	f.Line().Var().Add(table).Op("=").Id(text + "Names").Types(jen.Id(e.goName)).Add(lines(mapped(e.values, func(v *enumValue) jen.Code {
		return jen.Values(jen.Id(v.goName), jen.Lit(v.name))
	})...))
	emitEnumMethods(f, e, table)
}

// emitEnumMethods writes Known, and the methods that turn a value into text and back through the table.
func emitEnumMethods(f *jen.File, e *enum, table *jen.Statement) {
	method := func(doc string) *jen.Statement {
		return f.Add(comment(doc)).Func().Params(jen.Id("v").Id(e.goName))
	}
	textDoc := "String returns the value's name, or its number when it has none."
	if e.flags {
		textDoc = `String returns the names of the bits that are set, joined by "|". Unnamed bits come last, as a number.`
		method("Has reports whether every one of the given bits is set.").Id("Has").Params(jen.Id("bits").Id(e.goName)).Bool().
			Block(jen.Return(jen.Id("v").Op("&").Id("bits").Op("==").Id("bits")))
		method("Known reports whether every bit that is set has a name.").Id("Known").Params().Bool().
			Block(jen.Return(jen.Id("v").Op("&^").Add(hex(e.mask())).Op("==").Lit(0)))
	} else {
		method("Known reports whether the value has a name.").Id("Known").Params().Bool().Block(jen.Return(knownRanges(e)))
	}
	f.Line().Func().Params(jen.Id(e.goName)).Id("names").Params().Index().Id("named").Types(jen.Id(e.goName)).Block(jen.Return(table))
	method(textDoc).Id("String").Params().String().Block(jen.Return(table.Clone().Dot("format").Call(jen.Id("v"))))
	method("MarshalText returns what String does.").Id("MarshalText").Params().Params(byteSlice(), jen.Error()).
		Block(jen.Return(byteSlice().Call(jen.Id("v").Dot("String").Call()), jen.Nil()))
	f.Add(comment("UnmarshalText reads what String returns, in any case. A number may stand for a name.")).
		Func().Params(jen.Id("v").Op("*").Id(e.goName)).Id("UnmarshalText").Params(jen.Id("text").Add(byteSlice())).Error().
		Block(jen.Return(table.Clone().Dot("parse").Call(jen.Id("v"), jen.Lit(e.goName), jen.String().Call(jen.Id("text")))))
}

// knownRanges tests v against each run of consecutive values, which is quick and small enough to be inlined.
func knownRanges(e *enum) jen.Code {
	values := slices.SortedFunc(slices.Values(e.values), func(a, b *enumValue) int { return cmp.Compare(a.number, b.number) })
	test := jen.Null()
	for start, end, runs := 0, 0, 0; start < len(values); start, runs = end+1, runs+1 {
		for end = start; end+1 < len(values) && values[end+1].number == values[end].number+1; {
			end++
		}
		if runs > 0 {
			test.Op("||").Line()
		}
		first, last := values[start], values[end]
		switch {
		case first == last:
			test.Id("v").Op("==").Id(first.goName)
		case first.number == 0:
			test.Id("v").Op("<=").Id(last.goName)
		default:
			test.Id("v").Op(">=").Id(first.goName).Op("&&").Id("v").Op("<=").Id(last.goName)
		}
	}
	return test
}
