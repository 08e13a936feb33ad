package gen

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

func (d *differ) compareStructs() {
	kept, removed, added := match(d.old.structs, d.new.structs, func(a, b *layout) bool {
		return a.size == b.size && slices.EqualFunc(a.fields, b.fields, func(a, b *field) bool { return a.name == b.name && a.at == b.at })
	})
	reportAll(d, APIBreaking, "struct-removed", "", "removed", removed)
	reportAll(d, Compatible, "struct-added", "", "added", added)
	for _, s := range kept {
		d.structs[s.old] = s.new
		d.renamed("struct-renamed", s.new.name, &s.old.decl, &s.new.decl)
		d.compareLayout(s.new.name, s.old, s.new)
	}
}

func (d *differ) compareLayout(name string, a, b *layout) {
	d.changed(WireBreaking, "struct-resized", name, b.pos, "the size", a.size, b.size)
	kept, removed, added := match(a.fields, b.fields, func(a, b *field) bool { return a.at == b.at && a.bytes == b.bytes })
	reportAll(d, WireBreaking, "field-removed", name+".", "removed", removed)
	for _, f := range kept {
		d.fields[f.old] = f.new
		d.compareField(name+"."+f.new.name, f.old, f.new)
	}
	fixed := a.fixedBytes()
	for _, f := range added {
		if f.allows(0) && holdsEverywhere(f, func(at int) bool { value, ok := fixed[at]; return ok && value == 0 }) {
			d.report(Compatible, "field-added", name+"."+f.name, f.pos, "added in %s, which had to be zero", span(f.at, f.end()))
		} else {
			d.report(WireBreaking, "field-inserted", name+"."+f.name, f.pos, "added in %s, where older peers do not send a valid value", span(f.at, f.end()))
		}
	}
	now := b.fixedBytes()
	for _, f := range b.slots {
		if f.kind >= constField && !holdsEverywhere(f, func(at int) bool { value, ok := fixed[at]; return !ok || value == now[at] }) {
			d.report(WireBreaking, "fixed-value-changed", name+"."+f.name, f.pos, "now %s", f.requirement())
		}
	}
	lengths := func(s *layout, name func(*field) string) string {
		return cmp.Or(strings.Join(mapped(s.tails, func(t *tail) string { return name(t.length) }), " + "), "nothing")
	}
	d.changed(WireBreaking, "tail-changed", name, b.pos, "the tail's length", lengths(a, d.currentName), lengths(b, d.currentName))
	d.compareRules(name, a.rules, b.rules)
}

func holdsEverywhere(f *field, holds func(at int) bool) bool {
	for at := f.at; at < f.end(); at++ {
		if !holds(at) {
			return false
		}
	}
	return true
}

// fixedBytes returns the bytes that are the same in every valid encoding, by offset.
func (s *layout) fixedBytes() map[int]byte {
	fixed := map[int]byte{}
	for _, f := range s.slots {
		for i := 0; f.kind >= constField && i < f.bytes; i++ {
			fixed[f.at+i] = byte(f.fixed >> (8 * i))
		}
	}
	return fixed
}

// currentName returns the name that a field has in the new schema, so that a rename is reported only once.
func (d *differ) currentName(f *field) string { return cmp.Or(d.fields[f], f).name }

func (d *differ) compareField(subject string, a, b *field) {
	d.renamed("field-renamed", subject, &a.decl, &b.decl)
	d.changed(WireBreaking, "field-moved", subject, b.pos, "the offset", a.at, b.at)
	d.changed(APIBreaking, "field-mark-changed", subject, b.pos, "what fills it in", cmp.Or(a.mark, "nothing"), cmp.Or(b.mark, "nothing"))
	if a.integer != b.integer {
		d.changed(WireBreaking, "field-encoding-changed", subject, b.pos, "the encoding", a.integer, b.integer)
		return
	}
	sameEnum := a.enum != nil && d.enums[a.enum] == b.enum
	if !sameEnum {
		d.changed(APIBreaking, "field-type-changed", subject, b.pos, "the Go type", a.typeName(), b.typeName())
	} else if a.closed == b.closed {
		return // what happened to its values is reported on the enum
	}
	if !allowsAllOf(b, a) {
		d.report(WireBreaking, "field-narrowed", subject, b.pos, "values that were valid are refused: %s", b.requirement())
	} else if !allowsAllOf(a, b) {
		d.report(Compatible, "field-widened", subject, b.pos, "more values are valid")
	}
}

