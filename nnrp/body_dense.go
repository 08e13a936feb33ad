package nnrp

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/x448/float16"

	"github.com/nnrpgo/nnrp-go/internal/body"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Errors of dense tensors, to test for with [errors.Is].
var (
	// ErrShape reports a shape that the wire cannot carry, or that is not the one asked for.
	ErrShape = body.ErrShape
	// ErrSizeMismatch reports data that is longer or shorter than its shape says.
	ErrSizeMismatch = body.ErrSizeMismatch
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
	// Shape is the one that a Go peer sent. Other SDKs send none, and it is then [N, K], for N tiles of
	// K elements, or four axes where a request gives a height and a width for its only section.
	Shape  []int
	Layout gen.TensorLayout
}

// DenseRequest returns a request that holds a copy of data. The shape has one to four axes, and a Go
// peer reads it as it is. Others see N tiles: it is taken as [N, H, W, C] or [N, C, H, W], as the
// layout says, or [N, K], where N may be left out and is then 1. N, H and W are at most 65,535.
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
	t, _, err := Dense[T]{data, slices.Clone(shape), layout}.tensor()
	return t, err
}

// Request is [DenseRequest] with no copy: the request points into Data, and has BodyParts.
func (d Dense[T]) Request() (Request, error) {
	t, parts, layout, err := d.encode()
	if err != nil {
		return Request{}, err
	}
	r := t.request(parts[0], layout)
	r.BodyParts = parts[1:]
	return r, nil
}

// Reply ends the operation with the array as its result, which is sent straight from Data.
func (d Dense[T]) Reply(ctx context.Context, op *Operation, extensions ...Extension) error {
	t, parts, layout, err := d.encode()
	if err != nil {
		return err
	}
	parts, err = body.ExtendWith(parts, extensions)
	if err != nil {
		return err
	}
	return op.SendResultParts(ctx, t.resultMetadata(layout), parts...)
}

func (d Dense[T]) encode() (Tensor, body.Parts, body.Layout, error) {
	t, data, err := d.tensor()
	if err != nil {
		return t, nil, body.Layout{}, err
	}
	tiled, err := t.tiled()
	if err != nil {
		return t, nil, body.Layout{}, err
	}
	tiled.Sections[0].Data = data
	parts, layout, err := tiled.Encode()
	return t, parts, layout, err
}

// tensor also returns the bytes of all the tiles.
func (d Dense[T]) tensor() (Tensor, []byte, error) {
	count, height, width, err := tilingOf(d.Shape, d.Layout)
	if err != nil {
		return Tensor{}, nil, err
	}
	elements, err := body.Elements(d.Shape, body.MaxBytes)
	if err != nil {
		return Tensor{}, nil, err
	}
	if elements != len(d.Data) {
		return Tensor{}, nil, fmt.Errorf("%w: %d elements for the shape %v", ErrSizeMismatch, len(d.Data), d.Shape)
	}
	perTile, _ := body.Elements(itemOf(d.Shape), body.MaxBytes)
	data, tiles := body.Convert(body.Bytes(d.Data), body.SizeOf[T]()), make([][]byte, count)
	for i := range tiles {
		size := perTile * body.SizeOf[T]()
		tiles[i] = data[i*size:][:size:size]
	}
	return Tensor{
		Width: width, Height: height, TileWidth: width, TileHeight: height, TileIDs: body.IDRange(0, count),
		Sections: []Section{{DType: dtypeOf[T](), Layout: d.Layout, ElementsPerTile: uint32(perTile), Shape: d.Shape, Tiles: tiles}},
	}, data, nil
}

// itemOf is the shape of one item of a batch. An odd number of axes is one item already.
func itemOf(shape []int) []int { return shape[1-len(shape)%2:] }

// tilingOf maps a shape to tiles, one for each item of the batch.
func tilingOf(shape []int, layout gen.TensorLayout) (tiles int, height, width uint16, err error) {
	if !layout.Known() {
		return 0, 0, 0, fmt.Errorf("%w: unknown layout %v", ErrShape, layout)
	}
	if len(shape) == 0 || len(shape) > 4 || slices.Min(shape) < 0 {
		return 0, 0, 0, fmt.Errorf("%w: %v; want 1 to 4 axes, none negative", ErrShape, shape)
	}
	tiles, item := 1, itemOf(shape)
	if len(item) < len(shape) {
		tiles = shape[0]
	}
	var h, w int
	if len(item) > 1 && layout == gen.LayoutNHWC {
		h, w = item[0], item[1]
	} else if len(item) > 1 {
		h, w = item[1], item[2]
	}
	if max(tiles, h, w) > math.MaxUint16 {
		return 0, 0, 0, fmt.Errorf("%w: %v; N, H and W are at most %d", ErrShape, shape, math.MaxUint16)
	}
	return tiles, uint16(h), uint16(w), nil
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
