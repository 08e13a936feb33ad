package nnrp_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

func TestPoolSteersAroundOneBadServerAndComesBack(t *testing.T) {
	for name, c := range map[string]struct {
		spoil      func(*fleet, *worker)
		mostFailed int
	}{
		"fails at once": {func(_ *fleet, w *worker) { w.does(breaks) }, 15},
		"sheds":         {func(_ *fleet, w *worker) { w.does(sheds) }, 0},
		"never answers": {func(_ *fleet, w *worker) { w.does(worksFor(time.Hour)) }, 15},
		"black hole":    {func(f *fleet, w *worker) { f.BlackHole(w.address) }, 15},
		"drops the link": {func(f *fleet, w *worker) {
			w.does(func(context.Context, *nnrp.Operation) error { f.Cut(w.address); return nil })
		}, 15},
	} {
		t.Run(name, func(t *testing.T) {
			withFleet(t, 4, func(t *testing.T, f *fleet) {
				pool, bad := f.pool(f.addresses), f.workers[1]
				require.Empty(t, f.offer(pool, 50, 5*time.Millisecond))
				c.spoil(f, bad)
				failed := len(f.offer(pool, 1000, 5*time.Millisecond))
				t.Logf("%d of 1000 calls failed", failed)
				assert.LessOrEqual(t, failed, c.mostFailed)
				assert.True(t, pool.Stats().Endpoints[1].Ejected)

				bad.does(worksFor(50 * time.Millisecond))
				f.Restore(bad.address)
				require.Empty(t, f.offer(pool, 400, 5*time.Millisecond))
				f.served()
				require.Empty(t, f.offer(pool, 200, 5*time.Millisecond))
				each, _ := f.served()
				assert.InDelta(t, 50, each[1], 10)
			})
		})
	}
}

func TestPoolPassesOnErrorsAtOnceWhenAllAreBad(t *testing.T) {
	for _, size := range []int{1, 4} {
		withFleet(t, size, func(t *testing.T, f *fleet) {
			for _, w := range f.workers {
				w.does(sheds)
			}
			pool, start := f.pool(f.addresses), time.Now()
			const calls = 500
			for i := range calls {
				var drop *nnrp.DropError
				require.ErrorAs(t, callEitherWay(t.Context(), pool, i%2 == 0), &drop)
				require.Equal(t, "full", drop.Diagnostic)
			}
			assert.Zero(t, time.Since(start))
			each, all := f.served()
			assert.LessOrEqual(t, all, calls+calls/10+10+5, "the retry budget, its reserve, and a few from the first to be ejected")
			assert.InDelta(t, all/size, each[0], 10)
			assert.EqualValues(t, all-calls, pool.Stats().Retries)
		})
	}
}

func TestPoolRetriesOnlyARetryableDropBeforeOutput(t *testing.T) {
	for name, c := range map[string]struct {
		handler nnrp.HandlerFunc
		retryOf uint32
		budget  float64
		runs    int
	}{
		"retryable":       {handler: sheds, budget: 1, runs: 2},
		"no budget":       {handler: sheds, runs: 1},
		"a retry already": {handler: sheds, budget: 1, retryOf: 7, runs: 1},
		"not retryable":   {handler: breaks, budget: 1, runs: 1},
		"after output": {budget: 1, runs: 1, handler: func(ctx context.Context, op *nnrp.Operation) error {
			_ = op.Partial(ctx, []byte("a"))
			return sheds(ctx, op)
		}},
		"after a hint": {budget: 1, runs: 2, handler: func(ctx context.Context, op *nnrp.Operation) error {
			_ = op.SendExecutionHint(ctx, gen.RouteHintMetadata{}, nil)
			return sheds(ctx, op)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			withFleet(t, 3, func(t *testing.T, f *fleet) {
				var marked, starts, ends atomic.Int32
				for _, w := range f.workers {
					w.does(func(ctx context.Context, op *nnrp.Operation) error {
						if op.Request().Metadata.RetryOfFrame != c.retryOf {
							marked.Add(1)
						}
						return c.handler(ctx, op)
					})
				}
				pool := f.pool(f.addresses, nnrp.WithRetryBudget(c.budget), nnrp.WithClientOptions(nnrp.WithObserver(nnrp.Observer{
					OperationStart: func(ctx context.Context, _ *nnrp.Request) context.Context { starts.Add(1); return ctx },
					OperationEnd:   func(context.Context, nnrp.OperationSummary) { ends.Add(1) },
				})))
				request := rawText("x")
				request.Metadata.RetryOfFrame = c.retryOf
				_, err := nnrp.Call(t.Context(), pool, request)
				require.ErrorAs(t, err, new(*nnrp.DropError))
				synctest.Wait()
				each, all := f.served()
				assert.Equal(t, c.runs, all)
				assert.NotContains(t, each, 2, "a retry goes to another address")
				assert.EqualValues(t, c.runs-1, marked.Load(), "and says that it is one")
				assert.EqualValues(t, 1, starts.Load())
				assert.EqualValues(t, 1, ends.Load())
			})
		})
	}
}

func TestPoolReturnsTheDropWhenTheOtherServersDoNotAnswer(t *testing.T) {
	withFleet(t, 3, func(t *testing.T, f *fleet) {
		f.workers[0].does(sheds)
		f.Remove(f.addresses[1])
		f.BlackHole(f.addresses[2])
		pool, start := f.pool(f.addresses), time.Now()
		for _, streamed := range []bool{true, false} {
			require.ErrorAs(t, callEitherWay(t.Context(), pool, streamed), new(*nnrp.DropError))
			assert.Equal(t, time.Second, time.Since(start), "only the first call waits for the silent dial")
		}
	})
}

