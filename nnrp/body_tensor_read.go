package nnrp

import (
	"fmt"

	"github.com/nnrpgo/nnrp-go/internal/body"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Tensor returns the request's tensor. A part sent by reference is left empty, with its reference
// set; [Operation.Tensor] fills those in. A body without structure gives [ErrBareBody], and one
// without a tensor [ErrNotInBody].
func (r Request) Tensor() (Tensor, error) { return tensorOf(r.tiled()) }

// Tensor returns the request's tensor, taking the parts sent by reference from the session's cache.
// Those are shared, as with [Operation.Cached], and must not be changed.
func (op *Operation) Tensor() (Tensor, error) { return tensorOf(op.tiled()) }

// Tensor returns the result's tensor. It has no sizes, as a result carries none.
func (r Result) Tensor() (Tensor, error) { return tensorOf(r.tiled()) }

// The tiled methods return a tensor both as users see it and as the body has it.

func (r Request) tiled() (Tensor, body.Tiled, error) { return r.tiledFrom(nil) }

func (op *Operation) tiled() (Tensor, body.Tiled, error) { return op.Request().tiledFrom(op.Cached) }

func (r Result) tiled() (Tensor, body.Tiled, error) {
	regions, err := r.regions()
	if err != nil {
		return Tensor{}, body.Tiled{}, err
	}
	m := r.Metadata()
	tiling := body.Tiling{Tiles: int(m.TileCount), Sections: int(m.SectionCount), Base: m.TileBaseID}
	if m.TileIndexBytes > 0 {
		tiling.Mode = gen.TileIndexRawU16
	}
	return readTensor(regions, m.PayloadKindBitmap, tiling, nil)
}

func (r Request) tiledFrom(cache body.Cache) (Tensor, body.Tiled, error) {
	regions, err := r.regions()
	if err != nil {
		return Tensor{}, body.Tiled{}, err
	}
	m := &r.Metadata
	tiling := body.Tiling{Tiles: int(m.TileCount), Sections: int(m.SectionCount), Mode: m.TileIndexMode, Base: m.TileBaseID}
	t, tiled, err := readTensor(regions, m.PayloadKindBitmap, tiling, cache)
	if err == nil {
		t.Width, t.Height, t.TileWidth, t.TileHeight, t.Input = m.SrcWidth, m.SrcHeight, m.TileWidth, m.TileHeight, m.InputProfile
	}
	return t, tiled, err
}

func tensorOf(t Tensor, _ body.Tiled, err error) (Tensor, error) { return t, err }

func readTensor(regions body.Regions, kinds gen.PayloadKindBitmap, tiling body.Tiling, cache body.Cache) (Tensor, body.Tiled, error) {
	if !kinds.Has(gen.PayloadTensor) {
		return Tensor{}, body.Tiled{}, fmt.Errorf("%w: a tensor; it holds %v", ErrNotInBody, kinds)
	}
	tiled, err := regions.Tiled(tiling, cache)
	if err != nil {
		return Tensor{}, body.Tiled{}, err
	}
	t := Tensor{
		TileIDs: tiled.Index.IDs, IndexMode: tiled.Index.Mode, TileBaseID: tiled.Index.Base, Camera: tiled.Camera,
		CameraRef: tiled.References[body.CameraObject], TileIndexRef: tiled.References[body.IndexObject],
		SectionsRef: tiled.References[body.SectionsObject],
	}
	if tiled.Sections != nil {
		t.Sections = make([]Section, len(tiled.Sections))
	}
	for i, s := range tiled.Sections {
		t.Sections[i] = Section{
			Role: s.RoleID, DType: s.DTypeID, Layout: s.LayoutID, Scale: s.ScalePolicy, ElementsPerTile: s.ElementCountPerTile,
			Shape: s.Shape, Tiles: s.Tiles, Codec: s.CodecID, TileCodecs: s.TileCodecs, Stride: s.PayloadStrideBytes,
		}
	}
	return t, tiled, nil
}
