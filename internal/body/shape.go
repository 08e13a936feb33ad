package body

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// The tile profile has no list of axes, so a section's shape travels in an extension frame.

// Errors of shapes, which package nnrp exports.
var (
	ErrShape        = errors.New("unsupported tensor shape")
	ErrSizeMismatch = errors.New("tensor size mismatch")
)

const (
	// MaxRank is how many axes a tensor may have, as in NumPy.
	MaxRank  = 64
	axisSize = 4
)

// Elements returns how many elements a shape has. So that no product of its axes can overflow, those
// that are not empty must multiply to at most limit.
func Elements(shape []int, limit int) (int, error) {
	if len(shape) > MaxRank {
		return 0, fmt.Errorf("%w: %d axes, above %d", ErrShape, len(shape), MaxRank)
	}
	product, empty := 1, false
	for _, axis := range shape {
		switch {
		case axis < 0:
			return 0, fmt.Errorf("%w: %v has a negative axis", ErrShape, shape)
		case axis == 0:
			empty = true
		case product > limit/axis:
			return 0, fmt.Errorf("%w: the axes of %v multiply to more than %d", ErrShape, shape, limit)
		default:
			product *= axis
		}
	}
	if empty {
		return 0, nil
	}
	return product, nil
}

// checkShape is the one rule for builders and readers: a section holds what its shape says.
func (s *Section) checkShape() error {
	elements, err := Elements(s.Shape, math.MaxInt32)
	if err != nil {
		return err
	}
	if held := int64(len(s.Tiles)) * int64(s.ElementCountPerTile); held != int64(elements) {
		return fmt.Errorf("%w: the section of role %d has %d elements for the shape %v", ErrSizeMismatch, s.RoleID, held, s.Shape)
	}
	if elementSize(s.DTypeID) > 0 && s.CodecID == 0 && s.codecTable() == nil {
		return CheckTileSizes(s.Tiles, s.ElementCountPerTile, s.DTypeID)
	}
	return nil
}

// CheckTileSizes demands that each tile holds that many raw elements.
func CheckTileSizes(tiles [][]byte, elements uint32, dtype gen.TensorDType) error {
	size := int64(elements) * elementSize(dtype)
	for i, tile := range tiles {
		if int64(len(tile)) != size {
			return fmt.Errorf("%w: tile %d has %d bytes for %d elements of %v", ErrSizeMismatch, i, len(tile), elements, dtype)
		}
	}
	return nil
}

// elementSize is 0 for a type that the protocol does not name.
func elementSize(dtype gen.TensorDType) int64 {
	switch dtype {
	case gen.DTypeInt8, gen.DTypeUint8, gen.DTypeFP8E4M3, gen.DTypeFP8E5M2:
		return 1
	case gen.DTypeInt16, gen.DTypeUint16, gen.DTypeFP16:
		return 2
	case gen.DTypeFP32:
		return 4
	}
	return 0
}

// shapeFrames returns a frame with the shapes of the sections that have one, or no frame.
func shapeFrames(sections []Section) (_ Extensions, err error) {
	var data []byte
	for i := range sections {
		s := &sections[i]
		if s.Shape == nil {
			continue
		}
		if err := s.checkShape(); err != nil {
			return nil, err
		}
		data = slices.Grow(data, gen.SectionShapeHeaderSize+axisSize*len(s.Shape))
		data, err = (gen.SectionShapeHeader{RoleID: s.RoleID, Rank: uint8(len(s.Shape))}).AppendBinary(data)
		if err != nil {
			return nil, err
		}
		for _, axis := range s.Shape {
			data = binary.LittleEndian.AppendUint32(data, uint32(axis))
		}
	}
	if data == nil {
		return nil, nil
	}
	return Extensions{{Type: uint16(gen.ExtensionSectionShapes), Profile: gen.ProfileTensor, Data: data}}, nil
}

// readShapes gives each section the shape that the frames have for it, if any.
func readShapes(sections []Section, frames Extensions) error {
	data, _, err := frames.Find(uint16(gen.ExtensionSectionShapes))
	if err != nil {
		return err
	}
	for c := (cursor{rest: data}); !c.spent(); sections = sections[1:] {
		var header gen.SectionShapeHeader
		if err := header.UnmarshalBinary(c.take(gen.SectionShapeHeaderSize)); err != nil {
			return Invalid("%w", err)
		}
		axes := c.take(uint32(header.Rank) * axisSize)
		if c.short {
			return Invalid("the shape of role %d runs past its frame", header.RoleID)
		}
		next := slices.IndexFunc(sections, func(s Section) bool { return s.RoleID == header.RoleID })
		if next < 0 {
			return Invalid("the shape of role %d has no section, or is out of order", header.RoleID)
		}
		sections = sections[next:]
		s := &sections[0]
		s.Shape = make([]int, header.Rank)
		for i := range s.Shape {
			s.Shape[i] = int(binary.LittleEndian.Uint32(axes[i*axisSize:]))
		}
		if err := s.checkShape(); err != nil {
			return Invalid("%w", err)
		}
	}
	return nil
}
