package body

import (
	"fmt"
	"math"
	"slices"

	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// maxTiles bounds the tiles of all sections together, since a view spends more on a tile than a peer does.
const maxTiles = 1 << 20

// The objects that make up a tiled tensor, in wire order.
const (
	CameraObject = iota
	IndexObject
	SectionsObject
	objectCount
)

var objectKinds = [objectCount]gen.CacheObjectKind{gen.CacheCameraBlock, gen.CacheTileIndexBlock, gen.CacheTensorSectionTable}

// Tiled is the body of a tensor in the tile profile.
type Tiled struct {
	Camera   []byte
	Index    TileIndex
	Sections []Section
	// References are sent in place of the objects that they stand for.
	References [objectCount]*gen.ObjectReferenceBlock
}

// Layout is what metadata must say of an encoded [Tiled].
type Layout struct {
	InlineBytes [objectCount]uint32
	Mode        gen.SubmitMode
	Mask        gen.ObjectRefMask
}

// Encode returns the body, which points into the tiles and the camera block.
func (t *Tiled) Encode() (Parts, Layout, error) {
	if err := t.check(); err != nil {
		return nil, Layout{}, err
	}
	layout, prelude, err := t.plan()
	if err != nil {
		return nil, Layout{}, err
	}
	shapes, err := shapeFrames(t.Sections)
	if err != nil {
		return nil, Layout{}, err
	}
	b := builder{parts: make(Parts, 0, 8)}
	for object, kind := range objectKinds {
		if t.inline(object) {
			b.block(gen.InlineObjectBlockHeader{ObjectKind: kind, ObjectBytes: layout.InlineBytes[object]})
			t.addObject(&b, object)
			b.align()
		}
	}
	for _, reference := range t.References {
		if reference != nil {
			b.block(reference)
		}
	}
	if b.err != nil {
		return nil, Layout{}, b.err
	}
	parts, err := assemble(prelude, b.parts, shapes)
	return parts, layout, err
}

func (t *Tiled) plan() (layout Layout, prelude gen.BodyRegionPrelude, err error) {
	var inline, references int64
	for object, reference := range t.References {
		if reference != nil {
			references += gen.ObjectReferenceBlockSize
			layout.Mask |= referenceBit(objectKinds[object])
		} else if t.inline(object) {
			size := t.objectSize(object)
			layout.InlineBytes[object] = uint32(size)
			inline += gen.InlineObjectBlockHeaderSize + size + padding(size)
		}
	}
	switch {
	case references > 0 && inline == 0:
		layout.Mode = gen.SubmitReference
	case references > 0:
		layout.Mode = gen.SubmitMixed
	}
	prelude, err = newPrelude(inline, references, 0, 0)
	return layout, prelude, err
}

// Object returns a copy of one object, as a cache holds it.
func (t *Tiled) Object(kind gen.CacheObjectKind) ([]byte, error) {
	if err := t.check(); err != nil {
		return nil, err
	}
	object := slices.Index(objectKinds[:], kind)
	if object < 0 {
		return nil, Invalid("a tensor has no %v", kind)
	}
	if err := checkSize(t.objectSize(object)); err != nil {
		return nil, err
	}
	var b builder
	t.addObject(&b, object)
	if b.err != nil {
		return nil, b.err
	}
	return b.parts.Join(), nil
}

func (t *Tiled) check() error {
	if err := checkTileCounts(len(t.Index.IDs), len(t.Sections)); err != nil {
		return err
	}
	for object, reference := range t.References {
		if reference != nil && reference.ObjectKind != objectKinds[object] {
			return Invalid("the reference to the %v has the kind %v", objectKinds[object], reference.ObjectKind)
		}
	}
	for i := range t.Sections {
		if err := t.Sections[i].check(len(t.Index.IDs)); err != nil {
			return Invalid("section %d: %w", i, err)
		}
	}
	if err := checkRoles(t.Sections); err != nil {
		return err
	}
	return t.Index.check()
}

func checkTileCounts(tiles, sections int) error {
	if tiles > math.MaxUint16 || sections > math.MaxUint16 || int64(tiles)*int64(sections) > maxTiles {
		return fmt.Errorf("%w: %d tiles in each of %d sections; the bounds are %d of either and %d tiles in all",
			driver.ErrLimit, tiles, sections, math.MaxUint16, maxTiles)
	}
	return nil
}

// inline tells whether the body holds an object. It holds a dense range of ids, which takes no bytes.
func (t *Tiled) inline(object int) bool {
	items := [objectCount]int{len(t.Camera), len(t.Index.IDs), len(t.Sections)}
	return t.References[object] == nil && items[object] > 0
}

func (t *Tiled) objectSize(object int) int64 {
	switch object {
	case CameraObject:
		return int64(len(t.Camera))
	case IndexObject:
		return int64(t.Index.size())
	default:
		return sectionsSize(t.Sections)
	}
}

func (t *Tiled) addObject(b *builder, object int) {
	switch object {
	case CameraObject:
		b.add(t.Camera)
	case IndexObject:
		b.add(t.Index.encode())
	default:
		for i := range t.Sections {
			b.align()
			t.Sections[i].addTo(b)
		}
	}
}
