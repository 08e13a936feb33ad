package tensor_test

import (
	"bytes"
	"context"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
	"github.com/nnrpgo/nnrp-go/nnrp/tensor"
)

// keeper holds on to bodies, each beside a copy made when it got it.
type keeper chan [2][]byte

func (k keeper) keep(body []byte) { k <- [2][]byte{body, bytes.Clone(body)} }

// check makes calls whose bodies differ, and then looks at what was kept of each.
func (k keeper) check(t *testing.T, session *nnrp.Session, elements int) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // so that recycled memory is the next to be taken
	for value := range int32(cap(k)) {
		_, err := tensor.Call(t.Context(), session, filled(value+1, elements), nil)
		require.NoError(t, err)
	}
	for range cap(k) {
		kept := <-k
		require.True(t, bytes.Equal(kept[0], kept[1]), "a body that was kept has changed")
	}
}

var scribbler = tensor.HandlerFunc(func(_ context.Context, inputs tensor.Map) (tensor.Map, error) {
	clear(inputs["x"].Data)
	return tensor.Map{}, nil
})

func TestABodyThatMiddlewareKeepsNeverChanges(t *testing.T) {
	recycler := nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
		op.RecycleBody()
		return tensor.Map{}.Reply(ctx, op)
	})
	for way, get := range map[string]func(*nnrp.Operation) []byte{
		"Body":    (*nnrp.Operation).Body,
		"Request": func(op *nnrp.Operation) []byte { return op.Request().Body },
		"Read": func(op *nnrp.Operation) []byte {
			inputs, _ := tensor.Read(op)
			return inputs["x"].Data
		},
		"SetRequest": func(op *nnrp.Operation) []byte {
			request, _ := op.BorrowRequest()
			request.Body = bytes.Clone(request.Body)
			op.SetRequest(request)
			return request.Body
		},
	} {
		for name, next := range map[string]nnrp.Handler{"a tensor handler": scribbler, "RecycleBody": recycler} {
			for _, elements := range []int{3, 4_000, large} {
				t.Run(way+" before "+name, func(t *testing.T) {
					k := make(keeper, 8)
					k.check(t, nnrptest.NewSession(t, nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
						k.keep(get(op))
						return next.ServeNNRP(ctx, op)
					})), elements)
				})
			}
			t.Run(way+" after "+name, func(t *testing.T) {
				k := make(keeper, 8)
				k.check(t, nnrptest.NewSession(t, nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
					defer func() { k.keep(get(op)) }()
					return next.ServeNNRP(ctx, op)
				})), large)
			})
		}
	}
}

func TestABodyThatAnObserverKeepsNeverChanges(t *testing.T) {
	k := make(keeper, 8)
	observer := nnrp.Observer{OperationStart: func(ctx context.Context, request *nnrp.Request) context.Context {
		k.keep(request.Body)
		return ctx
	}}
	session, stop := open(nnrp.NewServer(scribbler, nnrp.WithObserver(observer)))
	defer stop()
	k.check(t, session, large)
}

func TestInputsOutliveAHandlerThatFailedThoughItsFallbackSucceeds(t *testing.T) {
	k := make(keeper, 8)
	failing := tensor.HandlerFunc(func(_ context.Context, inputs tensor.Map) (tensor.Map, error) {
		k.keep(inputs["x"].Data)
		return nil, context.DeadlineExceeded
	})
	k.check(t, nnrptest.NewSession(t, nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
		assert.Error(t, failing.ServeNNRP(ctx, op))
		return scribbler.ServeNNRP(ctx, op)
	})), large)
}

func TestADenseHandlerChangesNeitherTheCacheNorAKeptBody(t *testing.T) {
	doubler := tensor.DenseHandlerFunc[uint8, uint8](func(_ context.Context, in nnrp.Dense[uint8]) (nnrp.Dense[uint8], error) {
		in.Data[0] *= 2
		return in, nil
	})
	keeping := nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
		kept := op.Body()
		was := bytes.Clone(kept)
		defer func() { assert.Equal(t, was, kept) }()
		return doubler.ServeNNRP(ctx, op)
	})
	for _, handler := range []nnrp.Handler{doubler, keeping} {
		session, stop := open(nnrp.NewServer(handler, nnrp.WithCache(nnrp.CacheLimits{})))
		inline, err := nnrp.DenseTensor([]uint8{3, 4}, []int{1, 2}, gen.LayoutNHWC)
		require.NoError(t, err)
		inline.Camera = []byte("camera")
		cached := func(kind gen.CacheObjectKind) *gen.ObjectReferenceBlock {
			object, err := inline.Object(kind)
			require.NoError(t, err)
			_, err = session.PutCache(t.Context(), gen.CachePutMetadata{ObjectKind: kind, CacheKeyLo: uint64(kind)}, object)
			require.NoError(t, err)
			return &gen.ObjectReferenceBlock{ObjectKind: kind, CacheKeyLo: uint64(kind)}
		}
		sectionsCached, restCached := inline, inline
		sectionsCached.SectionsRef = cached(gen.CacheTensorSectionTable)
		restCached.CameraRef, restCached.TileIndexRef = cached(gen.CacheCameraBlock), cached(gen.CacheTileIndexBlock)

		for _, sent := range []nnrp.Tensor{inline, sectionsCached, sectionsCached, restCached} {
			request, err := nnrp.TensorRequest(sent)
			require.NoError(t, err)
			result, err := nnrp.Call(t.Context(), session, request)
			require.NoError(t, err)
			output, err := nnrp.ReadDense[uint8](result)
			require.NoError(t, err)
			assert.Equal(t, []uint8{6, 4}, output.Data)
		}
		stop()
	}
}

func TestRecyclingACopyOfAnOldResultHarmsNoLaterOne(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	session := nnrptest.NewSession(t, nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
		return op.Reply(ctx, slices.Repeat(op.Body(), large))
	}))
	call := func(value byte) nnrp.Result {
		result, err := nnrp.Call(t.Context(), session, nnrp.RawRequest([]byte{value}))
		require.NoError(t, err)
		return result
	}
	for range 10 {
		first := call(1)
		event, _ := first.Event.Runtime()
		nnrp.Recycle(first.Body())
		second := call(2)
		nnrp.Recycle(event.Body)
		call(3)
		require.Equal(t, large, bytes.Count(second.Body(), []byte{2}))
	}
}
