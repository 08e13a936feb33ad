package ffi

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/ffi/internal/abi"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

func TestNothingAccumulates(t *testing.T) {
	server := rustpeer.StartServer(t, rustpeer.IPC)
	lib, rust := audit(t)
	cycle := func() {
		client, err := nnrp.Dial(bounded(t), server.Locator, rust)
		require.NoError(t, err)
		requireEcho(t, openSession(t, client, nnrp.WithResume(true)))
		hold(t, openSession(t, client), "hold")
		require.NoError(t, client.Detach())
	}
	entries := func(folder string) int {
		list, err := os.ReadDir(folder)
		require.NoError(t, err)
		return len(list)
	}
	cycle()
	const cycles = 60
	descriptors, threads, firstID := entries("/dev/fd"), entries("/proc/self/task"), handleIDs.Load()
	for range cycles {
		cycle()
	}
	assert.Eventually(t, func() bool { return entries("/dev/fd") <= descriptors }, patience, time.Millisecond)
	assert.Less(t, entries("/proc/self/task"), threads+cycles/4, "Go keeps a few spare threads, but not one for each connection")
	for id := firstID; id <= handleIDs.Load(); id++ {
		status := lib.SessionID(abi.Handle{Kind: abi.HandleKindSession, ID: id, Generation: 1}, new(uint32))
		require.Equal(t, abi.CodeInvalidHandle, status.StatusCode, "session handle %d", id)
	}
}
