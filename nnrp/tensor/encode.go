package tensor

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/nnrpgo/nnrp-go/internal/body"
	"github.com/nnrpgo/nnrp-go/nnrp"
)

// A safetensors buffer is the length of a header, the header in JSON, and then the tensors' bytes.
// The header gives each tensor's type, shape and place. See https://github.com/huggingface/safetensors.
const (
	lengthSize  = 8
	metadataKey = "__metadata__"
	widest      = 8 // bytes of the widest element

	// maxHeaderBytes is room for over 100,000 tensors.
	maxHeaderBytes = 16 << 20
)

// Encode returns the tensors as the bytes of a .safetensors file.
func Encode(tensors Map) ([]byte, error) {
	parts, err := tensors.parts()
	if err != nil {
		return nil, err
	}
	return parts.Join(), nil
}

// parts returns a safetensors buffer that points into the tensors.
func (m Map) parts() (body.Parts, error) {
	names, room := m.ordered()
	parts := make(body.Parts, 1, 1+len(m))
	header, offset := append(make([]byte, lengthSize, room), '{'), int64(0)
	for i, entry := range names {
		t := m[entry.name]
		if entry.name == metadataKey || !utf8.ValidString(entry.name) {
			return nil, body.Invalid("%.64q cannot name a tensor", entry.name)
		}
		if err := t.check(entry.name); err != nil {
			return nil, err
		}
		if i > 0 {
			header = append(header, ',')
		}
		header = appendEntry(header, entry.name, &t, offset)
		offset += int64(len(t.Data))
		parts = append(parts, body.Convert(t.Data, entry.size))
	}
	for header = append(header, '}'); len(header)%widest != 0; {
		header = append(header, ' ')
	}
	size := uint64(len(header) - lengthSize)
	binary.LittleEndian.PutUint64(header, size)
	parts[0] = header
	return parts, checkHeaderSize(size)
}

type sizedName struct {
	name string
	size int // of an element
}

// ordered lists the widest elements first, which aligns every tensor with no gap between them.
// It also estimates the header's length.
func (m Map) ordered() (names []sizedName, room int) {
	names, room = make([]sizedName, 0, len(m)), 2*lengthSize
	for name, t := range m {
		names = append(names, sizedName{name, t.DType.Size()})
		room += len(name) + len(`"":{"dtype":"F32","shape":[],"data_offsets":[12345678,12345678]},`) + len("123,")*len(t.Shape)
	}
	slices.SortFunc(names, func(a, b sizedName) int { return cmp.Or(b.size-a.size, strings.Compare(a.name, b.name)) })
	return names, room
}

func appendEntry(b []byte, name string, t *Tensor, offset int64) []byte {
	if plainLength(name) == len(name) {
		b = append(append(append(b, '"'), name...), '"')
	} else {
		quoted, _ := json.Marshal(name) // a string cannot fail
		b = append(b, quoted...)
	}
	b = append(append(append(b, `:{"dtype":"`...), t.DType...), `","shape":[`...)
	for i, axis := range t.Shape {
		if i > 0 {
			b = append(b, ',')
		}
		b = strconv.AppendInt(b, int64(axis), 10)
	}
	b = strconv.AppendInt(append(b, `],"data_offsets":[`...), offset, 10)
	b = strconv.AppendInt(append(b, ','), offset+int64(len(t.Data)), 10)
	return append(b, "]}"...)
}

// plainLength is how much of the start of s a JSON string holds with no escape.
func plainLength(s string) int {
	for i := range len(s) {
		if c := s[i]; c < ' ' || c == '"' || c == '\\' {
			return i
		}
	}
	return len(s)
}

func checkHeaderSize(size uint64) error {
	if size > maxHeaderBytes {
		return fmt.Errorf("%w: a safetensors header of %d bytes, above %d", nnrp.ErrLimit, size, maxHeaderBytes)
	}
	return nil
}