// allowsAllOf reports whether every valid value of one field is valid in another of the same width.
func allowsAllOf(outer, inner *field) bool {
	if values := inner.allowedValues(); values != nil {
		return !slices.ContainsFunc(values, func(n uint64) bool { return !outer.allows(n) || n&^outer.allowedBits() != 0 })
	}
	mask := inner.allowedBits()
	if outer.allowedValues() == nil {
		return mask&^outer.allowedBits() == 0
	}
	for n := mask; outer.allows(n); n = (n - 1) & mask { // it ends soon, since outer has few values
		if n == 0 {
			return true
		}
	}
	return false
}

func (d *differ) compareRules(owner string, before, after []*rule) {
	condition := func(r *rule) string {
		return r.require.describe(func(e *expr) string { return fmt.Sprint(e.inHeader, d.currentName(e.field)) })
	}
	kept, removed, added := match(before, after, func(a, b *rule) bool { return condition(a) == condition(b) })
	reportAll(d, Compatible, "rule-removed", owner+".", "the rule is gone", removed)
	for _, r := range added {
		d.report(WireBreaking, "rule-added", owner+"."+r.name, r.pos, "now requires %s", r.source)
	}
	for _, r := range kept {
		d.renamed("rule-renamed", owner+"."+r.new.name, &r.old.decl, &r.new.decl)
		if condition(r.old) != condition(r.new) {
			d.report(WireBreaking, "rule-changed", owner+"."+r.new.name, r.new.pos, "required %s, and now requires %s",
				r.old.require.describe((*expr).fieldName), r.new.require.describe((*expr).fieldName))
		}
	}
}

func (d *differ) compareMessages() {
	kept, removed, added := match(d.old.messages, d.new.messages, func(a, b *message) bool { return a.code.number == b.code.number })
	reportAll(d, WireBreaking, "message-removed", "", "removed", removed)
	reportAll(d, Compatible, "message-added", "", "added", added)
	for _, m := range kept {
		d.compareMessage(m.old, m.new)
		d.comparePermissions(m.old, m.new)
		d.compareMethods(m.old, m.new)
	}
}

func (m *message) metadataName() string {
	if m.metadata == nil {
		return "nothing"
	}
	return m.metadata.name
}

func (d *differ) compareMessage(a, b *message) {
	d.renamed("message-renamed", b.name, &a.decl, &b.decl)
	d.changed(WireBreaking, "message-renumbered", b.name, b.pos, "the code", fmt.Sprintf("%#02x", a.code.number), fmt.Sprintf("%#02x", b.code.number))
	switch {
	case a.metadata == nil || b.metadata == nil:
		d.changed(WireBreaking, "metadata-changed", b.name, b.pos, "the metadata", a.metadataName(), b.metadataName())
	case d.structs[a.metadata] != b.metadata:
		// Whether the bytes change too shows in the comparison of the two structs.
		d.changed(APIBreaking, "metadata-changed", b.name, b.pos, "the metadata", a.metadataName(), b.metadataName())
		d.compareLayout(b.name, a.metadata, b.metadata)
	}
	d.valueChanged(WireBreaking, "message-tail-changed", b.name, b.pos, "the tail", a.tail, b.tail)
	d.changed(WireBreaking, "message-tail-changed", b.name, b.pos, "capabilities", a.capabilities, b.capabilities)
	d.valueChanged(WireBreaking, "scope-changed", b.name, b.pos, "the scope", a.scope, b.scope)
	d.valueChanged(WireBreaking, "outcome-changed", b.name, b.pos, "the state it ends an operation in", a.ends, b.ends)
	d.valueChanged(WireBreaking, "outcome-changed", b.name, b.pos, "the terminal state", a.terminal, b.terminal)
	d.valueChanged(APIBreaking, "family-changed", b.name, b.pos, "the family", a.family, b.family)
	d.compareRules(b.name, a.rules, b.rules)
}

func (d *differ) comparePermissions(a, b *message) {
	compare := func(rule, what string, before, after bool) {
		if before && !after {
			d.report(WireBreaking, rule+"-removed", b.name, b.pos, "no longer %s", what)
		} else if after && !before {
			d.report(Compatible, rule+"-added", b.name, b.pos, "now %s", what)
		}
	}
	compare("sender", "sent by the client", a.fromClient, b.fromClient)
	compare("sender", "sent by the server", a.fromServer, b.fromServer)
	compare("tolerance", "tolerates longer metadata", a.longerMetadata, b.longerMetadata)
	compare("tolerance", "tolerates a body", a.strayBody, b.strayBody)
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
