package gen

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/dave/jennifer/jen"
)

// This file emits the codec of one struct. In the generated code m is the Go value and w its bytes, as an array, so that
// one check of the length serves every field.

// emitStruct writes a struct's Go type, with the methods that check, encode and decode it.
func emitStruct(f *jen.File, s *layout) {
	f.Add(comment(fmt.Sprintf("%sSize is the encoded length of [%[1]s], in bytes.", s.goName))).
		Const().Add(s.sizeConst()).Op("=").Lit(s.size)
	f.Add(s.comment(s.sentence())).Type().Id(s.goName).StructFunc(func(g *jen.Group) {
		for _, field := range s.fields {
			structField(g, field)
		}
	})
	emitValidate(f, s)
	emitMarshal(f, s)
	emitUnmarshal(f, s)
	if len(s.tails) > 0 {
		emitSplitBody(f, s)
	}
	if s.carried {
		emitOperation(f, s)
		emitRead(f, s)
	}
}

func structField(g *jen.Group, f *field) {
	f.listItem(g, jen.Id(f.goName).Id(f.typeName()).Tag(map[string]string{"json": f.name}))
}

func (s *layout) sizeConst() *jen.Statement { return jen.Id(s.goName + "Size") }

// method starts a method with a value receiver.
func (s *layout) method(f *jen.File, name, doc string) *jen.Statement {
	return f.Add(comment(name + " " + doc)).Func().Params(jen.Id("m").Id(s.goName)).Id(name)
}

// pointerMethod starts a method with a pointer receiver.
func (s *layout) pointerMethod(f *jen.File, name, doc string) *jen.Statement {
	return f.Add(comment(name + " " + doc)).Func().Params(jen.Id("m").Op("*").Id(s.goName)).Id(name)
}

// invalid builds a ValidationError. Its arguments are only evaluated once a check has failed.
func invalid(owner, id, want, format string, values ...jen.Code) jen.Code {
	return jen.Id("invalid").Call(append([]jen.Code{jen.Lit(owner), jen.Lit(id), jen.Lit(want), jen.Lit(format)}, values...)...)
}

// checkRule returns the results, then an error, when the rule is broken.
func checkRule(owner string, r *rule, results ...jen.Code) jen.Code {
	operands := r.require.operands()
	format := strings.Join(mapped(operands, func(e *expr) string { return e.fieldName() + " = %v" }), ", ")
	values := mapped(operands, func(e *expr) jen.Code { return typedLeaf(e).code })
	want := strings.TrimSuffix(withFirst(r.doc, unicode.ToLower), ".")
	return jen.If(leaf(typedLeaf).expr(r.require.negated()).code).
		Block(jen.Return(append(results, invalid(owner, r.name, want, format, values...))...))
}

// requirement puts into words the check that ruleID names.
func (f *field) requirement() string {
	switch {
	case f.kind == reservedField:
		return fmt.Sprintf("reserved %s must be zero", span(f.at, f.end()))
	case f.kind == constField && f.source != nil && f.source.isText:
		return fmt.Sprintf("%s must be %q", f.name, f.source.text)
	case f.kind == constField:
		return fmt.Sprintf("%s must be %d", f.name, f.fixed)
	case f.kind == boolField:
		return f.name + " must be 0 or 1"
	case f.mask != 0:
		return fmt.Sprintf("%s must set no bit outside %#x", f.name, f.mask)
	case f.enum.flags:
		return fmt.Sprintf("%s must set only the bits of %s", f.name, f.enum.name)
	}
	return fmt.Sprintf("%s must be a value of %s", f.name, f.enum.name)
}

// checkField returns the results, then an error, when broken holds. The error shows value with the fmt verb.
func (s *layout) checkField(f *field, broken jen.Code, verb string, value jen.Code, results ...jen.Code) jen.Code {
	return jen.If(broken).Block(jen.Return(append(results, invalid(s.name, f.ruleID(), f.requirement(), f.name+" = "+verb, value))...))
}

// checkValues returns the results, then an error, for the first rule that m breaks. Each codec gets
// these lines rather than a call, which would cost more than the checks.
func (s *layout) checkValues(g *jen.Group, results ...jen.Code) {
	for _, field := range s.fields {
		if field.closed {
			g.Add(s.checkField(field, jen.Op("!").Add(member(field)).Dot("Known").Call(), "%v", member(field), results...))
		} else if field.mask != 0 {
			g.Add(s.checkField(field, member(field).Op("&^").Add(hex(field.mask)).Op("!=").Lit(0), "%#x", member(field), results...))
		}
	}
	for _, r := range s.rules {
		g.Add(checkRule(s.name, r, results...))
	}
}

