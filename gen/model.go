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

// Model is a whole schema, checked, with every name resolved to a pointer. It is all that the emitters and [Diff] see
// of a schema. Only [Load] makes one, and nothing changes it afterwards.
type Model struct {
	// Each list is in the order in which it was loaded, unless it says otherwise.
	constants    []*constant
	capabilities []*decl // the tokens that peers may negotiate
	enums        []*enum
	structs      []*layout
	keys         []*key
	extensions   []*extension
	messages     []*message // in order of code
	abi          *abiModel  // nil if the schema has none

	imports bool   // it builds on the SDK's schema, and so has no messages
	base    *Model // that schema

	// The declarations that frame every packet and end every operation.
	header      *layout
	messageType *enum // it is not written in the schema, but made from the messages' codes
	state       *enum

	// What the check against the hand-written SDK needs, to report a clash at its place.
	lines    map[string][]string // the source, by file
	methods  map[string]scope    // where each method is named, by receiver
	refusals scope               // where each error of a waiting method is named
}

// decl is the name, the doc and the place of anything that a schema declares. The model's types embed it, so that
// finding, reporting and commenting are written once for all of them.
type decl struct {
	name   string // as the schema spells it
	goName string // as generated code spells it
	doc    string // one line; for a rule or a length field, made up if the schema gives none
	pos    position

	written    string // the doc in the schema, which may have none
	deprecated string // what to use instead
	spec       string // where the specification has it, for a struct, an enum or a rule; empty if only the runtime does
	needs      string // the capability that a peer must have, for a message, an extension, a field or a value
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

// mapped returns what convert makes of each item.
func mapped[T, U any](list []T, convert func(T) U) []U {
	out := make([]U, len(list))
	for i, item := range list {
		out[i] = convert(item)
	}
	return out
}

// integer is a fixed-width integer type, such as u16. The model holds a value of any of them in a uint64, with
// its sign extended.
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

// holds reports whether n is a value of the type.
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

// constant is a named number or text. It becomes an untyped Go constant, and rules and fixed fields may name it.
type constant struct {
	decl
	isText      bool // its value is text, and otherwise number
	text        string
	number      uint64
	informative bool // peers need not agree on it
}
