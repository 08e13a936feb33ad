package nnrp

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"unsafe"

	"github.com/x448/float16"

	"github.com/nnrpgo/nnrp-go/internal/body"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Errors of dense tensors, to test for with [errors.Is].
var (
	// ErrShape reports a shape that the wire cannot carry.
	ErrShape = errors.New("unsupported tensor shape")
	// ErrSizeMismatch reports data that is longer or shorter than its shape says.
	ErrSizeMismatch = errors.New("tensor size mismatch")
	// ErrDTypeMismatch reports a tensor that does not hold raw elements of the type asked for.
	ErrDTypeMismatch = errors.New("tensor dtype mismatch")
)

// Element is a type of number that both Go and the protocol have.
type Element interface {
	float32 | float16.Float16 | int8 | uint8 | int16 | uint16
}

// Dense is an array of numbers, with the last axis varying fastest.
type Dense[T Element] struct {
	Data []T
	// Shape is [N, H, W, C] or [N, C, H, W], as Layout says, or [N, K] where there is no height and
	// width. That is so in every result: K is then H*W*C, and Data keeps its order.
	Shape  []int
	Layout gen.TensorLayout
}

// DenseRequest returns a request that holds a copy of data. The shape is [N, H, W, C] or
// [N, C, H, W], as the layout says, or [N, K]. N may be left out, and is then 1.
// No axis may be empty, and N, H and W are at most 65,535.
func DenseRequest[T Element](data []T, shape []int, layout gen.TensorLayout) (Request, error) {
	t, err := DenseTensor(data, shape, layout)
	if err != nil {
		return Request{}, err
	}
	return TensorRequest(t)
}

// DenseResult is [DenseRequest] for a result. It returns what [Operation.SendResult] takes.
func DenseResult[T Element](data []T, shape []int, layout gen.TensorLayout) (gen.ResultPushMetadata, []byte, error) {
	t, err := DenseTensor(data, shape, layout)
	if err != nil {
		return gen.ResultPushMetadata{}, nil, err
	}
	return TensorResult(t)
}

// DenseTensor returns the tensor that [DenseRequest] sends, for adding a camera block, sections or
// references. It has N tiles and one section, of role 0, which may share memory with data.
func DenseTensor[T Element](data []T, shape []int, layout gen.TensorLayout) (Tensor, error) {
	tiles, height, width, err := tilingOf(shape, layout)
	if err != nil {
		return Tensor{}, err
	}
	if elementCount(shape) != int64(len(data)) {
		return Tensor{}, fmt.Errorf("%w: %d elements for the shape %v", ErrSizeMismatch, len(data), shape)
	}
	raw := bytesOf(data)
	if bigEndian {
		raw = slices.Clone(raw)
		swapBytes[T](raw)
	}
	return Tensor{
		Width: width, Height: height, TileWidth: width, TileHeight: height, TileIDs: body.IDRange(0, tiles),
		Sections: []Section{{
			DType: dtypeOf[T](), Layout: layout, ElementsPerTile: uint32(len(data) / tiles),
			Tiles: slices.AppendSeq(make([][]byte, 0, tiles), slices.Chunk(raw, len(raw)/tiles)),
		}},
	}, nil
}

// ReadDense returns a copy of the numbers in a [Request], a [Result] or an [*Operation], whose
// tensor must have one section.
func ReadDense[T Element](from interface{ Tensor() (Tensor, error) }) (Dense[T], error) {
	t, err := from.Tensor()
	switch {
	case err != nil:
		return Dense[T]{}, err
	case len(t.Sections) == 0:
		return Dense[T]{}, fmt.Errorf("%w: a tensor section; Operation.Tensor finds cached ones", ErrNotInBody)
	case len(t.Sections) > 1:
		return Dense[T]{}, fmt.Errorf("%w: %d sections; choose one with ReadSection", ErrShape, len(t.Sections))
	}
	return ReadSection[T](t, t.Sections[0].Role)
}

// ReadSection returns a copy of the numbers in the section with that role, tile after tile.
// Quantized numbers come as they are.
func ReadSection[T Element](t Tensor, role uint16) (Dense[T], error) {
	i := slices.IndexFunc(t.Sections, func(s Section) bool { return s.Role == role })
	if i < 0 {
		return Dense[T]{}, fmt.Errorf("%w: a tensor section of role %d", ErrNotInBody, role)
	}
	s := t.Sections[i]
	if s.ElementsPerTile == 0 && len(s.Tiles) > 0 { // the Python SDK's default
		s.ElementsPerTile = uint32(len(s.Tiles[0]) / sizeOf[T]())
	}
	if err := checkRaw[T](&s); err != nil {
		return Dense[T]{}, err
	}
	raw := bytes.Join(s.Tiles, nil) // new memory, which the allocator aligns for any Element
	if bigEndian {
		swapBytes[T](raw)
	}
	data := unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(raw))), len(raw)/sizeOf[T]())
	return Dense[T]{Data: data, Shape: t.shapeOf(&s), Layout: s.Layout}, nil
}

