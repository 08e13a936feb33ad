package body

import (
	"slices"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Tiling is what metadata says of a tiled tensor, without which its body cannot be read.
type Tiling struct {
	Tiles, Sections int
	Mode            gen.TileIndexMode
	Base            uint32
}

// Cache finds the object that a reference stands for.
type Cache func(gen.ObjectReferenceBlock) ([]byte, bool)

// Tiled reads the body's tensor. An object that is sent by reference is taken from the cache, and
// left empty if the cache is nil or lacks it.
func (r Regions) Tiled(tiling Tiling, cache Cache) (Tiled, error) {
	if err := checkTileCounts(tiling.Tiles, tiling.Sections); err != nil {
		return Tiled{}, err
	}
	var objects foundObjects
	if err := objects.findInline(r.inline); err != nil {
		return Tiled{}, err
	}
	if err := objects.findReferences(r); err != nil {
		return Tiled{}, err
	}
	t := Tiled{Index: TileIndex{Mode: tiling.Mode, Base: tiling.Base}}
	for object, found := range objects {
		data, present := found.data, found.reference == nil
		if !present && cache != nil {
			data, present = cache(*found.reference)
		}
		if present {
			if err := t.readObject(object, data, tiling); err != nil {
				return Tiled{}, err
			}
		}
		t.References[object] = found.reference
	}
	if t.Sections == nil { // not cached, so there is nothing to give a shape
		return t, nil
	}
	return t, readShapes(t.Sections, r.Extensions)
}

func (t *Tiled) readObject(object int, data []byte, tiling Tiling) (err error) {
	switch object {
	case CameraObject:
		t.Camera = data
	case IndexObject:
		err = t.Index.decode(data, tiling.Tiles)
	default:
		t.Sections, err = readSections(data, tiling.Sections, tiling.Tiles)
	}
	return err
}

// foundObjects says how the body gives each object of a tensor: inline, by reference, or not at all.
type foundObjects [objectCount]struct {
	data      []byte
	inline    bool
	reference *gen.ObjectReferenceBlock
}

// claim returns the place of a kind, or -1 for an object that is no part of a tensor.
func (f *foundObjects) claim(kind gen.CacheObjectKind) (int, error) {
	object := slices.Index(objectKinds[:], kind)
	if object >= 0 && (f[object].inline || f[object].reference != nil) {
		return 0, Invalid("the %v is given twice", kind)
	}
	return object, nil
}

func (f *foundObjects) findInline(region []byte) error {
	for c := (cursor{rest: region}); !c.spent(); {
		var header gen.InlineObjectBlockHeader
		if err := header.UnmarshalBinary(c.take(gen.InlineObjectBlockHeaderSize)); err != nil {
			return Invalid("%w", err)
		}
		data := c.take(header.ObjectBytes)
		c.take(padding(header.ObjectBytes))
		if c.short {
			return Invalid("the %v of %d bytes runs past its region", header.ObjectKind, header.ObjectBytes)
		}
		object, err := f.claim(header.ObjectKind)
		if err != nil {
			return err
		}
		if object >= 0 {
			f[object].data, f[object].inline = data, true
		}
	}
	return nil
}

func (f *foundObjects) findReferences(r Regions) error {
	references, err := r.References()
	if err != nil {
		return err
	}
	for i := range references {
		object, err := f.claim(references[i].ObjectKind)
		if err != nil {
			return err
		}
		if object >= 0 {
			f[object].reference = &references[i]
		}
	}
	return nil
}
