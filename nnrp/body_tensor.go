package nnrp

import (
	"github.com/nnrpgo/nnrp-go/internal/body"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Tensor is a tensor as the wire has it: a list of tiles, with data for each tile in each section.
// For a plain array of numbers, see [DenseRequest]. In a view, bytes are part of the body and not copies.
type Tensor struct {
	// Width and Height are those of the whole input. A result carries no sizes and no Input.
	Width, Height         uint16
	TileWidth, TileHeight uint16
	Input                 gen.InputProfile

	// TileIDs names up to 65,535 tiles. With the zero IndexMode they must count up from TileBaseID,
	// and with the delta and bitset modes they must rise.
	TileIDs    []uint16
	IndexMode  gen.TileIndexMode
	TileBaseID uint32

	// Sections come in rising order of Role.
	Sections []Section
	// Camera is the application's own description of the viewpoint. Only a request has one.
	Camera []byte

	// CameraRef, TileIndexRef and SectionsRef, if set, are sent in place of Camera, TileIDs and
	// Sections. The last two are still counted and checked. See [Tensor.Object].
	CameraRef, TileIndexRef, SectionsRef *gen.ObjectReferenceBlock
}

// Section is one array of a [Tensor], such as its colours or its depths.
type Section struct {
	// Role is what the section means to the model.
	Role            uint16
	DType           gen.TensorDType
	Layout          gen.TensorLayout
	Scale           gen.ScalePolicy
	ElementsPerTile uint32
	// Shape is the axes of all the tiles' elements together, or nil if they are not known. The tile
	// profile has no field for it, so it travels in an extension frame that other SDKs skip.
	Shape []int
	// Tiles has the bytes of each of the tensor's tiles. Raw numbers are little-endian.
	Tiles [][]byte
	// Codec is how the tiles are compressed, or 0 for raw. TileCodecs, if set, gives it for each tile.
	Codec      uint8
	TileCodecs []uint8
	// Stride, if set, is the length to which each tile is padded on the wire.
	Stride uint32
}

// TensorRequest returns a request that holds a copy of the tensor.
func TensorRequest(t Tensor) (Request, error) {
	parts, layout, err := t.encode()
	if err != nil {
		return Request{}, err
	}
	return t.request(parts.Join(), layout), nil
}

func (t *Tensor) request(encoded []byte, layout body.Layout) Request {
	r := RawRequest(encoded)
	m := &r.Metadata
	m.PayloadKindBitmap, m.InputProfile = gen.PayloadTensor, t.Input
	m.SrcWidth, m.SrcHeight, m.TileWidth, m.TileHeight = t.Width, t.Height, t.TileWidth, t.TileHeight
	m.TileCount, m.SectionCount = uint16(len(t.TileIDs)), uint16(len(t.Sections))
	m.TileIndexMode, m.TileBaseID = t.IndexMode, t.TileBaseID
	m.CameraBytes, m.TileIndexBytes = layout.InlineBytes[body.CameraObject], layout.InlineBytes[body.IndexObject]
	m.SubmitMode, m.ObjectRefMask = layout.Mode, layout.Mask
	return r
}

// TensorResult returns what [Operation.SendResult] takes to answer with a copy of the tensor.
// A result cannot name an index mode, so ids that are not a dense range are sent as raw ones.
func TensorResult(t Tensor) (gen.ResultPushMetadata, []byte, error) {
	if len(t.Camera) > 0 || t.CameraRef != nil {
		return gen.ResultPushMetadata{}, nil, body.Invalid("a result has no camera block")
	}
	if t.IndexMode != gen.TileIndexDenseRange {
		t.IndexMode = gen.TileIndexRawU16
	}
	parts, layout, err := t.encode()
	if err != nil {
		return gen.ResultPushMetadata{}, nil, err
	}
	return t.resultMetadata(layout), parts.Join(), nil
}

func (t *Tensor) resultMetadata(layout body.Layout) gen.ResultPushMetadata {
	return gen.ResultPushMetadata{
		ActiveProfileID: gen.ProfileTensor, PayloadKindBitmap: gen.PayloadTensor,
		SectionCount: uint16(len(t.Sections)), TileCount: uint16(len(t.TileIDs)), CoveredTileCount: uint16(len(t.TileIDs)),
		TileBaseID: t.TileBaseID, TileIndexBytes: layout.InlineBytes[body.IndexObject],
	}
}

// Object returns the bytes to put in a cache, for a reference to stand in for one part of the tensor.
// The kind is [gen.CacheCameraBlock], [gen.CacheTileIndexBlock] or [gen.CacheTensorSectionTable].
func (t Tensor) Object(kind gen.CacheObjectKind) ([]byte, error) {
	tiled, err := t.tiled()
	if err != nil {
		return nil, err
	}
	return tiled.Object(kind)
}

func (t *Tensor) encode() (body.Parts, body.Layout, error) {
	tiled, err := t.tiled()
	if err != nil {
		return nil, body.Layout{}, err
	}
	return tiled.Encode()
}

// tiled is what goes into the body. The rest of a Tensor goes into the metadata.
func (t *Tensor) tiled() (body.Tiled, error) {
	if !t.Input.Known() {
		return body.Tiled{}, body.Invalid("unknown input profile %v", t.Input)
	}
	sections := make([]body.Section, len(t.Sections))
	for i, s := range t.Sections {
		sections[i] = body.Section{Tiles: s.Tiles, TileCodecs: s.TileCodecs, Shape: s.Shape, TensorSectionDescriptor: gen.TensorSectionDescriptor{
			RoleID: s.Role, CodecID: s.Codec, DTypeID: s.DType, LayoutID: s.Layout, ScalePolicy: s.Scale,
			ElementCountPerTile: s.ElementsPerTile, PayloadStrideBytes: s.Stride,
		}}
	}
	return body.Tiled{
		Camera: t.Camera, Index: body.TileIndex{IDs: t.TileIDs, Mode: t.IndexMode, Base: t.TileBaseID}, Sections: sections,
		References: [...]*gen.ObjectReferenceBlock{t.CameraRef, t.TileIndexRef, t.SectionsRef},
	}, nil
}
