package body

import (
	"fmt"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// A bare body has no place for extension frames. To carry some, it travels as the only payload of a
// structured body, with one more frame that says so, and a Go server unwraps it again.

// WrapBare returns a structured body that holds a bare one and frames, and makes m describe it.
func WrapBare(m *gen.FrameSubmitMetadata, bare Parts, frames Extensions) (Parts, error) {
	if critical, found := frames.Unknown(nil); found {
		return nil, fmt.Errorf("extension %#04x is critical, but no view could refuse it: %w", critical, ErrBare)
	}
	marker, err := gen.BareBodyMarker{PayloadKindBitmap: m.PayloadKindBitmap, PayloadFrameCount: m.PayloadFrameCount}.MarshalBinary()
	if err != nil {
		return nil, err
	}
	_, parts, err := OnePayload(gen.TypedPayloadDescriptor{PayloadKind: gen.PayloadKindOpaqueBytes}, bare)
	if err != nil {
		return nil, err
	}
	m.PayloadKindBitmap, m.PayloadFrameCount = wrappedKinds(m.PayloadKindBitmap), 1
	return parts.Extend(frames.With(Extension{Type: uint16(gen.ExtensionBareBody), Data: marker}))
}

// wrappedKinds keeps the tensor bit, without which a submit's tile fields would be invalid.
func wrappedKinds(kinds gen.PayloadKindBitmap) gen.PayloadKindBitmap {
	return kinds&gen.PayloadTensor | gen.PayloadOpaqueBytes
}

// UnwrapBare undoes WrapBare. For any other body it reports false, and leaves m alone.
func UnwrapBare(m *gen.FrameSubmitMetadata, body []byte) (bare []byte, frames Extensions, ok bool) {
	if m.PayloadFrameCount != 1 || !m.PayloadKindBitmap.Has(gen.PayloadOpaqueBytes) {
		return nil, nil, false
	}
	r, err := Split(body)
	if err != nil || len(r.inline)+len(r.references) > 0 || len(r.descriptors) != gen.TypedPayloadDescriptorSize {
		return nil, nil, false
	}
	var marker gen.BareBodyMarker
	data, found, _ := r.Extensions.Find(uint16(gen.ExtensionBareBody))
	if !found || marker.UnmarshalBinary(data) != nil || wrappedKinds(marker.PayloadKindBitmap) != m.PayloadKindBitmap {
		return nil, nil, false
	}
	if _, critical := r.Extensions.Unknown(nil); critical {
		return nil, nil, false
	}
	m.PayloadKindBitmap, m.PayloadFrameCount = marker.PayloadKindBitmap, marker.PayloadFrameCount
	return r.payloads, r.Extensions.without(Extension{Type: uint16(gen.ExtensionBareBody)}), true
}
