package gen

import (
	"encoding/binary"
	"fmt"
	"go/token"
	"go/types"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// structMethods are the methods that a generated struct may have, so no field can share their names.
var structMethods = []string{"AppendBinary", "AppendHead", "MarshalBinary", "UnmarshalBinary", "UnmarshalMessage", "Validate", "Operation"}

// methodLocals are the names that a generated session method uses, so no tail can share them.
var methodLocals = []string{"ctx", "m", "s", "op", "gen", "context", "operationID", "sendFor"}

func (l *loader) loadStructs(n *node) {
	for _, e := range l.entries(n) {
		l.loadStruct(e)
	}
}

func (l *loader) loadStruct(source entry) {
	before := l.mistakes()
	r := l.record(source.value, source.key.text, "doc", "size", "fields", "tail?", "examples?", "rules?")
	s := &layout{decl: l.declare(source.key, r["doc"], typeNaming)}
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
}

// loadFields returns the slots whose place and width are known, in order, and whether that is all of them.
func (l *loader) loadFields(s *layout, n *node) (placed []*field, all bool) {
	known := map[*field]bool{}
	s.members = reserved(structMethods...)
	marks := scope{}
	for _, item := range l.items(n) {
		f, ok := l.loadField(item)
		known[f] = ok
		s.slots = append(s.slots, f)
		l.claim(s.members, "Go name", f.goName, f.pos)
		l.claim(marks, "mark", f.mark, f.pos)
	}
	slices.SortStableFunc(s.slots, func(a, b *field) int { return a.at - b.at })
	s.fields = slices.DeleteFunc(slices.Clone(s.slots), func(f *field) bool { return f.kind >= constField })
	placed = slices.DeleteFunc(slices.Clone(s.slots), func(f *field) bool { return !known[f] })
	return placed, n != nil && len(placed) == len(s.slots)
}

func (l *loader) loadField(n *node) (f *field, placed bool) {
	if slices.ContainsFunc(n.entries, func(e entry) bool { return e.key.text == "reserved" }) {
		r := l.record(n, "a reserved range", "at", "reserved", "doc?")
		f = &field{kind: reservedField}
		f.at, placed = l.extent(r["at"])
		var sized bool
		if f.bytes, sized = l.extent(r["reserved"]); sized && f.bytes == 0 {
			l.errorf(r["reserved"].pos, "a reserved range takes at least one byte")
		}
		f.decl = decl{name: fmt.Sprint("reserved_", f.at), doc: l.doc(r["doc"]), pos: n.pos}
		return f, placed && f.bytes > 0
	}

	r := l.record(n, "a field", "name", "at", "type", "doc?", "stored?", "open?", "mask?", "const?", "is?")
	f = &field{decl: l.declare(r["name"], r["doc"], fieldNaming), integer: u64}
	f.pos = n.pos
	f.at, placed = l.extent(r["at"])
	if f.untyped = !l.loadFieldType(f, r); f.untyped {
		return f, false
	}
	l.loadFieldOptions(f, r)
	return f, placed
}

var numberLike = regexp.MustCompile(`^([a-z]+\d+|u?int|float|double|byte)$`)

func (l *loader) loadFieldType(f *field, r map[string]*node) bool {
	name, ok := l.text(r["type"])
	if !ok {
		return false
	}
	if t, ok := integers[name]; ok {
		f.integer = t
	} else if e := l.enums[name]; e != nil {
		f.kind, f.enum, f.integer = enumField, e, e.integer
		f.closed = !l.boolean(r["open"]) && !e.open
	} else if name == "bool" {
		f.kind, f.integer = boolField, u8
	} else if numberLike.MatchString(name) { // the nearest spelling would be another kind of number
		l.errorf(r["type"].pos, "unknown type %q; a number is u8, u16, u32, u64, i8, i16, i32 or i64", name)
		return false
	} else {
		l.unknown(r["type"].pos, "type", name, slices.Concat(keysOf(integers), keysOf(l.enums), []string{"bool"}))
		return false
	}
	if r["stored"] == nil || f.kind == numberField {
		return true
	}
	stored, ok := l.unsigned(r["stored"])
	if ok {
		f.integer = stored
		l.checkStorage(f, r["stored"].pos)
	}
	return ok
}

func (l *loader) checkStorage(f *field, pos position) {
	switch {
	case f.enum == nil || f.integer == f.enum.integer:
	case f.bytes > f.enum.bytes:
		l.errorf(pos, "%s is only %s, so it cannot be stored in %s", f.enum.name, f.enum.integer, f.integer)
	case !f.closed:
		l.errorf(pos, "an open %s can hold values that do not fit in %s", f.enum.name, f.integer)
	case !f.holdsUint(f.enum.mask()):
		l.errorf(pos, "%s has values that do not fit in %s", f.enum.name, f.integer)
	}
}

func (l *loader) loadFieldOptions(f *field, r map[string]*node) {
	plain := f.kind == numberField && !f.signed
	applies := func(key string, ok bool, to string) bool {
		if r[key] != nil && !ok {
			l.errorf(r[key].pos, "%q is only for %s", key, to)
		}
		return r[key] != nil && ok
	}
	applies("stored", f.kind != numberField, "an enum, flags or a bool")
	applies("open", f.kind == enumField, "an enum or flags")
	if applies("mask", plain && r["const"] == nil, "an unsigned integer that is not constant") {
		var ok bool
		if f.mask, ok = l.number(r["mask"], f.integer); ok && f.mask == 0 {
			l.errorf(r["mask"].pos, `a mask of 0 allows nothing; write "const: 0"`)
		}
	}
	if applies("const", plain, "an unsigned integer") {
		l.loadFixedValue(f, r["const"])
	}
	f.mark = l.choice(r["is"], markOperation, markSequence, markSender, markCapabilities)
	if f.mark == markSender {
		applies("is", f.typeName() == roleEnum, "a "+roleEnum+", when it is "+f.mark)
	} else if f.mark == markCapabilities {
		applies("is", f.kind == numberField && f.integer == integers["u16"], "a u16, when it is "+f.mark)
	} else if f.mark != "" {
		applies("is", f.kind == numberField && f.integer == u64, "a u64, when it is "+f.mark)
	}
}

// loadFixedValue reads a number or a constant's name. A text constant stands for its bytes.
func (l *loader) loadFixedValue(f *field, n *node) {
	f.kind = constField
	if !typeNaming.pattern.MatchString(n.text) {
		f.fixed, _ = l.number(n, f.integer)
		return
	}
	switch f.source = l.constants[n.text]; {
	case f.source == nil:
		l.unknown(n.pos, "constant", n.text, keysOf(l.constants))
	case f.source.isText && len(f.source.text) == f.bytes:
		f.fixed = binary.LittleEndian.Uint64(append([]byte(f.source.text), make([]byte, 8)...))
	case !f.source.isText && f.holdsUint(f.source.number):
		f.fixed = f.source.number
	default:
		l.errorf(n.pos, "%s does not fit in %s", n.text, f.integer)
	}
}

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

func span(from, to int) string {
	if to-from == 1 {
		return fmt.Sprint("byte ", from)
	}
	return fmt.Sprintf("bytes %d-%d", from, to-1)
}

// maxTails is how many parts of a body the generated Fill can give lengths for.
const maxTails = 2

func (l *loader) loadTails(s *layout, n *node) {
	params, lengths := reserved(methodLocals...), scope{}
	for i, item := range l.items(n) {
		if i == maxTails {
			l.errorf(item.pos, "a tail has at most %d parts", maxTails)
		}
		r := l.record(item, "a tail", "name", "length", "doc")
		t := &tail{decl: l.declare(r["name"], r["doc"], fieldNaming)}
		t.goName = l.lowerCamel(t.name)
		if token.IsKeyword(t.goName) || types.Universe.Lookup(t.goName) != nil {
			params[t.goName] = position{}
		}
		l.claim(params, "Go name", t.goName, t.pos)
		if t.length = l.lengthField(s, r["length"]); t.length == nil {
			continue
		}
		l.claim(lengths, "length field", t.length.name, r["length"].pos)
		if t.length.doc == "" {
			t.length.doc = fmt.Sprintf("Bytes of %s in the body.", strings.ReplaceAll(t.name, "_", " "))
		}
		t.doc = strings.TrimSuffix(withFirst(t.doc, unicode.ToLower), ".")
		s.tails = append(s.tails, t)
	}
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

func (l *loader) lengthField(s *layout, n *node) *field {
	f := l.fieldOf(s, n)
	if f != nil && (f.kind != numberField || f.signed || f.mask != 0 || f.mark != "" || f.bytes > u32.bytes) {
		l.errorf(n.pos, "a tail's length is a plain u8, u16 or u32, and %s is not", f.name)
		return nil
	}
	return f
}

// The fields of the header that frame a packet. They follow from the message, so rules and examples leave them alone.
const (
	headerType    = "type"
	headerMetaLen = "meta_len"
	headerBodyLen = "body_len"
)

var framing = map[string]string{headerType: messageTypeEnum, headerMetaLen: "uint32", headerBodyLen: "uint32"}

func (l *loader) resolveHeader() {
	header := l.structs[headerStruct]
	if header == nil {
		l.missing("the struct " + headerStruct)
		header = &layout{}
	}
	l.model.header = header
	for _, name := range keysOf(framing) {
		f := find(header.fields, name)
		if header.name != "" && (f == nil || f.typeName() != framing[name] || f.mask != 0 || f.enum != nil && !f.closed) {
			l.errorf(header.pos, "%s needs a plain field %q of type %s", headerStruct, name, strings.Replace(framing[name], "uint", "u", 1))
		}
	}
}
