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
	// Shape counts the elements along each axis, which may be empty. A scalar has no axes.
	Shape []int
	// Data is the elements' memory, in this machine's byte order.
	Data []byte
	// Object, if set, holds the elements in place of Data, in little-endian order. See [NewObject].
	Object *nnrp.Object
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
	axisFits := func(has, want int) bool { return has == want || want == Any }
	if len(shape) > 0 && !slices.EqualFunc(t.Shape, shape, axisFits) {
		return nil, fmt.Errorf("%w: %.64q is %s, not %s", nnrp.ErrShape, name, shapeText(t.Shape), shapeText(shape))
	}
	if err := t.check(name); err != nil {
		return nil, err
	}
	if t.Object != nil {
		return nil, fmt.Errorf("%w: the elements of %.64q, which are in an object", nnrp.ErrNotInBody, name)
	}
	if t.DType == Bool && len(t.Data) > 0 && slices.Max(t.Data) > 1 { // Go defines no such bool
		return nil, fmt.Errorf("%w: %.64q holds a bool that is neither 0 nor 1", nnrp.ErrDTypeMismatch, name)
	}
	return body.Numbers[T](t.Data), nil
}

// check is the one rule for what is sent and what is received.
func (t *Tensor) check(name string) error {
	bits := t.DType.Bits()
	if bits == 0 {
		return fmt.Errorf("%w: %.64q has the unsupported type %.16q", nnrp.ErrDTypeMismatch, name, t.DType)
	}
	elements, err := countElements(t.Shape, math.MaxInt/t.DType.alignment())
	if err != nil {
		return fmt.Errorf("%w, in %.64q", err, name)
	}
	// Any eight elements fill whole bytes. Counting by eights keeps the product within an int.
	bitsLeftOver := elements % 8 * bits
	if bitsLeftOver%8 != 0 {
		return fmt.Errorf("%w: %.64q has %d elements of %s, which do not fill whole bytes", nnrp.ErrSizeMismatch, name, elements, t.DType)
	}
	if size := elements/8*bits + bitsLeftOver/8; size != t.size() {
		return fmt.Errorf("%w: %.64q has %d bytes, but the shape %s of %s takes %d", nnrp.ErrSizeMismatch, name, t.size(), shapeText(t.Shape), t.DType, size)
	}
	return nil
}

// countElements returns how many elements a shape has. So that no product of its axes can overflow in a
// handler, those that are not empty must multiply to at most limit, even in an empty tensor.
func countElements(shape []int, limit int) (int, error) {
	product := 1
	for _, axis := range shape {
		switch {
		case axis < 0:
			return 0, fmt.Errorf("%w: %s has a negative axis", nnrp.ErrShape, shapeText(shape))
		case axis == 0:
		case product > limit/axis:
			return 0, fmt.Errorf("%w: the axes of %s multiply to more than %d", nnrp.ErrShape, shapeText(shape), limit)
		default:
			product *= axis
		}
	}
	if slices.Contains(shape, 0) {
		return 0, nil
	}
	return product, nil
}

// shapeText shows a shape in an error, which a peer's must not make long.
func shapeText(shape []int) string {
	const shown = 16
	text := fmt.Sprint(slices.Clone(shape[:min(len(shape), shown)])) // the copy keeps a caller's shape off the heap
	if len(shape) > shown {
		text += fmt.Sprintf(" and %d more axes", len(shape)-shown)
	}
	return text
}
