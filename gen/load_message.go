package gen

import (
	"cmp"
	"fmt"
	"slices"
)

// maxExampleTail bounds the body that an example asks the generated tests to build.
const maxExampleTail = 4096

func (l *loader) loadMessages(n *node) {
	for _, e := range l.entries(n) {
		l.loadMessage(e)
	}
}

// loadMessage reads one message. What needs the header or another message waits until all are loaded.
func (l *loader) loadMessage(source entry) {
	before := l.mistakes()
	r := l.record(source.value, source.key.text, messageForm)
	m := &message{decl: l.declareIn(r, source.key, typeNaming)}
	l.model.messages = append(l.model.messages, m)
	l.loadCode(m, r["code"])
	m.family = l.valueOf(r["family"], l.enums["Family"])
	from := l.choices(r["from"], senders...)
	m.fromClient, m.fromServer = from["client"], from["server"]
	if r["from"] != nil && len(from) == 0 {
		l.errorf(r["from"].pos, "a message needs a sender: client, server or both")
	}
	m.forConnection, m.goOnly = l.boolean(r["for_connection"]), l.boolean(r["go_only"])
	cited := l.record(r["spec"], "a message's spec", messageSpecForm)
	m.senderSpec, m.bodySpec = l.doc(cited["from"]), l.doc(cited["body"])
	resolved := l.loadMetadata(m, r["metadata"])
	if resolved {
		l.loadBody(m, r)
		l.loadScope(m, r)
		l.loadMethods(m, r["methods"])
	}
	sound := l.mistakes() == before
	l.later(func() {
		l.loadOutcome(m, r)
		if resolved {
			l.loadMessageRules(m, r, sound)
			l.loadCopies(m, r["header"])
			l.loadAnswers(m, r["answers"])
		}
	})
}

// loadCode reads a message's number, and makes it a value of the enum of message types.
func (l *loader) loadCode(m *message, n *node) {
	m.code = &enumValue{decl: decl{name: upperSnake(m.name), goName: "Message" + m.name, doc: m.doc, pos: m.pos, deprecated: m.deprecated}}
	before := l.mistakes()
	var ok bool
	m.code.number, ok = l.number(n, u8)
	if ok {
		l.claim(l.codes, "message code", fmt.Sprintf("%#02x", m.code.number), n.pos)
	}
	if _, twice := l.exported[m.code.goName]; !twice {
		l.claim(l.codes, "message name", m.code.name, m.pos)
		l.export(m.handle(), m.pos)
	}
	l.addValue(l.model.messageType, m.code)
	if l.mistakes() != before || !ok {
		l.model.messageType.unsound = true
	}
}

func (l *loader) sortMessages() {
	slices.SortStableFunc(l.model.messages, func(a, b *message) int { return cmp.Compare(a.code.number, b.code.number) })
	l.model.messageType.values = mapped(l.model.messages, func(m *message) *enumValue { return m.code })
}

// loadMetadata finds the message's struct, if it names one. It is false after a mistake, which the rest would only repeat.
func (l *loader) loadMetadata(m *message, n *node) bool {
	name, ok := l.text(n)
	m.metadata = l.structs[name]
	switch {
	case !ok:
		return n == nil
	case m.metadata == nil:
		l.unknown(n.pos, "struct", name, keysOf(l.structs))
	case name == headerStruct:
		l.errorf(n.pos, "the header cannot be a message's metadata")
	default:
		m.metadata.carried = true
		return true
	}
	return false
}

// loadBody reads what may follow the metadata, and what a receiver tolerates beyond that.
func (l *loader) loadBody(m *message, r map[string]*node) {
	kind, declares := tailNone, len(m.tails()) > 0
	if declares {
		kind = tailDeclared
	}
	if written := l.choice(r["tail"], tailKinds...); written != "" {
		if declares != (written == tailDeclared) {
			l.errorf(r["tail"].pos, `the tail is "declared" exactly when the metadata's struct lists a tail`)
		}
		kind = written
	}
	m.tail = find(l.enums["TailKind"].values, kind)

	m.capabilities = l.boolean(r["capabilities"])
	if m.capabilities && kind == tailNone {
		l.errorf(r["capabilities"].pos, "a list of capabilities needs a tail to go in")
	}
	tolerated := l.choices(r["tolerates"], tolerances...)
	m.longerMetadata, m.strayBody = tolerated["longer_metadata"], tolerated["body"]
	if m.strayBody && kind != tailNone {
		l.errorf(r["tolerates"].pos, "only a message without a tail can tolerate a body")
	}
	if m.longerMetadata && m.metadata == nil {
		l.errorf(r["tolerates"].pos, "only a message with metadata can tolerate more of it")
	}
}

