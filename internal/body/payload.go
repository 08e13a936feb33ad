package body

import (
	"errors"
	"fmt"
	"math"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// MaxPayloads is how many typed payloads the metadata can count.
const MaxPayloads = math.MaxUint16

// PayloadTable is the start of a body of typed payloads, and what its metadata must say of them.
type PayloadTable struct {
	// Bytes has the prelude and the descriptors. The payloads' data follows it, in order.
	Bytes   []byte
	Kinds   gen.PayloadKindBitmap
	Count   uint16
	Profile gen.ProfileID // of the first payload

	offset uint32
}

// NewPayloadTable starts a table for count payloads that have size bytes in all. Its Bytes has capacity
// for spare bytes after the descriptors, which are at most size.
func NewPayloadTable(count int, size, spare int64) (t PayloadTable, err error) {
	if count == 0 || count > MaxPayloads {
		return t, Invalid("%d payloads, want 1 to %d", count, MaxPayloads)
	}
	descriptors := int64(count) * gen.TypedPayloadDescriptorSize
	prelude, err := newPrelude(0, 0, descriptors, size)
	if err != nil {
		return t, err
	}
	t.Bytes, err = prelude.AppendBinary(make([]byte, 0, gen.BodyRegionPreludeSize+descriptors+spare))
	return t, err
}

// Add describes the next payload, and fills in its offset.
func (t *PayloadTable) Add(d gen.TypedPayloadDescriptor) error {
	d.Offset = t.offset
	err := checkProfile(&d)
	if err == nil {
		t.Bytes, err = d.AppendBinary(t.Bytes)
	}
	if err != nil {
		return Invalid("payload %d: %w", t.Count, err)
	}
	if t.Count == 0 {
		t.Profile = d.ProfileID
	}
	t.Kinds |= gen.PayloadKindBitmap(d.PayloadKind)
	t.Count++
	t.offset += d.Length
	return nil
}

// OnePayload returns a body whose only payload is data, which it points into.
func OnePayload(d gen.TypedPayloadDescriptor, data Parts) (PayloadTable, Parts, error) {
	size := data.Size()
	table, err := NewPayloadTable(1, size, 0)
	if err != nil {
		return table, nil, err
	}
	d.Length = uint32(size)
	if err := table.Add(d); err != nil {
		return table, nil, err
	}
	return table, append(append(make(Parts, 0, 1+len(data)), table.Bytes), data...), nil
}

// Describe makes a submit's metadata say that its body holds these payloads.
func (t *PayloadTable) Describe(m *gen.FrameSubmitMetadata) {
	m.PayloadKindBitmap, m.PayloadFrameCount = t.Kinds, t.Count
	m.TileIndexMode = gen.TileIndexRawU16 // meaningless here, but what the Rust builder writes
}

// ResultMetadata is the metadata of a result that holds these payloads.
func (t *PayloadTable) ResultMetadata() gen.ResultPushMetadata {
	return gen.ResultPushMetadata{ActiveProfileID: t.Profile, PayloadKindBitmap: t.Kinds, PayloadFrameCount: t.Count}
}

func checkProfile(d *gen.TypedPayloadDescriptor) error {
	switch {
	case d.PayloadKind == gen.PayloadKindTensor || d.ProfileID == gen.ProfileTensor:
		return errors.New("a tensor travels in sections, not as a payload")
	case d.PayloadKind == gen.PayloadKindTokenChunk && d.ProfileID != gen.ProfileToken:
		return fmt.Errorf("a token chunk needs the token profile, not %v", d.ProfileID)
	}
	return nil
}

// Payloads returns what convert makes of each typed payload. It goes by the body alone, which
// describes itself fully.
func Payloads[P any](r Regions, convert func(d gen.TypedPayloadDescriptor, data []byte) P) ([]P, error) {
	count := len(r.descriptors) / gen.TypedPayloadDescriptorSize
	if count > MaxPayloads {
		return nil, Invalid("%d payloads, above %d", count, MaxPayloads)
	}
	payloads := make([]P, count)
	descriptors, region := cursor{rest: r.descriptors}, cursor{rest: r.payloads}
	for i := range payloads {
		offset := len(r.payloads) - len(region.rest)
		d, data, err := readPayload(descriptors.take(gen.TypedPayloadDescriptorSize), &region, offset)
		if err != nil {
			return nil, Invalid("payload %d: %w", i, err)
		}
		payloads[i] = convert(d, data)
	}
	if !region.spent() {
		return nil, Invalid("%d bytes belong to no payload", len(region.rest))
	}
	return payloads, nil
}

func readPayload(descriptor []byte, region *cursor, offset int) (d gen.TypedPayloadDescriptor, data []byte, err error) {
	if err := d.UnmarshalBinary(descriptor); err != nil {
		return d, nil, err
	}
	data = region.take(d.Length)
	switch {
	case int64(d.Offset) != int64(offset):
		return d, nil, fmt.Errorf("it starts at %d, want %d", d.Offset, offset)
	case region.short:
		return d, nil, fmt.Errorf("its %d bytes run past the end", d.Length)
	}
	return d, data, checkProfile(&d)
}
