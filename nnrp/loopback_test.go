package nnrp_test

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
)

// loopbackPatience bounds every wait. Only a hang reaches it.
const loopbackPatience = time.Minute

const anyLoopbackPort = "nnrp://127.0.0.1:0"

func loopbackContext(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), loopbackPatience)
	t.Cleanup(cancel)
	return ctx
}

// loopbackServer serves handler at address until the test ends, and returns the address as bound.
func loopbackServer(t testing.TB, address string, handler nnrp.Handler, options ...nnrp.ServerOption) (*nnrp.Server, string) {
	t.Helper()
	server := nnrp.NewServer(handler, append(options, nnrp.WithLogger(slog.New(slog.DiscardHandler)))...)
	bound, err := server.Listen(address)
	require.NoError(t, err)
	t.Cleanup(func() { server.Close() })
	return server, bound[0]
}

// loopbackSession opens a session on a connection of its own.
func loopbackSession(t testing.TB, address string, options ...nnrp.ClientOption) *nnrp.Session {
	t.Helper()
	client, err := nnrp.Dial(loopbackContext(t), address, options...)
	require.NoError(t, err)
	t.Cleanup(func() { client.Close() })
	session, err := client.OpenSession(loopbackContext(t))
	require.NoError(t, err)
	return session
}

func rawText(text string) nnrp.Request { return nnrp.RawRequest([]byte(text)) }

func comesTrue(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, loopbackPatience, time.Millisecond)
}

func arrival[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(loopbackPatience):
		t.Fatalf("no %T came", value)
	}
	return value
}
