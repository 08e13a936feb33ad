package differential

import (
	"errors"
	"math"
	"reflect"
	"slices"

	"github.com/leanovate/gopter"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/gen/gentest"
	"github.com/nnrpgo/nnrp-go/tests/differential/release"
)

// runtimeRules are the rules that the authors check in nnrp-runtime, out of the oracle's sight.
var runtimeRules = []string{"TRACE_CONTEXT.header_trace_matches"}

var headerLayout = gen.LayoutOf("Header")

// subject is a struct or a message that both sides can judge.
type subject struct {
	name   string
	index  []byte   // as the oracle knows it
	fields []string // the names of a verdict's values
	slots  []gen.LayoutField

	examples      func() [][]byte // the schema's valid ones
	valid, broken gopter.Gen
	// frame makes any bytes into a case.
	frame func([]byte) []byte
	// judge gives our verdict. It is not ok when that rests on a rule that nnrp-core leaves to others.
	judge func([]byte) (v release.Verdict, ok bool)
}

func structSubject(layout *gen.Layout, index byte, fields []string) subject {
	readers := make([]fieldReader, len(fields))
	for i, name := range fields {
		readers[i] = readerOf(layout, name)
	}
	return subject{
		name:     layout.Name,
		index:    []byte{index},
		fields:   fields,
		slots:    slices.Concat(layout.Fields, layout.Fixed),
		examples: func() [][]byte { return validOnes(gentest.Seeds(layout)) },
		valid:    gentest.Samples(layout),
		broken:   gentest.BadSamples(layout),
		// nnrp-core ignores bytes past a struct's end, and we refuse them.
		frame: func(data []byte) []byte { return data[:min(len(data), layout.Size)] },
		judge: func(data []byte) (release.Verdict, bool) {
			decoded := layout.New()
			if err := decoded.UnmarshalBinary(data); err != nil {
				return release.Verdict{Reason: err.Error()}, true
			}
			values := make([]uint64, len(readers))
			for i, read := range readers {
				values[i] = read(reflect.ValueOf(decoded).Elem(), data)
			}
			return release.Verdict{Accepted: true, Values: values}, true
		},
	}
}

type fieldReader func(decoded reflect.Value, data []byte) uint64

// readerOf returns nil if the layout has no such field.
func readerOf(layout *gen.Layout, name string) fieldReader {
	named := func(f gen.LayoutField) bool { return f.Name == name }
	if i := slices.IndexFunc(layout.Fields, named); i >= 0 {
		return func(decoded reflect.Value, _ []byte) uint64 { return number(decoded.Field(i)) }
	}
	// A constant has no Go field. Once the bytes are accepted, they hold its value.
	if i := slices.IndexFunc(layout.Fixed, named); i >= 0 {
		return func(_ reflect.Value, data []byte) uint64 { return get(data, layout.Fixed[i]) }
	}
	return nil
}

func number(v reflect.Value) uint64 {
	switch {
	case v.CanUint():
		return v.Uint()
	case v.CanInt():
		return uint64(v.Int())
	case v.Kind() == reflect.Float32:
		return uint64(math.Float32bits(*(*float32)(v.Addr().UnsafePointer()))) // Float would quiet a signalling NaN
	case v.CanFloat():
		return math.Float64bits(v.Float())
	case v.Bool():
		return 1
	}
	return 0
}

func messageSubject(info *gen.MessageInfo, index byte, coreChecksTail bool) subject {
	slots := slices.Clone(headerLayout.Fields)
	for i := range slots {
		slots[i].Name = "header." + slots[i].Name
	}
	if info.Metadata != nil {
		for _, slot := range slices.Concat(info.Metadata.Fields, info.Metadata.Fixed) {
			slot.Offset += gen.HeaderSize
			slots = append(slots, slot)
		}
	}
	return subject{
		name:     info.Name,
		index:    []byte{release.PacketSubject, index},
		slots:    slots,
		examples: func() [][]byte { return validOnes(gentest.PacketSeeds(info.Type)) },
		valid:    gentest.Packets(info.Type),
		broken:   gentest.BadPackets(info.Type),
		frame:    func(data []byte) []byte { return framePacket(info, data) },
		judge: func(data []byte) (release.Verdict, bool) {
			broken, refused := errors.AsType[*gen.ValidationError](checkPacket(data))
			// The tail is checked last, so every other rule holds when it alone is reported.
			if !refused || broken.Rule == "tail_length" && !coreChecksTail {
				return release.Verdict{Accepted: true}, true
			}
			return release.Verdict{Reason: broken.Error()}, !slices.Contains(runtimeRules, broken.Struct+"."+broken.Rule)
		},
	}
}

// framePacket gives data a valid header of the message's type, with true lengths and no overlong metadata.
// It keeps the ids, which rules look at. The header's own rules are compared as a struct.
func framePacket(info *gen.MessageInfo, data []byte) []byte {
	data = append(data, make([]byte, max(0, gen.HeaderSize-len(data)))...)
	var given gen.Header
	ids := reflect.ValueOf(&given).Elem()
	for i, slot := range headerLayout.Fields {
		ids.Field(i).SetUint(get(data, slot))
	}
	payload := uint32(len(data) - gen.HeaderSize)
	given.Type, given.Flags, given.MetaLen = info.Type, 0, min(given.MetaLen, payload)
	if info.Metadata != nil {
		given.MetaLen = min(given.MetaLen, uint32(info.MetadataSize))
	}
	given.BodyLen = payload - given.MetaLen
	if _, err := given.AppendBinary(data[:0]); err != nil {
		panic(err)
	}
	return data
}

func checkPacket(data []byte) error {
	var header gen.Header
	if err := header.UnmarshalBinary(data[:gen.HeaderSize]); err != nil {
		return err
	}
	payload := data[gen.HeaderSize:]
	_, err := gen.CheckMessage(&header, payload[:header.MetaLen], payload[header.MetaLen:])
	return err
}
