package gen

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

func (d *differ) compareStructs() {
	kept, removed, added := match(d.old.structs, d.new.structs, func(a, b *layout) bool {
		sameField := func(a, b *field) bool { return a.name == b.name && a.at == b.at }
		return a.size == b.size && slices.EqualFunc(a.fields, b.fields, sameField)
	})
	reportAll(d, APIBreaking, "struct-removed", "", "removed", removed)
	reportAll(d, Compatible, "struct-added", "", "added", added)
	for _, s := range kept {
		d.structs[s.old] = s.new
		d.renamed("struct-renamed", s.new.name, &s.old.decl, &s.new.decl)
		d.compareFiles(&s.old.decl, &s.new.decl)
		d.compareLayout(s.new.name, s.old, s.new)
	}
}

// compareLayout compares two structs byte by byte. A new field is compatible only where old peers had to send zeros.
func (d *differ) compareLayout(name string, a, b *layout) {
	d.changed(WireBreaking, "struct-resized", name, b.pos, "the size", a.size, b.size)
	kept, removed, added := match(a.fields, b.fields, func(a, b *field) bool { return a.at == b.at && a.bytes == b.bytes })
	reportAll(d, WireBreaking, "field-removed", name+".", "removed", removed)
	for _, f := range kept {
		d.fields[f.old] = f.new
		d.compareField(name+"."+f.new.name, f.old, f.new)
	}
	fixed := a.fixedBytes()
	wasZero := func(at int) bool {
		value, wasFixed := fixed[at]
		return wasFixed && value == 0
	}
	for _, f := range added {
		if f.allows(0) && holdsEverywhere(f, wasZero) {
			d.report(Compatible, "field-added", name+"."+f.name, f.pos, "added in %s, which had to be zero", span(f.at, f.end()))
		} else {
			d.report(WireBreaking, "field-inserted", name+"."+f.name, f.pos, "added in %s, where older peers do not send a valid value", span(f.at, f.end()))
		}
	}
	now := b.fixedBytes()
	keepsValue := func(at int) bool {
		value, wasFixed := fixed[at]
		return !wasFixed || value == now[at]
	}
	for _, f := range b.slots {
		if f.isFixed() && !holdsEverywhere(f, keepsValue) {
			d.report(WireBreaking, "fixed-value-changed", name+"."+f.name, f.pos, "now %s", f.requirement())
		}
	}
	before, after := a.fixedRanges(), b.fixedRanges()
	if maps.Equal(fixed, now) && before != after {
		d.note("fixed-range-changed", name, b.pos, fmt.Sprintf("the same fixed bytes were %s, and are now %s", before, after))
	}
	d.compareTails(name, a, b)
	d.compareRules(name, a.rules, b.rules)
	d.compareExamples(name, b.pos, a.examples, b.examples)
}

func (d *differ) compareTails(name string, a, b *layout) {
	lengths := func(s *layout) string {
		return cmp.Or(strings.Join(mapped(s.tails, func(t *tail) string {
			return strings.Replace(t.formula(), t.length.name, d.currentName(t.length), 1)
		}), " + "), "nothing")
	}
	d.changed(WireBreaking, "tail-changed", name, b.pos, "the tail's length", lengths(a), lengths(b))
	if lengths(a) != lengths(b) {
		return
	}
	isExtension := slices.ContainsFunc(d.new.extensions, func(x *extension) bool { return x.layout == b })
	for i, after := range b.tails {
		before, subject := a.tails[i], name+"."+after.name
		d.compareDocs(subject, &before.decl, &after.decl)
		// Elsewhere the name is only that of a parameter.
		d.changed(breaksIf(isExtension, APIBreaking, Compatible), "part-renamed", subject, after.pos, "the name", before.name, after.name)
		if before.element == nil || d.structs[before.element] != after.element || after.element == nil {
			d.changed(WireBreaking, "part-type-changed", subject, after.pos, "the type of its elements", before.elementType(), after.elementType())
		}
	}
}

// holdsEverywhere reports whether the condition holds at the offset of each of the field's bytes.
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
		for i := 0; f.isFixed() && i < f.bytes; i++ {
			fixed[f.at+i] = byte(f.fixed >> (8 * i))
		}
	}
	return fixed
}

func (s *layout) fixedRanges() string {
	ranges := slices.DeleteFunc(slices.Clone(s.slots), func(f *field) bool { return !f.isFixed() })
	return strings.Join(mapped(ranges, func(f *field) string { return fmt.Sprintf("%s (%s)", f.name, span(f.at, f.end())) }), ", ")
}

// currentName returns the name that a field has in the new schema, so that a rename is reported only once.
func (d *differ) currentName(f *field) string { return cmp.Or(d.fields[f], f).name }

func (d *differ) compareField(subject string, a, b *field) {
	d.renamed("field-renamed", subject, &a.decl, &b.decl)
	d.changed(WireBreaking, "field-moved", subject, b.pos, "the offset", a.at, b.at)
	d.changed(APIBreaking, "field-mark-changed", subject, b.pos, "what fills it in", cmp.Or(a.mark, "nothing"), cmp.Or(b.mark, "nothing"))
	if a.encoding() != b.encoding() {
		d.changed(WireBreaking, "field-encoding-changed", subject, b.pos, "the encoding", a.encoding(), b.encoding())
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
		isRefused := func(n uint64) bool { return !outer.allows(n) || n&^outer.allowedBits() != 0 }
		return !slices.ContainsFunc(values, isRefused)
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

// compareRules compares conditions by their form, not their meaning, so any change to one counts as a break.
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
		} else if r.old.source != r.new.source && d.sameNames(r.old.require) {
			d.note("rule-respelled", owner+"."+r.new.name, r.new.pos, "now written "+r.new.source)
		}
		d.compareExamples(owner+"."+r.new.name, r.new.pos, []assignment{r.old.brokenBy}, []assignment{r.new.brokenBy})
	}
}

// sameNames reports whether no field in an old condition was renamed.
func (d *differ) sameNames(e *expr) bool {
	return !slices.ContainsFunc(e.operands(), func(e *expr) bool { return d.currentName(e.field) != e.field.name })
}
