package gen

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/dave/jennifer/jen"
)

// sdkDir is the package whose hand-written types get the generated methods.
const sdkDir = "nnrp"

// receiverTypes holds the SDK's type for each receiver.
var receiverTypes = map[string]string{onSession: "Session", onOperation: "Operation", onServerSession: "ServerSession"}

// emitMethods writes the methods of package nnrp that send each message. They are thin: each calls hand-written code.
func emitMethods(o *output) {
	for name, receivers := range map[string][]string{"session": {onSession}, "server": {onOperation, onServerSession}} {
		f := newFile(SDKModule+"/"+sdkDir, sdkDir)
		f.ImportName(o.importPath, o.pkg)
		for _, receiver := range receivers {
			for _, m := range o.messages {
				if m.methods[receiver] != "" {
					o.emitMethod(f, m, receiver)
				}
			}
		}
		o.addGo(sdkDir+"/"+name+"_methods.gen.go", f)
	}
}

// codec names a declaration of the codec package from outside it.
func (o *output) codec(name string) *jen.Statement { return jen.Qual(o.importPath, name) }

// takesOperationID reports whether the method must be told its operation, since neither receiver nor metadata does.
func (m *message) takesOperationID(receiver string) bool {
	return receiver == onSession && m.scope.name == scopeFrame
}

// waits reports whether the method waits for an answer. A server gets its answers as events.
func (m *message) waits(receiver string) bool { return receiver == onSession && m.answer() != nil }

// methodParams returns a method's parameters: a context, the metadata, each part of the body, and any operation id.
func (o *output) methodParams(m *message, receiver string) []jen.Code {
	params := []jen.Code{jen.Id("ctx").Qual("context", "Context")}
	if m.metadata != nil {
		params = append(params, jen.Id("m").Add(o.codec(m.metadata.goName)))
	}
	if m.tail.name == tailFree {
		params = append(params, jen.Id("body").Add(byteSlice()))
	}
	for i, t := range m.tails() {
		switch last := i == len(m.tails())-1; {
		case t.element != nil:
			params = append(params, jen.Id(t.goName).Index().Add(o.codec(t.element.goName)))
		case last || m.tails()[i+1].elementType() != t.elementType():
			params = append(params, jen.Id(t.goName).Index().Id(t.elementType()))
		default:
			params = append(params, jen.Id(t.goName))
		}
	}
	if m.takesOperationID(receiver) {
		params = append(params, jen.Id("operationID").Uint64())
	}
	return params
}

// sendCall returns the call of the hand-written function under the method. It may first add statements to g, which
// return the results and an error.
func (o *output) sendCall(g *jen.Group, m *message, receiver string, results ...jen.Code) jen.Code {
	metadata, parts := o.codec(noMetadata).Values(), []jen.Code(nil)
	if m.metadata != nil {
		param := func(t *tail) jen.Code { return jen.Id(t.goName) }
		fail := func(*tail) jen.Code { return returning(results, jen.Id("notSent").Call(jen.Err())) }
		metadata, parts = jen.Id("m"), m.metadata.encodeParts(g, param, o.codec, fail)
	}
	if m.tail.name == tailFree {
		parts = []jen.Code{jen.Id("body")}
	}
	ctx, t := jen.Id("ctx"), o.codec(m.code.goName)
	send, lead := jen.Id("s").Dot("send"), []jen.Code{ctx, t, metadata}
	switch {
	case m.waits(receiver):
		send = jen.Id("s").Dot("ask")
	case m.takesOperationID(receiver):
		lead = []jen.Code{ctx, t, jen.Id("operationID"), metadata}
	case receiver == onSession:
		lead = []jen.Code{ctx, t, jen.Lit(0), metadata}
	case receiver == onOperation:
		send, lead = jen.Id("sendFor"), []jen.Code{ctx, jen.Id("op"), t, jen.Op("&").Add(metadata)}
	}
	return send.Call(append(lead, parts...)...)
}

// emitMethod writes the method that sends m from one receiver.
func (o *output) emitMethod(f *jen.File, m *message, receiver string) {
	summary := fmt.Sprintf("%s sends %s, which %s", m.methods[receiver], m.code.name, m.predicate())
	self, doc := "s", m.comment(m.methodDoc(summary, receiver)...)
	if receiver == onOperation {
		// Inlined into another package, a call to a generic function moves its arguments to the heap.
		self, doc = "op", doc.Comment("//").Line().Comment("//go:noinline").Line()
	}
	method := f.Add(doc).
		Func().Params(jen.Id(self).Op("*").Id(receiverTypes[receiver])).Id(m.methods[receiver]).Params(o.methodParams(m, receiver)...)
	call := func(g *jen.Group, results ...jen.Code) jen.Code { return o.sendCall(g, m, receiver, results...) }
	if m.waits(receiver) {
		o.emitWaiting(f, method, m.exchange, call)
	} else {
		method.Error().BlockFunc(func(g *jen.Group) { g.Return(call(g)) })
	}
}

// methodDoc returns the paragraphs of a method's doc, which tell its caller what the schema demands and what is filled in.
func (m *message) methodDoc(summary, receiver string) []string {
	var details []string
	if m.waits(receiver) {
		details = append(details, m.exchange.waitingDoc())
	}
	if m.goOnly && receiver == onSession {
		details = append(details, "It needs the Go runtime; on the Rust one the error is [errors.ErrUnsupported].")
	}
	for _, t := range m.tails() {
		details = append(details, fmt.Sprintf("The %s argument is %s.", t.goName, t.doc))
	}
	if m.takesOperationID(receiver) {
		details = append(details, "An operationID of 0 means the whole session.")
	}
	if m.metadata != nil {
		filled := m.metadata.filled()
		if f := m.metadata.operation(); f != nil && receiver != onOperation {
			filled = slices.DeleteFunc(filled, func(name string) bool { return name == f.goName })
		}
		if len(filled) > 0 {
			details = append(details, fmt.Sprintf("Filled in when left zero: %s.", listed(filled)))
		}
	}
	for _, r := range m.rules {
		details = append(details, withFirst(r.doc, unicode.ToUpper))
	}
	if len(details) == 0 {
		return []string{summary}
	}
	return []string{summary, strings.Join(details, " ")}
}
