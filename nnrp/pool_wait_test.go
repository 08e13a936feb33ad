package nnrp_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

func pausesFor(d time.Duration) nnrp.HandlerFunc {
	return func(ctx context.Context, op *nnrp.Operation) error {
		return op.Session().SendBackpressure(ctx, gen.PressureMetadata{PressureLevel: gen.PressurePaused, RetryAfterMs: uint32(d.Milliseconds())})
	}
}

func TestPoolWaitsOutAPause(t *testing.T) {
	withFleet(t, 1, func(t *testing.T, f *fleet) {
		const pause = 10 * time.Minute // beyond both the idle and the unreachable timeout
		f.workers[0].does(pausesFor(pause))
		pool, start := f.pool(f.addresses), time.Now()
		for i := range 3 {
			require.NoError(t, <-poolSubmit(t.Context(), pool, "x"))
			assert.Equal(t, time.Duration(i)*pause, time.Since(start))
			assert.Equal(t, 1, pool.Stats().Sessions)
		}
		require.ErrorContains(t, readyWithin(t, pool, time.Second), "paused")
	})
}

func TestPoolKeepsWithinCredit(t *testing.T) {
	for name, c := range map[string]struct {
		signal gen.FlowUpdateMetadata
		warmUp int
	}{
		"of the session":    {gen.FlowUpdateMetadata{ScopeKind: gen.FlowScopeSession, SessionCredit: 3}, 1},
		"of the connection": {gen.FlowUpdateMetadata{ScopeKind: gen.FlowScopeConnection, ConnectionCredit: 3}, 40},
	} {
		t.Run(name, func(t *testing.T) {
			withFleet(t, 1, func(t *testing.T, f *fleet) {
				pool := f.pool(f.addresses)
				require.Empty(t, f.offer(pool, c.warmUp, 0))
				f.workers[0].does(func(ctx context.Context, op *nnrp.Operation) error {
					c.signal.UpdateReason, c.signal.FlowFlags = gen.FlowReasonReduce, gen.FlowCreditValid
					return op.Session().SendFlowUpdate(ctx, c.signal)
				})
				require.NoError(t, <-poolSubmit(t.Context(), pool, "x"))
				synctest.Wait()
				f.workers[0].does(worksFor(10 * time.Millisecond))
				start := time.Now()
				require.Empty(t, f.offer(pool, 90, 0))
				assert.Equal(t, 300*time.Millisecond, time.Since(start), "three at a time")
				assert.Zero(t, pool.Stats().Retries)
			})
		})
	}
}

func TestPoolUsesOtherServersDuringAPause(t *testing.T) {
	withFleet(t, 2, func(t *testing.T, f *fleet) {
		f.workers[0].does(pausesFor(time.Hour))
		require.Empty(t, f.offer(f.pool(f.addresses), 100, 5*time.Millisecond))
		each, _ := f.served()
		assert.Equal(t, []int{1, 99}, each)
	})
}

func TestPoolServesWaitersByPriorityAndStarvesNone(t *testing.T) {
	withFleet(t, 1, func(t *testing.T, f *fleet) {
		order := make(chan string, 100)
		f.workers[0].does(func(_ context.Context, op *nnrp.Operation) error {
			order <- string(op.Body())
			time.Sleep(time.Second)
			return nil
		})
		pool := f.pool(f.addresses, maxSessions(1), nnrp.WithClientOptions(oneSlotEach))
		classes := map[rune]*gen.SchedulingMetadata{
			'i': {PriorityClass: uint16(gen.PriorityInteractive)},
			'b': {PriorityClass: uint16(gen.PriorityBackground)},
			'?': {PriorityClass: 60000},
		}
		for _, name := range "-b?--" + strings.Repeat("i", 12) {
			request := rawText(string(name))
			request.Priority = classes[name]
			go pool.Submit(t.Context(), request) //nolint:errcheck // the order shows that it ran
			synctest.Wait()
		}
		require.NoError(t, pool.Shutdown(t.Context()))
		var got string
		for len(order) > 0 {
			got += <-order
		}
		assert.Equal(t, "-iiiiiiii-biiii-?", got)
	})
}

func TestPoolKeepsTheOneDeadline(t *testing.T) {
	const limit = 3 * time.Second
	waits := map[string]func(*fleet, *nnrp.Pool){
		"for a dial": func(f *fleet, _ *nnrp.Pool) { f.BlackHole(f.addresses[0]) },
		"for a slot": func(f *fleet, pool *nnrp.Pool) {
			f.workers[0].does(worksFor(time.Hour))
			callUntil(f.t, pool, time.Hour)
		},
		"in a pause": func(f *fleet, pool *nnrp.Pool) {
			f.workers[0].does(pausesFor(time.Hour))
			callUntil(f.t, pool, time.Hour)
		},
		"for a slot, and then for the answer": func(f *fleet, pool *nnrp.Pool) {
			f.workers[0].does(worksFor(time.Hour))
			callUntil(f.t, pool, time.Second)
		},
	}
	for name, wait := range waits {
		for source, c := range map[string]struct{ ctx, request, fallback time.Duration }{
			"context": {limit, time.Hour, time.Second},
			"request": {time.Hour, limit, time.Second},
			"default": {0, 0, limit},
		} {
			t.Run(name+", from the "+source, func(t *testing.T) {
				withFleet(t, 1, func(t *testing.T, f *fleet) {
					pool := f.pool(f.addresses, maxSessions(1), nnrp.WithClientOptions(oneSlotEach, nnrp.WithSessionDefaults(nnrp.WithDefaultDeadline(c.fallback))))
					wait(f, pool)
					ctx, request, start := t.Context(), rawText("x"), time.Now()
					if c.ctx != 0 {
						var cancel context.CancelFunc
						ctx, cancel = context.WithTimeout(ctx, c.ctx)
						defer cancel()
						request.Deadline = start.Add(c.request)
					}
					_, err := nnrp.Call(ctx, pool, request)
					require.ErrorIs(t, err, nnrp.ErrExpired)
					require.ErrorIs(t, err, context.DeadlineExceeded)
					assert.Equal(t, limit, time.Since(start))
					assert.Zero(t, pool.Stats().Waiting)
				})
			})
		}
	}
}

