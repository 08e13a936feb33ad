// Package tensor sends named tensors over NNRP, such as a model's input_ids and its logits.
//
// A client uses [Call] or [Borrow], and a server [HandlerFunc]. Both send straight from your slices, and reuse the
// memory that they receive into. The tensors travel as a safetensors buffer in one typed payload, so a
// peer in any language can read them. [CallDense] and [DenseHandlerFunc] do the same for one
// unnamed array in the protocol's tile profile.
package tensor

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/nnrpgo/nnrp-go/internal/body"
	"github.com/nnrpgo/nnrp-go/nnrp"
)

// Any stands for an axis of any length, in the shape given to [Get].
const Any = -1

// Map holds tensors by name. A name is any UTF-8 text but "__metadata__", which safetensors reserves.
type Map map[string]Tensor

// Tensor is an array of numbers, with the last axis varying fastest.
type Tensor struct {
	DType DType
	// Shape has up to 64 axes, which may be empty. A scalar has none.
	Shape []int
	// Data is the elements' memory, in this machine's byte order.
	Data []byte
}

// New returns a tensor that is data's memory, not a copy. With no shape it is a scalar.
// A shape that does not fit the data is an error when the tensor is sent or read.
func New[T Element](data []T, shape ...int) Tensor {
	return Tensor{DType: dtypeOf[T](), Shape: shape, Data: body.Bytes(data)}
}

// Get returns the elements of the tensor with that name. They are the tensor's memory, not a copy.
// If a shape is given, the tensor must have it; see [Any].
//
// A missing name gives [nnrp.ErrNotInBody], another type [nnrp.ErrDTypeMismatch], and another shape
// [nnrp.ErrShape]. Nothing is converted.
func Get[T Element](tensors Map, name string, shape ...int) ([]T, error) {
	t, found := tensors[name]
	if !found {
		const listed = 16
		names := slices.Sorted(maps.Keys(tensors))
		return nil, fmt.Errorf("%w: the tensor %.64q; it has %d, such as %.64q", nnrp.ErrNotInBody, name, len(names), names[:min(len(names), listed)])
	}
	if want := dtypeOf[T](); t.DType != want {
		return nil, fmt.Errorf("%w: %.64q holds %s, not %s", nnrp.ErrDTypeMismatch, name, t.DType, want)
	}
	if len(shape) > 0 && !slices.EqualFunc(t.Shape, shape, func(has, want int) bool { return has == want || want == Any }) {
		return nil, fmt.Errorf("%w: %.64q is %v, not %v", nnrp.ErrShape, name, t.Shape, slices.Clone(shape))
	}
	if err := t.check(name); err != nil {
		return nil, err
	}
	if t.DType == Bool && len(t.Data) > 0 && slices.Max(t.Data) > 1 { // Go defines no such bool
		return nil, fmt.Errorf("%w: %.64q holds a bool that is neither 0 nor 1", nnrp.ErrDTypeMismatch, name)
	}
	return body.Numbers[T](t.Data), nil
}

// check is the one rule for what is sent and what is received.
func (t *Tensor) check(name string) error {
	size := t.DType.Size()
	if size == 0 {
		return fmt.Errorf("%w: %.64q has the unsupported type %.16q", nnrp.ErrDTypeMismatch, name, t.DType)
	}
	elements, err := body.Elements(t.Shape, math.MaxInt/size)
	if err != nil {
		return fmt.Errorf("%w, in %.64q", err, name)
	}
	if elements*size != len(t.Data) {
		return fmt.Errorf("%w: %.64q has %d bytes, but the shape %v of %s takes %d", nnrp.ErrSizeMismatch, name, len(t.Data), t.Shape, t.DType, elements*size)
	}
	return nil
}
