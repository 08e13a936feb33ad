package rawpacket

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"reflect"
	"slices"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Field returns the field or constant with this name. It panics if there is none.
func Field(layout *gen.Layout, name string) gen.LayoutField {
	for _, fields := range [][]gen.LayoutField{layout.Fields, layout.Fixed} {
		if i := slices.IndexFunc(fields, func(f gen.LayoutField) bool { return f.Name == name }); i >= 0 {
			return fields[i]
		}
	}
	panic(fmt.Sprintf("%s has no field %s", layout.Name, name))
}

// Bytes returns the part of a struct's encoding that holds the field.
func Bytes(data []byte, field gen.LayoutField) []byte { return data[field.Offset:][:field.Width] }

// Get reads a field of up to eight bytes as a number.
func Get(data []byte, field gen.LayoutField) uint64 {
	var wide [8]byte
	copy(wide[:], Bytes(data, field))
	return binary.LittleEndian.Uint64(wide[:])
}

// Put writes as much of n as a field of up to eight bytes holds.
func Put(data []byte, field gen.LayoutField, n uint64) {
	copy(Bytes(data, field), binary.LittleEndian.AppendUint64(nil, n))
}

// NewValue returns a pointer to a zero value of the Go type of the layout's field number i.
func NewValue(layout *gen.Layout, i int) any { return fieldOf(layout.New(), i) }

func fieldOf(codec gen.Codec, i int) any {
	return reflect.ValueOf(codec).Elem().Field(i).Addr().Interface()
}

// Value reads the layout's field number i as its Go type or, if that cannot hold it, as a number.
func Value(data []byte, layout *gen.Layout, i int) any {
	field, value := layout.Fields[i], NewValue(layout, i)
	stored := make([]byte, max(field.Width, binary.Size(value)))
	copy(stored, Bytes(data, field))
	_, _ = binary.Decode(stored, binary.LittleEndian, value) // there are enough bytes
	if again, _ := encodeValue(field, value); !bytes.Equal(again, Bytes(data, field)) {
		return Get(data, field) // a boolean that is neither 0 nor 1
	}
	return reflect.ValueOf(value).Elem().Interface()
}

// PutValue writes what value points at, which may be wider than the field if it fits.
func PutValue(data []byte, field gen.LayoutField, value any) error {
	stored, err := encodeValue(field, value)
	copy(Bytes(data, field), stored)
	return err
}

func encodeValue(field gen.LayoutField, value any) ([]byte, error) {
	stored, err := binary.Append(nil, binary.LittleEndian, value)
	if err == nil && len(bytes.TrimRight(stored, "\x00")) > field.Width {
		err = fmt.Errorf("the value does not fit in %d bytes", field.Width)
	}
	return append(stored, make([]byte, field.Width)...)[:field.Width], err
}
