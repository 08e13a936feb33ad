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
	assert.Equal(t, Dense[T]{Data: data, Shape: []int{2, 1, 2, 1}, Layout: gen.LayoutNCHW}, got)
}

func TestDenseCarriesEveryElementType(t *testing.T) {
	checkDenseRoundTrip[float32](t, gen.DTypeFP32, 1.5, -2, math.MaxFloat32, 0)
	checkDenseRoundTrip(t, gen.DTypeFP16, float16.Fromfloat32(1.5), float16.Inf(-1), 1, 0)
	checkDenseRoundTrip[int8](t, gen.DTypeInt8, -128, 127, 1, 0)
	checkDenseRoundTrip[uint8](t, gen.DTypeUint8, 255, 2, 1, 0)
	checkDenseRoundTrip[int16](t, gen.DTypeInt16, -32768, 32767, 1, 0)
	checkDenseRoundTrip[uint16](t, gen.DTypeUint16, 65535, 256, 1, 0)
}

func elementCount(shape []int) int {
	count, _ := body.Elements(shape, math.MaxInt)
	return count
}

func TestDenseShapesComeBack(t *testing.T) {
	for _, shape := range [][]int{{2, 3, 4, 5}, {8, 128, 16}, {1, 120000}, {65535, 1}, {120}, {0}, {0, 7}, {3, 0}, {0, 3, 8, 8}, {2, 0, 4, 4}} {
		for _, layout := range []gen.TensorLayout{gen.LayoutNHWC, gen.LayoutNCHW} {
			sent := Dense[int16]{make([]int16, elementCount(shape)), shape, layout}
			r, err := DenseRequest(sent.Data, shape, layout)
			require.NoError(t, err)
			got, err := ReadDense[int16](r)
			require.NoError(t, err)
			assert.Equal(t, sent, got)

			inParts, err := sent.Request()
			require.NoError(t, err)
			assert.Equal(t, r.Metadata, inParts.Metadata)
			assert.Equal(t, r.Body, inParts.parts().Join())

			m, encoded, err := DenseResult(sent.Data, shape, layout)
			require.NoError(t, err)
			got, err = ViewDense[int16](pushedResult(t, m, encoded))
			require.NoError(t, err)
			assert.Equal(t, sent, got)
		}
	}
	r, err := DenseRequest(make([]int8, 60), []int{3, 4, 5}, gen.LayoutNCHW)
	require.NoError(t, err)
	assert.Equal(t, [2]uint16{4, 5}, [2]uint16{r.Metadata.TileHeight, r.Metadata.TileWidth})
}

func TestShapesAreNeverGuessed(t *testing.T) {
	image, err := DenseTensor(make([]int16, 3*8*8), []int{1, 3, 8, 8}, gen.LayoutNCHW)
	require.NoError(t, err)
	ids, err := DenseTensor(make([]int16, 128), []int{128}, gen.LayoutNCHW)
	require.NoError(t, err)
	ids.Sections[0].Role = 1
	shapes := func(sections ...Section) (shapes [][]int) {
		sent := image
		sent.Sections = sections
		r, err := TensorRequest(sent)
		require.NoError(t, err)
		got, err := r.Tensor()
		require.NoError(t, err)
		for _, s := range sections {
			dense, err := ReadSection[int16](got, s.Role)
			require.NoError(t, err)
			shapes = append(shapes, dense.Shape)
		}
		return shapes
	}
	foreign := func(s Section) Section { s.Shape = nil; return s }
	assert.Equal(t, [][]int{{1, 3, 8, 8}, {128}}, shapes(image.Sections[0], ids.Sections[0]))
	assert.Equal(t, [][]int{{1, 192}, {128}}, shapes(foreign(image.Sections[0]), ids.Sections[0]))
	assert.Equal(t, [][]int{{1, 3, 8, 8}, {1, 128}}, shapes(image.Sections[0], foreign(ids.Sections[0])))
	assert.Equal(t, [][]int{{1, 3, 8, 8}}, shapes(foreign(image.Sections[0])), "the height and width can only be this section's")
}

func TestAShapeMustFitItsSection(t *testing.T) {
	sent, err := DenseTensor([]int16{1, 2}, []int{2}, gen.LayoutNHWC)
	require.NoError(t, err)
	for cause, fromEnd := range map[string]int{"2 elements for the shape [3]": 4, "runs past its frame": 6, "has no section": 8} {
		r, err := TensorRequest(sent)
		require.NoError(t, err)
		r.Body[len(r.Body)-fromEnd]++
		_, err = r.Tensor()
		assert.ErrorIs(t, err, ErrInvalidBody)
		assert.ErrorContains(t, err, cause)
	}
	sent.Sections[0].Shape = []int{3}
	_, err = TensorRequest(sent)
	assert.ErrorIs(t, err, ErrSizeMismatch)
	sent.Sections[0].Shape, sent.Sections[0].Tiles[0] = []int{2}, []byte{1}
	_, _, err = TensorResult(sent)
	assert.ErrorIs(t, err, ErrSizeMismatch)
}

func TestViewDenseIsNoCopy(t *testing.T) {
	r, err := DenseRequest([]uint8{1, 2, 3, 4}, []int{2, 2}, gen.LayoutNHWC)
	require.NoError(t, err)
	for _, want := range [][]uint8{{1, 2, 3, 4}, {0, 0, 0, 0}} {
		copied, err := ReadDense[uint8](r)
		require.NoError(t, err)
		clear(copied.Data)
		view, err := ViewDense[uint8](r)
		require.NoError(t, err)
		assert.Equal(t, want, view.Data)
		clear(view.Data)
	}
}

func TestDenseNamesBadShapes(t *testing.T) {
	for _, shape := range [][]int{nil, {-2, -2}, {1, 1, 1, 1, 4}, {65536, 1}, {1, 65536, 1}, {4, math.MaxInt}, {2, 2, 2, math.MaxInt/4 + 1}} {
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
		tensor.Sections[0].Shape = nil // as from another SDK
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
			b.SetBytes(int64(len(body.Bytes(data))))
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
	got, _, err := r.tiledFrom(func(b gen.ObjectReferenceBlock) ([]byte, bool) {
		object, err := sent.Object(b.ObjectKind)
		return object, assert.NoError(t, err)
	})
	require.NoError(t, err)
	assert.Equal(t, sent, got)
}
