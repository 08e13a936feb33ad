package tensor

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/nnrpgo/nnrp-go/internal/body"
)

// Decode reads the bytes of a .safetensors file. The tensors point into buffer, wherever their
// alignment and the machine's byte order allow it. The file's own metadata is skipped.
func Decode(buffer []byte) (Map, error) {
	if len(buffer) < lengthSize || binary.LittleEndian.Uint64(buffer) > uint64(len(buffer)-lengthSize) {
		return nil, body.Invalid("%d bytes that start with %q are not safetensors, or are cut short", len(buffer), buffer[:min(len(buffer), 16)])
	}
	size := binary.LittleEndian.Uint64(buffer)
	if err := checkHeaderSize(size); err != nil {
		return nil, err
	}
	header, data := buffer[:lengthSize+size], buffer[lengthSize+size:]
	l, err := decoded.find(
		func(l *layout) bool { return l.dataBytes == len(data) && l.header == string(header) },
		func() (*layout, error) { return parseLayout(string(header), data) })
	if err != nil {
		return nil, err
	}
	tensors, axes := make(Map, len(l.entries)), make([]int, 0, l.axes)
	for i := range l.entries {
		e := &l.entries[i]
		axes = append(axes, e.shape...) // a copy, since the caller may change it
		shape := slices.Clip(axes[len(axes)-len(e.shape):])
		tensors[e.name] = Tensor{DType: e.dtype, Shape: shape, Data: e.dtype.convert(data[e.begin:e.end:e.end])}
		if len(tensors) != i+1 {
			return nil, body.Invalid("the tensor %.64q is given twice", e.name)
		}
	}
	return tensors, nil
}

// parseLayout checks a header, which is a peer's input, against the data that follows it.
func parseLayout(header string, data []byte) (*layout, error) {
	const shortestEntry = len(`"":{"dtype":"U8","shape":[],"data_offsets":[0,1]}`)
	text := header[lengthSize:]
	if !utf8.ValidString(text) {
		return nil, body.Invalid("the safetensors header is not UTF-8")
	}
	count := min(strings.Count(text, "}"), len(text)/shortestEntry) // an estimate
	d := decoder{scanner: scanner{text: text}, data: data, entries: make([]entry, 0, count), axes: make([]int, 0, 2*count)}
	if err := d.readHeader(); err != nil {
		return nil, err
	}
	return &layout{header: header, entries: d.entries, axes: len(d.axes), dataBytes: len(data)}, d.checkCover()
}

// decoder reads the entries of one header.
type decoder struct {
	scanner
	data    []byte
	entries []entry
	axes    []int // of all the shapes, so that they take few allocations
}

func (d *decoder) readHeader() error {
	for more := d.open('{', '}'); more; more = d.next('}') {
		if name := d.key(); name == metadataKey {
			d.skipMetadata()
		} else if err := d.readTensor(name); err != nil {
			return err
		}
	}
	d.end()
	return d.err
}

func (d *decoder) skipMetadata() {
	if d.null() {
		return
	}
	for more := d.open('{', '}'); more; more = d.next('}') {
		d.key()
		d.string()
	}
}

func (d *decoder) readTensor(name string) error {
	var t Tensor
	var beginAndEnd [2]int
	var offsets []int
	for more := d.open('{', '}'); more; more = d.next('}') {
		switch field := d.key(); {
		case field == "dtype" && t.DType == "":
			t.DType = DType(d.string())
		case field == "shape" && t.Shape == nil:
			used := len(d.axes)
			d.axes = d.appendNumbers(d.axes, maxHeaderBytes)
			t.Shape = d.axes[used:]
		case field == "data_offsets" && offsets == nil:
			offsets = d.appendNumbers(beginAndEnd[:0], len(beginAndEnd))
		case d.err == nil:
			return body.Invalid("the tensor %.64q has an unknown or repeated field %.64q", name, field)
		}
	}
	switch {
	case d.err != nil:
		return d.err
	case t.DType == "" || t.Shape == nil || len(offsets) != len(beginAndEnd):
		return body.Invalid("the tensor %.64q needs a dtype, a shape and two data_offsets", name)
	}
	return d.add(name, t, offsets[0], offsets[1])
}

func (d *decoder) add(name string, t Tensor, begin, end int) error {
	if begin > end || end > len(d.data) {
		return body.Invalid("the tensor %.64q lies from byte %d to %d of %d", name, begin, end, len(d.data))
	}
	t.Data = d.data[begin:end]
	if err := t.check(name); err != nil {
		return err
	}
	d.entries = append(d.entries, entry{name, t.DType, t.Shape, begin, end})
	return nil
}

// checkCover demands that each byte of the data belongs to exactly one tensor, as the format does.
func (d *decoder) checkCover() error {
	slices.SortFunc(d.entries, func(a, b entry) int { return cmp.Or(a.begin-b.begin, a.end-b.end) })
	covered := 0
	for _, e := range d.entries {
		if e.begin < covered {
			return body.Invalid("the tensor %.64q overlaps another", e.name)
		}
		if e.begin > covered {
			return body.Invalid("the %d bytes before the tensor %.64q belong to none", e.begin-covered, e.name)
		}
		covered = e.end
	}
	if covered != len(d.data) {
		return body.Invalid("%d bytes follow the last tensor", len(d.data)-covered)
	}
	return nil
}