func TestPoolRetryWaitsWithinTheDeadlineAndHoldsUpNobody(t *testing.T) {
	withFleet(t, 2, func(t *testing.T, f *fleet) {
		f.workers[0].does(worksFor(time.Hour))
		f.workers[1].does(sheds)
		pool := f.pool(f.addresses[:1], maxSessions(2), nnrp.WithClientOptions(oneSlotEach))
		poolSubmit(t.Context(), pool, "fills the first")
		synctest.Wait()
		require.NoError(t, pool.SetAddresses(f.addresses[1:]))
		require.Error(t, <-poolSubmit(t.Context(), pool, "takes the last session"))
		require.NoError(t, pool.SetAddresses(f.addresses))

		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		retried := poolSubmit(ctx, pool, "dropped")
		synctest.Wait()
		f.workers[1].does(worksFor(0))
		require.NoError(t, <-poolSubmit(ctx, pool, "behind it"))
		err := <-retried
		require.ErrorIs(t, err, nnrp.ErrExpired)
		require.NotErrorIs(t, err, nnrp.ErrNotSent)
	})
}

func TestPoolForgetsARetryWhoseReaderHasLeft(t *testing.T) {
	withFleet(t, 2, func(t *testing.T, f *fleet) {
		for _, w := range f.workers {
			w.does(func(ctx context.Context, op *nnrp.Operation) error {
				_ = op.SendExecutionHint(ctx, gen.RouteHintMetadata{}, nil)
				return sheds(ctx, op)
			})
		}
		pool := f.pool(f.addresses)
		for _, err := range pool.Stream(t.Context(), rawText("x")) {
			require.NoError(t, err)
			synctest.Wait() // for the drop
			break
		}
		require.NoError(t, pool.Shutdown(t.Context()))
		_, all := f.served()
		assert.Equal(t, 1, all)
	})
}

func TestPoolTakesALargeBodyToTheServerWithRoom(t *testing.T) {
	withFleet(t, 2, func(t *testing.T, f *fleet) {
		full := f.workers[0]
		full.does(worksFor(time.Hour))
		f.Serve(full.address, full, nnrp.WithLimits(nnrp.Limits{BodyBudget: 2 << 20}))
		pool, large := f.pool(f.addresses[:1]), nnrp.RawRequest(make([]byte, 900<<10))
		for range 2 {
			go f.pool(f.addresses[:1]).Submit(t.Context(), nnrp.RawRequest(large.Body[:800<<10])) //nolint:errcheck // it only takes up room
		}
		synctest.Wait()
		begin := time.Now()
		time.AfterFunc(time.Minute, func() { assert.NoError(t, pool.SetAddresses(f.addresses)) })
		_, err := nnrp.Call(t.Context(), pool, large)
		require.NoError(t, err)
		assert.WithinRange(t, time.Now(), begin.Add(time.Minute), begin.Add(time.Minute+2*time.Second), "it waits until there is another")
		each, _ := f.served()
		assert.Equal(t, []int{2, 1}, each)
	})
}

func TestPoolLosesNothingToADrainOverASlowLink(t *testing.T) {
	for _, delay := range []time.Duration{10 * time.Millisecond, 200 * time.Millisecond} {
		withFleet(t, 2, func(t *testing.T, f *fleet) {
			pool, far := f.pool(f.addresses), f.workers[0]
			require.Empty(t, f.offer(pool, 200, 0))
			link := f.Links(far.address)[0]
			link.ToServer.Delay(delay)
			link.ToClient.Delay(delay)
			time.AfterFunc(500*time.Millisecond, func() {
				f.Remove(far.address)
				assert.NoError(t, far.server.Shutdown(t.Context()))
			})
			require.Empty(t, f.offer(pool, 1000, 2*time.Millisecond))
			_, all := f.served()
			assert.Equal(t, 1200, all)
		})
	}
}

func TestPoolBlamesNoLinkForTheCauseOfAContext(t *testing.T) {
	withFleet(t, 1, func(t *testing.T, f *fleet) {
		pool := f.pool(f.addresses)
		ctx, cancel := context.WithCancelCause(t.Context())
		time.AfterFunc(time.Millisecond, func() { cancel(errors.Join(nnrp.ErrNotSent, nnrp.ErrLinkLost)) })
		require.ErrorIs(t, <-poolSubmit(ctx, pool, "x"), context.Canceled)
		require.NoError(t, <-poolSubmit(t.Context(), pool, "x"))
		assert.Equal(t, 1, f.Dials(f.addresses[0]))
	})
}

func TestPoolOfOneSessionMovesItOffABadServer(t *testing.T) {
	withFleet(t, 2, func(t *testing.T, f *fleet) {
		f.workers[0].does(sheds)
		pool := f.pool(f.addresses[:1], maxSessions(1))
		require.NoError(t, pool.Ready(t.Context()))
		require.NoError(t, pool.SetAddresses(f.addresses))
		failures := f.offer(pool, 50, 100*time.Millisecond)
		require.Len(t, failures, 3)
		require.ErrorAs(t, failures[0], new(*nnrp.DropError))
		assert.NotErrorIs(t, failures[0], nnrp.ErrExpired)
	})
}
