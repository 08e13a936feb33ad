package gen

import (
	"fmt"
	"slices"
	"strings"
)

// structMethods are the methods that a generated struct may have, so no field can share their names.
var structMethods = []string{"AppendBinary", "AppendHead", "MarshalBinary", "UnmarshalBinary", "UnmarshalMessage", "Validate", "Operation", "SplitBody"}

func (l *loader) loadStructs(n *node) {
	for _, e := range l.entries(n) {
		before := l.mistakes()
		r := l.record(e.value, e.key.text, structForm)
		l.loadLayout(l.declareIn(r, e.key, typeNaming), r, before)
	}
}

// loadLayout reads the keys of a struct. before is the count of mistakes from before its record was read.
func (l *loader) loadLayout(d decl, r map[string]*node, before int) *layout {
	s := &layout{decl: d}
	s.spec = l.doc(r["spec"])
	l.export(s.name, s.pos)
	l.export(s.name+"Size", s.pos)
	l.structs[s.name] = s
	l.model.structs = append(l.model.structs, s)

	size, placed := l.extent(r["size"])
	if placed && size == 0 {
		l.errorf(r["size"].pos, "a struct takes at least one byte; a message without metadata just leaves the key out")
	}
	s.size = size
	l.operands[s.name+"Size"] = constantExpr(s.name+"Size", uint64(size), nil)
	slots, all := l.loadFields(s, r["fields"])
	l.checkOverlaps(slots)
	if all && placed {
		l.checkCover(s, r["size"].pos)
	}
	l.loadTails(s, r["tail"])
	sound := l.mistakes() == before
	l.later(func() {
		c := &conditions{loader: l, owner: &s.decl, layout: s, sound: sound}
		s.rules, s.examples = c.load(r["rules"], r["examples"], []assignment{{}})
	})
	l.claimNeedsMethod(s.members, s.mayNeed())
	return s
}

// claimNeedsMethod keeps a member from having the name of the method that a type gets if it can need a capability.
func (l *loader) claimNeedsMethod(members scope, mayNeed []string) {
	if pos, taken := members[appendNeedsMethod]; taken && len(mayNeed) > 0 {
		l.claim(reserved(appendNeedsMethod), "Go name", appendNeedsMethod, pos)
	}
}

// loadFields returns the slots whose place and width are known, in order, and whether that is all of them.
func (l *loader) loadFields(s *layout, n *node) (placed []*field, all bool) {
	known := map[*field]bool{}
	s.members = reserved(structMethods...)
	marks := scope{}
	for _, item := range l.items(n) {
		f, ok := l.loadField(s, item)
		known[f] = ok
		s.slots = append(s.slots, f)
		l.claim(s.members, "Go name", f.goName, f.pos)
		l.claim(marks, "mark", f.mark, f.pos)
	}
	slices.SortStableFunc(s.slots, func(a, b *field) int { return a.at - b.at })
	s.fields = slices.DeleteFunc(slices.Clone(s.slots), (*field).isFixed)
	placed = slices.DeleteFunc(slices.Clone(s.slots), func(f *field) bool { return !known[f] })
	return placed, n != nil && len(placed) == len(s.slots)
}

// checkOverlaps makes sure that no byte is in two slots, which must be in order of offset.
func (l *loader) checkOverlaps(slots []*field) {
	last := &field{}
	for _, f := range slots {
		if f.at < last.end() {
			l.errorf(f.pos, "%s (%s) overlaps %s (%s) at %s", f.name, span(f.at, f.end()), last.name, span(last.at, last.end()), last.pos)
		}
		if f.end() > last.end() {
			last = f
		}
	}
}

// checkCover makes sure that the slots take up the whole struct, and no more.
func (l *loader) checkCover(s *layout, sizePos position) {
	last := &field{}
	for _, f := range s.slots {
		if f.at > last.end() {
			l.gap(f.pos, s, last.end(), f.at)
		}
		if f.end() > last.end() {
			last = f
		}
	}
	if last.end() > s.size {
		l.errorf(last.pos, "%s (%s) runs past the end of %s, whose size is %d", last.name, span(last.at, last.end()), s.name, s.size)
	} else if last.end() < s.size {
		l.gap(sizePos, s, last.end(), s.size)
	}
}

func (l *loader) gap(pos position, s *layout, from, to int) {
	l.errorf(pos, "%s has a gap at %s; add a field or {at: %d, reserved: %d}", s.name, span(from, to), from, to-from)
}

// span names the bytes from one offset up to, but not including, another.
func span(from, to int) string {
	if to-from == 1 {
		return fmt.Sprint("byte ", from)
	}
	return fmt.Sprintf("bytes %d-%d", from, to-1)
}

// fieldOf reads the name of one of a struct's fields. It returns nil for a field with a mistake.
func (l *loader) fieldOf(s *layout, n *node) *field {
	name, ok := l.text(n)
	switch f := find(s.fields, name); {
	case !ok, f != nil && f.untyped:
	case f == nil:
		l.unknown(n.pos, "field", name, namesOf(s.fields))
	default:
		return f
	}
	return nil
}

// resolveHeader finds the header, and makes sure that it has the fields that frame a packet.
func (l *loader) resolveHeader() {
	header := l.structs[headerStruct]
	if header == nil {
		l.missing("the struct " + headerStruct)
		header = &layout{}
	}
	l.model.header = header
	for _, name := range keysOf(framing) {
		f := find(header.fields, name)
		if header.name != "" && !isPlain(f, framing[name]) {
			l.errorf(header.pos, "%s needs a plain field %q of type %s", headerStruct, name, strings.Replace(framing[name], "uint", "u", 1))
		}
	}
}

// isPlain reports whether f exists, and accepts exactly the values that its Go type names or holds.
func isPlain(f *field, typeName string) bool {
	if f == nil || f.typeName() != typeName {
		return false
	}
	isOpenEnum := f.enum != nil && !f.closed
	return f.mask == 0 && !isOpenEnum
}
