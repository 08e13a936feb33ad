package gen

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dave/jennifer/jen"
)

// This file emits the code that measures, splits and checks the parts that follow a struct.

// formula is the part's length in bytes, as errors and docs write it.
func (t *tail) formula() string {
	if t.unit() == 1 {
		return t.length.name
	}
	return fmt.Sprint(t.length.name, " * ", t.unit())
}

// bytesAs computes the part's length from m, in a Go integer type.
func (t *tail) bytesAs(integerType string) *jen.Statement {
	n := jen.Id(integerType).Call(member(t.length))
	if t.unit() > 1 {
		n.Op("*").Lit(t.unit())
	}
	return n
}

// checkTailLength returns the results, then an error, unless the parts add up to the body's length.
func (s *layout) checkTailLength(owner string, bodyLength *jen.Statement, results ...jen.Code) jen.Code {
	sum := jen.Null()
	for i, t := range s.tails {
		if i > 0 {
			sum.Op("+")
		}
		sum.Add(t.bytesAs("uint64"))
	}
	formula := strings.Join(mapped(s.tails, (*tail).formula), " + ")
	return jen.If(jen.Id("n").Op(":=").Add(sum), jen.Id("n").Op("!=").Uint64().Call(bodyLength)).
		Block(returning(results, jen.Id("wrongTail").Call(jen.Lit(owner), jen.Lit(formula), jen.Id("n"), bodyLength)))
}

// cut takes the part off the front of body.
func (t *tail) cut() *jen.Statement {
	return jen.Id("cut").Call(jen.Op("&").Id("body"), t.bytesAs("int"))
}

// badElement returns the results, then the error for a list whose element failed with err.
func (s *layout) badElement(t *tail, results ...jen.Code) jen.Code {
	want := fmt.Sprintf("each element of %s must be valid", t.name)
	return returning(results, invalid(s.name, t.ruleID(), want, "%v", jen.Err()))
}

// emitSplitBody writes SplitBody, which cuts a body into the struct's tails and decodes those that are lists.
func emitSplitBody(f *jen.File, s *layout) {
	doc := fmt.Sprintf("checks the body that m describes, and returns its parts: %s. Bytes are not copied.",
		listed(mapped(s.tails, func(t *tail) string { return t.name })))
	types := mapped(s.tails, func(t *tail) jen.Code { return jen.Index().Id(t.elementType()) })
	s.method(f, "SplitBody", doc).Params(jen.Id("body").Add(byteSlice())).Params(append(types, jen.Error())...).BlockFunc(func(g *jen.Group) {
		nothing := slices.Repeat([]jen.Code{jen.Nil()}, len(s.tails))
		g.Add(s.checkTailLength(s.name, jen.Len(jen.Id("body")), nothing...))
		var parts []jen.Code
		for i, t := range s.tails {
			part := jen.Id(fmt.Sprint("part", i))
			parts = append(parts, part)
			switch {
			case t.element != nil:
				g.List(part, jen.Err()).Op(":=").Id("decodeStructs").Types(jen.Id(t.elementType())).Call(t.cut(), t.element.sizeConst())
				g.If(jen.Err().Op("!=").Nil()).Block(s.badElement(t, nothing...))
			case t.number != nil:
				g.Add(part).Op(":=").Id("decodeNumbers").Types(jen.Id(t.elementType())).Call(t.cut(), jen.Lit(t.unit()))
			default:
				g.Add(part).Op(":=").Add(t.cut())
			}
		}
		g.Add(returning(parts, jen.Nil()))
	})
}

// checkElements returns an error for the first repeated struct in body that is invalid. It allocates nothing else.
func (s *layout) checkElements(g *jen.Group) {
	parts := s.tails
	for len(parts) > 0 && parts[len(parts)-1].element == nil {
		parts = parts[:len(parts)-1]
	}
	for _, t := range parts {
		if t.element == nil {
			g.Add(t.cut())
			continue
		}
		g.For(jen.Id("i").Op(":=").Range().Int().Call(member(t.length))).Block(
			jen.Var().Id("element").Id(t.element.goName),
			jen.If(
				jen.Err().Op(":=").Id("element").Dot("UnmarshalBinary").Call(jen.Id("cut").Call(jen.Op("&").Id("body"), t.element.sizeConst())),
				jen.Err().Op("!=").Nil(),
			).Block(jen.Err().Op("=").Id("atElement").Call(jen.Id("i"), jen.Err()), s.badElement(t)),
		)
	}
}

// encodeParts returns each part's bytes, given its Go value. It may first add statements to g, which run fail if an
// element is invalid. name refers to a declaration of the codec package.
func (s *layout) encodeParts(g *jen.Group, value func(*tail) jen.Code, name func(string) *jen.Statement, fail func(*tail) jen.Code) (parts []jen.Code) {
	if slices.ContainsFunc(s.tails, func(t *tail) bool { return t.element != nil }) {
		g.Var().Id("parts").Index(jen.Lit(len(s.tails))).Add(byteSlice())
		g.Var().Err().Error()
	}
	for i, t := range s.tails {
		switch encoded := jen.Id("parts").Index(jen.Lit(i)); {
		case t.element != nil:
			g.If(jen.List(encoded, jen.Err()).Op("=").Add(name("EncodeStructs")).Call(value(t)), jen.Err().Op("!=").Nil()).Block(fail(t))
			parts = append(parts, encoded)
		case t.number != nil:
			parts = append(parts, name("EncodeNumbers").Call(value(t)))
		default:
			parts = append(parts, value(t))
		}
	}
	return parts
}
