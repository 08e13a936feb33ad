package gen

import "slices"

// layout is a struct of fixed size on the wire: the header, a message's metadata, or a block inside a body. It becomes
// a Go struct with its codec and its checks. Each of its bytes belongs to exactly one of its slots.
type layout struct {
	decl
	size     int          // in bytes, without the tails
	slots    []*field     // every range of bytes, in wire order
	fields   []*field     // the slots that are Go fields
	tails    []*tail      // the parts that follow it, in wire order
	rules    []*rule      // checked in this order, after what the fields' types imply
	examples []assignment // valid values, which generated tests vary; never empty
	carried  bool         // it is some message's metadata
	members  scope        // the Go names of its fields and methods
}

// sizeConstant is the constant that the struct declares for its size.
func (s *layout) sizeConstant() *constant {
	return &constant{decl: decl{name: s.name + "Size", goName: s.goName + "Size", pos: s.pos}, number: uint64(s.size)}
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
	markOperation    = "operation"        // the id of the operation that the message is about
	markSequence     = "sequence"         // the number of the message in its series
	markSender       = "sender"           // the role of the side that sends it
	markCapabilities = "capability_count" // how many tokens the body lists
)

// hasCounted reports whether some tail is a list of elements, which must be encoded, rather than plain bytes.
func (s *layout) hasCounted() bool {
	return slices.ContainsFunc(s.tails, func(t *tail) bool { return t.counted })
}

// The fields of the header that frame a packet. They follow from the message, so rules and examples leave them alone.
const (
	headerType    = "type"
	headerMetaLen = "meta_len"
	headerBodyLen = "body_len"
)

// framing holds the Go type that each of those fields must have.
var framing = map[string]string{headerType: messageTypeEnum, headerMetaLen: "uint32", headerBodyLen: "uint32"}

// tail is a part of variable length that follows a struct, such as a diagnostic in a message's body. A field of the
// struct gives its length in bytes, or the count of its elements. The tails together take up all that follows the struct.
type tail struct {
	decl
	exported string  // its name as a Go field
	length   *field  // the field of the struct that measures it
	counted  bool    // length counts elements, and otherwise bytes
	number   *field  // the type of each element, if that is a number
	element  *layout // or else its struct
}

// unit is how many bytes each one in the length field stands for.
func (t *tail) unit() int {
	switch {
	case t.number != nil:
		return t.number.bytes
	case t.element != nil:
		return t.element.size
	}
	return 1
}

// elementType is the Go type of an element.
func (t *tail) elementType() string {
	switch {
	case t.number != nil:
		return t.number.typeName()
	case t.element != nil:
		return t.element.goName
	}
	return "byte"
}

// ruleID names the check that each element is valid. It is empty when all are.
func (t *tail) ruleID() string {
	if t.element == nil {
		return ""
	}
	return t.name + "_elements"
}

// assignment is one value of a struct, such as an example, as the values of its fields. A field that it leaves out is
// zero. For a message it may hold fields of the header too.
type assignment map[*field]uint64

// rule is a condition that every valid value meets, over the fields of a struct and, in a message, of the header.
// Its name is the id that a generated check reports. It comes with a value that breaks it, so that generated tests can
// show that the check works.
type rule struct {
	decl
	source   string     // the condition as the schema writes it
	require  *expr      // the same, parsed; it is true for a valid value
	brokenBy assignment // as the schema has it
	broken   assignment // a whole value that breaks this rule and no earlier one
}

// The ids of the checks that no field implies.
const (
	ruleSize       = "size"
	ruleTailLength = "tail_length"
)

// key is a set of fields that together name one thing, such as a cached object. It becomes a comparable Go struct,
// which every struct that has all those fields can get and set. An answer can be matched to its question by one.
type key struct {
	decl
	parts   []*keyPart
	structs []*layout // those that have it; never empty
}

// keyPart is one field of a key's Go struct. The field that holds it has the same type in every struct.
type keyPart struct {
	decl
	source string // the name of the field that holds it
}

// in returns the field of s that holds the part, or nil.
func (p *keyPart) in(s *layout) *field { return find(s.fields, p.source) }

// extension is a type of extension frame, by which a vendor adds data to a body. Its payload is a struct, then that
// struct's tails. It becomes one Go type that holds both, and implements the SDK's Extension.
type extension struct {
	decl
	number   uint64 // its type on the wire
	critical bool   // a reader that does not know it must refuse the body
	layout   *layout
}

// fields returns the fields that its Go type has: the lengths follow from the parts.
func (x *extension) fields() []*field {
	return slices.DeleteFunc(slices.Clone(x.layout.fields), func(f *field) bool {
		return slices.ContainsFunc(x.layout.tails, func(t *tail) bool { return t.length == f })
	})
}
