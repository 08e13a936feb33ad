package nnrp_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Whatever befalls its servers, a pool runs no request twice, loses no slot, and recovers in full.
func TestPoolSurvivesRandomFaults(t *testing.T) {
	for seed := range uint64(5) {
		withFleet(t, 4, func(t *testing.T, f *fleet) {
			dice := rand.New(rand.NewPCG(seed, 0))
			var ran sync.Map
			works := func(ctx context.Context, op *nnrp.Operation) error {
				_, twice := ran.LoadOrStore(op.Request().TraceID, true)
				assert.False(t, twice)
				return worksFor(50*time.Millisecond)(ctx, op)
			}
			for _, w := range f.workers {
				w.does(works)
			}
			limits := nnrp.PoolLimits{MaxSessions: 1 + int(seed*seed), IdleTimeout: 300 * time.Millisecond, UnreachableTimeout: time.Second}
			pool := f.pool(f.addresses, nnrp.WithPoolLimits(limits))

			var running sync.WaitGroup
			var ids atomic.Uint64
			for range 60 {
				f.spoil(dice, pool, works, &running)
				for range dice.IntN(30) {
					request, limit := rawText("x"), time.Duration(dice.IntN(2000))*time.Millisecond
					request.TraceID, request.Priority = ids.Add(1), &gen.SchedulingMetadata{PriorityClass: uint16(dice.IntN(3))}
					f.routeAtRandom(dice, pool, &request)
					running.Go(func() {
						ctx, cancel := context.WithTimeout(t.Context(), limit)
						defer cancel()
						if _, err := pool.Submit(ctx, request); errors.Is(err, nnrp.ErrNotSent) {
							_, seen := ran.LoadOrStore(request.TraceID, true)
							assert.False(t, seen, "it was called unsent: %v", err)
						}
					})
				}
				time.Sleep(time.Duration(dice.IntN(200)) * time.Millisecond)
				require.LessOrEqual(t, pool.Stats().Sessions, limits.MaxSessions)
			}
			for _, w := range f.workers {
				w.does(worksFor(time.Millisecond))
				f.Restore(w.address)
			}
			running.Wait()
			require.NoError(t, pool.SetAddresses(f.addresses))
			time.Sleep(15 * time.Second) // until the dials into a black hole have ended
			for range 100 {
				request := rawText("x")
				f.routeAtRandom(dice, pool, &request)
				request.Deadline = time.Now().Add(5 * time.Second)
				running.Go(func() {
					_, err := nnrp.Call(t.Context(), pool, request)
					assert.NoError(t, err, "seed %d", seed)
				})
			}
			running.Wait()
			time.Sleep(time.Minute)
			stats := pool.Stats()
			assert.Equal(t, []int{0, 0, 0}, []int{stats.Sessions, stats.InFlight, stats.Waiting}, "seed %d", seed)
			require.Empty(t, f.offer(pool, 200, 0), "seed %d", seed)
			require.NoError(t, pool.Shutdown(t.Context()))
		})
	}
}

// routeAtRandom may give a request a key and some of the addresses, and checks that it keeps to those.
func (f *fleet) routeAtRandom(dice *rand.Rand, pool *nnrp.Pool, request *nnrp.Request) {
	request.Key = []string{"", "", "a", "b"}[dice.IntN(4)]
	if dice.IntN(2) == 0 {
		return
	}
	addresses := []string{f.addresses[dice.IntN(len(f.addresses))], f.addresses[dice.IntN(len(f.addresses))]}
	request.Addresses = addresses
	request.Started = func(session *nnrp.Session, _ uint64) {
		if address := pool.AddressOf(session); address != "" {
			assert.Contains(f.t, addresses, address)
		}
	}
}

// spoil makes one random change to the fleet.
func (f *fleet) spoil(dice *rand.Rand, pool *nnrp.Pool, works nnrp.HandlerFunc, running *sync.WaitGroup) {
	w := f.workers[dice.IntN(len(f.workers))]
	switch dice.IntN(10) {
	case 0:
		w.does(sheds)
	case 1:
		w.does(breaks)
	case 2:
		w.does(pausesFor(200 * time.Millisecond))
	case 3:
		f.Cut(w.address)
	case 4:
		f.BlackHole(w.address)
	case 5:
		old := w.server
		f.start(w)
		running.Go(func() { _ = old.Shutdown(f.t.Context()) })
	case 6:
		some := slices.DeleteFunc(slices.Concat(f.addresses, f.addresses), func(string) bool { return dice.IntN(3) > 0 })
		require.NoError(f.t, pool.SetAddresses(some))
	default:
		w.does(works)
		f.Restore(w.address)
	}
}
