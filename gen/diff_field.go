package gen

import (
	"cmp"
	"slices"
)

// currentName returns the name that a field has in the new schema, so that a rename is reported only once.
func (d *differ) currentName(f *field) string { return cmp.Or(d.fields[f], f).name }

// isReservedIn reports whether a struct lacks a field of the other schema, and has zeros in its place.
func (d *differ) isReservedIn(s *layout, f *field) bool {
	isSame := func(other *field) bool { return d.currentName(other) == d.currentName(f) }
	return s.isZeroIn(f.at, f.end()) && !slices.ContainsFunc(s.fields, isSame)
}

// compareField compares field a of the old struct with field b of the new one.
func (d *differ) compareField(subject string, s pair[*layout], a, b *field, t traffic) {
	d.renamed("field-renamed", subject, &a.decl, &b.decl)
	d.compareNeeds(subject, &a.decl, &b.decl, t)
	d.changed(WireBreaking, "field-moved", subject, b.pos, "the offset", a.at, b.at)
	d.changed(APIBreaking, "field-mark-changed", subject, b.pos, "what fills it in", cmp.Or(a.mark, "nothing"), cmp.Or(b.mark, "nothing"))
	sameEncoding := a.encoding() == b.encoding()
	if !sameEncoding && !readAlike(s, a, b) {
		d.changed(WireBreaking, "field-encoding-changed", subject, b.pos, "the encoding", a.encoding(), b.encoding())
		return
	}
	sameEnum := a.enum != nil && d.enums[a.enum] == b.enum
	if !sameEnum {
		d.changed(APIBreaking, "field-type-changed", subject, b.pos, "the Go type", a.typeName(), b.typeName())
	} else if a.closed == b.closed && (sameEncoding || a.closed) {
		d.orderValues(a, b, t) // what happened to its values is reported on the enum
		d.changed(Compatible, "field-resized", subject, b.pos, "the encoding", a.encoding(), b.encoding())
		return
	}
	narrowed, widened := !allowsAllOf(b, a), !allowsAllOf(a, b)
	d.forcing(t.sendersFirst().onlyIf(narrowed).and(t.receiversFirst().onlyIf(widened)), func() {
		switch {
		case narrowed:
			d.report(WireBreaking, "field-narrowed", subject, b.pos, "values that were valid are refused: %s", b.limit())
		case widened:
			d.report(Compatible, "field-widened", subject, b.pos, "more values are valid")
		default:
			d.changed(Compatible, "field-resized", subject, b.pos, "the encoding", a.encoding(), b.encoding())
		}
	})
}

// limit says in words which values the field takes.
func (f *field) limit() string {
	if f.ruleID() == "" {
		return f.name + " must fit in " + f.encoding()
	}
	return f.requirement()
}

func (f *field) isInteger() bool {
	return f.kind == numberField || f.kind == enumField || f.kind == boolField
}

// readAlike reports whether the bytes that both fields accept mean the same in both, though their encodings differ.
// Numbers are little-endian, so it holds when a field grows into bytes that had to be zero, or leaves such bytes behind.
func readAlike(s pair[*layout], a, b *field) bool {
	switch {
	case a.at != b.at || !s.old.isZeroIn(a.end(), b.end()) || !s.new.isZeroIn(b.end(), a.end()):
		return false
	case a.kind == bytesField && b.kind == bytesField:
		return true
	}
	return a.isInteger() && b.isInteger() && !takesForSign(a, b) && !takesForSign(b, a)
}

// takesForSign reports whether the reader's sign bit is one that the writer may set.
func takesForSign(reader, writer *field) bool {
	sign := uint64(1) << (8*reader.bytes - 1)
	if values := writer.allowedValues(); values != nil {
		return reader.signed && slices.ContainsFunc(values, func(n uint64) bool { return n&sign != 0 })
	}
	return reader.signed && writer.allowedBits()&sign != 0
}

// allowsAllOf reports whether all valid bytes of one field are valid in another, when zeros follow the shorter.
func allowsAllOf(outer, inner *field) bool {
	if inner.kind == bytesField {
		return outer.bytes >= inner.bytes
	}
	if values := inner.allowedValues(); values != nil {
		return !slices.ContainsFunc(values, func(n uint64) bool { return !outer.accepts(n) })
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

// accepts is allows for bits that need not fit the field.
func (f *field) accepts(n uint64) bool { return f.allows(n) && n&^f.allowedBits() == 0 }
