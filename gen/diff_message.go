package gen

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

func (d *differ) matchMessages() (kept []pair[*message], removed, added []*message) {
	return match(d.old.messages, d.new.messages, func(a, b *message) bool { return a.code.number == b.code.number })
}

func (d *differ) compareMessages() {
	kept, removed, added := d.matchMessages()
	// An answer is sent only when asked for, so one that comes or goes with its question forces no order of its own.
	for _, m := range removed {
		order := trafficOf(m, m).sendersFirst()
		if question := m.question(); question != nil {
			order = AllAtOnce.onlyIf(!slices.Contains(removed, question))
		}
		d.forcing(order, func() { d.report(WireBreaking, "message-removed", m.name, m.pos, "removed") })
	}
	for _, m := range added {
		d.report(Compatible, "message-added", m.name, m.pos, "added")
		if question := m.question(); !slices.Contains(added, question) {
			d.orderAddition(d.last(), &m.decl, trafficOf(m, m))
			d.compareAnswers(&message{}, m)
		}
	}
	for _, m := range kept {
		d.compareMessage(m.old, m.new)
		d.comparePermissions(m.old, m.new)
		d.compareMethods(m.old, m.new)
		d.compareTraits(m.old, m.new)
		d.compareAnswers(m.old, m.new)
	}
}

func (m *message) metadataName() string {
	if m.metadata == nil {
		return "nothing"
	}
	return m.metadata.name
}

func (d *differ) compareMessage(a, b *message) {
	t := trafficOf(a, b)
	d.renamed("message-renamed", b.name, &a.decl, &b.decl)
	d.compareNeeds(b.name, &a.decl, &b.decl, t)
	d.changed(WireBreaking, "message-renumbered", b.name, b.pos, "the code", fmt.Sprintf("%#02x", a.code.number), fmt.Sprintf("%#02x", b.code.number))
	switch {
	case a.metadata == nil || b.metadata == nil:
		d.changed(WireBreaking, "metadata-changed", b.name, b.pos, "the metadata", a.metadataName(), b.metadataName())
	case d.structs[a.metadata] != b.metadata:
		// Whether the bytes change too shows in the comparison of the two structs.
		d.changed(APIBreaking, "metadata-changed", b.name, b.pos, "the metadata", a.metadataName(), b.metadataName())
		d.compareLayout(b.name, a.metadata, b.metadata, t)
	}
	d.compareBodies(a, b, t)
	d.changed(WireBreaking, "message-tail-changed", b.name, b.pos, "capabilities", a.capabilities, b.capabilities)
	d.valueChanged(WireBreaking, "scope-changed", b.name, b.pos, "the scope", a.scope, b.scope)
	d.valueChanged(WireBreaking, "outcome-changed", b.name, b.pos, "the state it ends an operation in", a.ends, b.ends)
	d.valueChanged(WireBreaking, "outcome-changed", b.name, b.pos, "the terminal state", a.terminal, b.terminal)
	d.valueChanged(APIBreaking, "family-changed", b.name, b.pos, "the family", a.family, b.family)
	d.compareRules(b.name, ruleSet{a.rules, a.metadata}, ruleSet{b.rules, b.metadata}, t)
	if a.ownExamples || b.ownExamples {
		d.compareExamples(b.name, b.pos, a.examples, b.examples)
	}
}

// compareBodies compares the kind of body. The parts of a declared one are compared with its struct.
func (d *differ) compareBodies(a, b *message, t traffic) {
	class, order := WireBreaking, AllAtOnce
	switch before, after := a.tail.name, b.tail.name; {
	case (a.metadata == nil) != (b.metadata == nil):
	case before == tailNone && after == tailFree:
		class, order = APIBreaking, t.receiversFirst().onlyIf(!a.strayBody)
	case before == tailFree && after == tailNone:
		order = t.sendersFirst().onlyIf(!b.strayBody)
	case before != tailFree && after != tailFree:
		class, order = APIBreaking, AnyOrder
	}
	d.forcing(order, func() { d.valueChanged(class, "message-tail-changed", b.name, b.pos, "the tail", a.tail, b.tail) })
}

// comparePermissions compares who may send the message and what a receiver tolerates. Only allowing less is a break.
func (d *differ) comparePermissions(a, b *message) {
	compare := func(rule, what string, before, after bool, ifRemoved, ifAdded Order) {
		if before && !after {
			d.forcing(ifRemoved, func() { d.report(WireBreaking, rule+"-removed", b.name, b.pos, "no longer %s", what) })
		} else if after && !before {
			d.forcing(ifAdded, func() { d.report(Compatible, rule+"-added", b.name, b.pos, "now %s", what) })
		}
	}
	compare("sender", "sent by the client", a.fromClient, b.fromClient, ClientsFirst, ServersFirst)
	compare("sender", "sent by the server", a.fromServer, b.fromServer, ServersFirst, ClientsFirst)
	sendersFirst := trafficOf(a, b).sendersFirst()
	compare("tolerance", "tolerates longer metadata", a.longerMetadata, b.longerMetadata, sendersFirst, AnyOrder)
	compare("tolerance", "tolerates a body", a.strayBody, b.strayBody, sendersFirst, AnyOrder)
}

func (d *differ) compareMethods(a, b *message) {
	for _, receiver := range receivers {
		owner := receiverTypes[receiver] + "."
		switch before, after := a.methods[receiver], b.methods[receiver]; {
		case before == after:
		case before == "":
			d.report(Compatible, "method-added", owner+after, b.pos, "added")
		case after == "":
			d.report(APIBreaking, "method-removed", owner+before, a.pos, "removed")
		default:
			d.report(APIBreaking, "method-renamed", owner+after, b.pos, "renamed from %s", before)
		}
	}
}

