package nnrp

import (
	"encoding"
	"errors"
	"fmt"
	"slices"

	"github.com/nnrpgo/nnrp-go/internal/body"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// ErrUnknownExtension reports a body with a critical extension that its reader has not said it
// knows. See [Request.Knowing].
var ErrUnknownExtension = errors.New("unknown critical extension")

// Extension is a value that travels beside a body's content, in an extension frame. nnrpgen
// generates such types from a vendor's schema. A body holds at most one of each type.
type Extension interface {
	// ExtensionType names the frame. The types from 0xBF00 to 0xBFFF are the SDK's own.
	ExtensionType() uint16
	// ExtensionCritical tells whether a reader that does not know the type must refuse the body.
	// The specification does not provide for private critical types, so send one only to a peer of your own.
	ExtensionCritical() bool
	encoding.BinaryAppender
}

// ExtensionTarget is a pointer to an [Extension], for a frame to be read into.
type ExtensionTarget interface {
	Extension
	encoding.BinaryUnmarshaler
}

// SetExtension attaches extensions, in place of any that have their types. They join the body as the
// request is sent, so Body does not change, and neither do earlier copies of the request.
//
// A bare body travels inside a structured one then, which a Go server unwraps before any handler
// sees it. Nothing reads a bare body that could refuse a critical extension, so sending such a
// request fails with [ErrBareBody].
func (r *Request) SetExtension(extensions ...Extension) error {
	frames, err := body.Frames(extensions)
	if err == nil {
		r.extensions = r.extensions.With(frames...)
	}
	return err
}

// Extend returns a copy of a result's structured body, with extensions in place of any that have
// their types. The result's metadata stays as it is.
func Extend(resultBody []byte, extensions ...Extension) ([]byte, error) {
	parts, err := body.ExtendWith(body.Parts{resultBody}, extensions)
	if err != nil {
		return nil, err
	}
	return parts.Join(), nil
}

// Extension reads the request's extension of target's type. It gives [ErrNotInBody] if there is none.
func (r Request) Extension(target ExtensionTarget) error {
	if r.isRaw() {
		return readExtension(target, r.extensions, nil)
	}
	frames, err := r.parts().Extensions()
	return readExtension(target, frames.With(r.extensions...), err)
}

// Extension reads the result's extension of target's type. It gives [ErrNotInBody] if there is none.
func (r Result) Extension(target ExtensionTarget) error {
	if err := r.Err(); err != nil {
		return err
	}
	frames, err := body.Parts{r.Body()}.Extensions()
	return readExtension(target, frames, err)
}

func readExtension(target ExtensionTarget, frames body.Extensions, bodyErr error) error {
	if bodyErr != nil && !errors.Is(bodyErr, ErrBareBody) {
		return bodyErr
	}
	data, found, err := frames.Find(target.ExtensionType())
	if err != nil {
		return err
	}
	if !found {
		return fmt.Errorf("%w: extension %#04x", ErrNotInBody, target.ExtensionType())
	}
	if err := target.UnmarshalBinary(data); err != nil {
		return body.Invalid("extension %#04x: %w", target.ExtensionType(), err)
	}
	return nil
}

// Knowing returns the request with views that accept critical extensions of these types, which the
// caller will act on. Zero values will do. Views refuse any other with [ErrUnknownExtension].
func (r Request) Knowing(types ...Extension) Request {
	r.known = withTypes(r.known, types)
	return r
}

// Knowing is [Request.Knowing] for a result.
func (r Result) Knowing(types ...Extension) Result {
	r.known = withTypes(r.known, types)
	return r
}

func withTypes(known []uint16, types []Extension) []uint16 {
	known = slices.Clip(known) // copies share it
	for _, t := range types {
		known = append(known, t.ExtensionType())
	}
	return known
}

func refuseUnknown(frames body.Extensions, known []uint16) error {
	if unknown, found := frames.Unknown(known); found {
		return fmt.Errorf("%w %#04x", ErrUnknownExtension, unknown)
	}
	return nil
}

// isRaw tells whether the metadata is that of [RawRequest]. Such bytes may be anybody's, so even if they
// look structured, they must arrive as they are, and nothing in them counts as an extension.
func (r *Request) isRaw() bool {
	return r.Metadata.PayloadKindBitmap == gen.PayloadOpaqueBytes && r.Metadata.PayloadFrameCount == 0
}

// joinExtensions moves what SetExtension attached into the body, and copies none of its content.
// A session calls it on its own copy of the request, before sending.
func (r *Request) joinExtensions() error {
	if len(r.extensions) == 0 {
		return nil
	}
	parts, err := body.Parts(nil), ErrBareBody
	if !r.isRaw() {
		parts, err = r.parts().Extend(r.extensions)
	}
	if errors.Is(err, ErrBareBody) {
		parts, err = body.WrapBare(&r.Metadata, r.parts(), r.extensions)
	}
	if err == nil {
		r.Body, r.BodyParts, r.extensions = parts[0], parts[1:], nil
	}
	return err
}

// unwrapBareBody undoes the wrapping that joinExtensions gave a bare body. The connection's reader
// calls it before the operation starts.
func (op *Operation) unwrapBareBody() {
	if bare, frames, wrapped := body.UnwrapBare(&op.metadata, op.body); wrapped {
		op.body, op.ownRequest().extensions = bare, frames
	}
}
