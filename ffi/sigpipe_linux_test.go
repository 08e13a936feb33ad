package ffi

import (
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

func TestAServerThatDiesDuringAWriteDoesNotEndTheProcess(t *testing.T) {
	for _, carrier := range []rustpeer.Carrier{rustpeer.TLS, rustpeer.WSS} {
		for range 5 {
			r := rigOn(t, rustpeer.StartServer(t, carrier))
			r.lib.beforeSubmit = sync.OnceFunc(func() { time.AfterFunc(2*time.Millisecond, r.server.Kill) })
			var err error
			for err == nil {
				_, err = r.Submit(bounded(t), nnrp.RawRequest(make([]byte, 12<<20)))
			}
			assert.ErrorIs(t, err, nnrp.ErrLinkLost)
		}
	}
}

func TestOnlyRustsThreadsBlockSIGPIPE(t *testing.T) {
	requireEcho(t, newRig(t, rustpeer.TLS).Session)
	files, err := filepath.Glob("/proc/self/task/*/status")
	require.NoError(t, err)
	workers := 0
	for _, file := range files {
		status, err := os.ReadFile(file)
		if err != nil {
			continue // the thread has ended
		}
		mask, err := strconv.ParseUint(string(regexp.MustCompile(`SigBlk:\s*(\w+)`).FindSubmatch(status)[1]), 16, 64)
		require.NoError(t, err)
		const pipe, interrupt = 1 << (syscall.SIGPIPE - 1), 1 << (syscall.SIGINT - 1)
		if strings.Contains(string(status), "nnrp-ffi") {
			workers++
			assert.NotZero(t, mask&pipe)
		} else if mask&interrupt == 0 { // Go blocks every signal while it handles one
			assert.Zero(t, mask&pipe)
		}
	}
	assert.GreaterOrEqual(t, workers, 2)
	assert.False(t, signal.Ignored(syscall.SIGPIPE))
}
