package tensor_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/x448/float16"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
	"github.com/nnrpgo/nnrp-go/nnrp/tensor"
)

// file is a safetensors buffer with that header and size bytes of data.
func file(header string, size int) []byte {
	return slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), []byte(header), make([]byte, size))
}

func described(name, dtype, shape string, begin, end int) string {
	return fmt.Sprintf(`"%s":{"dtype":"%s","shape":%s,"data_offsets":[%d,%d]}`, name, dtype, shape, begin, end)
}

func object(entries ...string) string { return "{" + strings.Join(entries, ",") + "}" }

func allocatedBy(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// checkElements compares the encoding with encoding/binary's, and reads it back at every alignment.
func checkElements[T tensor.Element](t *testing.T, dtype string, data ...T) {
	want, err := binary.Append(nil, binary.LittleEndian, data)
	require.NoError(t, err)
	encoded, err := tensor.Encode(tensor.Map{"x": tensor.New(data, len(data))})
	require.NoError(t, err)
	header, got := encoded[8:len(encoded)-len(want)], encoded[len(encoded)-len(want):]
	assert.JSONEq(t, object(described("x", dtype, fmt.Sprint([]int{len(data)}), 0, len(want))), string(header))
	assert.Zero(t, len(header)%8)
	assert.Equal(t, want, got)

	for shift := range 8 {
		buffer := append(make([]byte, shift, shift+len(encoded)), encoded...)[shift:]
		tensors, err := tensor.Decode(buffer)
		require.NoError(t, err)
		read, err := tensor.Get[T](tensors, "x", len(data))
		require.NoError(t, err)
		got, err = binary.Append(nil, binary.LittleEndian, read) // as bits, for the sake of NaN
		require.NoError(t, err)
		assert.Equal(t, want, got)
		assert.Equal(t, encoded, buffer, "reading changes nothing")

		clear(read)
		assert.Equal(t, make([]byte, len(want)), tensors["x"].Data, "Get gives the tensor's own memory")
	}
}

func TestEveryElementTypeKeepsItsBits(t *testing.T) {
	checkElements(t, "BOOL", true, false)
	checkElements[int8](t, "I8", math.MinInt8, 1)
	checkElements[int16](t, "I16", math.MinInt16, 1)
	checkElements[int32](t, "I32", math.MinInt32, 1)
	checkElements[int64](t, "I64", math.MinInt64, 1)
	checkElements[uint8](t, "U8", math.MaxUint8, 1)
	checkElements[uint16](t, "U16", math.MaxUint16, 1)
	checkElements[uint32](t, "U32", math.MaxUint32, 1)
	checkElements[uint64](t, "U64", math.MaxUint64, 1)
	checkElements[tensor.Float8E4M3](t, "F8_E4M3", 0x7f, 1)
	checkElements[tensor.Float8E5M2](t, "F8_E5M2", 0x7c, 1)
	checkElements(t, "F16", float16.NaN(), float16.Fromfloat32(1.5))
	checkElements(t, "BF16", tensor.NewBFloat16(1.5), 1)
	checkElements(t, "F32", math.Float32frombits(0x7fc12345), -1.5)
	checkElements(t, "F64", math.Float64frombits(0x7ff8123456789abc), math.Copysign(0, -1))
	checkElements[complex64](t, "C64", complex(1.5, -2), 3i)
}

func TestBFloat16RoundsToNearestEven(t *testing.T) {
	for bits, want := range map[uint32]tensor.BFloat16{
		0x3f807fff: 0x3f80, 0x3f808000: 0x3f80, 0x3f808001: 0x3f81, 0x3f818000: 0x3f82, 0x7f7fffff: 0x7f80, 0xffffffff: 0xffff,
	} {
		assert.Equal(t, want, tensor.NewBFloat16(math.Float32frombits(bits)), "%#x", bits)
	}
	assert.Equal(t, float32(-2.5), tensor.NewBFloat16(-2.5).Float32())
}

func TestNamesAndShapesComeBack(t *testing.T) {
	sent := tensor.Map{
		"":                  tensor.New([]float64{1}, []int{}...),
		"a\"b\\c\n\x00<é😀>": tensor.New([]uint8{1, 2, 3}, 3),
		"empty":             tensor.New([]int32{}, 0, 7),
		"also empty":        tensor.New([]int64{}, 3, 0),
		"deep":              tensor.New([]int16{4}, slices.Repeat([]int{1}, 100)...),
	}
	for _, tensors := range []tensor.Map{sent, {}} {
		encoded, err := tensor.Encode(tensors)
		require.NoError(t, err)
		got, err := tensor.Decode(encoded)
		require.NoError(t, err)
		assert.Equal(t, tensors, got)
	}
}

func TestARecentHeaderIsUsedOnlyWhereItFits(t *testing.T) {
	shape := []int{1, 2}
	changing := tensor.Map{"x": tensor.New([]int8{1, 2}, shape...)}
	comesBack := func(sent tensor.Map) []byte {
		encoded, err := tensor.Encode(sent)
		require.NoError(t, err)
		got, err := tensor.Decode(encoded)
		require.NoError(t, err)
		require.Equal(t, sent, got)
		for _, read := range got {
			clear(read.Shape)
		}
		return encoded
	}
	comesBack(changing)
	encoded := comesBack(changing)
	slices.Reverse(shape)
	comesBack(changing)
	comesBack(tensor.Map{"x": tensor.New([]uint8{1, 2}, 1, 2)})
	comesBack(tensor.Map{"y": tensor.New([]int8{1, 2}, 1, 2)})

	_, err := tensor.Encode(tensor.Map{"x": tensor.New([]int8{1}, 1, 2)})
	assert.ErrorIs(t, err, nnrp.ErrSizeMismatch)
	_, err = tensor.Decode(encoded[:len(encoded)-1])
	assert.ErrorIs(t, err, nnrp.ErrInvalidBody)
}

func TestDecodeTakesAnySpellingOfAHeader(t *testing.T) {
	header := " {\n\"__metadata__\": {\"format\": \"p\\\"t\"},\r\n\t\"\\u00e9\" : { \"data_offsets\" : [ 2 , 3 ] , \"shape\" : [ ] , \"dtype\" : \"U8\" } ," +
		described("a", "I16", "[1]", 0, 2) + "}  "
	got, err := tensor.Decode(file(header, 3))
	require.NoError(t, err)
	assert.Equal(t, tensor.Map{"é": tensor.New([]uint8{0}, []int{}...), "a": tensor.New([]int16{0}, 1)}, got)
	_, err = tensor.Decode(file(`{"__metadata__":null}`, 0))
	assert.NoError(t, err)
}

var badFiles = []struct {
	buffer []byte
	want   error
	cause  string
}{
	{nil, nnrp.ErrInvalidBody, "not safetensors"},
	{[]byte("version https://git-lfs.github.com/spec/v1"), nnrp.ErrInvalidBody, `"version https://"`},
	{file("", 0), nnrp.ErrInvalidBody, "want {"},
	{file("{}x", 0), nnrp.ErrInvalidBody, "want its end"},
	{file("{}", 1), nnrp.ErrInvalidBody, "1 bytes follow"},
	{file("{\"\xff\":1}", 0), nnrp.ErrInvalidBody, "not UTF-8"},
	{file(`{"a\`, 0), nnrp.ErrInvalidBody, "a valid string"},
	{file(`{"__metadata__":{"a":1}}`, 0), nnrp.ErrInvalidBody, "want a string"},
	{file(`{"a":{"dtype":"U8","shape":[]}}`, 0), nnrp.ErrInvalidBody, "two data_offsets"},
	{file(`{"a":{"dtype":"U8","dtype":"I8"}}`, 0), nnrp.ErrInvalidBody, `repeated field "dtype"`},
	{file(object(described("a", "U8", "[1]", 0, 1), ""), 1), nnrp.ErrInvalidBody, "want a string"},
	{file(object(described("a", "U8", "[1]", 0, 1), described("a", "U8", "[1]", 1, 2)), 2), nnrp.ErrInvalidBody, "given twice"},
	{file(object(described("a", "U8", "[2]", 0, 2), described("b", "U8", "[2]", 1, 3)), 3), nnrp.ErrInvalidBody, "overlaps"},
	{file(object(described("a", "U8", "[1]", 1, 2)), 2), nnrp.ErrInvalidBody, "belong to none"},
	{file(object(described("a", "U8", "[4]", 0, 4)), 3), nnrp.ErrInvalidBody, "from byte 0 to 4 of 3"},
	{file(object(described("a", "U8", "[0]", 1, 0)), 1), nnrp.ErrInvalidBody, "from byte 1 to 0"},
	{file(object(described("a", "U8", "[-1]", 0, 0)), 0), nnrp.ErrInvalidBody, "whole number"},
	{file(object(described("a", "U8", "[01]", 0, 1)), 1), nnrp.ErrInvalidBody, "whole number"},
	{file(object(described("a", "U8", "[18446744073709551617]", 0, 1)), 1), nnrp.ErrInvalidBody, "fits an int"},
	{file(`{"a":{"data_offsets":[0,0,0]}}`, 0), nnrp.ErrInvalidBody, "at most 2 numbers"},
	{file(object(described("a", "U8", "["+strings.Repeat("1,", 99)+"2]", 0, 1)), 1), nnrp.ErrSizeMismatch, "1 1] and 84 more axes"},
	{file(object(described("a", "U8", "[65536,65536,65536,65536]", 0, 0)), 0), nnrp.ErrShape, "multiply to more than"},
	{file(object(described("a", "F32", "[2]", 0, 4)), 4), nnrp.ErrSizeMismatch, "has 4 bytes"},
	{file(object(described("a", "F4", "[2]", 0, 2)), 2), nnrp.ErrSizeMismatch, "of F4 takes 1"},
	{file(object(described("a", "F4", "[3]", 0, 1)), 1), nnrp.ErrSizeMismatch, "do not fill whole bytes"},
	{file(object(described("a", "F6_E2M3", "[10]", 0, 8)), 8), nnrp.ErrSizeMismatch, "do not fill whole bytes"},
	{file(object(described("a", "float32", "[1]", 0, 4)), 4), nnrp.ErrDTypeMismatch, `type "float32"`},
}

func TestDecodeNamesWhatIsWrong(t *testing.T) {
	for _, c := range badFiles {
		_, err := tensor.Decode(c.buffer)
		assert.ErrorIs(t, err, c.want, "%q", c.buffer)
		assert.ErrorContains(t, err, c.cause)
	}
}

func TestAHeaderIsBoundedAsInTheFormat(t *testing.T) {
	_, err := tensor.Decode(file("{}"+strings.Repeat(" ", 17<<20), 0))
	assert.NoError(t, err)

	const tooLong = 100_000_001
	buffer := make([]byte, 8+tooLong)
	binary.LittleEndian.PutUint64(buffer, tooLong)
	_, err = tensor.Decode(buffer)
	assert.ErrorIs(t, err, nnrp.ErrLimit)
	_, err = tensor.Encode(tensor.Map{strings.Repeat("\x00", tooLong/len(`\u0000`)): tensor.New([]uint8{1})})
	assert.ErrorIs(t, err, nnrp.ErrLimit)
}

func TestATypeWithNoElementKeepsItsBytesAndSparesItsNeighbours(t *testing.T) {
	session := nnrptest.NewSession(t, echo)
	var outputs tensor.Map
	for dtype, size := range map[tensor.DType]int{
		tensor.F4: 6, tensor.F6E2M3: 9, tensor.F6E3M2: 9, tensor.F8E8M0: 12, tensor.F8E4M3FNUZ: 12, tensor.F8E5M2FNUZ: 12,
	} {
		sent := tensor.Map{
			"a packed one": {DType: dtype, Shape: []int{3, 4}, Data: []byte("0123456789ab")[:size]},
			"ids":          tensor.New([]int64{7}, 1),
		}
		for range 2 { // the second call writes into the memory of the first
			var err error
			outputs, err = tensor.Call(t.Context(), session, sent, outputs)
			require.NoError(t, err)
			assert.Equal(t, sent, outputs)
		}
		ids, err := tensor.Get[int64](outputs, "ids")
		require.NoError(t, err)
		assert.Equal(t, []int64{7}, ids)
		_, err = tensor.Get[uint8](outputs, "a packed one")
		assert.ErrorIs(t, err, nnrp.ErrDTypeMismatch)
	}
}

func TestEncodeRefusesWhatDecodeWould(t *testing.T) {
	one := tensor.New([]uint8{1})
	for _, c := range []struct {
		tensors tensor.Map
		want    error
	}{
		{tensor.Map{"__metadata__": one}, nnrp.ErrInvalidBody},
		{tensor.Map{"\xff": one}, nnrp.ErrInvalidBody},
		{tensor.Map{"a": {}}, nnrp.ErrDTypeMismatch},
		{tensor.Map{"a": tensor.New([]uint8{1, 2})}, nnrp.ErrSizeMismatch},
		{tensor.Map{"a": tensor.New([]uint8{1}, -1, -1)}, nnrp.ErrShape},
		{tensor.Map{"a": tensor.New([]uint8{}, 0, math.MaxInt, 2)}, nnrp.ErrShape},
		{tensor.Map{"a": {DType: tensor.F4, Data: []byte{1}}}, nnrp.ErrSizeMismatch},
	} {
		_, err := tensor.Encode(c.tensors)
		assert.ErrorIs(t, err, c.want)
	}
}

func TestGetRefusesABoolThatGoLacks(t *testing.T) {
	_, err := tensor.Get[bool](tensor.Map{"mask": {DType: tensor.Bool, Data: []byte{2}}}, "mask")
	assert.ErrorIs(t, err, nnrp.ErrDTypeMismatch)
}

// FuzzDecode checks that a header costs little more than its length, that encoding/json reads the same
// in each one that Decode accepts, and that what was read can be sent on.
func FuzzDecode(f *testing.F) {
	for _, c := range badFiles {
		f.Add(c.buffer[min(8, len(c.buffer)):], uint8(3))
	}
	f.Add([]byte(object(`"__metadata__":{"k":"v"}`, described(`\u00e9`, "F32", "[2, 1]", 1, 9), described("b", "BOOL", "[]", 0, 1))), uint8(9))
	f.Fuzz(func(t *testing.T, header []byte, size uint8) {
		var got tensor.Map
		var err error
		buffer := file(string(header), int(size))
		require.Less(t, allocatedBy(func() { got, err = tensor.Decode(buffer) }), uint64(1<<20+64*len(buffer)))
		if err != nil {
			return
		}
		var fields map[string]json.RawMessage
		require.NoError(t, json.Unmarshal(header, &fields))
		delete(fields, "__metadata__")
		require.Len(t, got, len(fields))
		total := 0
		for name, field := range fields {
			var want tensor.Tensor
			require.NoError(t, json.Unmarshal(field, &want))
			require.Equal(t, want.DType, got[name].DType)
			require.Equal(t, want.Shape, got[name].Shape)
			total += len(got[name].Data)
		}
		require.Equal(t, int(size), total)

		encoded, err := tensor.Encode(got)
		require.NoError(t, err)
		again, err := tensor.Decode(bytes.Clone(encoded))
		require.NoError(t, err)
		require.Equal(t, got, again)
	})
}
