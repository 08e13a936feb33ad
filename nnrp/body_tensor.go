package nnrp

import (
	"fmt"
	"math"
	"slices"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// maxTiles bounds the tiles of all sections together, since a view spends more on a tile than a peer does.
const maxTiles = 1 << 20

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

// tensorParts are the objects that make up a tensor, in wire order.
var tensorParts = [...]gen.CacheObjectKind{gen.CacheCameraBlock, gen.CacheTileIndexBlock, gen.CacheTensorSectionTable}

// Places in tensorParts.
const (
	partCamera = iota
	partIndex
	partSections
)

// TensorRequest returns a request that holds a copy of the tensor.
func TensorRequest(t Tensor) (Request, error) {
	body, inline, err := t.encode()
	if err != nil {
		return Request{}, err
	}
	r := RawRequest(body)
	m := &r.Metadata
	m.PayloadKindBitmap, m.InputProfile = gen.PayloadTensor, t.Input
	m.SrcWidth, m.SrcHeight, m.TileWidth, m.TileHeight = t.Width, t.Height, t.TileWidth, t.TileHeight
	m.TileCount, m.SectionCount = uint16(len(t.TileIDs)), uint16(len(t.Sections))
	m.TileIndexMode, m.TileBaseID = t.IndexMode, t.TileBaseID
	m.CameraBytes, m.TileIndexBytes = uint32(inline.size[partCamera]), uint32(inline.size[partIndex])
	for part, reference := range t.references() {
		if reference != nil {
			m.ObjectRefMask |= referenceBit(tensorParts[part])
		}
	}
	switch {
	case m.ObjectRefMask != 0 && inline.total == 0:
		m.SubmitMode = gen.SubmitReference
	case m.ObjectRefMask != 0:
		m.SubmitMode = gen.SubmitMixed
	}
	return r, nil
}

// TensorResult returns what [Operation.SendResult] takes to answer with a copy of the tensor.
// A result cannot name an index mode, so ids that are not a dense range are sent as raw ones.
func TensorResult(t Tensor) (gen.ResultPushMetadata, []byte, error) {
	if len(t.Camera) > 0 || t.CameraRef != nil {
		return gen.ResultPushMetadata{}, nil, invalidBody("a result has no camera block")
	}
	if t.IndexMode != gen.TileIndexDenseRange {
		t.IndexMode = gen.TileIndexRawU16
	}
	body, inline, err := t.encode()
	if err != nil {
		return gen.ResultPushMetadata{}, nil, err
	}
	return gen.ResultPushMetadata{
		ActiveProfileID: gen.ProfileTensor, PayloadKindBitmap: gen.PayloadTensor,
		SectionCount: uint16(len(t.Sections)), TileCount: uint16(len(t.TileIDs)), CoveredTileCount: uint16(len(t.TileIDs)),
		TileBaseID: t.TileBaseID, TileIndexBytes: uint32(inline.size[partIndex]),
	}, body, nil
}

// Object returns the bytes to put in a cache, for a reference to stand in for one part of the tensor.
// The kind is [gen.CacheCameraBlock], [gen.CacheTileIndexBlock] or [gen.CacheTensorSectionTable].
func (t Tensor) Object(kind gen.CacheObjectKind) ([]byte, error) {
	if err := t.check(); err != nil {
		return nil, err
	}
	part := slices.Index(tensorParts[:], kind)
	if part < 0 {
		return nil, invalidBody("a tensor has no %v", kind)
	}
	size, _ := t.partSize(part)
	if err := checkBodySize(size); err != nil {
		return nil, err
	}
	var g gather
	t.gatherPart(&g, part)
	return g.join()
}

func (t *Tensor) references() [len(tensorParts)]*gen.ObjectReferenceBlock {
	return [...]*gen.ObjectReferenceBlock{t.CameraRef, t.TileIndexRef, t.SectionsRef}
}

func (t *Tensor) check() error {
	if err := checkTileCounts(len(t.TileIDs), len(t.Sections)); err != nil {
		return err
	}
	if !t.Input.Known() {
		return invalidBody("unknown input profile %v", t.Input)
	}
	for part, reference := range t.references() {
		if reference != nil && reference.ObjectKind != tensorParts[part] {
			return invalidBody("the reference to the %v has the kind %v", tensorParts[part], reference.ObjectKind)
		}
	}
	for i := range t.Sections {
		if err := t.Sections[i].check(len(t.TileIDs)); err != nil {
			return invalidBody("section %d: %w", i, err)
		}
	}
	if err := checkRoles(t.Sections); err != nil {
		return err
	}
	return checkTileIDs(t.TileIDs, t.IndexMode, t.TileBaseID)
}

func checkTileCounts(tiles, sections int) error {
	if tiles > math.MaxUint16 || sections > math.MaxUint16 || int64(tiles)*int64(sections) > maxTiles {
		return fmt.Errorf("%w: %d tiles in each of %d sections; the bounds are %d of either and %d tiles in all",
			ErrLimit, tiles, sections, math.MaxUint16, maxTiles)
	}
	return nil
}

// partSize also tells whether the part exists: a dense range of ids does, and takes no bytes.
func (t *Tensor) partSize(part int) (size int64, exists bool) {
	switch part {
	case partCamera:
		return int64(len(t.Camera)), len(t.Camera) > 0
	case partIndex:
		return int64(tileIndexSize(t.TileIDs, t.IndexMode)), len(t.TileIDs) > 0
	default:
		return sectionsSize(t.Sections), len(t.Sections) > 0
	}
}

func (t *Tensor) gatherPart(g *gather, part int) {
	switch part {
	case partCamera:
		g.add(t.Camera)
	case partIndex:
		g.add(encodeTileIndex(t.TileIDs, t.IndexMode))
	default:
		for i := range t.Sections {
			g.align()
			t.Sections[i].gather(g)
		}
	}
}

// inlineParts is the plan of a body's inline region.
type inlineParts struct {
	present [len(tensorParts)]bool
	size    [len(tensorParts)]int64
	total   int64
}

func (t *Tensor) plan() (inline inlineParts, referenceBytes int64) {
	for part, reference := range t.references() {
		if reference != nil {
			referenceBytes += gen.ObjectReferenceBlockSize
		} else if size, exists := t.partSize(part); exists {
			inline.present[part], inline.size[part] = true, size
			inline.total += gen.InlineObjectBlockHeaderSize + size + padding(size)
		}
	}
	return inline, referenceBytes
}

func (t *Tensor) encode() ([]byte, inlineParts, error) {
	if err := t.check(); err != nil {
		return nil, inlineParts{}, err
	}
	inline, referenceBytes := t.plan()
	prelude, _, err := newPrelude(inline.total, referenceBytes, 0, 0)
	if err != nil {
		return nil, inlineParts{}, err
	}
	var g gather
	g.block(prelude)
	for part, kind := range tensorParts {
		if inline.present[part] {
			g.block(gen.InlineObjectBlockHeader{ObjectKind: kind, ObjectBytes: uint32(inline.size[part])})
			t.gatherPart(&g, part)
			g.align()
		}
	}
	for _, reference := range t.references() {
		if reference != nil {
			g.block(reference)
		}
	}
	body, err := g.join()
	return body, inline, err
}
