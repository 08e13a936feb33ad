package nnrp

import (
	"bytes"
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"math"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Errors of the builders and views of bodies, to test for with [errors.Is].
var (
	// ErrBareBody reports a body that is plain bytes, with no structure to view. Use it as it is.
	ErrBareBody = errors.New("the body is bare bytes")
	// ErrInvalidBody reports a structured body, or a builder's input, that breaks the layout's rules.
	ErrInvalidBody = errors.New("invalid body")
	// ErrNotInBody reports a sound body that lacks what was asked for, such as a tensor.
	ErrNotInBody = errors.New("not in the body")
)

// maxBodyBytes keeps every length within its 32-bit field, and within an int on any machine.
const maxBodyBytes = math.MaxInt32

// References returns the cached objects that the request uses in place of inline ones.
func (r Request) References() ([]gen.ObjectReferenceBlock, error) {
	body, err := splitBody(r.Body)
	if err != nil {
		return nil, err
	}
	references, err := body.readReferences()
	if err != nil {
		return nil, err
	}
	if err := checkReferenceMask(references, r.Metadata.ObjectRefMask); err != nil {
		return nil, err
	}
	return references, nil
}

// References returns the cached objects that the result uses in place of inline ones.
func (r Result) References() ([]gen.ObjectReferenceBlock, error) {
	body, err := r.regions()
	if err != nil {
		return nil, err
	}
	return body.readReferences()
}

// regions are the parts of a structured body. Extensions stay in the raw body alone.
type regions struct {
	inline, references, descriptors, payloads []byte
}

// regions gives the cause of a result that is no success, so that no view hides it.
func (r Result) regions() (regions, error) {
	if err := r.Err(); err != nil {
		return regions{}, err
	}
	return splitBody(r.Body())
}

// splitBody takes a body for structured only if its prelude accounts for every byte: nothing on
// the wire says which form a peer sent.
func splitBody(body []byte) (regions, error) {
	var prelude gen.BodyRegionPrelude
	c := cursor{rest: body}
	if prelude.UnmarshalBinary(c.take(gen.BodyRegionPreludeSize)) != nil {
		return regions{}, ErrBareBody
	}
	parts := regions{
		inline:      c.take(prelude.InlineObjectBytes),
		references:  c.take(prelude.ObjectReferenceBytes),
		descriptors: c.take(prelude.TypedPayloadDescriptorBytes),
		payloads:    c.take(prelude.TypedPayloadFrameBytes),
	}
	c.take(prelude.ExtensionDescriptorBytes)
	c.take(prelude.ExtensionPayloadBytes)
	if !c.spent() {
		return regions{}, ErrBareBody
	}
	return parts, nil
}

func (b regions) readReferences() ([]gen.ObjectReferenceBlock, error) {
	references := make([]gen.ObjectReferenceBlock, len(b.references)/gen.ObjectReferenceBlockSize)
	c := cursor{rest: b.references}
	for i := range references {
		if err := references[i].UnmarshalBinary(c.take(gen.ObjectReferenceBlockSize)); err != nil {
			return nil, invalidBody("reference %d: %w", i, err)
		}
	}
	return references, nil
}

// referenceBit is a kind's bit in a submit's mask, or 0 if it has none.
func referenceBit(kind gen.CacheObjectKind) gen.ObjectRefMask {
	switch kind {
	case gen.CacheCameraBlock:
		return gen.RefCameraBlock
	case gen.CacheTileIndexBlock:
		return gen.RefTileIndexBlock
	case gen.CacheTensorSectionTable:
		return gen.RefTensorSectionTable
	case gen.CachePayloadLayoutTemplate:
		return gen.RefPayloadLayoutTemplate
	default:
		return 0
	}
}

func checkReferenceMask(references []gen.ObjectReferenceBlock, mask gen.ObjectRefMask) error {
	var seen gen.ObjectRefMask
	for _, reference := range references {
		bit := referenceBit(reference.ObjectKind)
		if bit != 0 && bit <= seen {
			return invalidBody("the %v reference is repeated or out of order", reference.ObjectKind)
		}
		seen |= bit
	}
	if seen != mask {
		return invalidBody("the body refers to %v but its metadata to %v", seen, mask)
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

// newPrelude refuses a body that is too large, before anything is allocated for it.
func newPrelude(inline, references, descriptors, payloads int64) (prelude gen.BodyRegionPrelude, size int64, err error) {
	size = gen.BodyRegionPreludeSize + inline + references + descriptors + payloads
	return gen.BodyRegionPrelude{
		InlineObjectBytes:           uint32(inline),
		ObjectReferenceBytes:        uint32(references),
		TypedPayloadDescriptorBytes: uint32(descriptors),
		TypedPayloadFrameBytes:      uint32(payloads),
	}, size, checkBodySize(size)
}

// gather lists the pieces of a body for bytes.Join, which, unlike make, does not first clear the
// memory that it fills. That halves the time that a large tensor takes.
type gather struct {
	pieces [][]byte
	size   int
	err    error
}

func (g *gather) add(piece []byte) {
	if len(piece) > 0 {
		g.pieces, g.size = append(g.pieces, piece), g.size+len(piece)
	}
}

func (g *gather) block(block encoding.BinaryMarshaler) {
	piece, err := block.MarshalBinary()
	g.add(piece)
	g.err = cmp.Or(g.err, err)
}

func (g *gather) align() { g.add(make([]byte, padding(g.size))) }

func (g *gather) join() ([]byte, error) {
	if g.err != nil {
		return nil, g.err
	}
	return bytes.Join(g.pieces, nil), nil
}

func checkBodySize(size int64) error {
	if size > maxBodyBytes {
		return fmt.Errorf("%w: a body of %d bytes, above %d", ErrTooLarge, size, maxBodyBytes)
	}
	return nil
}

func invalidBody(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrInvalidBody, fmt.Errorf(format, args...))
}
