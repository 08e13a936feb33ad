package gen

import (
	"fmt"
	"go/token"
	"maps"
	"math"
	"slices"

	"github.com/dave/jennifer/jen"
)

const gopterPath = "github.com/leanovate/gopter"

// emitGentest writes the tables from which package gentest draws values. They hold the rules a second time, over
// bare numbers, so that the generators never ask the code under test what is valid.
func emitGentest(o *output) {
	for _, name := range []string{"gentest", "draw", "edges", "shrink", "tails"} {
		o.addSupport("gentest/"+name+".gen.go", name+".go.tmpl")
	}
	structs := o.gentestFile()
	structs.Var().Id("shapes").Op("=").Map(jen.String()).Op("*").Id("shape").Add(lines(mapped(o.structs, func(s *layout) jen.Code {
		return jen.Lit(s.name).Op(":").Op("&").Id("shapeOf" + s.goName)
	})...))
	for _, s := range o.structs {
		o.emitGenerators(structs, s)
		emitShape(structs, s)
	}
	for _, s := range o.importedElements() {
		emitShape(structs, s)
	}
	for _, x := range o.extensions {
		o.emitExtensionGenerators(structs, x)
	}
	o.addGo(o.codecPath("gentest/structs.gen.go"), structs)
}

// emitGentestMessages adds the tables from which package gentest draws whole packets.
func emitGentestMessages(o *output) {
	o.addSupport("gentest/packets.gen.go", "packets.go.tmpl")
	messages := o.gentestFile()
	header := placesOf(o.header)
	messages.Add(comment("The header's slots that frame a packet.")).Const().Defs(
		jen.Id("typeSlot").Op("=").Lit(header.index[find(o.header.fields, headerType)]),
		jen.Id("metaLenSlot").Op("=").Lit(header.index[find(o.header.fields, headerMetaLen)]),
		jen.Id("bodyLenSlot").Op("=").Lit(header.index[find(o.header.fields, headerBodyLen)]),
	)
	messages.Line().Var().Id("messages").Op("=").Map(o.codec(messageTypeEnum)).Op("*").Id("message").Add(lines(mapped(o.messages, o.messageShape)...))
	o.addGo(o.codecPath("gentest/messages.gen.go"), messages)
}

func (o *output) gentestFile() *jen.File {
	return o.importingFile(o.importPath+"/gentest", "gentest")
}

// importingFile starts a file that calls the codec package gen, whatever its name is.
func (o *output) importingFile(importPath, name string) *jen.File {
	f := newFile(importPath, name)
	f.ImportAlias(o.importPath, "gen")
	f.ImportNames(map[string]string{gopterPath: "gopter", o.importPath + "/gentest": "gentest"})
	return f
}

// places numbers the slots of some structs, one after another, for the tables of package gentest. There a value is a
// list of numbers called v, which unlike a Go struct can also hold what is invalid, such as a reserved byte that is set.
type places struct {
	slots []*field
	index map[*field]int
}

// placesOf numbers the slots of the structs, and skips a struct that is nil.
func placesOf(structs ...*layout) places {
	p := places{index: map[*field]int{}}
	for _, s := range structs {
		if s == nil {
			continue
		}
		for _, f := range s.slots {
			p.index[f] = len(p.slots)
			for at := f.at; at < f.end(); at += 8 { // only a reserved range or a byte string needs more than one number
				part := *f
				part.at, part.bytes = at, min(8, f.end()-at)
				p.slots = append(p.slots, &part)
			}
		}
	}
	return p
}

func (p places) number(f *field) *jen.Statement { return jen.Id("v").Index(jen.Lit(p.index[f])) }

func (p places) float(f *field) *jen.Statement {
	if f.integer == u64 {
		return floatFromBits(f, p.number(f))
	}
	return floatFromBits(f, jen.Uint32().Call(p.number(f)))
}

// leaf writes a rule's field as its place in v, and a constant as a bare number.
func (p places) leaf(e *expr) operand {
	switch {
	case e.field == nil && e.float != 0:
		return operand{code: jen.Id(e.text), precedence: token.HighestPrec}
	case e.is(floatField):
		return operand{code: p.float(e.field), precedence: token.HighestPrec}
	case e.is(bytesField):
		words := jen.Null()
		for i := range (e.field.bytes + 7) / 8 {
			if i > 0 {
				words.Op("|")
			}
			words.Id("v").Index(jen.Lit(p.index[e.field] + i))
		}
		return operand{code: words, precedence: token.OR.Precedence()}
	case e.field == nil:
		return operand{code: jen.Id(e.number().String()), precedence: token.HighestPrec}
	case e.boolean:
		return operand{code: p.number(e.field).Op("!=").Lit(0), precedence: token.NEQ.Precedence()}
	}
	stored := operand{p.number(e.field), u64.goType(), u64, token.HighestPrec}
	return stored.converted(integer{8, e.signed})
}