// loadScope reads how the message names its operation. Mostly that follows from its metadata.
func (l *loader) loadScope(m *message, r map[string]*node) {
	scope, names := scopeSession, m.metadata != nil && m.metadata.operation() != nil
	if names {
		scope = scopeOperation
	}
	if written := l.choice(r["scope"], scopes...); written != "" {
		if names != (written == scopeOperation) {
			l.errorf(r["scope"].pos, `the scope is "operation" exactly when a field of the metadata has "is: operation"`)
		}
		scope = written
	}
	m.scope = find(l.enums["Scope"].values, scope)
	for _, key := range []string{"ends", "terminal", "output"} {
		if r[key] != nil && scope == scopeSession {
			l.errorf(r[key].pos, "%q is only for a message about an operation or a frame", key)
		}
	}
}

// loadOutcome reads what the message does to its operation.
func (l *loader) loadOutcome(m *message, r map[string]*node) {
	m.terminal = l.valueOf(r["terminal"], l.enums[terminalEnum])
	isResult := m.terminal != nil && m.terminal.name == terminalSuccess
	m.output = l.boolean(r["output"]) || isResult
	m.ends = l.valueOf(r["ends"], l.enums[stateEnum])
	if m.ends != nil && m.ends.terminal == nil {
		l.errorf(r["ends"].pos, `%s ends an operation in the state %s, which has no "terminal" mapping at %s`, m.name, m.ends.name, m.ends.pos)
	}
}

// loadCopies reads which fields of the header take their values from the metadata.
func (l *loader) loadCopies(m *message, n *node) {
	for _, e := range l.entries(n) {
		to, from := l.fieldOf(l.model.header, e.key), l.fieldOf(cmp.Or(m.metadata, &layout{}), e.value)
		switch {
		case to == nil || from == nil:
		case framing[to.name] != "":
			l.errorf(e.key.pos, "the header's %s follows from the message", to.name)
		case to.typeName() != from.typeName():
			l.errorf(e.value.pos, "%s is a %s, and the header's %s a %s", from.name, from.typeName(), to.name, to.typeName())
		default:
			m.copies = append(m.copies, fieldCopy{to, from})
		}
	}
}

// loadMethods reads the names of the methods that send the message, each on a receiver that may send it.
func (l *loader) loadMethods(m *message, n *node) {
	r := l.record(n, "methods", methodsForm)
	m.methods = map[string]string{}
	for receiver, name := range r {
		method := l.declare(name, nil, typeNaming)
		l.claim(l.methods[receiver], receiver+" method", method.name, method.pos)
		m.methods[receiver] = method.name
		switch {
		case receiver == onSession && !m.fromClient:
			l.errorf(name.pos, "%s is not from the client, so a session cannot send it", m.name)
		case receiver != onSession && !m.fromServer:
			l.errorf(name.pos, "%s is not from the server, so a server cannot send it", m.name)
		case receiver == onOperation && m.scope.name == scopeSession:
			l.errorf(name.pos, "%s is not about an operation; use server_session", m.name)
		}
	}
}

// loadMessageRules reads the rules that come on top of the metadata's. Without examples, the message takes its struct's.
func (l *loader) loadMessageRules(m *message, r map[string]*node, sound bool) {
	metadata := cmp.Or(m.metadata, &layout{examples: []assignment{{}}})
	c := &conditions{loader: l, owner: &m.decl, layout: metadata, header: l.model.header, inherited: metadata.rules}
	c.sound = sound && len(metadata.examples) > 0
	m.ownExamples = r["examples"] != nil
	m.rules, m.examples = c.load(r["rules"], r["examples"], metadata.examples)
	l.checkExampleTails(metadata, m.pos, m.examples, slices.Concat(metadata.rules, m.rules))
}

func (l *loader) checkExampleTails(s *layout, pos position, examples []assignment, rules []*rule) {
	for _, values := range slices.Concat(examples, mapped(rules, func(r *rule) assignment { return r.broken })) {
		for _, t := range s.tails {
			if values[t.length] > maxExampleTail {
				l.errorf(pos, "examples and broken_by values must keep %s within %d", t.length.name, maxExampleTail)
			}
		}
	}
}
