package nnrp_test

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
)

func TestMaxBackoffBoundsThePauseBetweenDials(t *testing.T) {
	withFleet(t, 1, func(t *testing.T, f *fleet) {
		f.Remove(f.addresses[0])
		pool := f.pool(f.addresses, nnrp.WithPoolLimits(nnrp.PoolLimits{MaxBackoff: 100 * time.Millisecond}))
		require.ErrorIs(t, pool.Ready(t.Context()), nnrp.ErrUnreachable)
		assert.InDelta(t, 150, f.Dials(f.addresses[0]), 50, "in 10 s")
	})
}

func TestProbeTimeoutBoundsTheWaitForASilentRoute(t *testing.T) {
	withFleet(t, 1, func(t *testing.T, f *fleet) {
		f.BlackHole(f.addresses[0])
		start := time.Now()
		_, err := nnrp.Probe(t.Context(), f.addresses[0], nnrp.WithProviders(f.Provider()), nnrp.WithLimits(nnrp.Limits{ProbeTimeout: time.Second}))
		require.Error(t, err)
		assert.Equal(t, time.Second, time.Since(start))
	})
}

func TestAServersMaxInFlightBoundsWhatASessionAsksFor(t *testing.T) {
	session, _ := nnrptest.NewServer(t, worksFor(0), nnrp.WithLimits(nnrp.Limits{MaxInFlight: 7})).Session(nnrp.WithMaxInFlight(100))
	assert.Equal(t, 7, session.Stats().Limit)
}

func TestAServerReportsAFailedHandlerToItsLogger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		session, _ := nnrptest.NewServer(t, nnrp.HandlerFunc(breaks), nnrp.WithLogger(slog.New(slog.NewTextHandler(&log, nil)))).Session()
		_, err := nnrp.Call(t.Context(), session, rawText("x"))
		require.Error(t, err)
		synctest.Wait()
		assert.Contains(t, log.String(), "broken")
	})
}

func TestSlowConsumerTimeoutIsHowLongAFullQueueHoldsUpOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		session, peer := nnrptest.ScriptServer(t, nnrp.WithLimits(nnrp.Limits{QueueBytes: 1 << 10, SlowConsumerTimeout: 7 * time.Second}))
		go func() {
			for _, err := range session.Stream(t.Context(), rawText("unread")) {
				assert.NoError(t, err)
				<-t.Context().Done()
				break
			}
		}()
		unread := peer.Expect(gen.MessageFrameSubmit)
		other := make(chan error, 1)
		go func() {
			_, err := nnrp.Call(t.Context(), session, rawText("other"))
			other <- err
		}()
		second := peer.Expect(gen.MessageFrameSubmit)
		for range 4 {
			peer.Partial(unread, make([]byte, 1<<10))
			synctest.Wait()
		}
		peer.Result(second, nil)
		start := time.Now()
		require.NoError(t, <-other)
		assert.InDelta(t, 7, time.Since(start).Seconds(), 1)
	})
}
