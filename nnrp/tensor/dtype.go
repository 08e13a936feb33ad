package tensor

import (
	"math"

	"github.com/x448/float16"

	"github.com/nnrpgo/nnrp-go/internal/body"
)

// DType is the type of a tensor's elements, by its name in safetensors.
type DType string

// The types that have an [Element].
const (
	Bool   DType = "BOOL"
	I8     DType = "I8"
	I16    DType = "I16"
	I32    DType = "I32"
	I64    DType = "I64"
	U8     DType = "U8"
	U16    DType = "U16"
	U32    DType = "U32"
	U64    DType = "U64"
	F8E4M3 DType = "F8_E4M3"
	F8E5M2 DType = "F8_E5M2"
	F16    DType = "F16"
	BF16   DType = "BF16"
	F32    DType = "F32"
	F64    DType = "F64"
	C64    DType = "C64"
)

// The other types of safetensors 0.8. Such a tensor travels like any other, and its bytes are in [Tensor.Data].
// Elements of under 8 bits are packed, and a tensor of them must fill whole bytes.
const (
	F4         DType = "F4"
	F6E2M3     DType = "F6_E2M3"
	F6E3M2     DType = "F6_E3M2"
	F8E8M0     DType = "F8_E8M0"
	F8E4M3FNUZ DType = "F8_E4M3FNUZ"
	F8E5M2FNUZ DType = "F8_E5M2FNUZ"
)

// Bits is how many bits an element has, or 0 for a name that is no type.
func (d DType) Bits() int {
	switch d {
	case F4:
		return 4
	case F6E2M3, F6E3M2:
		return 6
	case Bool, I8, U8, F8E4M3, F8E5M2, F8E8M0, F8E4M3FNUZ, F8E5M2FNUZ:
		return 8
	case I16, U16, F16, BF16:
		return 16
	case I32, U32, F32:
		return 32
	case I64, U64, F64, C64:
		return 64
	}
	return 0
}

// Size is how many bytes an element has. It is 0 for one of under 8 bits, and for a name that is no type.
func (d DType) Size() int { return d.Bits() / 8 }

// alignment is what the address of a tensor's memory must be a multiple of.
func (d DType) alignment() int { return max(d.Size(), 1) }

// convert turns a tensor's bytes from the wire's byte order to the machine's, or back, and aligns them.
// It copies only where it must.
func (d DType) convert(data []byte) []byte {
	if d == C64 { // each half is a number with a byte order of its own
		return body.Bytes(body.Numbers[complex64](body.Convert(data, F32.Size())))
	}
	return body.Convert(data, d.alignment())
}

// Element is the Go type of each [DType] that has one.
type Element interface {
	bool | int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 |
		Float8E4M3 | Float8E5M2 | float16.Float16 | BFloat16 | float32 | float64 | complex64
}

// Float8E4M3 is the bits of an 8-bit float with four bits of exponent, PyTorch's float8_e4m3fn.
type Float8E4M3 uint8

// Float8E5M2 is the bits of an 8-bit float with five bits of exponent.
type Float8E5M2 uint8

// BFloat16 is the bits of a bfloat16, which are the upper half of a float32's.
type BFloat16 uint16

// NewBFloat16 rounds f to the nearest bfloat16, and a tie to the even one.
func NewBFloat16(f float32) BFloat16 {
	bits := math.Float32bits(f)
	if math.IsNaN(float64(f)) {
		return BFloat16(bits>>16 | 0x40) // rounding could make it an infinity
	}
	return BFloat16((bits + 0x7fff + bits>>16&1) >> 16)
}

// Float32 returns the same number.
func (b BFloat16) Float32() float32 { return math.Float32frombits(uint32(b) << 16) }

func dtypeOf[T Element]() DType {
	switch any(*new(T)).(type) {
	case bool:
		return Bool
	case int8:
		return I8
	case int16:
		return I16
	case int32:
		return I32
	case int64:
		return I64
	case uint8:
		return U8
	case uint16:
		return U16
	case uint32:
		return U32
	case uint64:
		return U64
	case Float8E4M3:
		return F8E4M3
	case Float8E5M2:
		return F8E5M2
	case float16.Float16:
		return F16
	case BFloat16:
		return BF16
	case float32:
		return F32
	case complex64:
		return C64
	default:
		return F64
	}
}
