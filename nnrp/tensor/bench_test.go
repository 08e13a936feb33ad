//go:build unix

package tensor_test

import (
	"context"
	"fmt"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/tensor"
)

// BenchmarkEcho sends tensors over loopback TCP and gets them back, with client and server in this
// process. The baseline is a raw body of the same size, with and without Recycle.
func BenchmarkEcho(b *testing.B) {
	for _, size := range []int{1_000, 32_000, 600_000, 8_000_000, 60 << 20} {
		data := make([]uint8, size)
		for i := range data {
			data[i] = uint8(i)
		}
		run := func(name string, handler nnrp.Handler, call func(context.Context, *nnrp.Session) error) {
			b.Run(fmt.Sprintf("bytes=%d/%s", size, name), func(b *testing.B) { measure(b, size, handler, call) })
		}
		for _, recycle := range []bool{false, true} {
			run(fmt.Sprint("raw-recycle=", recycle), nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
				if recycle {
					op.RecycleBody()
				}
				request, _ := op.BorrowRequest()
				return op.Reply(ctx, request.Body)
			}), func(ctx context.Context, session *nnrp.Session) error {
				result, err := nnrp.Call(ctx, session, nnrp.RawRequest(data))
				if recycle {
					nnrp.Recycle(result.Body())
				}
				return err
			})
		}
		var dense nnrp.Dense[uint8]
		run("dense", tensor.DenseHandlerFunc[uint8, uint8](func(_ context.Context, in nnrp.Dense[uint8]) (nnrp.Dense[uint8], error) {
			return in, nil
		}), func(ctx context.Context, session *nnrp.Session) (err error) {
			dense, err = tensor.CallDense(ctx, session, nnrp.Dense[uint8]{Data: data, Shape: []int{8, size / 8}}, dense.Data)
			return err
		})
		for _, count := range []int{1, 10, 100, 1000} {
			inputs, outputs := tensor.Map{}, tensor.Map(nil)
			for i, each := 0, size/count; i < count; i++ {
				inputs[fmt.Sprintf("layers.%d.weight", i)] = tensor.New(data[i*each:][:each], 1, each)
			}
			run(fmt.Sprint("tensors=", count), echo, func(ctx context.Context, session *nnrp.Session) (err error) {
				outputs, err = tensor.Call(ctx, session, inputs, outputs)
				return err
			})
			// As with a sequence that grows, no recent call had the same header.
			calls, first := 0, inputs["layers.0.weight"]
			run(fmt.Sprint("tensors=", count, "/new-shapes"), echo, func(ctx context.Context, session *nnrp.Session) (err error) {
				calls++
				inputs["layers.0.weight"] = tensor.New(first.Data, append(slices.Repeat([]int{1}, calls%16), len(first.Data))...)
				outputs, err = tensor.Call(ctx, session, inputs, outputs)
				return err
			})
		}
	}
}

// measure also reports the process's CPU time, which other load on the machine changes little.
func measure(b *testing.B, size int, handler nnrp.Handler, call func(context.Context, *nnrp.Session) error) {
	session, stop := open(nnrp.NewServer(handler))
	defer stop()
	cpuTime := func() int64 {
		var usage syscall.Rusage
		require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return usage.Utime.Nano() + usage.Stime.Nano()
	}
	for range 4 {
		require.NoError(b, call(b.Context(), session))
	}
	b.SetBytes(int64(2 * size))
	b.ReportAllocs()
	start := cpuTime()
	for b.Loop() {
		if err := call(b.Context(), session); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(cpuTime()-start)/float64(b.N), "cpu-ns/op")
}