func checkRaw[T Element](s *Section) error {
	if want := dtypeOf[T](); s.DType != want {
		return fmt.Errorf("%w: the tensor holds %v, not %v", ErrDTypeMismatch, s.DType, want)
	}
	size := int64(s.ElementsPerTile) * int64(sizeOf[T]())
	for i, tile := range s.Tiles {
		codec := s.Codec
		if i < len(s.TileCodecs) {
			codec = s.TileCodecs[i]
		}
		if codec != 0 {
			return fmt.Errorf("%w: tile %d is compressed with codec %d", ErrDTypeMismatch, i, codec)
		}
		if int64(len(tile)) != size {
			return fmt.Errorf("%w: tile %d has %d bytes for %d elements of %v", ErrSizeMismatch, i, len(tile), s.ElementsPerTile, s.DType)
		}
	}
	return nil
}

// tilingOf maps a shape to tiles, one for each item of the batch.
func tilingOf(shape []int, layout gen.TensorLayout) (tiles int, height, width uint16, err error) {
	if !layout.Known() {
		return 0, 0, 0, fmt.Errorf("%w: unknown layout %v", ErrShape, layout)
	}
	if len(shape) == 0 || len(shape) > 4 || slices.Min(shape) < 1 {
		return 0, 0, 0, fmt.Errorf("%w: %v; want 1 to 4 axes, none empty", ErrShape, shape)
	}
	tiles, item := 1, shape
	if len(shape)%2 == 0 {
		tiles, item = shape[0], shape[1:]
	}
	var h, w int
	if len(item) > 1 && layout == gen.LayoutNHWC {
		h, w = item[0], item[1]
	} else if len(item) > 1 {
		h, w = item[1], item[2]
	}
	if max(tiles, h, w) > math.MaxUint16 || elementCount(shape) > body.MaxBytes {
		return 0, 0, 0, fmt.Errorf("%w: %v; N, H and W are at most %d, and all elements %d", ErrShape, shape, math.MaxUint16, body.MaxBytes)
	}
	return tiles, uint16(h), uint16(w), nil
}

// elementCount stops just above body.MaxBytes, so that it cannot overflow.
func elementCount(shape []int) int64 {
	const tooMany = body.MaxBytes + 1
	count := int64(1)
	for _, axis := range shape {
		count = min(count*min(int64(axis), tooMany), tooMany)
	}
	return count
}

// shapeOf is the inverse of tilingOf. A section that is no whole number of planes has no H and W.
func (t *Tensor) shapeOf(s *Section) []int {
	plane := uint32(t.TileHeight) * uint32(t.TileWidth)
	if plane == 0 || s.ElementsPerTile%plane != 0 || !s.Layout.Known() {
		return []int{len(s.Tiles), int(s.ElementsPerTile)}
	}
	n, h, w, c := len(s.Tiles), int(t.TileHeight), int(t.TileWidth), int(s.ElementsPerTile/plane)
	if s.Layout == gen.LayoutNHWC {
		return []int{n, h, w, c}
	}
	return []int{n, c, h, w}
}

func dtypeOf[T Element]() gen.TensorDType {
	switch any(T(0)).(type) {
	case float32:
		return gen.DTypeFP32
	case float16.Float16:
		return gen.DTypeFP16
	case int8:
		return gen.DTypeInt8
	case uint8:
		return gen.DTypeUint8
	case int16:
		return gen.DTypeInt16
	default:
		return gen.DTypeUint16
	}
}

var bigEndian = binary.NativeEndian.Uint16([]byte{0, 1}) == 1

func sizeOf[T Element]() int { return int(unsafe.Sizeof(T(0))) }

// bytesOf is the memory of data, which on a little-endian machine is also its wire form.
func bytesOf[T Element](data []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(data))), len(data)*sizeOf[T]())
}

func swapBytes[T Element](raw []byte) {
	for element := range slices.Chunk(raw, sizeOf[T]()) {
		slices.Reverse(element)
	}
}
