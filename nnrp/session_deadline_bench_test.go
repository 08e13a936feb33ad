package nnrp_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nnrpgo/nnrp-go/nnrp"
)

// BenchmarkTimeout has 64 calls in flight. "unused" makes each a context and does not pass it, which
// leaves the cost of package context without ours.
func BenchmarkTimeout(b *testing.B) {
	const inFlight = 64
	for _, mode := range []string{"none", "unused", "passed"} {
		b.Run(mode, func(b *testing.B) {
			_, address := loopbackServer(b, "tcp://127.0.0.1:0", nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
				return op.Reply(ctx, op.Body())
			}))
			session, request := loopbackSession(b, address, nnrp.WithMaxInFlight(inFlight)), nnrp.RawRequest(make([]byte, 64))
			call := func() error {
				ctx := context.Background()
				if mode != "none" {
					timed, cancel := context.WithTimeout(ctx, time.Minute)
					defer cancel()
					if mode == "passed" {
						ctx = timed
					}
				}
				_, err := session.Submit(ctx, request)
				return err
			}
			b.ReportAllocs()
			b.ResetTimer()
			var made atomic.Int64
			var callers sync.WaitGroup
			for range inFlight {
				callers.Go(func() {
					for made.Add(1) <= int64(b.N) {
						if err := call(); err != nil {
							b.Error(err)
							return
						}
					}
				})
			}
			callers.Wait()
		})
	}
}
