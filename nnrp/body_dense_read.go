package nnrp

import (
	"fmt"
	"slices"

	"github.com/nnrpgo/nnrp-go/internal/body"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// ReadDense returns a copy of the numbers in a [Request], a [Result] or an [*Operation], whose
// tensor must have one section.
func ReadDense[T Element](from interface{ Tensor() (Tensor, error) }) (Dense[T], error) {
	t, err := from.Tensor()
	if err != nil {
		return Dense[T]{}, err
	}
	return readOnlySection[T](&t, nil)
}

// ViewDense is [ReadDense] with no copy: Data is part of the body, wherever the tiles' layout and the
// machine allow it.
func ViewDense[T Element, From Request | Result | *Operation](from From) (Dense[T], error) {
	t, tiled, err := tiledOf(from)
	if err != nil {
		return Dense[T]{}, err
	}
	var data []byte
	if len(tiled.Sections) > 0 && t.SectionsRef == nil { // a cached section is shared, and Data may be changed
		data = tiled.Sections[0].Data
	}
	return readOnlySection[T](&t, data)
}

// tiledOf switches on the type, since a call through an interface would move a request or a result to the heap.
func tiledOf[From Request | Result | *Operation](from From) (Tensor, body.Tiled, error) {
	switch from := any(from).(type) {
	case Request:
		return from.tiled()
	case Result:
		return from.tiled()
	}
	return any(from).(*Operation).tiled()
}

// ReadSection returns a copy of the numbers in the section with that role, tile after tile.
// Quantized numbers come as they are.
func ReadSection[T Element](t Tensor, role uint16) (Dense[T], error) {
	i := slices.IndexFunc(t.Sections, func(s Section) bool { return s.Role == role })
	if i < 0 {
		return Dense[T]{}, fmt.Errorf("%w: a tensor section of role %d", ErrNotInBody, role)
	}
	return readSection[T](&t, t.Sections[i], nil)
}

func readOnlySection[T Element](t *Tensor, data []byte) (Dense[T], error) {
	switch {
	case len(t.Sections) == 0:
		return Dense[T]{}, fmt.Errorf("%w: a tensor section; Operation.Tensor finds cached ones", ErrNotInBody)
	case len(t.Sections) > 1:
		return Dense[T]{}, fmt.Errorf("%w: %d sections; choose one with ReadSection", ErrShape, len(t.Sections))
	}
	return readSection[T](t, t.Sections[0], data)
}

// readSection points into data, which is all the section's tiles. Where that is nil, it copies them.
func readSection[T Element](t *Tensor, s Section, data []byte) (Dense[T], error) {
	if s.ElementsPerTile == 0 && s.Shape == nil && len(s.Tiles) > 0 { // the Python SDK's default
		s.ElementsPerTile = uint32(len(s.Tiles[0]) / body.SizeOf[T]())
	}
	if err := checkRaw[T](&s); err != nil {
		return Dense[T]{}, err
	}
	if data == nil {
		data = body.Parts(s.Tiles).Join()
	}
	return Dense[T]{Data: body.Numbers[T](body.Convert(data, body.SizeOf[T]())), Shape: t.shapeOf(&s), Layout: s.Layout}, nil
}

func checkRaw[T Element](s *Section) error {
	if want := dtypeOf[T](); s.DType != want {
		return fmt.Errorf("%w: the tensor holds %v, not %v", ErrDTypeMismatch, s.DType, want)
	}
	for i := range s.Tiles {
		codec := s.Codec
		if i < len(s.TileCodecs) {
			codec = s.TileCodecs[i]
		}
		if codec != 0 {
			return fmt.Errorf("%w: tile %d is compressed with codec %d", ErrDTypeMismatch, i, codec)
		}
	}
	return body.CheckTileSizes(s.Tiles, s.ElementsPerTile, s.DType)
}

// shapeOf says no more than the sender did. A tensor has one height and width for all its sections,
// so with several, nothing tells which of them are images.
func (t *Tensor) shapeOf(s *Section) []int {
	if s.Shape != nil {
		return slices.Clone(s.Shape)
	}
	plane := uint32(t.TileHeight) * uint32(t.TileWidth)
	if len(t.Sections) > 1 || plane == 0 || s.ElementsPerTile%plane != 0 || !s.Layout.Known() {
		return []int{len(s.Tiles), int(s.ElementsPerTile)}
	}
	n, h, w, c := len(s.Tiles), int(t.TileHeight), int(t.TileWidth), int(s.ElementsPerTile/plane)
	if s.Layout == gen.LayoutNHWC {
		return []int{n, h, w, c}
	}
	return []int{n, c, h, w}
}
