package nnrp_test

import (
	"cmp"
	"context"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// startPool returns a pool that closes with the test, and must leave no goroutine.
func startPool(t testing.TB, addresses []string, limits nnrp.PoolLimits, options ...nnrp.ClientOption) *nnrp.Pool {
	t.Helper()
	pool, err := nnrp.NewPool(addresses, nnrp.WithPoolLimits(limits), nnrp.WithClientOptions(options...))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, pool.Close()) })
	return pool
}

// leavesNoGoroutine comes first in a test, so that it checks after every other clean-up.
func leavesNoGoroutine(t *testing.T) {
	before := goleak.IgnoreCurrent()
	t.Cleanup(func() { goleak.VerifyNone(t, before) })
}

var oneSlotEach = nnrp.WithSessionDefaults(nnrp.WithMaxInFlight(1))

// turnstile is a handler that shows each operation to the test, and echoes it once let through.
type turnstile chan *heldOperation

type heldOperation struct {
	*nnrp.Operation
	let chan struct{}
}

func (g turnstile) ServeNNRP(ctx context.Context, op *nnrp.Operation) error {
	if strings.HasPrefix(string(op.Body()), "hold") {
		held := &heldOperation{op, make(chan struct{})}
		g <- held
		select {
		case <-held.let:
		case <-ctx.Done():
		}
	}
	return op.Reply(ctx, op.Body())
}

func startTurnstile(t *testing.T, options ...nnrp.ServerOption) (turnstile, *nnrp.Server, string) {
	gate := make(turnstile, 1000)
	server, address := loopbackServer(t, anyLoopbackPort, gate, options...)
	return gate, server, address
}

func (h *heldOperation) setPause(t *testing.T, level gen.PressureLevel) {
	require.NoError(t, h.Session().SendBackpressure(t.Context(), gen.PressureMetadata{PressureLevel: level}))
}

// poolSubmit submits in the background, and yields the call's error or else the result's.
func poolSubmit(ctx context.Context, pool *nnrp.Pool, text string) <-chan error {
	done := make(chan error, 1)
	go func() {
		result, err := pool.Submit(ctx, rawText(text))
		done <- cmp.Or(err, result.Err())
	}()
	return done
}

// unservedAddress is a loopback port that was free a moment ago.
func unservedAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	return "nnrp://" + listener.Addr().String()
}
