// Package body lays out the structured body of a submit or a result: a prelude, and then regions of
// inline objects, references, typed payloads and extension frames. The builders and views of
// package nnrp call it. It keeps no state and takes no lock, and what it reads points into the body.
package body

import (
	"errors"
	"fmt"
	"math"

	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Errors that package nnrp exports.
var (
	ErrBare    = errors.New("the body is bare bytes")
	ErrInvalid = errors.New("invalid body")
)

// MaxBytes keeps every length within its 32-bit field, and within an int on any machine.
const MaxBytes = math.MaxInt32

// Invalid returns an [ErrInvalid] that names the broken rule.
func Invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrInvalid, fmt.Errorf(format, args...))
}

// Regions are the parts of a structured body.
type Regions struct {
	inline, references, descriptors, payloads []byte

	Extensions Extensions
}

// Split returns the regions of a structured body, or else [ErrBare].
func Split(body []byte) (r Regions, err error) {
	c := cursor{rest: body}
	prelude, err := readPrelude(c.take(gen.BodyRegionPreludeSize), int64(len(body)))
	if err != nil {
		return r, err
	}
	r.inline, r.references = c.take(prelude.InlineObjectBytes), c.take(prelude.ObjectReferenceBytes)
	r.descriptors, r.payloads = c.take(prelude.TypedPayloadDescriptorBytes), c.take(prelude.TypedPayloadFrameBytes)
	r.Extensions, err = readExtensions(c.take(prelude.ExtensionDescriptorBytes), c.take(prelude.ExtensionPayloadBytes))
	return r, err
}

// readPrelude takes a body for structured only if its prelude accounts for every byte: nothing on
// the wire says which form a peer sent.
func readPrelude(head []byte, bodySize int64) (p gen.BodyRegionPrelude, err error) {
	if p.UnmarshalBinary(head) != nil ||
		bodySize != gen.BodyRegionPreludeSize+contentSize(&p)+int64(p.ExtensionDescriptorBytes)+int64(p.ExtensionPayloadBytes) {
		return p, ErrBare
	}
	return p, nil
}

// contentSize is the length of the regions that come before the extension frames.
func contentSize(p *gen.BodyRegionPrelude) int64 {
	return int64(p.InlineObjectBytes) + int64(p.ObjectReferenceBytes) + int64(p.TypedPayloadDescriptorBytes) + int64(p.TypedPayloadFrameBytes)
}

// newPrelude refuses a body that is too large, before anything is allocated for it.
func newPrelude(inline, references, descriptors, payloads int64) (gen.BodyRegionPrelude, error) {
	return gen.BodyRegionPrelude{
		InlineObjectBytes:           uint32(inline),
		ObjectReferenceBytes:        uint32(references),
		TypedPayloadDescriptorBytes: uint32(descriptors),
		TypedPayloadFrameBytes:      uint32(payloads),
	}, checkSize(gen.BodyRegionPreludeSize + inline + references + descriptors + payloads)
}

func checkSize(size int64) error {
	if size > MaxBytes {
		return fmt.Errorf("%w: a body of %d bytes, above %d", wire.ErrTooLarge, size, MaxBytes)
	}
	return nil
}

// cursor hands out consecutive parts of a peer's bytes, and remembers running out.
type cursor struct {
	rest  []byte
	short bool
}

// take clips the part's capacity, so that appending to it cannot overwrite the next.
func (c *cursor) take(n uint32) []byte {
	if uint64(n) > uint64(len(c.rest)) {
		c.rest, c.short = nil, true
		return nil
	}
	part := c.rest[:n:n]
	c.rest = c.rest[n:]
	return part
}

// spent tells whether the parts taken were exactly the bytes given.
func (c *cursor) spent() bool { return !c.short && len(c.rest) == 0 }

// padding is how many bytes lead from n to the next boundary.
func padding[N int | int64 | uint32](n N) N { return -n & (gen.BodyAlignment - 1) }
