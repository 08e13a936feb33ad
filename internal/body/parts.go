package body

import (
	"bytes"
	"cmp"
	"encoding"
)

// Parts is a body in pieces, which may be the caller's own memory.
type Parts [][]byte

// Join copies the parts into one slice. Unlike make, bytes.Join does not first clear the memory that
// it fills, which halves the time that a large tensor takes.
func (p Parts) Join() []byte { return bytes.Join(p, nil) }

// builder lists the parts of a body, and remembers the first error.
type builder struct {
	parts Parts
	size  int
	err   error
}

func (b *builder) add(part []byte) {
	if len(part) > 0 {
		b.parts, b.size = append(b.parts, part), b.size+len(part)
	}
}

func (b *builder) block(block encoding.BinaryMarshaler) {
	part, err := block.MarshalBinary()
	b.add(part)
	b.err = cmp.Or(b.err, err)
}

func (b *builder) align() { b.add(make([]byte, padding(b.size))) }