// values writes an assignment as the elements of v that are not zero.
func (p places) values(values assignment) *jen.Statement {
	fields := slices.SortedFunc(maps.Keys(values), func(a, b *field) int { return p.index[a] - p.index[b] })
	fields = slices.DeleteFunc(fields, func(f *field) bool { return values[f] == 0 })
	return jen.Values(mapped(fields, func(f *field) jen.Code { return jen.Lit(p.index[f]).Op(":").Add(hex(values[f])) })...)
}

func numbers(list []uint64) jen.Code {
	return jen.Id("values").Values(mapped(list, func(n uint64) jen.Code { return hex(n) })...)
}

// conditions returns the keys that hold examples and rules.
func (p places) conditions(examples []assignment, rules []*rule) []jen.Code {
	items := []jen.Code{keyed("examples", jen.Index().Id("values").Values(mapped(examples, func(a assignment) jen.Code { return p.values(a) })...))}
	if len(rules) == 0 {
		return items
	}
	return append(items, keyed("rules", jen.Index().Id("rule").Add(lines(mapped(rules, func(r *rule) jen.Code {
		return p.condition(r.require, keyed("id", jen.Lit(r.name)), keyed("broken", jen.Id("values").Add(p.values(r.broken))))
	})...))))
}

// condition writes a rule of gentest: the given keys, then the expression with what its edges are found from.
func (p places) condition(e *expr, items ...jen.Code) jen.Code {
	holds := jen.Func().Params(jen.Id("v").Id("values")).Bool().Block(jen.Return(leaf(p.leaf).expr(e).code))
	var reads []jen.Code
	for _, operand := range e.operands() {
		for word := range (operand.field.bytes + 7) / 8 {
			reads = append(reads, jen.Lit(p.index[operand.field]+word))
		}
	}
	return lines(append(items, keyed("holds", holds), keyed("edges", numbers(e.constants())), keyed("reads", jen.Index().Int().Values(reads...)))...)
}

// constants returns the numbers that an expression mentions, near which its verdict is likely to change.
func (e *expr) constants() []uint64 {
	if e == nil {
		return nil
	}
	if e.constant {
		return []uint64{e.eval(nil)}
	}
	return slices.Compact(slices.Sorted(slices.Values(append(e.x.constants(), e.y.constants()...))))
}

// allowedBits returns the bits that a valid value may set, as stored.
func (f *field) allowedBits() uint64 {
	switch {
	case f.kind == boolField:
		return 1
	case f.mask != 0:
		return f.mask
	case f.closed && f.enum.flags:
		return f.enum.mask()
	}
	return f.allBits()
}

func (f *field) allBits() uint64 { return math.MaxUint64 >> (64 - 8*min(f.bytes, 8)) }

// allowedValues lists the valid values of a field that has only a few, or returns nil.
func (f *field) allowedValues() []uint64 {
	switch {
	case f.isFixed():
		return []uint64{f.fixed}
	case f.closed && !f.enum.flags:
		return mapped(f.enum.values, func(v *enumValue) uint64 { return v.number })
	}
	return nil
}

// slotShape writes where a slot lies and which values it allows, with the id of the check that refuses the others.
func slotShape(f *field) jen.Code {
	items := []jen.Code{keyed("at", jen.Lit(f.at)), keyed("width", jen.Lit(f.bytes))}
	if f.signed {
		items = append(items, keyed("signed", jen.True()))
	}
	if f.kind == floatField {
		items = append(items, keyed("float", jen.True()))
	}
	if only := f.allowedValues(); only != nil && uint64(len(only)-1) < f.allBits() {
		items = append(items, keyed("rule", jen.Lit(f.ruleID())), keyed("only", numbers(only)))
	} else if f.allowedBits() != f.allBits() {
		items = append(items, keyed("rule", jen.Lit(f.ruleID())), keyed("forbidden", hex(f.allBits()&^f.allowedBits())))
	}
	if f.enum != nil && !f.closed && len(f.enum.values) > 0 {
		items = append(items, keyed("named", numbers(mapped(f.enum.values, func(v *enumValue) uint64 { return v.number }))))
	}
	if f.isFixed() {
		items = append(items, keyed("fixed", jen.True()))
	}
	return jen.Values(items...)
}

