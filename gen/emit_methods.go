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

// bodyParams returns the names of a method's parameters for the parts of the body.
func (m *message) bodyParams() []string {
	if m.tail.name == tailFree {
		return []string{"body"}
	}
	return mapped(m.tails(), func(t *tail) string { return t.goName })
}

// takesOperationID reports whether the method must be told its operation, since neither receiver nor metadata does.
func (m *message) takesOperationID(receiver string) bool {
	return receiver == onSession && m.scope.name == scopeFrame
}

// waits reports whether the method waits for an answer. A server gets its answers as events.
func (m *message) waits(receiver string) bool { return receiver == onSession && m.answer() != nil }

func (o *output) emitMethod(f *jen.File, m *message, receiver string) {
	params, metadata := []jen.Code{jen.Id("ctx").Qual("context", "Context")}, o.codec(noMetadata).Values()
	if m.metadata != nil {
		params, metadata = append(params, jen.Id("m").Add(o.codec(m.metadata.goName))), jen.Id("m")
	}
	body := mapped(m.bodyParams(), func(name string) jen.Code { return jen.Id(name) })
	if len(body) > 0 {
		params = append(params, jen.List(body...).Add(byteSlice()))
	}
	if receiver == onOperation {
		metadata = jen.Op("&").Add(metadata)
	}
	content := slices.Concat([]jen.Code{metadata}, body, slices.Repeat([]jen.Code{jen.Nil()}, maxTails-len(body)))

	self, send, lead := "s", jen.Id("s").Dot("send"), []jen.Code{jen.Id("ctx"), o.codec(m.code.goName)}
	switch {
	case m.takesOperationID(receiver):
		params, lead = append(params, jen.Id("operationID").Uint64()), append(lead, jen.Id("operationID"))
	case receiver == onSession:
		lead = append(lead, jen.Lit(0))
	case receiver == onOperation:
		self, send, lead = "op", jen.Id("sendFor"), slices.Insert(lead, 1, jen.Code(jen.Id("op")))
	}
	summary := fmt.Sprintf("%s sends %s, which %s", m.methods[receiver], m.code.name, m.predicate())
	method := f.Add(comment(m.methodDoc(summary, receiver)...)).
		Func().Params(jen.Id(self).Op("*").Id(receiverTypes[receiver])).Id(m.methods[receiver]).Params(params...)
	if m.waits(receiver) {
		ask := jen.Id("s").Dot("ask").Call(slices.Concat(lead[:2], []jen.Code{metadata}, body)...)
		o.emitWaiting(f, method, m.exchange, func(*jen.Group, ...jen.Code) {}, ask)
		return
	}
	method.Error().Block(jen.Return(send.Call(append(lead, content...)...)))
}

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
