package tensor

import (
	"fmt"

	"github.com/nnrpgo/nnrp-go/internal/body"
	"github.com/nnrpgo/nnrp-go/nnrp"
)

// NewObject is [New] for a tensor that many calls use, and that changes a little between them. It copies data into an
// [nnrp.Object], which [Write] changes. A server that stores objects is then sent only what it lacks, and its
// handler gets an ordinary tensor.
func NewObject[T Element](data []T, shape ...int) Tensor {
	dtype := dtypeOf[T]()
	return Tensor{DType: dtype, Shape: shape, Object: nnrp.NewObject(dtype.convert(body.Bytes(data)))}
}

// Write overwrites the elements of a tensor from [NewObject], from the one at index on, counting with the last axis
// varying fastest. Calls that have begun keep the elements that they began with.
func Write[T Element](t Tensor, index int, elements []T) error {
	dtype, size := dtypeOf[T](), body.SizeOf[T]()
	switch {
	case t.Object == nil:
		return fmt.Errorf("%w: an object to write to; the tensor is not from NewObject", nnrp.ErrNotInBody)
	case t.DType != dtype:
		return fmt.Errorf("%w: the tensor holds %s, not %s", nnrp.ErrDTypeMismatch, t.DType, dtype)
	case index < 0 || index > t.Object.Size()/size-len(elements):
		return fmt.Errorf("%w: %d elements at index %d are out of the bounds of %s", nnrp.ErrShape, len(elements), index, shapeText(t.Shape))
	}
	_, err := t.Object.WriteAt(dtype.convert(body.Bytes(elements)), int64(index*size))
	return err
}

// size is the length of the elements in bytes.
func (t *Tensor) size() int {
	if t.Object != nil {
		return t.Object.Size()
	}
	return len(t.Data)
}

// embedObjects appends data, which is in the order of l, with the bytes of each object in its place. It embeds them in request.
func (m Map) embedObjects(parts body.Parts, l *layout, data body.Parts, request *nnrp.Request) body.Parts {
	for i := range l.entries {
		object := m[l.entries[i].name].Object
		if object == nil {
			parts = append(parts, data[i])
			continue
		}
		request.BodyParts = nil
		request.Embed(object)
		parts = append(parts, request.BodyParts...)
	}
	return parts
}