// emitValidate writes Validate, which checks a Go value without encoding it.
func emitValidate(f *jen.File, s *layout) {
	s.method(f, "Validate", "returns a [*ValidationError] for the first rule that m breaks.").Params().Error().
		BlockFunc(func(g *jen.Group) {
			s.checkValues(g)
			g.Return(jen.Nil())
		})
}

// bytesOf slices a field out of the array that generated code calls w.
func bytesOf(f *field) *jen.Statement { return jen.Id("w").Index(jen.Lit(f.at), jen.Lit(f.end())) }

// isWord reports whether the field can be loaded and stored as one integer.
func (f *field) isWord() bool { return f.bytes <= 8 && f.bytes&(f.bytes-1) == 0 }

// load reads a field as an unsigned integer of its stored width.
func load(f *field) *jen.Statement {
	if f.bytes == 1 {
		return jen.Id("w").Index(jen.Lit(f.at))
	}
	return jen.Id("le").Dot(fmt.Sprint("Uint", 8*f.bytes)).Call(bytesOf(f))
}

// store writes an unsigned integer of the field's stored width into w.
func store(f *field, value jen.Code) jen.Code {
	if f.bytes == 1 {
		return load(f).Op("=").Add(value)
	}
	return jen.Id("le").Dot(fmt.Sprint("PutUint", 8*f.bytes)).Call(bytesOf(f), value)
}

// storedType is the Go type that load gives and store takes.
func (f *field) storedType() string { return integer{bytes: f.bytes}.goType() }

// convert converts between a field's Go type and its stored one, if they differ.
func (f *field) convert(to string, value *jen.Statement) *jen.Statement {
	if f.typeName() == f.storedType() {
		return value
	}
	return jen.Id(to).Call(value)
}

// fixedValue writes what a fixed field holds, by its constant's name if that is a number.
func (f *field) fixedValue() jen.Code {
	switch {
	case f.source != nil && !f.source.isText:
		return jen.Id(f.source.goName)
	case f.fixed == 0:
		return jen.Lit(0)
	}
	return hex(f.fixed)
}

// encodeField writes one slot of m into w. It writes reserved bytes too, since the caller's buffer may hold anything.
func encodeField(f *field) jen.Code {
	switch {
	case f.kind == bytesField:
		return jen.Copy(bytesOf(f), member(f).Index(jen.Empty(), jen.Empty()))
	case f.kind == floatField:
		return store(f, jen.Qual("math", fmt.Sprintf("Float%dbits", 8*f.bytes)).Call(member(f)))
	case !f.isWord():
		return jen.Clear(bytesOf(f))
	case f.isFixed():
		return store(f, f.fixedValue())
	case f.kind == boolField:
		return store(f, jen.Id("bit").Types(jen.Id(f.storedType())).Call(member(f)))
	}
	return store(f, f.convert(f.storedType(), member(f)))
}

// emitMarshal writes MarshalBinary and AppendBinary, over one method that checks and appends.
func emitMarshal(f *jen.File, s *layout) {
	appended := jen.Params(byteSlice(), jen.Error())
	s.method(f, "MarshalBinary", "validates m and returns its encoding.").Params().Add(appended).
		Block(jen.Return(jen.Id("m").Dot("appendTo").Call(jen.Nil())))
	s.method(f, "AppendBinary", "validates m and appends its encoding to b. On an error it returns b as it was.").
		Params(jen.Id("b").Add(byteSlice())).Add(appended).Block(jen.Return(jen.Id("m").Dot("appendTo").Call(jen.Id("b"))))
	s.pointerMethod(f, "appendTo", "is AppendBinary without the copy.").
		Params(jen.Id("b").Add(byteSlice())).Add(appended).BlockFunc(func(g *jen.Group) {
		s.checkValues(g, jen.Id("b"))
		s.appendFields(g)
		g.Return(jen.Id("b"), jen.Nil())
	})
}

