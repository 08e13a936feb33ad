package gen

// abiModel is the C ABI of the native library. It becomes Go types, cgo calls, and a Rust program that checks both
// against the crate. Sizes and offsets are those of a 64-bit platform.
type abiModel struct {
	crate     string // the Rust crate that the library is built from
	constants []*abiValue
	enums     []*abiType
	structs   []*abiType
	functions []*abiFunction
}

// abiType is an integer, an enum or a struct of the ABI, under its names in Go, C and Rust. An enum has a base and
// values, a struct has fields, and an integer has neither.
type abiType struct {
	decl
	c, rust     string // its names there
	size, align int
	number      integer  // the values that an integer or an enum can hold
	base        *abiType // an enum's integer
	values      []*abiValue
	fields      []*abiField
	wires       []*layout // the wire structs that fields are filled from, or the one that they are copied to
	gives       bool      // the copy goes to the wire struct
}

// abiValue is a constant of the ABI, or one value of its enums.
type abiValue struct {
	decl
	number uint64
	rust   string // its path in the crate, if it has one
}

// abiField is a field of an ABI struct, or a parameter of a function. A field lies where a C compiler would put it.
type abiField struct {
	decl
	of      *abiType
	pointer bool       // read through in a field, written through in a parameter
	at      int        // a field's offset
	wire    *wireField // nil unless it travels on the wire
}

// abiFunction is a function that the library exports. It becomes a method of the generated Library interface.
type abiFunction struct {
	decl
	symbol   string // its name in the library
	params   []*abiField
	returns  *abiType
	optional bool // a library may lack it
	private  bool // the crate exports the symbol, but Rust code cannot name it
}

const pointerSize = 8

// extent returns the field's size and alignment, in bytes.
func (f *abiField) extent() (size, align int) {
	if f.pointer {
		return pointerSize, pointerSize
	}
	return f.of.size, f.of.align
}

// wireField is the field of a wire struct that an ABI field is filled from or copied to. The library takes most
// messages as C structs, so these pairs let the copying be generated.
type wireField struct {
	*field
	in *layout // the struct that has it
}

func (w *wireField) String() string {
	if w == nil {
		return "none"
	}
	return w.in.name + "." + w.name
}
