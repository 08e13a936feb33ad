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

// addProperties adds files of properties from the support folder.
func (o *output) addProperties(names ...string) {
	for _, name := range names {
		o.addSupport(name+"_gen_test.go", name+".go.tmpl")
	}
}

func stringList(texts []string) jen.Code { return jen.Index().String().Values(literals(texts)...) }

// needsTable lists, for each struct that can need a capability, when it does.
func (o *output) needsTable() jen.Code {
	var entries []jen.Code
	for _, s := range slices.Concat(o.structs, o.importedElements()) {
		var needs []jen.Code
		for _, f := range s.fields {
			add := func(token string, when ...jen.Code) {
				needs = append(needs, jen.Values(append([]jen.Code{keyed("field", jen.Lit(f.goName)), keyed("token", jen.Lit(token))}, when...)...))
			}
			if f.needs != "" {
				add(f.needs)
			}
			for _, v := range f.gatedValues() {
				if f.enum.flags {
					add(v.needs, keyed("flag", hex(v.number)))
				} else {
					add(v.needs, keyed("value", jen.New(jen.Uint64().Call(hex(v.number)))))
				}
			}
		}
		if len(needs) > 0 {
			entries = append(entries, jen.Lit(s.goName).Op(":").Add(lines(needs...)))
		}
	}
	return jen.Var().Id("needs").Op("=").Map(jen.String()).Index().Id("need").Add(lines(entries...))
}

func (o *output) extensionFacts(x *extension) jen.Code {
	return jen.Id("extensionFacts").Add(lines(
		keyed("name", jen.Lit(x.name)), keyed("number", hex(x.number)), keyed("critical", jen.Lit(x.critical)),
		keyed("layout", o.codec("LayoutOf").Call(jen.Lit(x.layout.name))), keyed("needs", stringList(tokenSet(x.needs)))))
}

// emitTests writes a property test and a fuzz target for each struct and extension, and a test of the enums and the keys.
func emitTests(o *output) {
	o.addProperties("properties", "error_properties", "enum_properties", "tail_properties")
	f, t := o.testFile(), jen.Id("t")
	f.Add(o.needsTable())
	testFunc(f, "TestTokens", jen.Id("checkTokens").Call(append([]jen.Code{t}, literals(o.tokens())...)...))
	for _, s := range o.structs {
		args := []jen.Code{t, jen.Lit(s.name), o.generator("Valid", &s.decl), o.generator("Broken", &s.decl)}
		testFunc(f, "Test"+s.goName+"Properties", jen.Id("checkStruct").Types(o.codec(s.goName)).Call(args...))
		testFunc(f, "Fuzz"+s.goName, jen.Id("fuzzStruct").Call(jen.Id("f"), jen.Lit(s.name)))
	}
	for _, x := range o.extensions {
		seeds := o.generator("SeedsOf", &x.decl)
		testFunc(f, "Test"+x.goName+"Properties", jen.Id("checkExtension").Types(o.codec(x.goName)).
			Call(t, o.extensionFacts(x), o.generator("Valid", &x.decl), o.generator("Broken", &x.decl), seeds))
		testFunc(f, "Fuzz"+x.goName, jen.Id("fuzzExtension").Types(o.codec(x.goName)).Call(jen.Id("f"), seeds))
	}
	testFunc(f, "TestEnums", mapped(o.enums, func(e *enum) jen.Code {
		values := mapped(e.values, func(v *enumValue) jen.Code { return jen.Values(o.codec(v.goName), hex(v.number), jen.Lit(v.name)) })
		typed := func(name *jen.Statement) *jen.Statement { return name.Types(o.codec(e.goName)) }
		facts := typed(jen.Id("enumFacts")).Values(jen.Lit(e.goName), jen.Lit(e.flags), typed(jen.Index().Id("named")).Add(lines(values...)))
		return jen.Id("checkEnum").Call(t, typed(o.codec("NamedValues")).Call(), typed(o.codec("NamedBits")).Call(), facts)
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
	o.addProperties("message_properties", "sender_properties")
	f, outcomes := o.testFile(), map[string]string{}
	for _, v := range o.state.values {
		if v.terminal != nil {
			outcomes[v.name] = v.terminal.name
		}
	}
	testFunc(f, "TestOutcomes", jen.Id("checkOutcomes").Call(jen.Id("t"), dictionary(outcomes)))
	for _, m := range o.messages {
		testFunc(f, "Test"+m.name+"Packets", jen.Id("checkMessage").Call(jen.Id("t"), o.codec(m.handle()), jen.Id("facts").Add(lines(o.facts(m)...))))
	}
	o.addGo(o.codecPath("messages_gen_test.go"), f)
}

// facts writes what the schema says of the message, for its test to compare with what the generated code does.
func (o *output) facts(m *message) []jen.Code {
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
	add(m.needs != "", "needs", jen.Lit(m.needs))
	add(len(o.mayNeed(m)) > 0, "mayNeed", stringList(o.mayNeed(m)))
	add(m.longerMetadata, "longerMetadata", jen.True())
	add(m.strayBody, "strayBody", jen.True())
	if x := m.exchange; x != nil && x.key != nil {
		add(true, "key", jen.Index().String().Values(mapped(x.key.parts, func(p *keyPart) jen.Code { return jen.Lit(p.source) })...))
	}
	if m.question() != nil && m.exchange.refusal != nil {
		condition := leaf(placesOf(&layout{slots: m.metadata.fields}).leaf).expr(m.exchange.refusal.when).code
		add(true, "refuses", jen.Func().Params(jen.Id("v").Index().Uint64()).Bool().Block(jen.Return(condition)))
		add(true, "shows", stringList(namesOf(m.exchange.refusal.shows)))
	}
	return items
}