// appendFields appends the encoding of m to b.
func (s *layout) appendFields(g *jen.Group) {
	g.Id("n").Op(":=").Len(jen.Id("b"))
	g.Id("b").Op("=").Qual("slices", "Grow").Call(jen.Id("b"), s.sizeConst()).Index(jen.Empty(), jen.Id("n").Op("+").Add(s.sizeConst()))
	g.Id("w").Op(":=").Add(s.asArray(jen.Id("b").Index(jen.Id("n"), jen.Empty())))
	for _, slot := range s.slots {
		g.Add(encodeField(slot))
	}
}

// asArray views the start of a slice as an array of the struct's size, whose constant offsets need no bounds checks.
func (s *layout) asArray(slice jen.Code) jen.Code {
	return jen.Parens(jen.Op("*").Index(s.sizeConst()).Byte()).Call(slice)
}

// checkStored checks in w what the Go struct cannot hold: fixed bytes, and a bool that is neither 0 nor 1.
func (s *layout) checkStored(f *field) jen.Code {
	array := jen.Index(jen.Lit(f.bytes)).Byte()
	switch {
	case f.kind == bytesField:
	case !f.isWord():
		whole := array.Clone().Call(bytesOf(f))
		return s.checkField(f, whole.Clone().Op("!=").Add(array).Values(), "%#x", whole)
	case f.kind == constField && f.source != nil && f.source.isText:
		return s.checkField(f, load(f).Op("!=").Add(f.fixedValue()), "%q", jen.String().Call(bytesOf(f)))
	case f.isFixed():
		return s.checkField(f, load(f).Op("!=").Add(f.fixedValue()), "%v", load(f))
	case f.kind == boolField:
		return s.checkField(f, load(f).Op(">").Lit(1), "%v", load(f))
	}
	return jen.Null()
}

// emitUnmarshal writes UnmarshalBinary.
func emitUnmarshal(f *jen.File, s *layout) {
	doc := fmt.Sprintf("decodes exactly [%sSize] bytes and validates them. After an error, m may hold the rejected values.", s.goName)
	s.pointerMethod(f, "UnmarshalBinary", doc).Params(jen.Id("data").Add(byteSlice())).Error().BlockFunc(func(g *jen.Group) {
		s.decode(g, jen.Id("data"))
		g.Return(jen.Nil())
	})
}

// decode reads data into m, and returns an error if it is invalid.
func (s *layout) decode(g *jen.Group, data jen.Code) {
	g.If(jen.Len(data).Op("!=").Add(s.sizeConst())).
		Block(jen.Return(jen.Id("wrongSize").Call(jen.Lit(s.name), s.sizeConst(), jen.Len(data))))
	g.Id("w").Op(":=").Add(s.asArray(data))
	for _, slot := range s.slots {
		g.Add(s.checkStored(slot))
	}
	s.loadFields(g)
	s.checkValues(g)
}

// loadFields reads every field from w into m.
func (s *layout) loadFields(g *jen.Group) {
	for _, field := range s.fields {
		g.Add(member(field)).Op("=").Add(decodeField(field))
	}
}

// decodeField reads one field from w, as its Go type.
func decodeField(f *field) jen.Code {
	switch f.kind {
	case boolField:
		return load(f).Op("==").Lit(1)
	case floatField:
		return floatFromBits(f, load(f))
	case bytesField:
		return jen.Id(f.typeName()).Call(bytesOf(f))
	}
	return f.convert(f.typeName(), load(f))
}

func floatFromBits(f *field, bits jen.Code) *jen.Statement {
	return jen.Qual("math", fmt.Sprintf("Float%dfrombits", 8*f.bytes)).Call(bits)
}

// emitRead writes the decoder without checks, for metadata that was checked when its packet came.
func emitRead(f *jen.File, s *layout) {
	f.Add(comment("read decodes bytes that were checked before.")).
		Func().Params(jen.Id(s.goName)).Id("read").Params(jen.Id("data").Add(byteSlice())).Params(jen.Id("m").Id(s.goName)).BlockFunc(func(g *jen.Group) {
		if len(s.fields) > 0 {
			g.Id("w").Op(":=").Add(s.asArray(jen.Id("data")))
		}
		s.loadFields(g)
		g.Return(jen.Id("m"))
	})
}

// emitOperation writes Operation, by which the runtime routes a message without knowing its struct.
func emitOperation(f *jen.File, s *layout) {
	doc, operation := "returns 0, since m names no operation.", jen.Lit(0)
	if field := s.operation(); field != nil {
		doc, operation = fmt.Sprintf("returns %s.", field.goName), member(field)
	}
	s.method(f, "Operation", doc).Params().Uint64().Block(jen.Return(operation))
}