// compareTraits compares what tells the runtime how to treat a message.
func (d *differ) compareTraits(a, b *message) {
	if a.terminal == nil && b.terminal == nil { // or else it may follow from the outcome
		d.changed(APIBreaking, "trait-changed", b.name, b.pos, "output", a.output, b.output)
	} else if a.output != b.output {
		d.note("trait-changed", b.name, b.pos, fmt.Sprintf("output changed from %v to %v", a.output, b.output))
	}
	d.changed(APIBreaking, "trait-changed", b.name, b.pos, "for_connection", a.forConnection, b.forConnection)
	d.changed(breaksIf(b.goOnly, APIBreaking, Compatible), "trait-changed", b.name, b.pos, "go_only", a.goOnly, b.goOnly)
	copies := func(m *message) string {
		return fmt.Sprint(mapped(m.copies, func(c fieldCopy) string { return d.currentName(c.to) + ": " + d.currentName(c.from) }))
	}
	d.changed(APIBreaking, "header-fill-changed", b.name, b.pos, "what is copied to the header", copies(a), copies(b))
}

func (d *differ) compareAnswers(a, b *message) {
	switch before, after := a.question(), b.question(); {
	case before == nil && after == nil:
	case before == nil: // a session's method for the question now waits, and has other results
		was := find(d.old.messages, after.name)
		d.report(breaksIf(was != nil && was.methods[onSession] != "", APIBreaking, Compatible), "answer-added", b.name, b.pos, "now answers %s", after.name)
		d.last().Order = ServersFirst.onlyIf(was != nil) // a new client would wait in vain for an old server
	case after == nil || !sameMessage(before, after):
		d.report(WireBreaking, "answer-changed", b.name, b.pos, "no longer answers %s", before.name)
	default:
		d.changed(WireBreaking, "answer-changed", b.name, b.pos, "what it is matched by", a.exchange.matchedBy(), b.exchange.matchedBy())
		d.compareRefusal(b, cmp.Or(a.exchange.refusal, &refusal{}), cmp.Or(b.exchange.refusal, &refusal{}))
	}
}

// sameMessage reports whether an old message and a new one are the same, though it may be renamed or renumbered.
func sameMessage(a, b *message) bool { return a.name == b.name || a.code.number == b.code.number }

func (x *exchange) matchedBy() string {
	if x.key == nil {
		return "order"
	}
	return strings.Join(mapped(x.key.parts, func(p *keyPart) string { return p.source }), ", ")
}

func (d *differ) compareRefusal(m *message, a, b *refusal) {
	when := func(r *refusal) string {
		if r.when == nil {
			return "never"
		}
		return r.when.describe(func(e *expr) string { return d.currentName(e.field) })
	}
	d.changed(APIBreaking, "refusal-changed", m.name, m.pos, "when it refuses", when(a), when(b))
	if a.when != nil && b.when != nil {
		d.renamed("refusal-renamed", b.name, &a.decl, &b.decl)
		sameFields := slices.Equal(mapped(a.shows, d.currentName), mapped(b.shows, d.currentName))
		if !sameFields || len(a.named) != len(b.named) {
			d.note("doc-changed", b.name, b.pos, "the error shows other fields")
		}
	}
}

func (d *differ) compareKeys() {
	kept, removed, added := match(d.old.keys, d.new.keys, nil)
	reportAll(d, APIBreaking, "key-removed", "", "removed", removed)
	reportAll(d, Compatible, "key-added", "", "added", added)
	parts := func(k *key) string {
		return strings.Join(mapped(k.parts, func(p *keyPart) string { return p.goName + ": " + p.source }), ", ")
	}
	for _, k := range kept {
		d.compareDocs(k.new.name, &k.old.decl, &k.new.decl)
		d.compareFiles(&k.old.decl, &k.new.decl)
		d.changed(APIBreaking, "key-changed", k.new.name, k.new.pos, "the fields", parts(k.old), parts(k.new))
	}
}

// compareExtensions leaves their payloads to the comparison of structs.
func (d *differ) compareExtensions() {
	kept, removed, added := match(d.old.extensions, d.new.extensions, func(a, b *extension) bool { return a.number == b.number })
	for _, x := range removed {
		d.report(breaksIf(x.critical, WireBreaking, APIBreaking), "extension-removed", x.name, x.pos, "removed")
	}
	for _, x := range added {
		d.report(Compatible, "extension-added", x.name, x.pos, "added")
		if x.critical { // any other is skipped
			d.orderAddition(d.last(), &x.decl, anyTraffic)
		}
	}
	for _, x := range kept {
		d.renamed("extension-renamed", x.new.name, &x.old.decl, &x.new.decl)
		d.compareNeeds(x.new.name, &x.old.decl, &x.new.decl, anyTraffic)
		d.changed(WireBreaking, "extension-renumbered", x.new.name, x.new.pos, "the type", fmt.Sprintf("%#04x", x.old.number), fmt.Sprintf("%#04x", x.new.number))
		d.changed(breaksIf(x.new.critical, WireBreaking, APIBreaking), "extension-critical-changed", x.new.name, x.new.pos, "critical", x.old.critical, x.new.critical)
		if d.structs[x.old.layout] != x.new.layout {
			d.compareLayout(x.new.name, x.old.layout, x.new.layout, anyTraffic)
		}
	}
}
