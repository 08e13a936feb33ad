package gen

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/dave/jennifer/jen"
)

// This file emits what questions and answers need: keys, the matching of an answer, and the methods that wait for one.

// emitKey writes a key's Go struct, and a getter and a setter on each struct that has it.
func emitKey(f *jen.File, k *key) {
	f.Add(k.comment(k.sentence())).Type().Id(k.goName).StructFunc(func(g *jen.Group) {
		for _, p := range k.parts {
			g.Id(p.goName).Id(p.in(k.structs[0]).typeName()).Tag(map[string]string{"json": p.name})
		}
	})
	for _, s := range k.structs {
		names := listed(mapped(k.parts, func(p *keyPart) string { return p.in(s).goName }))
		s.method(f, k.goName, fmt.Sprintf("returns %s as one comparable value.", names)).Params().Id(k.goName).
			Block(jen.Return(jen.Id(k.goName).Values(mapped(k.parts, func(p *keyPart) jen.Code { return keyed(p.goName, member(p.in(s))) })...)))
		s.pointerMethod(f, "Set"+k.goName, fmt.Sprintf("sets %s.", names)).Params(jen.Id("k").Id(k.goName)).
			Block(mapped(k.parts, func(p *keyPart) jen.Code { return member(p.in(s)).Op("=").Id("k").Dot(p.goName) })...)
	}
}

// ifCarries runs the statements if the interface m holds the message's struct, which they see as m.
func ifCarries(m *message, statements ...jen.Code) jen.Code {
	return jen.If(jen.List(jen.Id("m"), jen.Id("ok")).Op(":=").Id("m").Assert(jen.Id(m.metadata.goName)), jen.Id("ok")).Block(statements...)
}

// typeMethod starts a method of MessageType that takes metadata.
func typeMethod(f *jen.File, name string, doc ...string) *jen.Statement {
	return f.Add(comment(doc...)).Func().Params(jen.Id("v").Id(messageTypeEnum)).Id(name).Params(jen.Id("m").Id("Metadata"))
}

// emitMatchKey writes MessageType.MatchKey, by which the runtime finds the question that an answer belongs to.
func (o *output) emitMatchKey(f *jen.File) {
	typeMethod(f, "MatchKey", "MatchKey returns the comparable value that a question of this type shares with its answer. "+
		"An answer belongs to the oldest question with an equal key. The key is nil where only their order matches them.").Any().Block(
		jen.Switch(jen.Id("v")).BlockFunc(func(g *jen.Group) {
			for _, m := range o.messages {
				if m.exchange != nil && m.exchange.key != nil {
					g.Case(jen.Id(m.code.goName)).Block(ifCarries(m, jen.Return(jen.Id("m").Dot(m.exchange.key.goName).Call())))
				}
			}
		}),
		jen.Return(jen.Nil()),
	)
}

// emitRefusal writes MessageType.Refusal, which holds the condition of every refusal.
func (o *output) emitRefusal(f *jen.File) {
	typeMethod(f, "Refusal", "Refusal reports whether an answer of this type says no, and gives the fields that tell why.").
		Params(jen.Id("why").String(), jen.Id("refused").Bool()).Block(
		jen.Switch(jen.Id("v")).BlockFunc(func(g *jen.Group) {
			for _, m := range o.messages {
				if m.question() == nil || m.exchange.refusal == nil {
					continue
				}
				r := m.exchange.refusal
				args := []jen.Code{jen.Lit(strings.Join(mapped(r.shows, func(f *field) string { return f.name + " = %v" }), ", "))}
				args = append(args, mapped(r.shows, func(f *field) jen.Code {
					if e := r.named[f]; e != nil {
						return jen.Id(e.goName).Call(member(f))
					}
					return member(f)
				})...)
				g.Case(jen.Id(m.code.goName)).Block(ifCarries(m,
					jen.If(leaf(typedLeaf).expr(r.when).code).Block(jen.Return(jen.Qual("fmt", "Sprintf").Call(args...), jen.True()))))
			}
		}),
		jen.Return(jen.Lit(""), jen.False()),
	)
}

// emitWaiting finishes a session's method that sends a question: its results, and a body that waits for the answer.
// call returns the call that sends the question, after adding what must precede it.
func (o *output) emitWaiting(f *jen.File, method *jen.Statement, x *exchange, call func(g *jen.Group, results ...jen.Code) jen.Code) {
	var types, zeros, results []jen.Code
	if s := x.answer.metadata; s != nil {
		types, zeros, results = append(types, o.codec(s.goName)), append(zeros, o.codec(s.goName).Values()), append(results, jen.Id("answer"))
	}
	if x.answer.tail.name != tailNone {
		types, zeros, results = append(types, byteSlice()), append(zeros, jen.Nil()), append(results, jen.Id("event").Dot("Body"))
	}
	method.Params(append(types, jen.Error())...).BlockFunc(func(g *jen.Group) {
		ask := call(g, zeros...)
		if len(results) == 0 {
			g.If(jen.List(jen.Id("_"), jen.Err()).Op(":=").Add(ask), jen.Err().Op("!=").Nil()).Block(jen.Return(jen.Err()))
			g.Return(jen.Nil())
			return
		}
		g.List(jen.Id("event"), jen.Err()).Op(":=").Add(ask)
		g.If(jen.Err().Op("!=").Nil()).Block(returning(zeros, jen.Err()))
		if x.answer.metadata != nil {
			g.Id("answer").Op(":=").Add(o.codec(x.answer.handle())).Dot("Read").Call(jen.Id("event").Dot("meta"))
		}
		if x.refusal != nil {
			g.If(jen.List(jen.Id("why"), jen.Id("refused")).Op(":=").Add(o.codec(x.answer.code.goName)).Dot("Refusal").Call(jen.Id("answer")), jen.Id("refused")).
				Block(returning(results, jen.Qual("fmt", "Errorf").Call(jen.Lit("%w: %s"), jen.Id(x.refusal.name), jen.Id("why"))))
		}
		g.Add(returning(results, jen.Nil()))
	})
	if r := x.refusal; r != nil {
		text := strings.TrimSuffix(withFirst(r.doc, unicode.ToLower), ".")
		f.Add(comment(fmt.Sprintf("%s reports that %s. [Session.%s] returns it together with the answer.", r.name, text, x.question.methods[onSession]))).
			Var().Id(r.name).Op("=").Qual("errors", "New").Call(jen.Lit(text))
	}
}

// waitingDoc tells what a session's method for the question waits for.
func (x *exchange) waitingDoc() string {
	doc := fmt.Sprintf("It waits for the %s.", x.answer.code.name)
	if x.answer.tail.name != tailNone {
		doc = fmt.Sprintf("It waits for the %s, and returns its metadata and its body.", x.answer.code.name)
	}
	if x.refusal != nil {
		doc += fmt.Sprintf(" If that is a refusal, the error is [%s].", x.refusal.name)
	}
	return doc
}
