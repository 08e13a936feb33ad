package nnrp

import (
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// bodyViews is what Request and Result both offer.
type bodyViews interface {
	Text() (string, error)
	Payloads() ([]Payload, error)
	Tensor() (Tensor, error)
	References() ([]gen.ObjectReferenceBlock, error)
}

func viewErrors(v bodyViews) (errs [5]error) {
	_, errs[0] = v.Text()
	_, errs[1] = v.Payloads()
	_, errs[2] = v.Tensor()
	_, errs[3] = v.References()
	_, errs[4] = ReadDense[float32](v)
	return errs
}

// pushedResult is the Result that a client makes of a RESULT_PUSH.
func pushedResult(t testing.TB, m gen.ResultPushMetadata, body []byte) Result {
	meta, err := m.MarshalBinary()
	require.NoError(t, err)
	header := gen.Header{Type: gen.MessageResultPush, MetaLen: uint32(len(meta))}
	event := Event{meta, &eventHead{header: header, largeBody: body, kind: KindRuntime, terminal: true}}
	result, _ := event.Result()
	return result
}

func TestViewsNameBareBodies(t *testing.T) {
	structured := TokenRequest("hello").Body
	for _, body := range [][]byte{nil, []byte("hi"), make([]byte, 64), structured[:len(structured)-1], append(structured, 0)} {
		for _, v := range []bodyViews{RawRequest(body), pushedResult(t, gen.ResultPushMetadata{}, body)} {
			for _, err := range viewErrors(v) {
				assert.ErrorIs(t, err, ErrBareBody)
			}
		}
	}
}

func TestViewsGiveTheCauseOfAFailedResult(t *testing.T) {
	result, _ := lifecycleEvent(1, gen.OperationCancelled, ErrCancelled).Result()
	for _, err := range viewErrors(result) {
		assert.ErrorIs(t, err, ErrCancelled)
	}
}

func TestViewsNameWhatIsMissing(t *testing.T) {
	_, err := TokenRequest("hi").Tensor()
	assert.ErrorIs(t, err, ErrNotInBody)
	r, err := DenseRequest([]uint8{1}, []int{1}, gen.LayoutNHWC)
	require.NoError(t, err)
	_, err = r.Text()
	assert.ErrorIs(t, err, ErrNotInBody)
}

func TestReferencesMustMatchTheMask(t *testing.T) {
	camera, index := gen.ObjectReferenceBlock{ObjectKind: gen.CacheCameraBlock, CacheKeyLo: 1}, gen.ObjectReferenceBlock{ObjectKind: gen.CacheTileIndexBlock}
	r, err := TensorRequest(Tensor{CameraRef: &camera, TileIndexRef: &index})
	require.NoError(t, err)
	got, err := r.References()
	require.NoError(t, err)
	assert.Equal(t, []gen.ObjectReferenceBlock{camera, index}, got)

	swapped := r
	const second = gen.BodyRegionPreludeSize + gen.ObjectReferenceBlockSize
	swapped.Body = slices.Concat(r.Body[:gen.BodyRegionPreludeSize], r.Body[second:], r.Body[gen.BodyRegionPreludeSize:second])
	_, err = swapped.References()
	assert.ErrorContains(t, err, "camera_block reference is repeated or out of order")

	r.Metadata.ObjectRefMask = gen.RefCameraBlock
	_, err = r.References()
	assert.ErrorIs(t, err, ErrInvalidBody)
}

func bytesAllocatedBy(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestBuildersCopyDataOnce(t *testing.T) {
	data := make([]byte, 8<<20)
	text := string(data)
	for name, build := range map[string]func(){
		"token":   func() { TokenRequest(text[:9], text[9:]) },
		"payload": func() { _, _ = PayloadRequest(Payload{Kind: gen.PayloadKindAudioChunk, Data: data}) },
		"dense":   func() { _, _ = DenseRequest(data, []int{8, 512, 512, 4}, gen.LayoutNHWC) },
	} {
		assert.InEpsilon(t, len(data), bytesAllocatedBy(build), 0.25, name)
	}
}

// FuzzBodyViews checks that no view panics or spends much more memory than it was given, and that
// the builders accept what the views return.
func FuzzBodyViews(f *testing.F) {
	seed := func(r Request, err error) {
		if m := r.Metadata; err == nil {
			f.Add(slices.Clone(r.Body), m.TileCount, m.SectionCount, uint8(m.TileIndexMode), m.TileBaseID)
			r.Body[len(r.Body)/2] ^= 0xff
			f.Add(r.Body, m.TileCount, m.SectionCount, uint8(m.TileIndexMode), m.TileBaseID)
		}
	}
	sections := []Section{
		{Role: 1, Tiles: [][]byte{{1}, {2, 3}}, TileCodecs: []uint8{0, 1}},
		{Role: 2, DType: gen.DTypeFP32, ElementsPerTile: 1, Tiles: [][]byte{{1, 2, 3, 4}, {5, 6, 7, 8}}, Stride: 6},
	}
	for mode := range gen.TileIndexBitset + 1 {
		seed(TensorRequest(Tensor{TileIDs: []uint16{3, 4}, TileBaseID: 3, IndexMode: mode, Sections: sections, Camera: []byte("camera")}))
	}
	seed(TensorRequest(Tensor{CameraRef: &gen.ObjectReferenceBlock{ObjectKind: gen.CacheCameraBlock}}))
	seed(PayloadRequest(Payload{Kind: gen.PayloadKindAudioChunk, Data: []byte{1, 2}}, Payload{Kind: gen.PayloadKindToolDelta}))
	seed(TokenRequest("to ", "be"), nil)
	labelled, err := Extend(TokenRequest("hi").Body, Labels{"a": "1", "b": "2"})
	seed(RawRequest(labelled), err)
	seed(DenseRequest(make([]float32, 12), []int{2, 6}, gen.LayoutNCHW))

	f.Fuzz(func(t *testing.T, body []byte, tiles, sections uint16, mode uint8, base uint32) {
		r := Request{Body: body, Metadata: gen.FrameSubmitMetadata{
			PayloadKindBitmap: gen.PayloadTensor, TileCount: tiles, SectionCount: sections, TileIndexMode: gen.TileIndexMode(mode), TileBaseID: base,
		}}
		result := pushedResult(t, gen.ResultPushMetadata{
			PayloadKindBitmap: gen.PayloadTensor, TileCount: tiles, CoveredTileCount: tiles, SectionCount: sections, TileIndexBytes: uint32(mode),
		}, body)
		require.Less(t, bytesAllocatedBy(func() { viewErrors(r); viewErrors(result) }), uint64(4<<20+64*len(body)))

		if labels, err := r.Labels(); err == nil {
			require.NoError(t, new(Request).SetExtension(labels))
		}
		if payloads, err := r.Payloads(); err == nil && len(payloads) > 0 {
			rebuilt, err := PayloadRequest(payloads...)
			require.NoError(t, err)
			again, err := rebuilt.Payloads()
			require.NoError(t, err)
			require.Equal(t, payloads, again)
		}
		if tensor, err := r.Tensor(); err == nil && tensor.TileIndexRef == nil {
			_, err := TensorRequest(tensor)
			require.NoError(t, err)
		}
	})
}
