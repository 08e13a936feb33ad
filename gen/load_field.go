package gen

import (
	"encoding/binary"
	"fmt"
	"regexp"
	"slices"
)

// loadField reads one slot of a struct. placed tells whether its offset and its width are known, despite any mistake.
func (l *loader) loadField(s *layout, n *node) (f *field, placed bool) {
	if n.get(reservedKey) != nil {
		r := l.record(n, "a reserved range", reservedForm)
		f = &field{kind: reservedField}
		f.at, placed = l.extent(r["at"])
		var sized bool
		f.bytes, sized = l.extent(r[reservedKey])
		if sized && f.bytes == 0 {
			l.errorf(r[reservedKey].pos, "a reserved range takes at least one byte")
		}
		f.decl = decl{name: fmt.Sprint("reserved_", f.at), doc: l.doc(r["doc"]), pos: n.pos}
		return f, placed && f.bytes > 0
	}

	r := l.record(n, "a field", fieldForm)
	f = &field{decl: l.declareIn(r, r["name"], fieldNaming), integer: u64}
	f.pos = n.pos
	f.at, placed = l.extent(r["at"])
	f.untyped = !l.loadFieldType(f, r)
	if f.untyped {
		return f, false
	}
	l.loadFieldOptions(s, f, r)
	return f, placed
}

// numberLike matches what other languages call their numbers, such as uint32 or double.
var numberLike = regexp.MustCompile(`^([a-z]+\d+|u?int|float|double|byte)$`)

// loadFieldType reads "type" and "stored", and reports whether the field's width follows from them.
func (l *loader) loadFieldType(f *field, r map[string]*node) bool {
	name, ok := l.text(r["type"])
	if !ok {
		return false
	}
	if number := numberOf(name); number != nil {
		f.kind, f.integer = number.kind, number.integer
	} else if name == bytesType {
		f.kind = bytesField
		if r["size"] == nil || r["size"].text == "0" {
			l.errorf(r["type"].pos, `a byte string needs a "size" of at least 1`)
		}
		f.bytes, ok = l.extent(r["size"])
		return ok && f.bytes > 0
	} else if e := l.enums[name]; e != nil {
		f.kind, f.enum, f.integer = enumField, e, e.integer
		f.closed = !l.boolean(r["open"]) && !e.open
	} else if name == "bool" {
		f.kind, f.integer = boolField, u8
	} else if numberLike.MatchString(name) { // the nearest spelling would be another kind of number
		l.errorf(r["type"].pos, "unknown type %q; a number is u8, u16, u32, u64, i8, i16, i32, i64, f32 or f64, and a byte string is \"bytes\" with a size", name)
		return false
	} else {
		l.unknown(r["type"].pos, "type", name, slices.Concat(numberTypes(), keysOf(l.enums), []string{"bool", bytesType}))
		return false
	}
	if r["stored"] == nil || f.kind == numberField || f.kind == floatField {
		return true
	}
	stored, ok := l.unsigned(r["stored"])
	if ok {
		f.integer = stored
		l.checkStorage(f, r["stored"].pos)
	}
	return ok
}

// checkStorage makes sure that every valid value of an enum fits the integer that it is stored in.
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

// loadFieldOptions reads the keys that only some types of field may have.
func (l *loader) loadFieldOptions(s *layout, f *field, r map[string]*node) {
	plain := f.kind == numberField && !f.signed
	applies := func(key string, ok bool, to string) bool {
		if r[key] != nil && !ok {
			l.errorf(r[key].pos, "%q is only for %s", key, to)
		}
		return r[key] != nil && ok
	}
	applies("size", f.kind == bytesField, "a byte string")
	if applies("bitmap_of", plain, "an unsigned integer") {
		l.checkBitmap(f, r["bitmap_of"])
	}
	applies("stored", f.kind == enumField || f.kind == boolField, "an enum, flags or a bool")
	applies("needs", r["const"] == nil, "a field that is not constant")
	applies("open", f.kind == enumField, "an enum or flags")
	if applies("mask", plain && r["const"] == nil, "an unsigned integer that is not constant") {
		var ok bool
		f.mask, ok = l.number(r["mask"], f.integer)
		if ok && f.mask == 0 {
			l.errorf(r["mask"].pos, `a mask of 0 allows nothing; write "const: 0"`)
		}
	}
	if applies("const", plain, "an unsigned integer") {
		l.loadFixedValue(s, f, r["const"])
	}
	f.mark = l.choice(r["is"], fieldMarks...)
	if f.mark == markSender {
		applies("is", f.typeName() == roleEnum, "a "+roleEnum+", when it is "+f.mark)
	} else if f.mark == markCapabilities {
		applies("is", f.kind == numberField && f.integer == integers["u16"], "a u16, when it is "+f.mark)
	} else if f.mark != "" {
		applies("is", f.kind == numberField && f.integer == u64, "a u64, when it is "+f.mark)
	}
}

// checkBitmap makes sure that a bitmap in which value n is bit n-1 has a bit for each value of its enum.
func (l *loader) checkBitmap(f *field, n *node) {
	name, ok := l.text(n)
	if e := l.enums[name]; e != nil {
		for _, v := range e.values {
			if v.number > uint64(8*f.bytes) {
				l.errorf(v.pos, "%s has no bit in %s at %s, which holds the values up to %d", v.name, f.name, f.pos, 8*f.bytes)
			}
		}
	} else if ok {
		l.unknown(n.pos, "enum", name, keysOf(l.enums))
	}
}

// loadFixedValue reads a number, a constant's name or that of the struct's size. A text constant stands for its bytes.
func (l *loader) loadFixedValue(s *layout, f *field, n *node) {
	f.kind = constField
	if !typeNaming.pattern.MatchString(n.text) {
		f.fixed, _ = l.number(n, f.integer)
		return
	}
	f.source = l.constants[n.text]
	if size := s.sizeConstant(); n.text == size.name {
		f.source = size
	}
	switch {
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
