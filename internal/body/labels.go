package body

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// maxLabelBytes bounds all the labels of one body, and so keeps each length within its field.
const maxLabelBytes = math.MaxUint16 + 1

// AppendLabels appends the payload of a labels frame.
func AppendLabels(b []byte, labels map[string]string) (_ []byte, err error) {
	size := 0
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		value := labels[key]
		size += gen.LabelHeaderSize + len(key) + len(value)
		if err := checkLabel(key, value, size); err != nil {
			return nil, err
		}
		b, err = (gen.LabelHeader{KeyBytes: uint16(len(key)), ValueBytes: uint16(len(value))}).AppendBinary(b)
		if err != nil {
			return nil, Invalid("%w", err)
		}
		b = append(append(b, key...), value...)
	}
	return b, nil
}

// ReadLabels reads the payload of a labels frame.
func ReadLabels(data []byte) (map[string]string, error) {
	labels, previous := map[string]string{}, ""
	for c := (cursor{rest: data}); !c.spent(); {
		var header gen.LabelHeader
		if err := header.UnmarshalBinary(c.take(gen.LabelHeaderSize)); err != nil {
			return nil, Invalid("%w", err)
		}
		key, value := string(c.take(uint32(header.KeyBytes))), string(c.take(uint32(header.ValueBytes)))
		if c.short {
			return nil, Invalid("label %d runs past its frame", len(labels))
		}
		if key <= previous {
			return nil, Invalid("the label %.64q is repeated or out of order", key)
		}
		if err := checkLabel(key, value, len(data)); err != nil {
			return nil, err
		}
		labels[key], previous = value, key
	}
	return labels, nil
}

func checkLabel(key, value string, frameBytes int) error {
	if frameBytes > maxLabelBytes {
		return fmt.Errorf("%w: the labels take more than %d bytes", driver.ErrLimit, maxLabelBytes)
	}
	if !utf8.ValidString(key) || !utf8.ValidString(value) {
		return Invalid("the label %.64q is not UTF-8", key)
	}
	return nil
}
