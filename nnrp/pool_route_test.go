package nnrp_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// landing is where a request was last sent, and how it ended.
type landing struct {
	address string
	session *nnrp.Session
	err     error
}

func sendRouted(ctx context.Context, pool *nnrp.Pool, key string, addresses ...string) (l landing) {
	request := rawText("x")
	request.Key, request.Addresses = key, addresses
	request.Started = func(s *nnrp.Session, _ uint64) { l.address, l.session = pool.AddressOf(s), s }
	_, l.err = nnrp.Call(ctx, pool, request)
	return l
}

// homes sends each of count keys once, one after another, and returns where they went.
func homes(t *testing.T, pool *nnrp.Pool, count int) []string {
	addresses := make([]string, count)
	for i := range addresses {
		l := sendRouted(t.Context(), pool, fmt.Sprint("key ", i))
		require.NoError(t, l.err)
		addresses[i] = l.address
	}
	return addresses
}

func TestPoolsAgreeOnKeysAndMoveOnlyThoseThatTheyMust(t *testing.T) {
	withFleet(t, 4, func(t *testing.T, f *fleet) {
		pool := f.pool(f.addresses[:3])
		before := homes(t, pool, 300)
		each, _ := f.served()
		assert.Equal(t, []int{100, 105, 95, 0}, each, "other processes and releases count on this very hash")
		assert.Equal(t, before, homes(t, f.pool([]string{f.addresses[2], f.addresses[0], f.addresses[1]}), 300))

		require.NoError(t, pool.SetAddresses(f.addresses))
		moved, grown := 0, homes(t, pool, 300)
		for i, address := range grown {
			if address != before[i] {
				require.Equal(t, f.addresses[3], address)
				moved++
			}
		}
		assert.InDelta(t, 75, moved, 20)

		require.NoError(t, pool.SetAddresses(f.addresses[1:]))
		for i, address := range homes(t, pool, 300) {
			if grown[i] != f.addresses[0] {
				require.Equal(t, grown[i], address)
			}
		}
	})
}

func TestPoolSendsAKeyThatIsAnAddressThere(t *testing.T) {
	withFleet(t, 4, func(t *testing.T, f *fleet) {
		pool := f.pool(f.addresses)
		for _, address := range f.addresses {
			assert.Equal(t, address, sendRouted(t.Context(), pool, address).address)
		}
	})
}

func TestPoolSpreadsAHotKeyWithinTheBound(t *testing.T) {
	withFleet(t, 4, func(t *testing.T, f *fleet) {
		pool := f.pool(f.addresses)
		var calls sync.WaitGroup
		for range 80 {
			calls.Go(func() { assert.NoError(t, sendRouted(t.Context(), pool, "hot").err) })
		}
		calls.Wait()
		each, _ := f.served()
		assert.Equal(t, 25, slices.Max(each))
	})
}

func TestPoolKeepsAKeyOnItsSession(t *testing.T) {
	withFleet(t, 1, func(t *testing.T, f *fleet) {
		pool := f.pool(f.addresses)
		var callers sync.WaitGroup
		for i := range 30 {
			callers.Go(func() {
				sessions := map[*nnrp.Session]bool{}
				for turn := range 20 {
					l := sendRouted(t.Context(), pool, fmt.Sprint(i))
					if turn > 0 {
						sessions[l.session] = true
					}
					time.Sleep(time.Duration(i) * time.Microsecond)
				}
				assert.Len(t, sessions, 1)
			})
		}
		callers.Wait()
		assert.Equal(t, 8, pool.Stats().Sessions)
	})
}

func TestPoolMovesAKeyOffAFailingAddressAndBack(t *testing.T) {
	faults := map[string]func(*worker){
		"sheds": func(w *worker) { w.does(sheds) },
		"down":  func(w *worker) { w.server.Close() },
	}
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			withFleet(t, 3, func(t *testing.T, f *fleet) {
				pool := f.pool(f.addresses)
				before := homes(t, pool, 60)
				fault(f.workers[0])
				time.Sleep(10 * time.Millisecond) // an idle client reads its link only after a moment
				for i, address := range homes(t, pool, 60) {
					assert.NotEqual(t, f.addresses[0], address)
					if before[i] != f.addresses[0] {
						assert.Equal(t, before[i], address)
					}
				}
				f.workers[0].server.Close()
				f.workers[0].does(worksFor(50 * time.Millisecond))
				f.start(f.workers[0])
				homes(t, pool, 400)
				assert.Equal(t, before, homes(t, pool, 60))
			})
		})
	}
}

func TestPoolKeepsToARequestsAddresses(t *testing.T) {
	withFleet(t, 3, func(t *testing.T, f *fleet) {
		pool := f.pool(f.addresses)
		f.workers[0].does(sheds)
		for i := range 40 {
			key := []string{"", fmt.Sprint(i)}[i%2]
			require.NoError(t, sendRouted(t.Context(), pool, key, f.addresses[:2]...).err)
		}
		require.True(t, pool.Stats().Endpoints[0].Ejected)
		drop := new(nnrp.DropError)
		require.ErrorAs(t, sendRouted(t.Context(), pool, "", f.addresses[0]).err, &drop, "an ejected server is better than none")
		assert.Zero(t, f.workers[2].calls.Load())
	})
}

