package gen

import (
	"fmt"
	"slices"
)

// fieldKind says how a field's bytes are read, and so which Go type and which checks it gets.
type fieldKind int

const (
	numberField   fieldKind = iota // an integer
	enumField                      // an enum or flags
	boolField                      // an integer that is 0 or 1
	floatField                     // its value is its bits
	bytesField                     // its value is its first eight bytes
	constField                     // it always has one value, such as the magic
	reservedField                  // it is always zero, and has no name in the schema
)

// field is a range of a struct's bytes, with the meaning that they have. It is little-endian, and need not be
// aligned. Its type may imply a check, which ruleID names.
type field struct {
	decl
	integer // as stored; a reserved range or a byte string may have any width
	kind    fieldKind
	at      int       // its offset in the struct
	enum    *enum     // nil unless it is an enumField
	closed  bool      // only the enum's named values are valid
	mask    uint64    // when not zero, the only bits that a number may set
	fixed   uint64    // the value of a constField
	source  *constant // where fixed came from, if it has a name
	mark    string    // what a sender fills it with, such as markOperation, or empty
	untyped bool      // its type is a mistake, so nothing that uses it can be checked
}

// end is the offset just past the field.
func (f *field) end() int { return f.at + f.bytes }

// isFixed reports whether the bytes are the same in every valid encoding, so that the Go struct needs no field for them.
func (f *field) isFixed() bool { return f.kind == constField || f.kind == reservedField }

// isRestricted reports whether the field refuses some values that its Go type can hold.
func (f *field) isRestricted() bool { return f.closed || f.mask != 0 }

// valueType is the integer type of the Go field, which may be wider than what is stored.
func (f *field) valueType() integer {
	if f.enum != nil {
		return f.enum.integer
	}
	return f.integer
}

// typeName is the Go type of the field.
func (f *field) typeName() string {
	switch f.kind {
	case enumField:
		return f.enum.goName
	case boolField:
		return "bool"
	case floatField:
		return fmt.Sprint("float", 8*f.bytes)
	case bytesField:
		return fmt.Sprintf("[%d]byte", f.bytes)
	}
	return f.goType()
}

// encoding names the way the field is stored.
func (f *field) encoding() string {
	switch f.kind {
	case floatField:
		return fmt.Sprint("f", 8*f.bytes)
	case bytesField:
		return fmt.Sprint(f.bytes, " bytes")
	}
	return f.String()
}

// bytesType is the type of a byte string of fixed size.
const bytesType = "bytes"

var floatBytes = map[string]int{"f32": 4, "f64": 8}

func numberTypes() []string { return slices.Concat(keysOf(integers), keysOf(floatBytes)) }

// numberOf returns a field of the integer or float type with this name, or nil.
func numberOf(name string) *field {
	if t, ok := integers[name]; ok {
		return &field{integer: t}
	}
	if bytes, ok := floatBytes[name]; ok {
		return &field{kind: floatField, integer: integer{bytes: bytes}}
	}
	return nil
}

// ruleID names the check that the field's type implies. It is empty when every value is valid.
func (f *field) ruleID() string {
	switch {
	case f.kind == reservedField:
		return f.name
	case f.kind == constField:
		return f.name + "_constant"
	case f.kind == boolField:
		return f.name + "_boolean"
	case f.isRestricted():
		return f.name + "_known"
	}
	return ""
}

// allows reports whether n passes the field's enum and mask. The struct's rules may still refuse it.
func (f *field) allows(n uint64) bool {
	fitsEnum := !f.closed || f.enum.knows(n)
	fitsMask := f.mask == 0 || n&^f.mask == 0
	return fitsEnum && fitsMask
}

func (f *field) hasUnsoundEnum() bool { return f.enum != nil && f.enum.unsound }
