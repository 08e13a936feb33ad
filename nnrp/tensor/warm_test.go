//go:build !race

package tensor_test

import (
	"context"
	"encoding/binary"
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/tensor"
)

// The race detector makes a sync.Pool forget things, so this runs without it.
func TestWarmCallsAllocateNoTensor(t *testing.T) {
	if binary.NativeEndian.Uint16([]byte{0, 1}) == 1 {
		t.Skip("a big-endian machine converts a copy")
	}
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // a collection empties the pools
	const size, rounds = 1 << 20, 50
	pixels := make([]float32, size/4)
	var outputs tensor.Map
	var dense nnrp.Dense[float32]
	for name, c := range map[string]struct {
		handler nnrp.Handler
		call    func(*nnrp.Session) error
	}{
		"named": {
			tensor.HandlerFunc(func(ctx context.Context, _ tensor.Map) (tensor.Map, error) {
				return tensor.Map{"y": tensor.New(tensor.Make[uint8](ctx, size), size)}, nil
			}),
			func(session *nnrp.Session) (err error) {
				outputs, err = tensor.Call(t.Context(), session, tensor.Map{"x": tensor.New(pixels, len(pixels))}, outputs, nnrp.Labels{"k": "v"})
				return err
			},
		},
		"borrowed": {echo, func(session *nnrp.Session) error {
			return tensor.Borrow(t.Context(), session, tensor.Map{"x": tensor.New(pixels, len(pixels))}, func(tensor.Map) error { return nil })
		}},
		"borrowed dense": {
			tensor.DenseHandlerFunc[float32, float32](func(_ context.Context, in nnrp.Dense[float32]) (nnrp.Dense[float32], error) { return in, nil }),
			func(session *nnrp.Session) error {
				input := nnrp.Dense[float32]{Data: pixels, Shape: []int{64, len(pixels) / 64}}
				return tensor.BorrowDense(t.Context(), session, input, func(output nnrp.Dense[float32]) error {
					assert.Equal(t, input.Shape, output.Shape)
					return nil
				})
			},
		},
		"dense": {
			tensor.DenseHandlerFunc[float32, float32](func(_ context.Context, in nnrp.Dense[float32]) (nnrp.Dense[float32], error) { return in, nil }),
			func(session *nnrp.Session) (err error) {
				dense, err = tensor.CallDense(t.Context(), session, nnrp.Dense[float32]{Data: pixels, Shape: []int{64, len(pixels) / 64}}, dense.Data)
				return err
			},
		},
	} {
		session, stop := open(nnrp.NewServer(c.handler))
		calls := func() {
			for range rounds {
				require.NoError(t, c.call(session))
			}
		}
		calls()
		// Each processor's part of a pool fills on its first use, so the bound has some slack.
		assert.Less(t, allocatedBy(calls)/rounds, uint64(size/2), name)
		stop()
	}
}