func TestPoolCallThatWaitsForItsAddressesHoldsUpNoOther(t *testing.T) {
	withFleet(t, 3, func(t *testing.T, f *fleet) {
		pool := f.pool(f.addresses, maxSessions(2))
		f.workers[0].does(worksFor(time.Hour))
		f.workers[2].server.Close()
		require.NoError(t, sendRouted(t.Context(), pool, "", f.addresses[1]).err)
		for range 20 {
			go sendRouted(t.Context(), pool, "", f.addresses[0])
		}
		unreachable := make(chan error)
		go func() { unreachable <- sendRouted(t.Context(), pool, "", f.addresses[2]).err }()
		synctest.Wait()
		require.Equal(t, 17, pool.Stats().Waiting)

		start := time.Now()
		require.NoError(t, sendRouted(t.Context(), pool, "").err)
		require.NoError(t, sendRouted(t.Context(), pool, f.addresses[0]).err)
		require.NoError(t, sendRouted(t.Context(), pool, "", f.addresses[1]).err)
		assert.Equal(t, 150*time.Millisecond, time.Since(start))

		err := <-unreachable
		require.ErrorIs(t, err, nnrp.ErrUnreachable)
		require.ErrorContains(t, err, "10.0.0.3")
		assert.NotContains(t, err.Error(), "10.0.0.1")
		assert.Equal(t, 10*time.Second, time.Since(start))
	})
}

func TestPoolWithFewerSessionsThanAddressesReachesEach(t *testing.T) {
	withFleet(t, 4, func(t *testing.T, f *fleet) {
		pool := f.pool(f.addresses, maxSessions(1))
		start := time.Now()
		var calls sync.WaitGroup
		for _, address := range slices.Repeat(f.addresses, 3) {
			calls.Go(func() { assert.Equal(t, address, sendRouted(t.Context(), pool, "", address).address) })
		}
		calls.Wait()
		assert.Less(t, time.Since(start), time.Second)
	})
}

func TestPoolRefusesARequestForAddressesThatItLacks(t *testing.T) {
	withFleet(t, 2, func(t *testing.T, f *fleet) {
		pool := f.pool(f.addresses[:1])
		start := time.Now()
		err := sendRouted(t.Context(), pool, "", f.addresses[1]+"?token=secret").err
		require.ErrorIs(t, err, nnrp.ErrUnreachable)
		require.ErrorIs(t, err, nnrp.ErrNotSent)
		require.ErrorContains(t, err, `the pool has none of the request's addresses, ["nnrp://10.0.0.2:4433"]`)
		require.ErrorContains(t, sendRouted(t.Context(), pool, "", []string{}...).err, "Request.Addresses is empty")

		f.workers[0].server.Close()
		time.AfterFunc(time.Second, func() { assert.NoError(t, pool.SetAddresses(f.addresses[1:])) })
		require.ErrorContains(t, sendRouted(t.Context(), pool, "", f.addresses[0]).err, "none of the request's addresses")
		assert.Equal(t, time.Second, time.Since(start))
	})
}

func TestPoolBlamesNoServerForACallersMistake(t *testing.T) {
	for _, reason := range []gen.DropReason{gen.DropCapabilityMismatch, gen.DropBudgetExceeded, gen.DropObjectInvalidated, gen.DropShape} {
		withFleet(t, 2, func(t *testing.T, f *fleet) {
			pool := f.pool(f.addresses)
			homes(t, pool, 10)
			f.workers[0].does(func(context.Context, *nnrp.Operation) error { return &nnrp.DropError{Reason: reason} })
			for range 20 {
				require.Error(t, sendRouted(t.Context(), pool, f.addresses[0]).err)
			}
			assert.False(t, pool.Stats().Endpoints[0].Ejected, reason)
		})
	}
}

func TestPoolLeavesALinkThatACallerFoundStalled(t *testing.T) {
	withFleet(t, 1, func(t *testing.T, f *fleet) {
		pool := f.pool(f.addresses)
		leaveWith := func(cause error) *nnrp.Session {
			ctx, cancel := context.WithCancelCause(t.Context())
			time.AfterFunc(time.Millisecond, func() { cancel(cause) })
			return sendRouted(ctx, pool, "key").session
		}
		first := leaveWith(fmt.Errorf("a sibling: %w", nnrp.ErrStalled))
		connected := pool.Stats().Endpoints[0].Connected
		other := poolSubmit(t.Context(), pool, "goes on")
		assert.Same(t, first, leaveWith(nnrp.ErrStalled))
		require.NoError(t, sendRouted(t.Context(), pool, "key").err)
		assert.True(t, pool.Stats().Endpoints[0].Connected.After(connected))
		require.NoError(t, <-other)
	})
}

func TestPoolDialsAnEjectedAddressThatACallNeeds(t *testing.T) {
	withFleet(t, 2, func(t *testing.T, f *fleet) {
		pool, only := f.pool(f.addresses), f.workers[0]
		only.does(breaks)
		f.offer(pool, 20, 100*time.Millisecond)
		require.True(t, pool.Stats().Endpoints[0].Ejected)
		only.server.Close()
		only.does(worksFor(time.Millisecond))
		time.Sleep(10 * time.Millisecond)
		start := time.Now()
		time.AfterFunc(time.Second, func() { f.start(only) })
		require.NoError(t, sendRouted(t.Context(), pool, "", only.address).err)
		assert.Less(t, time.Since(start), 3*time.Second)
	})
}
