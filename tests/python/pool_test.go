//go:build python

package python

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	servers "github.com/nnrpgo/nnrp-go/tests/fuzz"
)

func defaultPool(t *testing.T, address string) *nnrp.Pool {
	pool, err := nnrp.NewPool([]string{address})
	require.NoError(t, err)
	t.Cleanup(func() { pool.Close() })
	return pool
}

// keepBusy has 48 callers call few_sessions.py for as long as more says, and fails if a call is not served.
func keepBusy(t *testing.T, pool *nnrp.Pool, more func(calls int) bool) {
	var callers sync.WaitGroup
	var slowest atomic.Int64
	for range 48 {
		callers.Go(func() {
			for calls := 0; more(calls) && !t.Failed(); calls++ {
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				start := time.Now()
				result, err := nnrp.Call(ctx, pool, nnrp.RawRequest([]byte("0.05")))
				cancel()
				slowest.Store(max(slowest.Load(), int64(time.Since(start))))
				assert.Equal(t, "done <nil>", fmt.Sprintf("%s %v", result.Body(), err))
			}
		})
	}
	callers.Wait()
	t.Logf("the slowest call took about %v", time.Duration(slowest.Load()))
}

func fourEach(calls int) bool { return calls < 4 }

func TestPoolsShareAWorkerThatServesEightSessions(t *testing.T) {
	address := "tcp://" + servers.Start(t, Command(t, "testdata/few_sessions.py"))
	first := defaultPool(t, address)
	keepBusy(t, first, fourEach)
	assert.LessOrEqual(t, first.Stats().Sessions, 8)

	// As when a gateway's successor starts: first beside an idle pool, and then beside a busy one.
	second := defaultPool(t, address)
	keepBusy(t, second, fourEach)
	var served atomic.Bool
	var rival sync.WaitGroup
	rival.Go(func() { keepBusy(t, second, func(int) bool { return !served.Load() }) })
	keepBusy(t, defaultPool(t, address), fourEach)
	served.Store(true)
	rival.Wait()
}
