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
	header, data := buffer[lengthSize:][:size], buffer[lengthSize+size:]
	if !utf8.Valid(header) {
		return nil, body.Invalid("the safetensors header is not UTF-8")
	}
	d := newDecoder(string(header), data)
	if err := d.readHeader(); err != nil {
		return nil, err
	}
	if err := d.checkCover(); err != nil {
		return nil, err
	}
	// Only now, or tensors that overlap could have the same bytes copied again and again.
	for _, s := range d.spans {
		if !s.ready {
			t := d.tensors[s.name]
			t.Data = body.Convert(t.Data, t.DType.Size())
			d.tensors[s.name] = t
		}
	}
	return d.tensors, nil
}

// decoder reads one header, which is a peer's input.
type decoder struct {
	scanner
	data    []byte
	tensors Map
	spans   []span
	axes    []int // of all the shapes, so that they take few allocations
}

// span is the place of a tensor in the data.
type span struct {
	name       string
	begin, end int
	ready      bool // its bytes can be used where they lie
}

func newDecoder(header string, data []byte) decoder {
	const shortestEntry = len(`"":{"dtype":"U8","shape":[],"data_offsets":[0,1]}`)
	count := min(strings.Count(header, "]}"), len(header)/shortestEntry) // an estimate
	return decoder{
		scanner: scanner{text: header}, data: data,
		tensors: make(Map, count), spans: make([]span, 0, count), axes: make([]int, 0, 2*count+4),
	}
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
	var room [2]int
	var offsets []int
	for more := d.open('{', '}'); more; more = d.next('}') {
		switch field := d.key(); {
		case field == "dtype" && t.DType == "":
			t.DType = DType(d.string())
		case field == "shape" && t.Shape == nil:
			used := len(d.axes)
			d.axes = d.appendNumbers(d.axes, body.MaxRank)
			t.Shape = slices.Clip(d.axes[used:])
		case field == "data_offsets" && offsets == nil:
			offsets = d.appendNumbers(room[:0], len(room))
		case d.err == nil:
			return body.Invalid("the tensor %.64q has an unknown or repeated field %.64q", name, field)
		}
	}
	switch {
	case d.err != nil:
		return d.err
	case t.DType == "" || t.Shape == nil || len(offsets) != len(room):
		return body.Invalid("the tensor %.64q needs a dtype, a shape and two data_offsets", name)
	}
	return d.add(name, t, offsets[0], offsets[1])
}

func (d *decoder) add(name string, t Tensor, begin, end int) error {
	if begin > end || end > len(d.data) {
		return body.Invalid("the tensor %.64q lies from byte %d to %d of %d", name, begin, end, len(d.data))
	}
	t.Data = d.data[begin:end:end]
	if err := t.check(name); err != nil {
		return err
	}
	d.tensors[name] = t
	d.spans = append(d.spans, span{name, begin, end, body.Ready(t.Data, t.DType.Size())})
	if len(d.tensors) != len(d.spans) {
		return body.Invalid("the tensor %.64q is given twice", name)
	}
	return nil
}

// checkCover demands that each byte of the data belongs to exactly one tensor, as the format does.
func (d *decoder) checkCover() error {
	slices.SortFunc(d.spans, func(a, b span) int { return cmp.Or(a.begin-b.begin, a.end-b.end) })
	covered := 0
	for _, s := range d.spans {
		if s.begin < covered {
			return body.Invalid("the tensor %.64q overlaps another", s.name)
		}
		if s.begin > covered {
			return body.Invalid("the %d bytes before the tensor %.64q belong to none", s.begin-covered, s.name)
		}
		covered = s.end
	}
	if covered != len(d.data) {
		return body.Invalid("%d bytes follow the last tensor", len(d.data)-covered)
	}
	return nil
}
