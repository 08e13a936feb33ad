package nnrp_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/tests/script"
)

func TestPoolSpreadsLoad(t *testing.T) {
	leavesNoGoroutine(t)
	first, _, a := startTurnstile(t)
	second, _, b := startTurnstile(t)
	pool := startPool(t, []string{a, b}, nnrp.PoolLimits{})
	ctx := loopbackContext(t)
	require.NoError(t, <-poolSubmit(ctx, pool, "connect"))
	comesTrue(t, func() bool { return pool.Stats().Sessions == 2 })

	for range 6 {
		poolSubmit(ctx, pool, "hold")
	}
	comesTrue(t, func() bool { return len(first)+len(second) == 6 })
	assert.Len(t, first, 3)
	assert.Equal(t, 2, pool.Stats().Sessions, "no more than the load needs")
}

func TestPoolServesWaitersInOrderFromAnySession(t *testing.T) {
	leavesNoGoroutine(t)
	gate, _, address := startTurnstile(t)
	pool := startPool(t, []string{address}, nnrp.PoolLimits{MaxSessions: 2, MaxWaiting: 5}, oneSlotEach)
	ctx := loopbackContext(t)
	poolSubmit(ctx, pool, "hold for ever")
	arrival(t, gate)
	poolSubmit(ctx, pool, "hold")
	running := arrival(t, gate)

	impatient, giveUp := context.WithCancel(ctx)
	var calls []<-chan error
	for i, ctx := range []context.Context{ctx, ctx, impatient, ctx, ctx} {
		calls = append(calls, poolSubmit(ctx, pool, fmt.Sprint("hold ", i)))
		comesTrue(t, func() bool { return pool.Stats().Waiting == i+1 })
	}
	err := <-poolSubmit(ctx, pool, "one too many")
	require.ErrorIs(t, err, nnrp.ErrLimit)
	require.ErrorIs(t, err, nnrp.ErrNotSent)
	giveUp()
	err = arrival(t, calls[2])
	require.ErrorIs(t, err, context.Canceled)
	require.ErrorIs(t, err, nnrp.ErrNotSent)

	for _, i := range []int{0, 1, 3, 4} {
		close(running.let)
		running = arrival(t, gate)
		assert.Equal(t, fmt.Sprint("hold ", i), string(running.Body()))
	}
	assert.Equal(t, 2, pool.Stats().Sessions)
}

func TestPoolFreesTheSlotOfAnUnreadStream(t *testing.T) {
	leavesNoGoroutine(t)
	_, address := loopbackServer(t, anyLoopbackPort, script.Handler)
	pool := startPool(t, []string{address}, nnrp.PoolLimits{MaxSessions: 1}, oneSlotEach)
	ctx := loopbackContext(t)
	events := 0
	for _, err := range pool.Stream(ctx, rawText("stream 3 1")) {
		require.NoError(t, err)
		require.NoError(t, <-poolSubmit(ctx, pool, "from inside the loop"))
		events++
	}
	assert.Equal(t, 4, events)

	for _, err := range pool.Stream(ctx, rawText("hold")) {
		require.NoError(t, err)
		break
	}
	assert.Zero(t, pool.Stats().InFlight)
}

func TestPoolWakesAWaiterWhenAPauseEnds(t *testing.T) {
	leavesNoGoroutine(t)
	gate, _, address := startTurnstile(t)
	pool := startPool(t, []string{address}, nnrp.PoolLimits{MaxSessions: 1, UnreachableTimeout: time.Minute})
	ctx := loopbackContext(t)
	poolSubmit(ctx, pool, "hold")
	running := arrival(t, gate)
	running.setPause(t, gen.PressurePaused)
	comesTrue(t, func() bool { return pool.Stats().Endpoints[0].Paused == 1 })
	waiter := poolSubmit(ctx, pool, "next")
	comesTrue(t, func() bool { return pool.Stats().Waiting == 1 })
	running.setPause(t, gen.PressureSoft)
	require.NoError(t, arrival(t, waiter))
}

func TestPoolCloseEndsEveryCall(t *testing.T) {
	leavesNoGoroutine(t)
	gate, _, address := startTurnstile(t)
	pool := startPool(t, []string{address}, nnrp.PoolLimits{MaxSessions: 1}, oneSlotEach)
	ctx := loopbackContext(t)
	running := poolSubmit(ctx, pool, "hold")
	arrival(t, gate)
	waiting := poolSubmit(ctx, pool, "waits")
	comesTrue(t, func() bool { return pool.Stats().Waiting == 1 })
	require.NoError(t, pool.Close())

	err := arrival(t, running)
	require.ErrorIs(t, err, nnrp.ErrClosed)
	require.NotErrorIs(t, err, nnrp.ErrNotSent)
	for _, call := range []<-chan error{waiting, poolSubmit(ctx, pool, "late")} {
		err = arrival(t, call)
		require.ErrorIs(t, err, nnrp.ErrClosed)
		require.ErrorIs(t, err, nnrp.ErrNotSent)
	}
	assert.Zero(t, pool.Stats().Sessions)
}

func TestNewPoolChecksItsArguments(t *testing.T) {
	good := []string{"nnrp://127.0.0.1:4433"}
	_, err := nnrp.NewPool(good, nnrp.WithRetryBudget(10))
	require.ErrorContains(t, err, "WithRetryBudget(10)")
	_, err = nnrp.NewPool(append(good, "http://127.0.0.1"))
	require.ErrorContains(t, err, "http")
	_, err = nnrp.NewPool(good, nnrp.WithPoolLimits(nnrp.PoolLimits{MaxSessions: -1}))
	require.ErrorContains(t, err, "PoolLimits.MaxSessions is -1")
	_, err = nnrp.NewPool(nil, nnrp.WithClientOptions(nnrp.WithSessionDefaults(nnrp.WithMaxInFlight(-1))))
	require.ErrorContains(t, err, "WithMaxInFlight(-1)")
}

func TestFailFastSessionRefusesToWait(t *testing.T) {
	gate, _, address := startTurnstile(t)
	session := loopbackSession(t, address, oneSlotEach, nnrp.WithSessionDefaults(nnrp.WithFailFast()))
	ctx := loopbackContext(t)
	_, err := session.SubmitNoWait(ctx, rawText("hold"))
	require.NoError(t, err)
	_, err = session.Submit(ctx, rawText("full"))
	require.ErrorIs(t, err, nnrp.ErrBusy)
	require.ErrorIs(t, err, nnrp.ErrNotSent)

	running := arrival(t, gate)
	running.setPause(t, gen.PressurePaused)
	close(running.let)
	_, err = session.NextResult(ctx)
	require.NoError(t, err)
	_, err = session.Submit(ctx, rawText("paused"))
	require.ErrorIs(t, err, nnrp.ErrBusy)
}

func TestPoolAddsOneAllocationToACall(t *testing.T) {
	_, address := loopbackServer(t, anyLoopbackPort, script.Handler)
	allocations := func(caller nnrp.Caller) float64 {
		request := rawText("x")
		const calls = 2000 // in one run, since AllocsPerRun rounds down
		return testing.AllocsPerRun(1, func() {
			for range calls {
				_, _ = caller.Submit(context.Background(), request)
			}
		}) / calls
	}
	// The race detector makes a sync.Pool forget things, which adds a fraction.
	added := allocations(startPool(t, []string{address}, nnrp.PoolLimits{})) - allocations(loopbackSession(t, address))
	assert.Less(t, added, 1.6)
}
