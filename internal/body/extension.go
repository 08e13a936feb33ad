package body

import (
	"encoding"
	"fmt"
	"slices"

	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// maxExtensions bounds the extension frames of one body.
const maxExtensions = 1024

// Extension is one extension frame.
type Extension struct {
	Type     uint16
	Critical bool
	Profile  gen.ProfileID
	Data     []byte
}

// Extensions are the extension frames of one body. No method changes them, so they may be shared.
type Extensions []Extension

// Value is what a frame is made from. Package nnrp exports it as Extension.
type Value interface {
	ExtensionType() uint16
	ExtensionCritical() bool
	encoding.BinaryAppender
}

// Frames encodes a caller's values. Of two that have one type, the later is kept.
func Frames[V Value](values []V) (frames Extensions, err error) {
	for _, value := range values {
		e := Extension{Type: value.ExtensionType(), Critical: value.ExtensionCritical()}
		if e.Type >= gen.FirstSDKExtension && e.Type <= gen.LastSDKExtension && e.Type != uint16(gen.ExtensionLabels) {
			return nil, Invalid("the extension type %#04x is the SDK's own", e.Type)
		}
		e.Data, err = value.AppendBinary(nil)
		if err != nil {
			return nil, fmt.Errorf("extension %#04x: %w", e.Type, err)
		}
		frames = frames.With(e)
	}
	return frames, nil
}

// Find returns the payload of the frame of that type. A type that is there twice is an error, or
// two readers could each believe another frame.
func (x Extensions) Find(extensionType uint16) (data []byte, found bool, err error) {
	for _, e := range x {
		if e.Type == extensionType && found {
			return nil, false, Invalid("extension %#04x is given twice", extensionType)
		} else if e.Type == extensionType {
			data, found = e.Data, true
		}
	}
	return data, found, nil
}

// With returns the frames with more added, in place of any that have their types.
func (x Extensions) With(more ...Extension) Extensions {
	return append(x.without(more...), more...)
}

func (x Extensions) without(others ...Extension) Extensions {
	return slices.DeleteFunc(slices.Clone(x), func(e Extension) bool {
		return slices.ContainsFunc(others, func(other Extension) bool { return other.Type == e.Type })
	})
}

// Unknown returns the type of the first critical frame that is not among the known ones.
func (x Extensions) Unknown(known []uint16) (extensionType uint16, found bool) {
	for _, e := range x {
		if e.Critical && !slices.Contains(known, e.Type) {
			return e.Type, true
		}
	}
	return 0, false
}

func checkExtensionCount(count int) error {
	if count > maxExtensions {
		return fmt.Errorf("%w: %d extension frames, above %d", driver.ErrLimit, count, maxExtensions)
	}
	return nil
}

// readExtensions allows gaps between the frames, as the specification does.
func readExtensions(descriptors, payloads []byte) (Extensions, error) {
	count := len(descriptors) / gen.ExtensionFrameDescriptorSize
	if err := checkExtensionCount(count); err != nil || count == 0 {
		return nil, err
	}
	frames := make(Extensions, count)
	table, region := cursor{rest: descriptors}, cursor{rest: payloads}
	for i := range frames {
		var d gen.ExtensionFrameDescriptor
		if err := d.UnmarshalBinary(table.take(gen.ExtensionFrameDescriptorSize)); err != nil {
			return nil, Invalid("extension frame %d: %w", i, err)
		}
		used := uint32(len(payloads) - len(region.rest))
		if d.PayloadOffset < used {
			return nil, Invalid("extension frame %d starts at %d, and the one before ends at %d", i, d.PayloadOffset, used)
		}
		region.take(d.PayloadOffset - used)
		frames[i] = Extension{d.ExtensionKind, d.ExtensionFlags.Has(gen.ExtensionCritical), d.ProfileID, region.take(d.PayloadLength)}
		if region.short {
			return nil, Invalid("extension frame %d runs past the end", i)
		}
	}
	return frames, nil
}

// Extensions returns the frames of a structured body, and copies none of its other regions.
func (p Parts) Extensions() (Extensions, error) {
	_, _, frames, err := p.cutExtensions()
	return frames, err
}

// cutExtensions takes a structured body apart. The content is all between the prelude and the frames.
func (p Parts) cutExtensions() (prelude gen.BodyRegionPrelude, content Parts, frames Extensions, err error) {
	head, rest := p.cut(gen.BodyRegionPreludeSize)
	prelude, err = readPrelude(head.Flat(), p.Size())
	if err != nil {
		return prelude, nil, nil, err
	}
	content, rest = rest.cut(contentSize(&prelude))
	descriptors, payloads := rest.cut(int64(prelude.ExtensionDescriptorBytes))
	frames, err = readExtensions(descriptors.Flat(), payloads.Flat())
	return prelude, content, frames, err
}

// Extend returns a structured body with more frames, in place of any that have their types.
// It points into the same memory.
func (p Parts) Extend(more Extensions) (Parts, error) {
	if len(more) == 0 {
		return p, nil
	}
	prelude, content, frames, err := p.cutExtensions()
	if err != nil {
		return nil, err
	}
	return assemble(prelude, content, frames.With(more...))
}

// ExtendWith is Extend for a caller's values.
func ExtendWith[V Value](p Parts, values []V) (Parts, error) {
	frames, err := Frames(values)
	if err != nil {
		return nil, err
	}
	return p.Extend(frames)
}

// assemble puts a prelude before the content, which it describes already, and frames after it.
func assemble(prelude gen.BodyRegionPrelude, content Parts, frames Extensions) (Parts, error) {
	if err := checkExtensionCount(len(frames)); err != nil {
		return nil, err
	}
	var size int64
	for _, e := range frames {
		size += int64(len(e.Data))
	}
	prelude.ExtensionDescriptorBytes, prelude.ExtensionPayloadBytes = uint32(len(frames)*gen.ExtensionFrameDescriptorSize), uint32(size)
	if err := checkSize(gen.BodyRegionPreludeSize + content.Size() + int64(prelude.ExtensionDescriptorBytes) + size); err != nil {
		return nil, err
	}
	b := builder{parts: make(Parts, 0, 1+len(content)+2*len(frames))}
	b.block(prelude)
	b.parts = append(b.parts, content...)
	var offset uint32
	for _, e := range frames {
		d := gen.ExtensionFrameDescriptor{ExtensionKind: e.Type, ProfileID: e.Profile, PayloadOffset: offset, PayloadLength: uint32(len(e.Data))}
		if e.Critical {
			d.ExtensionFlags = gen.ExtensionCritical
		}
		b.block(d)
		offset += d.PayloadLength
	}
	for _, e := range frames {
		b.add(e.Data)
	}
	return b.parts, b.err
}
