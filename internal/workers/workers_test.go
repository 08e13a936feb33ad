package workers

import (
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

type taskFunc func()

func (f taskFunc) Run() { f() }

// startBlocked starts n tasks, which run until release is called.
func startBlocked(t *testing.T, p *Pool, n int) (release func()) {
	started, released := make(chan struct{}, n), make(chan struct{})
	for range n {
		p.Go(taskFunc(func() { started <- struct{}{}; <-released }))
	}
	synctest.Wait()
	require.Len(t, started, n)
	return func() { close(released); synctest.Wait() }
}

func TestGoroutinesAreUsedAgainAndThenEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const slack = 10 // the runtime's own come and go
		var p Pool
		before := runtime.NumGoroutine()
		for _, n := range []int{100, 100, 200} {
			startBlocked(t, &p, n)()
			require.InDelta(t, before+n, runtime.NumGoroutine(), slack)
		}
		time.Sleep(lifetime)
		synctest.Wait()
		require.InDelta(t, before, runtime.NumGoroutine(), slack)
	})
}

// The bubble fails if a goroutine is left in it.
func TestRetireLeavesNoGoroutine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p Pool
		p.Go(taskFunc(runtime.Goexit))
		release := startBlocked(t, &p, 3)
		startBlocked(t, &p, 3)()
		p.Retire()
		release()
	})
}
