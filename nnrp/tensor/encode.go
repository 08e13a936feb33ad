package tensor

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/nnrpgo/nnrp-go/internal/body"
	"github.com/nnrpgo/nnrp-go/nnrp"
)

// Encode returns the tensors as the bytes of a .safetensors file.
func Encode(tensors Map) ([]byte, error) {
	parts, err := tensors.parts(new(nnrp.Request))
	if err != nil {
		return nil, err
	}
	return parts.Join(), nil
}

// shortTensor is the length below which copying a tensor costs less than handing it to the system apart.
const shortTensor = 128

// parts returns a safetensors buffer that points into the tensors, unless they are many and short.
// Those that are objects are embedded in request.
func (m Map) parts(request *nnrp.Request) (body.Parts, error) {
	parts := make(body.Parts, 1+len(m))
	data, arranged, hasObjects := parts[1:], false, false
	l, err := encoded.find(func(l *layout) bool {
		arranged, hasObjects = m.arrange(l, data)
		return arranged
	}, m.layout)
	if err != nil {
		return nil, err
	}
	if !arranged {
		_, hasObjects = m.arrange(l, data)
	}
	parts[0] = unsafe.Slice(unsafe.StringData(l.header), len(l.header)) // only read
	if hasObjects {
		return m.embedObjects(parts[:1:1], l, data, request), nil
	}
	if len(m) > 8 && l.dataBytes/len(m) < shortTensor {
		return body.Parts{parts[0], data.Join()}, nil
	}
	return parts, nil
}

// arrange puts the tensors' bytes into data in the order of l, and tells whether l is the layout of exactly these.
func (m Map) arrange(l *layout, data body.Parts) (fits, hasObjects bool) {
	if len(l.entries) != len(m) {
		return false, false
	}
	for i := range l.entries {
		e := &l.entries[i]
		t := m[e.name]
		if t.DType != e.dtype || t.size() != e.end-e.begin || !slices.Equal(t.Shape, e.shape) {
			return false, false
		}
		data[i] = e.dtype.convert(t.Data)
		hasObjects = hasObjects || t.Object != nil
	}
	return true, hasObjects
}

// layout puts the widest elements first, which aligns every tensor with no gap between them.
func (m Map) layout() (*layout, error) {
	const (
		widest       = 8
		typicalEntry = len(`"":{"dtype":"F32","shape":[8,512,512],"data_offsets":[1234567,1234567]},`)
	)
	l := &layout{entries: make([]entry, 0, len(m))}
	headerEstimate, axes := lengthSize+2*widest, make([]int, 0, 2*len(m))
	for name, t := range m {
		if name == metadataKey || !utf8.ValidString(name) {
			return nil, body.Invalid("%.64q cannot name a tensor", name)
		}
		if err := t.check(name); err != nil {
			return nil, err
		}
		axes = append(axes, t.Shape...)
		l.entries = append(l.entries, entry{name: name, dtype: t.DType, shape: axes[len(axes)-len(t.Shape):], end: t.size()})
		headerEstimate += len(name) + typicalEntry
	}
	slices.SortFunc(l.entries, func(a, b entry) int {
		if a.dtype != b.dtype && a.dtype.Size() != b.dtype.Size() {
			return b.dtype.Size() - a.dtype.Size()
		}
		return strings.Compare(a.name, b.name)
	})

	header := append(make([]byte, lengthSize, headerEstimate), '{')
	for i := range l.entries {
		e := &l.entries[i]
		if e.end > math.MaxInt-l.dataBytes {
			return nil, fmt.Errorf("%w: the tensors have more bytes than an int counts", nnrp.ErrTooLarge)
		}
		e.begin, e.end = l.dataBytes, l.dataBytes+e.end
		l.dataBytes = e.end
		if i > 0 {
			header = append(header, ',')
		}
		header = e.appendJSON(header)
	}
	header = append(header, '}')
	for len(header)%widest != 0 {
		header = append(header, ' ')
	}
	size := uint64(len(header) - lengthSize)
	binary.LittleEndian.PutUint64(header, size)
	l.header = unsafe.String(&header[0], len(header))
	return l, checkHeaderSize(size)
}

func (e *entry) appendJSON(b []byte) []byte {
	if plainLength(e.name) == len(e.name) {
		b = append(append(append(b, '"'), e.name...), '"')
	} else {
		quoted, _ := json.Marshal(e.name) // a string cannot fail
		b = append(b, quoted...)
	}
	b = append(append(append(b, `:{"dtype":"`...), e.dtype...), `","shape":[`...)
	for i, axis := range e.shape {
		if i > 0 {
			b = append(b, ',')
		}
		b = strconv.AppendInt(b, int64(axis), 10)
	}
	b = strconv.AppendInt(append(b, `],"data_offsets":[`...), int64(e.begin), 10)
	b = strconv.AppendInt(append(b, ','), int64(e.end), 10)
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
