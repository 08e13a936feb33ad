//go:build haproxy

package proxy

import (
	"context"
	"flag"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/websocket"
)

var restarts = flag.Int("restarts", 4, "how many times each test restarts a server")

const (
	callers  = 32
	patience = time.Minute
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestRollingRestart(t *testing.T) {
	forEachCarrier(t, func(t *testing.T, carrier string) {
		failed, _ := restartUnderLoad(t, carrier, func(server *nnrp.Server) error {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			return server.Shutdown(ctx)
		})
		assert.Zero(t, failed, "Shutdown finishes what it accepted, and the pool moves the rest")
	})
}

func TestCrashIsReportedAndNothingRunsTwice(t *testing.T) {
	forEachCarrier(t, func(t *testing.T, carrier string) {
		_, cutOff := restartUnderLoad(t, carrier, (*nnrp.Server).Close)
		assert.Positive(t, cutOff)
	})
}

func forEachCarrier(t *testing.T, test func(*testing.T, string)) {
	for _, carrier := range []string{"tcp", "websocket"} {
		t.Run(carrier, func(t *testing.T) {
			t.Parallel()
			test(t, carrier)
		})
	}
}

func restartUnderLoad(t *testing.T, carrier string, stop func(*nnrp.Server) error) (failed, cutOff int) {
	ledger := newLedger()
	backends := []*backend{startBackend(t, ledger), startBackend(t, ledger)}
	proxy := startProxy(t, backends[0], backends[1])[carrier]
	pool, err := nnrp.NewPool(slices.Repeat([]string{proxy}, 4), nnrp.WithClientOptions(
		nnrp.WithProviders(append(nnrp.DefaultProviders(), websocket.Provider())...),
	))
	require.NoError(t, err)
	defer pool.Close()

	var finished atomic.Bool
	var load sync.WaitGroup
	defer finished.Store(true)
	for range callers {
		load.Go(func() {
			for !finished.Load() {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				ledger.call(ctx, pool)
				cancel()
			}
		})
	}
	backends[0].awaitLoad(t)
	for round := range *restarts {
		stopping, other := backends[round%2], backends[(round+1)%2]
		require.NoError(t, stop(stopping.server))
		other.awaitLoad(t)
		stopping.start(t)
	}
	finished.Store(true)
	load.Wait()
	failed, cutOff = ledger.audit(t)
	t.Logf("%d restarts: %d of %d requests failed, %d of them while running; the pool moved %d",
		*restarts, failed, ledger.next.Load(), cutOff, pool.Stats().Retries)
	return failed, cutOff
}

func TestManualShowsTheConfiguration(t *testing.T) {
	config, err := os.ReadFile(configFile)
	require.NoError(t, err)
	manual, err := os.ReadFile("../../docs/gateway.md")
	require.NoError(t, err)
	require.Contains(t, string(manual), "```haproxy\n"+string(config)+"```\n")
}
