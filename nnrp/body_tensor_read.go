package nnrp

import (
	"fmt"
	"slices"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Tensor returns the request's tensor. A part sent by reference is left empty, with its reference
// set; [Operation.Tensor] fills those in. A body without structure gives [ErrBareBody], and one
// without a tensor [ErrNotInBody].
func (r Request) Tensor() (Tensor, error) { return r.tensor(nothingCached) }

// Tensor returns the request's tensor, taking the parts sent by reference from the session's cache.
// Those are shared, as with [Operation.Cached], and must not be changed.
func (op *Operation) Tensor() (Tensor, error) { return op.Request().tensor(op.Cached) }

// Tensor returns the result's tensor. It has no sizes, as a result carries none.
func (r Result) Tensor() (Tensor, error) {
	body, err := r.regions()
	if err != nil {
		return Tensor{}, err
	}
	m := r.Metadata()
	reader := tensorReader{
		Tensor: Tensor{TileBaseID: m.TileBaseID},
		kinds:  m.PayloadKindBitmap, tiles: int(m.TileCount), sections: int(m.SectionCount),
	}
	if m.TileIndexBytes > 0 {
		reader.IndexMode = gen.TileIndexRawU16
	}
	return reader.read(body, nothingCached)
}

type cacheLookup func(gen.ObjectReferenceBlock) ([]byte, bool)

func nothingCached(gen.ObjectReferenceBlock) ([]byte, bool) { return nil, false }

func (r Request) tensor(cached cacheLookup) (Tensor, error) {
	body, err := splitBody(r.Body)
	if err != nil {
		return Tensor{}, err
	}
	m := r.Metadata
	reader := tensorReader{
		Tensor: Tensor{
			Width: m.SrcWidth, Height: m.SrcHeight, TileWidth: m.TileWidth, TileHeight: m.TileHeight,
			Input: m.InputProfile, IndexMode: m.TileIndexMode, TileBaseID: m.TileBaseID,
		},
		kinds: m.PayloadKindBitmap, tiles: int(m.TileCount), sections: int(m.SectionCount),
	}
	return reader.read(body, cached)
}

// tensorReader completes a Tensor that holds what the metadata says.
type tensorReader struct {
	Tensor
	kinds           gen.PayloadKindBitmap
	tiles, sections int

	parts [len(tensorParts)]struct {
		data      []byte
		inline    bool
		reference *gen.ObjectReferenceBlock
	}
}

func (r *tensorReader) read(body regions, cached cacheLookup) (Tensor, error) {
	if !r.kinds.Has(gen.PayloadTensor) {
		return Tensor{}, fmt.Errorf("%w: a tensor; it holds %v", ErrNotInBody, r.kinds)
	}
	if err := checkTileCounts(r.tiles, r.sections); err != nil {
		return Tensor{}, err
	}
	if err := r.findInline(body.inline); err != nil {
		return Tensor{}, err
	}
	if err := r.findReferences(body); err != nil {
		return Tensor{}, err
	}
	for part := range tensorParts {
		if err := r.readPart(part, cached); err != nil {
			return Tensor{}, err
		}
	}
	r.CameraRef, r.TileIndexRef, r.SectionsRef = r.parts[partCamera].reference, r.parts[partIndex].reference, r.parts[partSections].reference
	return r.Tensor, nil
}

// claim returns the place of a kind, or -1 for an object that is no part of a tensor.
func (r *tensorReader) claim(kind gen.CacheObjectKind) (int, error) {
	part := slices.Index(tensorParts[:], kind)
	if part >= 0 && (r.parts[part].inline || r.parts[part].reference != nil) {
		return 0, invalidBody("the %v is given twice", kind)
	}
	return part, nil
}

func (r *tensorReader) findInline(region []byte) error {
	for c := (cursor{rest: region}); !c.spent(); {
		var header gen.InlineObjectBlockHeader
		if err := header.UnmarshalBinary(c.take(gen.InlineObjectBlockHeaderSize)); err != nil {
			return invalidBody("%w", err)
		}
		data := c.take(header.ObjectBytes)
		if c.take(padding(header.ObjectBytes)); c.short {
			return invalidBody("the %v of %d bytes runs past its region", header.ObjectKind, header.ObjectBytes)
		}
		part, err := r.claim(header.ObjectKind)
		if err != nil {
			return err
		}
		if part >= 0 {
			r.parts[part].data, r.parts[part].inline = data, true
		}
	}
	return nil
}

func (r *tensorReader) findReferences(body regions) error {
	references, err := body.readReferences()
	if err != nil {
		return err
	}
	for i := range references {
		part, err := r.claim(references[i].ObjectKind)
		if err != nil {
			return err
		}
		if part >= 0 {
			r.parts[part].reference = &references[i]
		}
	}
	return nil
}

func (r *tensorReader) readPart(part int, cached cacheLookup) (err error) {
	data := r.parts[part].data
	if reference := r.parts[part].reference; reference != nil {
		var found bool
		if data, found = cached(*reference); !found {
			return nil
		}
	}
	switch part {
	case partCamera:
		r.Camera = data
	case partIndex:
		r.TileIDs, err = readTileIndex(data, r.IndexMode, r.tiles, r.TileBaseID)
	default:
		r.Sections, err = readSections(data, r.sections, r.tiles)
	}
	return err
}
