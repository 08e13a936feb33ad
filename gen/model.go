// Package gen turns a YAML schema of NNRP into Go code and documentation.
//
// [Load] reads and checks a schema and resolves it to one [Model]. [Generate] emits files from a model, in memory,
// and [Files.Write] reconciles them with the disk. [Diff] compares two models. The package knows the schema language
// and no particular message. The command nnrpgen does all of this from a terminal.
package gen

import (
	"fmt"
	"math/big"
	"slices"
)

// The declarations that the language gives a meaning to.
const (
	headerStruct    = "Header"
	messageTypeEnum = "MessageType"
	roleEnum        = "RuntimeRole"
	stateEnum       = "OperationState"
	terminalEnum    = "ResultTerminalState"
)

// Model is a checked schema with every name resolved.
type Model struct {
	constants    []*constant
	capabilities []*decl
	enums        []*enum
	structs      []*layout
	keys         []*key
	extensions   []*extension
	messages     []*message // in order of code
	abi          *abiModel  // nil if the schema has none

	imports bool   // it builds on the SDK's schema, and so has no messages
	base    *Model // that schema

	header      *layout
	messageType *enum
	state       *enum

	lines    map[string][]string // the source, by file
	methods  map[string]scope    // where each method is named, by receiver
	refusals scope               // where each error of a waiting method is named
}

// decl is what all declarations have in common.
type decl struct {
	name   string // as the schema spells it
	goName string
	doc    string
	pos    position

	written    string // the doc in the schema, which may have none
	deprecated string // what to use instead
}

func (d *decl) declared() *decl { return d }

// find returns the declaration called name, or nil.
func find[T interface{ declared() *decl }](list []T, name string) (found T) {
	if i := slices.IndexFunc(list, func(d T) bool { return d.declared().name == name }); i >= 0 {
		found = list[i]
	}
	return found
}

func namesOf[T interface{ declared() *decl }](list []T) []string {
	return mapped(list, func(d T) string { return d.declared().name })
}

func mapped[T, U any](list []T, convert func(T) U) []U {
	out := make([]U, len(list))
	for i, item := range list {
		out[i] = convert(item)
	}
	return out
}

// integer is a fixed-width integer type. Its values are held in a uint64, sign-extended.
type integer struct {
	bytes  int
	signed bool
}

var (
	u8  = integer{bytes: 1}
	u32 = integer{bytes: 4}
	u64 = integer{bytes: 8}

	integers = map[string]integer{
		"u8": u8, "u16": {2, false}, "u32": u32, "u64": u64,
		"i8": {1, true}, "i16": {2, true}, "i32": {4, true}, "i64": {8, true},
	}
)

func (t integer) String() string { return fmt.Sprintf("%c%d", t.goType()[0], 8*t.bytes) }

func (t integer) goType() string {
	if t.signed {
		return fmt.Sprintf("int%d", 8*t.bytes)
	}
	return fmt.Sprintf("uint%d", 8*t.bytes)
}

func (t integer) holds(n *big.Int) bool {
	if !t.signed {
		return n.Sign() >= 0 && n.BitLen() <= 8*t.bytes
	}
	if n.Sign() < 0 {
		n = new(big.Int).Not(n)
	}
	return n.BitLen() < 8*t.bytes
}

func (t integer) holdsUint(n uint64) bool { return t.holds(new(big.Int).SetUint64(n)) }

// constant is a named number or text.
type constant struct {
	decl
	isText      bool
	text        string
	number      uint64
	informative bool // peers need not agree on it
}

// enum is a set of named numbers or, when flags is set, of named bits.
type enum struct {
	decl
	integer
	flags   bool
	open    bool // unnamed values are valid too
	values  []*enumValue
	unsound bool // it has a mistake, so trying examples on it would mislead
}

type enumValue struct {
	decl
	number   uint64
	terminal *enumValue // the outcome of an operation that ends in this state
}

func (e *enum) mask() (mask uint64) {
	for _, v := range e.values {
		mask |= v.number
	}
	return mask
}

func (e *enum) knows(n uint64) bool {
	if e.flags {
		return n&^e.mask() == 0
	}
	return slices.ContainsFunc(e.values, func(v *enumValue) bool { return v.number == n })
}

// layout is a struct of fixed size.
type layout struct {
	decl
	size     int
	slots    []*field // every range of bytes, in wire order
	fields   []*field // the slots that are Go fields
	tails    []*tail
	rules    []*rule
	examples []assignment // never empty
	carried  bool         // it is some message's metadata
	members  scope        // the Go names of its fields and methods
}

// operation returns the field that names the operation, or nil.
func (s *layout) operation() *field { return s.marked(markOperation) }

// marked returns the field with this mark, or nil.
func (s *layout) marked(mark string) *field {
	if i := slices.IndexFunc(s.fields, func(f *field) bool { return f.mark == mark }); i >= 0 {
		return s.fields[i]
	}
	return nil
}

// The marks of fields that a sender fills in.
const (
	markOperation    = "operation"
	markSequence     = "sequence"
	markSender       = "sender"
	markCapabilities = "capability_count"
)

type fieldKind int

const (
	numberField fieldKind = iota
	enumField
	boolField
	floatField // its value is its bits
	bytesField // its value is its first eight bytes
	constField
	reservedField
)

// field is a range of a struct's bytes.
type field struct {
	decl
	integer // as stored; a reserved range or a byte string may have any width
	kind    fieldKind
	at      int
	enum    *enum
	closed  bool      // only the enum's named values are valid
	mask    uint64    // when not zero, the only bits that a number may set
	fixed   uint64    // the value of a constField
	source  *constant // where fixed came from, if it has a name
	mark    string
	untyped bool // its type is a mistake, so nothing that uses it can be checked
}

func (f *field) end() int { return f.at + f.bytes }

// valueType is the integer type of the Go field, which may be wider than what is stored.
func (f *field) valueType() integer {
	if f.enum != nil {
		return f.enum.integer
	}
	return f.integer
}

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
	case f.closed || f.mask != 0:
		return f.name + "_known"
	}
	return ""
}

func (f *field) allows(n uint64) bool {
	return (!f.closed || f.enum.knows(n)) && (f.mask == 0 || n&^f.mask == 0)
}

// assignment gives values to fields. The rest are zero.
type assignment map[*field]uint64

// rule is a condition over the fields of a struct and, in a message, of the header.
type rule struct {
	decl
	source   string
	require  *expr
	brokenBy assignment // as the schema has it
	broken   assignment // a whole value that breaks this rule and no earlier one
}

// The ids of the checks that no field implies.
const (
	ruleSize       = "size"
	ruleTailLength = "tail_length"
)
