package gen

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dave/jennifer/jen"
)

// This file pairs the fields of ABI structs with those of wire structs, and emits the methods that copy between them.

// loadWires reads "takes" or "gives". It is false after a mistake, which the fields would only repeat.
func (a *abiLoader) loadWires(s *abiType, takes, gives *node) bool {
	before := a.mistakes()
	names := a.oneOrMany(takes)
	s.gives = gives != nil
	if s.gives {
		names = []*node{gives}
		if takes != nil {
			a.errorf(gives.pos, `a struct has "takes" or "gives", not both`)
		}
	}
	seen := scope{}
	for _, n := range names {
		name, ok := a.text(n)
		if wire := a.structs[name]; wire != nil {
			a.claim(seen, "struct", name, n.pos)
			s.wires = append(s.wires, wire)
		} else if ok {
			a.unknown(n.pos, "struct", name, keysOf(a.structs))
		}
	}
	return a.mistakes() == before
}

// loadWireField reads "wire": a field's name, after its struct's where two of the structs have it.
func (a *abiLoader) loadWireField(s *abiType, f *abiField, n *node) {
	name, ok := a.text(n)
	if !ok {
		return
	}
	var known []string
	var found []*wireField
	for _, in := range s.wires {
		for _, field := range in.fields {
			w := &wireField{field, in}
			known = append(known, w.name, w.String())
			if name == w.name || name == w.String() {
				found = append(found, w)
			}
		}
	}
	switch {
	case len(s.wires) == 0:
		a.errorf(n.pos, `"wire" needs "takes" or "gives" on the struct`)
	case len(found) == 0:
		a.unknown(n.pos, strings.Join(namesOf(s.wires), " or ")+" field", name, known)
	case len(found) > 1:
		a.errorf(n.pos, "%s is ambiguous; write %v or %v", name, found[0], found[1])
	case f.pointer || f.of.fields != nil || !found[0].copyable():
		a.errorf(n.pos, "only an integer, an enum or a bool can be copied between %s and %v", f.name, found[0])
	case s.gives && s.copies(found[0]):
		a.errorf(n.pos, "another field gives %v already", found[0])
	default:
		f.wire = found[0]
	}
}

// copies reports whether one of the struct's fields is paired with w.
func (s *abiType) copies(w *wireField) bool {
	return slices.ContainsFunc(s.fields, func(f *abiField) bool { return f.wire.String() == w.String() })
}

func (w *wireField) copyable() bool {
	return w.kind == numberField || w.kind == enumField || w.kind == boolField
}

func (s *abiType) copyInWords() string {
	switch {
	case len(s.wires) == 0:
		return "none"
	case s.gives:
		return "gives " + s.wires[0].name
	}
	return "takes " + strings.Join(namesOf(s.wires), ", ")
}

// valueRange is the least and the greatest value of a type.
type valueRange struct {
	least int64
	most  uint64
}

func rangeOf(t integer) valueRange {
	bits := 8 * t.bytes
	if t.signed {
		return valueRange{-1 << (bits - 1), 1<<(bits-1) - 1}
	}
	return valueRange{0, 1<<bits - 1}
}

// ranges returns what the source of f's copy can hold, and what its target can.
func (s *abiType) ranges(f *abiField) (from, to valueRange) {
	own, wire := rangeOf(f.of.number), rangeOf(f.wire.valueType())
	if f.wire.kind == boolField {
		wire = valueRange{0, 1}
	} else if s.gives {
		wire = rangeOf(f.wire.integer) // an enum may be stored narrower than its Go type
	}
	if s.gives {
		return own, wire
	}
	return wire, own
}

// narrows tells whether some value does not survive f's copy.
func (s *abiType) narrows(f *abiField) bool {
	if f.wire == nil {
		return false
	}
	from, to := s.ranges(f)
	return from.least < to.least || from.most > to.most
}