// callUntil starts a call with a time limit, and lets it get as far as it can.
func callUntil(t *testing.T, pool *nnrp.Pool, limit time.Duration) {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	t.Cleanup(cancel)
	poolSubmit(ctx, pool, "x")
	synctest.Wait()
}

func readyWithin(t *testing.T, pool *nnrp.Pool, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	defer cancel()
	return pool.Ready(ctx)
}

func TestPoolIsReadyExactlyWhileAServerTakesCalls(t *testing.T) {
	withFleet(t, 1, func(t *testing.T, f *fleet) {
		w, pool := f.workers[0], f.pool(f.addresses)
		for name, stop := range map[string]func(){
			"drain": func() { require.NoError(t, w.server.Shutdown(t.Context())) },
			"crash": func() { f.cutAndSettle(w.address) },
			"silence": func() {
				f.BlackHole(w.address)
				time.Sleep(time.Minute)
				f.Cut(w.address)
				f.Restore(w.address)
			},
		} {
			require.NoError(t, pool.Ready(t.Context()), name)
			f.Remove(w.address)
			stop()
			synctest.Wait()
			err := readyWithin(t, pool, 5*time.Second)
			require.ErrorIs(t, err, context.DeadlineExceeded, name)
			require.ErrorContains(t, err, "connection refused", name)
			require.ErrorIs(t, pool.Ready(t.Context()), nnrp.ErrUnreachable, name)
			f.start(w)
		}
		require.NoError(t, pool.Ready(t.Context()))
		assert.Zero(t, w.calls.Load())
		assert.Zero(t, pool.Stats().InFlight)
		require.NoError(t, pool.Shutdown(t.Context()))
		require.ErrorIs(t, pool.Ready(t.Context()), nnrp.ErrClosed)
	})
}

func TestPoolShutdownFinishesWhatItTook(t *testing.T) {
	for _, patience := range []time.Duration{time.Hour, 1500 * time.Millisecond} {
		withFleet(t, 1, func(t *testing.T, f *fleet) {
			f.workers[0].does(worksFor(time.Second))
			pool, start := f.pool(f.addresses, maxSessions(1), nnrp.WithClientOptions(oneSlotEach)), time.Now()
			var calls []<-chan error
			for range 3 {
				calls = append(calls, poolSubmit(t.Context(), pool, "x"))
				synctest.Wait()
			}
			late := make(chan error, 1)
			time.AfterFunc(time.Millisecond, func() { late <- <-poolSubmit(t.Context(), pool, "late") })
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			err := pool.Shutdown(ctx)

			assert.Equal(t, min(patience, 3*time.Second), time.Since(start))
			assert.Zero(t, pool.Stats().Sessions)
			require.ErrorIs(t, <-late, nnrp.ErrNotSent)
			require.NoError(t, <-calls[0])
			if patience == time.Hour {
				assert.Equal(t, []error{nil, nil, nil}, []error{err, <-calls[1], <-calls[2]})
				return
			}
			require.ErrorIs(t, err, context.DeadlineExceeded)
			require.ErrorIs(t, <-calls[1], nnrp.ErrClosed)
			require.ErrorIs(t, <-calls[2], nnrp.ErrNotSent)
		})
	}
}

func TestPoolClosesIdleSessions(t *testing.T) {
	withFleet(t, 1, func(t *testing.T, f *fleet) {
		pool := f.pool(f.addresses)
		require.Empty(t, f.offer(pool, 100, 0))
		require.GreaterOrEqual(t, pool.Stats().Sessions, 25)
		require.Empty(t, f.offer(pool, 61, time.Second))
		assert.Equal(t, 1, pool.Stats().Sessions, "a light load keeps only what it needs")

		f.workers[0].does(worksFor(time.Hour))
		require.NoError(t, <-poolSubmit(t.Context(), pool, "a long call is not idleness"))
		time.Sleep(time.Minute - 1)
		assert.Equal(t, 1, pool.Stats().Sessions)
		time.Sleep(time.Hour)
		assert.Zero(t, pool.Stats().Sessions)
		require.NoError(t, pool.Ready(t.Context()))
		assert.Equal(t, 1, f.Dials(f.addresses[0]))
	})
}

func TestFullPoolMovesSessionsToANewServer(t *testing.T) {
	withFleet(t, 2, func(t *testing.T, f *fleet) {
		pool := f.pool(f.addresses[:1], maxSessions(8))
		require.Empty(t, f.offer(pool, 100, 0))
		require.Equal(t, 8, pool.Stats().Sessions)
		require.NoError(t, pool.SetAddresses(f.addresses))
		require.Empty(t, f.offer(pool, 300, 0))
		assert.True(t, slices.EqualFunc([]int{4, 4}, pool.Stats().Endpoints, func(want int, e nnrp.EndpointStats) bool {
			return e.Sessions == want
		}), "%+v", pool.Stats())
	})
}
