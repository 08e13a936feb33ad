package nnrp

import (
	"encoding/binary"
	"math"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/x448/float16"

	"github.com/nnrpgo/nnrp-go/internal/body"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

func checkDenseRoundTrip[T Element](t *testing.T, dtype gen.TensorDType, data ...T) {
	r, err := DenseRequest(data, []int{2, 1, 2, 1}, gen.LayoutNHWC)
	require.NoError(t, err)
	tensor, err := r.Tensor()
	require.NoError(t, err)
	wire, err := binary.Append(nil, binary.LittleEndian, data)
	require.NoError(t, err)
	assert.Equal(t, dtype, tensor.Sections[0].DType)
	assert.Equal(t, wire, slices.Concat(tensor.Sections[0].Tiles...))
	got, err := ReadDense[T](r)
	require.NoError(t, err)
	assert.Equal(t, Dense[T]{Data: data, Shape: []int{2, 1, 2, 1}, Layout: gen.LayoutNHWC}, got)

	m, body, err := DenseResult(data, []int{2, 1, 2, 1}, gen.LayoutNCHW)
	require.NoError(t, err)
	got, err = ReadDense[T](pushedResult(t, m, body))
	require.NoError(t, err)
	assert.Equal(t, Dense[T]{Data: data, Shape: []int{2, 2}, Layout: gen.LayoutNCHW}, got)

	swapBytes[T](wire)
	swapped, err := binary.Append(nil, binary.BigEndian, data)
	require.NoError(t, err)
	assert.Equal(t, swapped, wire)
}

func TestDenseCarriesEveryElementType(t *testing.T) {
	checkDenseRoundTrip[float32](t, gen.DTypeFP32, 1.5, -2, math.MaxFloat32, 0)
	checkDenseRoundTrip(t, gen.DTypeFP16, float16.Fromfloat32(1.5), float16.Inf(-1), 1, 0)
	checkDenseRoundTrip[int8](t, gen.DTypeInt8, -128, 127, 1, 0)
	checkDenseRoundTrip[uint8](t, gen.DTypeUint8, 255, 2, 1, 0)
	checkDenseRoundTrip[int16](t, gen.DTypeInt16, -32768, 32767, 1, 0)
	checkDenseRoundTrip[uint16](t, gen.DTypeUint16, 65535, 256, 1, 0)
}

func TestDenseShapesComeBack(t *testing.T) {
	for _, c := range []struct{ sent, read []int }{
		{[]int{2, 3, 4, 5}, []int{2, 3, 4, 5}},
		{[]int{4, 5, 6}, []int{1, 4, 5, 6}},
		{[]int{1, 120000}, []int{1, 120000}},
		{[]int{65535, 1}, []int{65535, 1}},
		{[]int{120}, []int{1, 120}},
	} {
		for _, layout := range []gen.TensorLayout{gen.LayoutNHWC, gen.LayoutNCHW} {
			r, err := DenseRequest(make([]int16, elementCount(c.sent)), c.sent, layout)
			require.NoError(t, err)
			got, err := ReadDense[int16](r)
			require.NoError(t, err)
			assert.Equal(t, c.read, got.Shape)
		}
	}
	r, err := DenseRequest(make([]int8, 60), []int{3, 4, 5}, gen.LayoutNCHW)
	require.NoError(t, err)
	assert.Equal(t, [2]uint16{4, 5}, [2]uint16{r.Metadata.TileHeight, r.Metadata.TileWidth})
}

func TestDenseNamesBadShapes(t *testing.T) {
	for _, shape := range [][]int{nil, {0}, {-2, -2}, {1, 1, 1, 1, 4}, {65536, 1}, {1, 65536, 1}, {4, math.MaxInt}, {2, 2, 2, math.MaxInt/4 + 1}} {
		_, err := DenseRequest(make([]float32, 4), shape, gen.LayoutNHWC)
		assert.ErrorIs(t, err, ErrShape, "%v", shape)
	}
	_, err := DenseRequest(make([]float32, 4), []int{4}, 9)
	assert.ErrorIs(t, err, ErrShape)
	_, _, err = DenseResult(make([]float32, 4), []int{2, 3}, gen.LayoutNHWC)
	assert.ErrorIs(t, err, ErrSizeMismatch)
}

func TestReadDenseNamesWhatItCannotRead(t *testing.T) {
	for _, c := range []struct {
		want   error
		change func(*Tensor)
	}{
		{ErrDTypeMismatch, func(t *Tensor) { t.Sections[0].DType = gen.DTypeFP16 }},
		{ErrDTypeMismatch, func(t *Tensor) { t.Sections[0].TileCodecs = []uint8{0, 1} }},
		{ErrSizeMismatch, func(t *Tensor) { t.Sections[0].ElementsPerTile = math.MaxUint32 }},
		{ErrShape, func(t *Tensor) { t.Sections = append(t.Sections, Section{Role: 1, Tiles: make([][]byte, 2)}) }},
		{ErrNotInBody, func(t *Tensor) { t.SectionsRef = &gen.ObjectReferenceBlock{ObjectKind: gen.CacheTensorSectionTable} }},
		{nil, func(t *Tensor) { t.Sections[0].ElementsPerTile, t.Sections[0].Stride = 0, 16 }},
	} {
		tensor, err := DenseTensor([]uint16{1, 2, 3, 4}, []int{2, 2}, gen.LayoutNHWC)
		require.NoError(t, err)
		c.change(&tensor)
		r, err := TensorRequest(tensor)
		require.NoError(t, err)
		got, err := ReadDense[uint16](r)
		assert.ErrorIs(t, err, c.want)
		if c.want == nil {
			assert.Equal(t, []uint16{1, 2, 3, 4}, got.Data)
		}
	}
}

func TestTensorResultKeepsIDsOfAnyMode(t *testing.T) {
	sent := Tensor{TileIDs: []uint16{3, 900}, IndexMode: gen.TileIndexBitset, Sections: []Section{{Role: 7, Tiles: [][]byte{{1}, {2, 3}}}}}
	m, body, err := TensorResult(sent)
	require.NoError(t, err)
	got, err := pushedResult(t, m, body).Tensor()
	require.NoError(t, err)
	sent.IndexMode = gen.TileIndexRawU16
	assert.Equal(t, sent, got)

	_, _, err = TensorResult(Tensor{Camera: []byte{1}})
	assert.ErrorContains(t, err, "a result has no camera block")
}

func TestTensorBuilderRefusesBeforeAllocating(t *testing.T) {
	huge := Tensor{TileIDs: body.IDRange(0, 9), Sections: []Section{{Tiles: make([][]byte, 9), Stride: math.MaxUint32}}}
	_, err := TensorRequest(huge)
	assert.ErrorIs(t, err, ErrTooLarge)
	_, err = huge.Object(gen.CacheTensorSectionTable)
	assert.ErrorIs(t, err, ErrTooLarge)
	_, err = TensorRequest(Tensor{TileIDs: body.IDRange(0, 65536)})
	assert.ErrorIs(t, err, ErrLimit)
}

func TestTensorRejectsMetadataThatDisagrees(t *testing.T) {
	for cause, change := range map[string]func(*gen.FrameSubmitMetadata){
		"it has 2 tile lengths, want 3": func(m *gen.FrameSubmitMetadata) { m.TileCount = 3 },
		"section 1":                     func(m *gen.FrameSubmitMetadata) { m.SectionCount = 2 },
		"follow the last section":       func(m *gen.FrameSubmitMetadata) { m.SectionCount = 0 },
		"no raw_u16 index of 2 tiles":   func(m *gen.FrameSubmitMetadata) { m.TileIndexMode = gen.TileIndexRawU16 },
		"names 0 tiles, want 2":         func(m *gen.FrameSubmitMetadata) { m.TileIndexMode = gen.TileIndexBitset },
		"count up from 65535":           func(m *gen.FrameSubmitMetadata) { m.TileBaseID = 65535 },
		"1048576 tiles in all":          func(m *gen.FrameSubmitMetadata) { m.TileCount, m.SectionCount = 65535, 17 },
	} {
		r, err := DenseRequest([]uint8{1, 2}, []int{2, 1}, gen.LayoutNHWC)
		require.NoError(t, err)
		change(&r.Metadata)
		_, err = r.Tensor()
		assert.ErrorContains(t, err, cause)
	}
}

// BenchmarkDense compares both directions with a copy into new memory, on a batch of eight images.
func BenchmarkDense(b *testing.B) {
	shape := []int{8, 3, 224, 224}
	data := make([]float32, elementCount(shape))
	for i := range data {
		data[i] = float32(i)
	}
	r, err := DenseRequest(data, shape, gen.LayoutNCHW)
	require.NoError(b, err)
	run := func(name string, convert func() error) {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(bytesOf(data))))
			b.ReportAllocs()
			for b.Loop() {
				require.NoError(b, convert())
			}
		})
	}
	run("clone", func() error { runtime.KeepAlive(slices.Clone(data)); return nil })
	run("build", func() error { _, err := DenseRequest(data, shape, gen.LayoutNCHW); return err })
	run("read", func() error { _, err := ReadDense[float32](r); return err })
}

func TestCachedObjectsComeBack(t *testing.T) {
	sent := Tensor{
		TileIDs: []uint16{3, 900}, IndexMode: gen.TileIndexDeltaU16, Camera: []byte("camera"),
		Sections:     []Section{{Role: 7, Tiles: [][]byte{{1}, {2, 3}}}, {Role: 8, Tiles: [][]byte{{4}, {5}}, Stride: 3}},
		CameraRef:    &gen.ObjectReferenceBlock{ObjectKind: gen.CacheCameraBlock},
		TileIndexRef: &gen.ObjectReferenceBlock{ObjectKind: gen.CacheTileIndexBlock},
		SectionsRef:  &gen.ObjectReferenceBlock{ObjectKind: gen.CacheTensorSectionTable},
	}
	r, err := TensorRequest(sent)
	require.NoError(t, err)
	got, err := r.tensor(func(b gen.ObjectReferenceBlock) ([]byte, bool) {
		object, err := sent.Object(b.ObjectKind)
		return object, assert.NoError(t, err)
	})
	require.NoError(t, err)
	assert.Equal(t, sent, got)
}