// rangeCheck is the statement that refuses a value that does not fit. The results go before the error.
func (s *abiType) rangeCheck(f *abiField, value *jen.Statement, results ...jen.Code) jen.Code {
	from, to := s.ranges(f)
	var outside []string
	if from.least < to.least {
		outside = append(outside, fmt.Sprintf("%#v < %d", value, to.least))
	}
	if from.most > to.most {
		outside = append(outside, fmt.Sprintf("%#v > %#x", value, to.most))
	}
	source, target := f.wire.String(), "the Rust runtime's "+s.name+"."+f.name
	if s.gives {
		source, target = target, source
	}
	text := fmt.Sprintf("%s is %%d, and %s holds only %d to %d", source, target, to.least, to.most)
	return jen.If(jen.Op(strings.Join(outside, " || "))).Block(jen.Return(append(results, jen.Qual("fmt", "Errorf").Call(jen.Lit(text), value))...))
}

func (o *output) emitWireCopy(f *jen.File, s *abiType) {
	copied := slices.DeleteFunc(slices.Clone(s.fields), func(f *abiField) bool { return f.wire == nil })
	method := jen.Func().Params(jen.Id("s").Op("*").Id(s.goName))
	if s.gives {
		f.Add(comment(giveMethod + " returns the fields that travel on the wire.")).Add(method).Add(o.give(s, copied))
	} else if len(s.wires) > 0 {
		f.Add(comment(takeMethod + " fills the fields that travel on the wire. It refuses a value that does not fit.")).Add(method).Add(o.take(s, copied))
	}
}

// take always returns an error, since Go would let callers ignore one that a revision added.
func (o *output) take(s *abiType, copied []*abiField) jen.Code {
	source := func(in *layout) *jen.Statement {
		if len(s.wires) == 1 {
			return jen.Id("m")
		}
		return jen.Id(fmt.Sprint("m", 1+slices.Index(s.wires, in)))
	}
	params := mapped(s.wires, func(in *layout) jen.Code { return source(in).Op("*").Qual(o.importPath, in.goName) })
	return jen.Id(takeMethod).Params(params...).Error().BlockFunc(func(g *jen.Group) {
		for _, f := range copied {
			own, value := jen.Id("s").Dot(f.goName), source(f.wire.in).Dot(f.wire.goName)
			if s.narrows(f) {
				g.Add(s.rangeCheck(f, value))
			}
			if f.wire.kind == boolField {
				g.If(own.Clone().Op("=").Lit(0), value).Block(own.Clone().Op("=").Lit(1))
			} else {
				g.Add(own).Op("=").Add(converted(value, f, jen.Id(f.of.goName)))
			}
		}
		g.Return(jen.Nil())
	})
}

// give returns an error too where a field narrows, and callers then fail to compile until they handle it.
func (o *output) give(s *abiType, copied []*abiField) jen.Code {
	wire := jen.Qual(o.importPath, s.wires[0].goName)
	var checks, fields []jen.Code
	for _, f := range copied {
		own := jen.Id("s").Dot(f.goName)
		if s.narrows(f) {
			checks = append(checks, s.rangeCheck(f, own, wire.Clone().Values()))
		}
		value := converted(own, f, cmp.Or(o.wireEnum(f.wire), jen.Id(f.wire.goType())))
		if f.wire.kind == boolField {
			value = own.Clone().Op("!=").Lit(0)
		}
		fields = append(fields, keyed(f.wire.goName, value))
	}
	result := wire.Clone().Add(lines(fields...))
	if len(checks) == 0 {
		return jen.Id(giveMethod).Params().Add(wire).Block(jen.Return(result))
	}
	return jen.Id(giveMethod).Params().Params(wire, jen.Error()).Block(append(checks, jen.Return(result, jen.Nil()))...)
}

func (o *output) wireEnum(w *wireField) *jen.Statement {
	if w.enum == nil {
		return nil
	}
	return jen.Qual(o.importPath, w.enum.goName)
}

// converted casts value to a type, unless the field has one type on both sides.
func converted(value jen.Code, f *abiField, to *jen.Statement) jen.Code {
	if f.wire.enum == nil && f.wire.goType() == f.of.goName {
		return value
	}
	return to.Call(value)
}
