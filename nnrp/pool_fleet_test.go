package nnrp_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
)

// fleet is servers in memory, on a test's fake clock.
type fleet struct {
	*nnrptest.Network
	t         *testing.T
	workers   []*worker
	addresses []string
}

// worker is a server whose behaviour a test can change. At first it works for 50 ms on each request.
type worker struct {
	address string
	server  *nnrptest.Server
	handler atomic.Pointer[nnrp.HandlerFunc]
	calls   atomic.Int64
}

func (w *worker) ServeNNRP(ctx context.Context, op *nnrp.Operation) error {
	w.calls.Add(1)
	return w.handler.Load().ServeNNRP(ctx, op)
}

func (w *worker) does(handler nnrp.HandlerFunc) { w.handler.Store(&handler) }

func worksFor(d time.Duration) nnrp.HandlerFunc {
	return func(ctx context.Context, _ *nnrp.Operation) error {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
		return nil
	}
}

func sheds(context.Context, *nnrp.Operation) error {
	return &nnrp.DropError{Reason: gen.DropBackpressure, Retryable: true, Diagnostic: "full"}
}

func breaks(context.Context, *nnrp.Operation) error { return errors.New("broken") }

// withFleet runs test with servers at nnrp://10.0.0.1:4433 and upward, none of them real.
func withFleet(t *testing.T, size int, test func(*testing.T, *fleet)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fleet{Network: nnrptest.NewNetwork(t), t: t}
		for i := range size {
			w := &worker{address: fmt.Sprintf("nnrp://10.0.0.%d:4433", i+1)}
			w.does(worksFor(50 * time.Millisecond))
			f.start(w)
			f.workers, f.addresses = append(f.workers, w), append(f.addresses, w.address)
		}
		test(t, f)
	})
}

func (f *fleet) start(w *worker) {
	w.server = f.Serve(w.address, w, nnrp.WithLogger(slog.New(slog.DiscardHandler)))
}

// cutAndSettle cuts the links to an address, and waits until their clients know. An idle link may go unread for two ticks.
func (f *fleet) cutAndSettle(address string) {
	f.Cut(address)
	time.Sleep(2 * wire.BatonTick)
	synctest.Wait()
}

func (f *fleet) pool(addresses []string, options ...nnrp.PoolOption) *nnrp.Pool {
	pool, err := nnrp.NewPool(addresses, append(options, nnrp.WithClientOptions(nnrp.WithProviders(f.Provider())))...)
	require.NoError(f.t, err)
	f.t.Cleanup(func() { pool.Close() })
	return pool
}

// served returns how many requests each worker got since the last look, and their sum.
func (f *fleet) served() (each []int, all int) {
	for _, w := range f.workers {
		calls := int(w.calls.Swap(0))
		each, all = append(each, calls), all+calls
	}
	return each, all
}

// offer starts a call every gap, whatever became of the earlier ones, and returns the failures.
func (f *fleet) offer(pool *nnrp.Pool, calls int, gap time.Duration) (failures []error) {
	var mu sync.Mutex
	var running sync.WaitGroup
	for i := range calls {
		running.Go(func() {
			ctx, cancel := context.WithTimeout(f.t.Context(), time.Second)
			defer cancel()
			if err := callEitherWay(ctx, pool, i%2 == 0); err != nil {
				mu.Lock()
				defer mu.Unlock()
				failures = append(failures, err)
			}
		})
		time.Sleep(gap)
	}
	running.Wait()
	return failures
}

func callEitherWay(ctx context.Context, pool *nnrp.Pool, streamed bool) (err error) {
	if !streamed {
		return <-poolSubmit(ctx, pool, "x")
	}
	for event, eventErr := range pool.Stream(ctx, rawText("x")) {
		if result, last := event.Result(); eventErr != nil {
			return eventErr
		} else if last {
			err = errors.Join(err, result.Err()) // so that a drop that was retried would show
		}
	}
	return err
}

func maxSessions(n int) nnrp.PoolOption { return nnrp.WithPoolLimits(nnrp.PoolLimits{MaxSessions: n}) }
