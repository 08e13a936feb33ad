package body

import "github.com/nnrpgo/nnrp-go/nnrp/gen"

// References returns the cached objects that the body uses in place of inline ones.
func (r Regions) References() ([]gen.ObjectReferenceBlock, error) {
	references := make([]gen.ObjectReferenceBlock, len(r.references)/gen.ObjectReferenceBlockSize)
	c := cursor{rest: r.references}
	for i := range references {
		if err := references[i].UnmarshalBinary(c.take(gen.ObjectReferenceBlockSize)); err != nil {
			return nil, Invalid("reference %d: %w", i, err)
		}
	}
	return references, nil
}

// referenceBit is a kind's bit in a submit's mask, or 0 if it has none.
func referenceBit(kind gen.CacheObjectKind) gen.ObjectRefMask {
	switch kind {
	case gen.CacheCameraBlock:
		return gen.RefCameraBlock
	case gen.CacheTileIndexBlock:
		return gen.RefTileIndexBlock
	case gen.CacheTensorSectionTable:
		return gen.RefTensorSectionTable
	case gen.CachePayloadLayoutTemplate:
		return gen.RefPayloadLayoutTemplate
	default:
		return 0
	}
}

// CheckReferenceMask compares the references in a submit's body with the mask in its metadata.
func CheckReferenceMask(references []gen.ObjectReferenceBlock, mask gen.ObjectRefMask) error {
	var seen gen.ObjectRefMask
	for _, reference := range references {
		bit := referenceBit(reference.ObjectKind)
		if bit != 0 && bit <= seen {
			return Invalid("the %v reference is repeated or out of order", reference.ObjectKind)
		}
		seen |= bit
	}
	if seen != mask {
		return Invalid("the body refers to %v but its metadata to %v", seen, mask)
	}
	return nil
}
