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

// Flat returns the parts as one slice, which is a copy only if there are several.
func (p Parts) Flat() []byte {
	if len(p) == 1 {
		return p[0]
	}
	return p.Join()
}

// Size is the length of all the parts.
func (p Parts) Size() (size int64) {
	for _, part := range p {
		size += int64(len(part))
	}
	return size
}

// cut divides the parts after n bytes, or at their end if they have fewer.
func (p Parts) cut(n int64) (before, after Parts) {
	for i, part := range p {
		if n == 0 {
			return p[:i], p[i:]
		}
		if n < int64(len(part)) {
			return append(p[:i:i], part[:n]), append(Parts{part[n:]}, p[i+1:]...)
		}
		n -= int64(len(part))
	}
	return p, nil
}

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
