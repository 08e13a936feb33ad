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
		d.compareLayout(s.new.name, s.old, s.new, d.trafficOfStruct(s.old, s.new))
	}
}

// compareLayout compares two structs byte by byte. A new field is compatible only where old peers had to send zeros.
func (d *differ) compareLayout(name string, a, b *layout, t traffic) {
	resized := orderOfResize(a, b, t)
	d.forcing(resized, func() { d.changed(WireBreaking, "struct-resized", name, b.pos, "the size", a.size, b.size) })
	both := pair[*layout]{a, b}
	kept, removed, added := match(a.fields, b.fields, func(a, b *field) bool {
		return a.at == b.at && (a.bytes == b.bytes || readAlike(both, a, b))
	})
	for _, f := range removed {
		order := AllAtOnce
		if f.at >= b.size {
			order = resized
		} else if b.sendsValid(f) {
			order = t.sendersFirst()
		}
		d.forcing(order, func() { d.report(WireBreaking, "field-removed", name+"."+f.name, f.pos, "removed") })
	}
	for _, f := range kept {
		d.fields[f.old] = f.new
		d.compareField(name+"."+f.new.name, both, f.old, f.new, t)
	}
	for _, f := range added {
		subject := name + "." + f.name
		if f.allows(0) && a.isZeroIn(f.at, f.end()) {
			d.report(Compatible, "field-added", subject, f.pos, "added in %s, which had to be zero", span(f.at, f.end()))
			d.orderAddition(d.last(), &f.decl, t)
			continue
		}
		order := AllAtOnce
		if f.at >= a.size {
			order = resized
		} else if a.sendsValid(f) {
			order = t.receiversFirst()
		}
		d.forcing(order, func() {
			d.report(WireBreaking, "field-inserted", subject, f.pos, "added in %s, where older peers do not send a valid value", span(f.at, f.end()))
		})
	}
	d.compareFixed(name, a, b)
	d.compareTails(name, a, b, t)
	d.compareRules(name, ruleSet{a.rules, a}, ruleSet{b.rules, b}, t)
	d.compareExamples(name, b.pos, a.examples, b.examples)
}

// orderOfResize lets the side with the longer struct send first, if the other ignores what it does not know.
func orderOfResize(a, b *layout, t traffic) Order {
	switch {
	case b.size > a.size && !t.oldExact:
		return t.sendersFirst()
	case b.size < a.size && !t.newExact:
		return t.receiversFirst()
	}
	return AllAtOnce
}

func (d *differ) compareFixed(name string, a, b *layout) {
	fixed, now := a.fixedBytes(), b.fixedBytes()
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
}

// compareTails sets aside each part whose length the other schema fixes at zero, since its peers agree that it is empty.
func (d *differ) compareTails(name string, a, b *layout, t traffic) {
	shared := func(s, other *layout, order Order, rule, detail string) (parts []*tail) {
		for _, part := range s.tails {
			if d.isReservedIn(other, part.length) {
				d.forcing(order, func() { d.report(APIBreaking, rule, name+"."+part.name, part.pos, "%s", detail) })
			} else {
				parts = append(parts, part)
			}
		}
		return parts
	}
	oldParts := shared(a, b, t.sendersFirst(), "part-removed", "removed")
	newParts := shared(b, a, AnyOrder, "part-added", "added, and empty from older peers") // its length's field has the order
	lengths := func(parts []*tail) string {
		return cmp.Or(strings.Join(mapped(parts, func(t *tail) string {
			return strings.Replace(t.formula(), t.length.name, d.currentName(t.length), 1)
		}), " + "), "nothing")
	}
	d.changed(WireBreaking, "tail-changed", name, b.pos, "the tail's length", lengths(oldParts), lengths(newParts))
	if lengths(oldParts) != lengths(newParts) {
		return
	}
	isExtension := slices.ContainsFunc(d.new.extensions, func(x *extension) bool { return x.layout == b })
	for i, after := range newParts {
		before, subject := oldParts[i], name+"."+after.name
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

// isZeroIn reports whether every valid encoding has zeros from one offset up to another.
func (s *layout) isZeroIn(from, to int) bool {
	for at := from; at < to; at++ {
		if value, isFixed := s.fixedAt(at); !isFixed || value != 0 {
			return false
		}
	}
	return true
}

// sendsValid reports whether the struct has fixed bytes in the place of another's field, which that field accepts.
func (s *layout) sendsValid(f *field) bool {
	var n uint64
	for i := range f.bytes {
		value, isFixed := s.fixedAt(f.at + i)
		if !isFixed {
			return false
		}
		n |= uint64(value) << (8 * i)
	}
	return f.accepts(n)
}

// fixedAt returns the byte at an offset, if it is the same in every valid encoding.
func (s *layout) fixedAt(at int) (value byte, isFixed bool) {
	i := slices.IndexFunc(s.slots, func(f *field) bool { return f.at <= at && at < f.end() })
	if i < 0 || !s.slots[i].isFixed() {
		return 0, false
	}
	return byte(s.slots[i].fixed >> (8 * (at - s.slots[i].at))), true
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
