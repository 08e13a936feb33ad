package nnrp_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
)

// BenchmarkInput times one piece of input, over loopback TCP.
func BenchmarkInput(b *testing.B) {
	server := nnrp.NewServer(nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
		for _, err := range op.Input(ctx) {
			if err != nil {
				return err
			}
		}
		return nil
	}))
	defer server.Close()
	addresses, err := server.Listen("nnrp://127.0.0.1:0")
	require.NoError(b, err)
	pool, err := nnrp.NewPool(addresses)
	require.NoError(b, err)
	defer pool.Close()
	for _, size := range []int{640, 20 << 10, 1 << 20} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			b.SetBytes(int64(size))
			b.ReportAllocs()
			request, piece := nnrp.RawRequest(nil), make([]byte, size)
			request.Input = func(_ context.Context, send func([]byte) error) (err error) {
				for i := 0; i < b.N && err == nil; i++ {
					err = send(piece)
				}
				return err
			}
			_, err := nnrp.Call(b.Context(), pool, request)
			require.NoError(b, err)
		})
	}
}