// emitGenerators writes a struct's two generators: of valid Go values, and of encodings that break a rule.
func (o *output) emitGenerators(f *jen.File, s *layout) {
	p, shape, build := placesOf(s), jen.Id("shapeOf"+s.goName), jen.Id("build"+s.goName)
	generator := func(name, doc string, result jen.Code) {
		f.Add(comment(fmt.Sprintf("%s%s generates %s.", name, s.goName, doc))).
			Func().Id(name+s.goName).Params().Qual(gopterPath, "Gen").Block(jen.Return(result))
	}
	generator("Valid", fmt.Sprintf("valid [gen.%s] values", s.goName), jen.Id("typed").Call(jen.Op("&").Add(shape), build))
	generator("Broken", fmt.Sprintf("each [Sample] as an encoding of [gen.%s] that breaks a rule", s.goName),
		shape.Clone().Dot("badSamples").Call(jen.Nil()))
	f.Line().Func().Add(build).Params(jen.Id("v").Id("values")).Add(o.codec(s.goName)).Block(
		jen.Return(o.codec(s.goName).Add(lines(mapped(s.fields, func(f *field) jen.Code { return keyed(f.goName, o.typedValue(f, p)) })...))))
}

// emitExtensionGenerators writes the same for an extension's whole payload, and the seeds of its fuzz target.
func (o *output) emitExtensionGenerators(f *jen.File, x *extension) {
	payloads := jen.Id("payloadsOf").Call(jen.Op("&").Id("shapeOf" + x.layout.goName))
	function := func(prefix, doc string) *jen.Statement {
		return f.Add(comment(prefix + x.goName + " " + fmt.Sprintf(doc, x.goName))).Func().Id(prefix + x.goName).Params()
	}
	function("Valid", "generates valid [gen.%s] values.").Qual(gopterPath, "Gen").
		Block(jen.Return(jen.Id("extensions").Types(o.codec(x.goName)).Call(payloads)))
	function("Broken", "generates each [Sample] as a payload of [gen.%s] that breaks a rule.").Qual(gopterPath, "Gen").
		Block(jen.Return(payloads.Clone().Dot("badSamples").Call()))
	function("SeedsOf", "returns a corpus for fuzzing [gen.%s]: valid payloads, and ones that break each rule.").Index().Id("Sample").
		Block(jen.Return(payloads.Clone().Dot("seeds").Call()))
}

// emitShape writes the table that describes a struct to the generators: its slots, tails, examples and rules.
func emitShape(f *jen.File, s *layout) {
	p := placesOf(s)
	items := []jen.Code{keyed("size", jen.Lit(s.size)), keyed("slots", jen.Index().Id("slot").Add(lines(mapped(p.slots, slotShape)...)))}
	if len(s.tails) > 0 {
		items = append(items, keyed("parts", jen.Index().Id("part").Values(mapped(s.tails, func(t *tail) jen.Code {
			part := []jen.Code{keyed("slot", jen.Lit(p.index[t.length])), keyed("unit", jen.Lit(t.unit()))}
			if t.element != nil {
				part = append(part, keyed("element", jen.Op("&").Id("shapeOf"+t.element.goName)), keyed("rule", jen.Lit(t.ruleID())))
			}
			return jen.Values(part...)
		})...)))
	}
	items = append(items, specsKey(s.specs())...)
	f.Line().Var().Id("shapeOf" + s.goName).Op("=").Id("shape").Add(lines(append(items, p.conditions(s.examples, s.rules)...)...))
}

// typedValue turns a field's place in v into a value of its Go type.
func (o *output) typedValue(f *field, p places) jen.Code {
	number := p.number(f)
	switch {
	case f.kind == floatField:
		return p.float(f)
	case f.kind == bytesField:
		return jen.Id(f.typeName()).Call(jen.Id("byteString").Call(jen.Id("v").Index(jen.Lit(p.index[f]), jen.Empty()), jen.Lit(f.bytes)))
	case f.kind == boolField:
		return number.Op("!=").Lit(0)
	case f.kind == enumField:
		return o.codec(f.enum.goName).Call(number)
	case f.integer == u64:
		return number
	}
	return jen.Id(f.goType()).Call(number)
}

// messageShape writes a message's entry in the table. Its v holds the metadata's slots, and then the header's.
func (o *output) messageShape(m *message) jen.Code {
	p := placesOf(m.metadata, o.header)
	var items []jen.Code
	if m.metadata != nil {
		items = append(items, keyed("metadata", jen.Op("&").Id("shapeOf"+m.metadata.goName)))
	}
	if m.tail.name == tailFree || m.strayBody {
		items = append(items, keyed("anyBody", jen.True()))
	}
	if m.longerMetadata {
		items = append(items, keyed("longerMetadata", jen.True()))
	}
	if m.question() != nil && m.exchange.refusal != nil {
		items = append(items, keyed("watched", jen.Index().Id("rule").Values(p.condition(m.exchange.refusal.when))))
	}
	items = append(items, specsKey(m.specs())...)
	return o.codec(m.code.goName).Op(":").Add(lines(append(items, p.conditions(m.examples, m.rules)...)...))
}
