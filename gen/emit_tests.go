package gen

import (
	"slices"
	"strings"

	"github.com/dave/jennifer/jen"
)

// The generated tests are all that a package in a user's module has. So that they catch a mistake in another emitter,
// the emitters in this file share no table with those: they write the schema's facts down again, in its own words.

func (o *output) testFile() *jen.File { return o.importingFile(o.importPath+"_test", o.pkg+"_test") }

// testFunc writes a test or a fuzz target, as its name says, unless it would be empty.
func testFunc(f *jen.File, name string, body ...jen.Code) {
	param, kind := "t", "T"
	if strings.HasPrefix(name, "Fuzz") {
		param, kind = "f", "F"
	}
	if len(body) > 0 {
		f.Line().Func().Id(name).Params(jen.Id(param).Op("*").Qual("testing", kind)).Block(body...)
	}
}

// generator calls one of gentest's functions for a type.
func (o *output) generator(prefix string, d *decl) jen.Code {
	return jen.Qual(o.importPath+"/gentest", prefix+d.goName).Call()
}

func literals(texts []string) []jen.Code {
	return mapped(texts, func(text string) jen.Code { return jen.Lit(text) })
}

func dictionary(pairs map[string]string) jen.Code {
	return jen.Map(jen.String()).String().Values(mapped(keysOf(pairs), func(key string) jen.Code { return jen.Lit(key).Op(":").Lit(pairs[key]) })...)
}

// valueRules returns the ids of the rules that a Go value of the struct can break.
func (s *layout) valueRules() (ids []string) {
	for _, f := range s.fields {
		if f.kind != boolField && f.ruleID() != "" {
			ids = append(ids, f.ruleID())
		}
	}
	return append(ids, namesOf(s.rules)...)
}

// emitTests writes a property test and a fuzz target for each struct and extension, and a test of the enums and the keys.
func emitTests(o *output) {
	o.addSupport("properties_gen_test.go", "properties.go.tmpl")
	f, t := o.testFile(), jen.Id("t")
	for _, s := range o.structs {
		args := []jen.Code{t, jen.Lit(s.name), o.generator("Valid", &s.decl), o.generator("Broken", &s.decl)}
		testFunc(f, "Test"+s.goName+"Properties", jen.Id("checkStruct").Types(o.codec(s.goName)).Call(append(args, literals(s.valueRules())...)...))
		testFunc(f, "Fuzz"+s.goName, jen.Id("fuzzStruct").Call(jen.Id("f"), jen.Lit(s.name)))
	}
	for _, x := range o.extensions {
		seeds := o.generator("SeedsOf", &x.decl)
		testFunc(f, "Test"+x.goName+"Properties", jen.Id("checkExtension").Types(o.codec(x.goName)).
			Call(t, hex(x.number), jen.Lit(x.critical), jen.Lit(x.layout.name), o.generator("Valid", &x.decl), o.generator("Broken", &x.decl), seeds))
		testFunc(f, "Fuzz"+x.goName, jen.Id("fuzzExtension").Types(o.codec(x.goName)).Call(jen.Id("f"), seeds))
	}
	testFunc(f, "TestEnums", mapped(o.enums, func(e *enum) jen.Code {
		values := mapped(e.values, func(v *enumValue) jen.Code { return jen.Values(o.codec(v.goName), hex(v.number), jen.Lit(v.name)) })
		return jen.Id("checkEnum").Call(t, jen.Lit(e.flags), o.codec("NamedValues").Types(o.codec(e.goName)).Call(),
			jen.Index().Id("named").Types(o.codec(e.goName)).Add(lines(values...)))
	})...)
	var keys []jen.Code
	for _, k := range o.keys {
		for _, s := range k.structs {
			args := []jen.Code{t, o.generator("Valid", &s.decl), o.codec(s.goName).Dot(k.goName), jen.Parens(jen.Op("*").Add(o.codec(s.goName))).Dot("Set" + k.goName)}
			fields := mapped(k.parts, func(p *keyPart) jen.Code { return jen.Lit(slices.Index(s.fields, p.in(s))) })
			keys = append(keys, jen.Id("checkKey").Call(append(args, fields...)...))
		}
	}
	testFunc(f, "TestKeys", keys...)
	o.addGo(o.codecPath("schema_gen_test.go"), f)
}

// emitMessageTests writes a property test for each message.
func emitMessageTests(o *output) {
	o.addSupport("message_properties_gen_test.go", "message_properties.go.tmpl")
	f, outcomes := o.testFile(), map[string]string{}
	for _, v := range o.state.values {
		if v.terminal != nil {
			outcomes[v.name] = v.terminal.name
		}
	}
	testFunc(f, "TestOutcomes", jen.Id("checkOutcomes").Call(jen.Id("t"), dictionary(outcomes)))
	for _, m := range o.messages {
		testFunc(f, "Test"+m.name+"Packets", jen.Id("checkMessage").Call(jen.Id("t"), o.codec(m.handle()), jen.Id("facts").Add(lines(m.facts()...))))
	}
	o.addGo(o.codecPath("messages_gen_test.go"), f)
}

// facts writes what the schema says of the message, for its test to compare with what the generated code does.
func (m *message) facts() []jen.Code {
	items := []jen.Code{keyed("code", hex(m.code.number)), keyed("traits", jen.Lit(m.traits()))}
	marks, copies := map[string]string{}, map[string]string{}
	for _, c := range m.copies {
		copies[c.to.name] = c.from.name
	}
	if m.metadata != nil {
		for _, f := range m.metadata.fields {
			if f.mark != "" {
				marks[f.mark] = f.name
			}
		}
	}
	add := func(holds bool, key string, value jen.Code) {
		if holds {
			items = append(items, keyed(key, value))
		}
	}
	add(len(marks) > 0, "marks", dictionary(marks))
	add(len(copies) > 0, "copies", dictionary(copies))
	add(m.longerMetadata, "longerMetadata", jen.True())
	add(m.strayBody, "strayBody", jen.True())
	if x := m.exchange; x != nil && x.key != nil {
		add(true, "key", jen.Index().String().Values(mapped(x.key.parts, func(p *keyPart) jen.Code { return jen.Lit(p.source) })...))
	}
	if m.question() != nil && m.exchange.refusal != nil {
		condition := leaf(placesOf(&layout{slots: m.metadata.fields}).leaf).expr(m.exchange.refusal.when).code
		add(true, "refuses", jen.Func().Params(jen.Id("v").Index().Uint64()).Bool().Block(jen.Return(condition)))
	}
	return items
}
