package gen

import "slices"

// enum is a set of named numbers or, when flags is set, of named bits. It becomes a Go type with a constant for
// each value. A field of this type accepts only those, unless the enum or the field is open.
type enum struct {
	decl
	integer // of its Go type; a field may store it narrower
	flags   bool
	open    bool // unnamed values are valid too
	values  []*enumValue
	unsound bool // it has a mistake, so trying examples on it would mislead
}

// enumValue is one name of an enum, or one flag. No two of an enum have the same number, and a flag's is a single bit.
type enumValue struct {
	decl
	number   uint64
	terminal *enumValue // for a final state of an operation, its outcome; otherwise nil
}

// mask returns every bit that some value sets.
func (e *enum) mask() (mask uint64) {
	for _, v := range e.values {
		mask |= v.number
	}
	return mask
}

// knows reports whether n is a named value or, for flags, a set of them.
func (e *enum) knows(n uint64) bool {
	if e.flags {
		return n&^e.mask() == 0
	}
	return slices.ContainsFunc(e.values, func(v *enumValue) bool { return v.number == n })
}
