package wire_test

import (
	"context"
	"net"
	"runtime"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/internal/wire"
)

// watched is one end of a pipe, whose watchdog closes it after a minute's stall.
type watched struct {
	far      net.Conn
	reader   *wire.Reader
	writer   *wire.Writer
	watchdog wire.Watchdog
	stalled  chan error
}

func watch(t *testing.T) *watched {
	near, far := net.Pipe()
	w := &watched{
		far: far, stalled: make(chan error, 1), reader: wire.NewReader(near, wire.ReaderConfig{MaxPacket: maxPacket}),
		writer: wire.NewWriter(near, wire.WriterConfig{Failed: func(error) {}}),
	}
	w.watchdog.Start(w.reader, w.writer, wire.WatchdogConfig{Period: time.Hour, Report: func(wire.Activity) {}, StallTimeout: time.Minute, Stalled: func(err error) {
		w.stalled <- err
		near.Close()
	}})
	t.Cleanup(w.watchdog.Stop)
	return w
}

func TestOnlyAPacketUnderWayCanStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := watch(t)
		time.AfterFunc(time.Hour+time.Second, func() { _, _ = w.far.Write([]byte("N")) })
		start := time.Now()
		_, err := w.reader.Next()
		require.Error(t, err)
		assert.Equal(t, time.Hour+time.Second+time.Minute, time.Since(start))
		assert.ErrorIs(t, <-w.stalled, wire.ErrStalled)
	})
}

func TestAStalledWriteIsTimedFromItsOwnStartAndFailsItsSenders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := watch(t)
		time.Sleep(50 * time.Second)
		start := time.Now()
		first, _ := queue(t, w.writer, packet(1, 0, 200_000))
		w.writer.Flush(true)
		synctest.Wait()
		second, _ := queue(t, w.writer, packet(2, 0, wire.QueueBytes))
		require.True(t, w.writer.Full())

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := w.writer.Enter(ctx, nil, 1)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, time.Second, w.watchdog.Unread())
		require.Error(t, first.Wait(t.Context(), nil))
		require.Error(t, second.Wait(t.Context(), nil))
		assert.Equal(t, time.Minute, time.Since(start))
		assert.ErrorIs(t, <-w.stalled, wire.ErrStalled)
	})
}

func TestABlockedWriteIsNoStallWhileThePeerSends(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := watch(t)
		_, _ = queue(t, w.writer, packet(1, 8, 8))
		w.writer.Flush(true)
		for range 10 {
			time.Sleep(30 * time.Second)
			go w.far.Write(encoded(t, packet(1, 8, 8))) //nolint:errcheck // the read shows it
			_, err := w.reader.Next()
			require.NoError(t, err)
		}
		assert.Empty(t, w.stalled)
		assert.ErrorIs(t, <-w.stalled, wire.ErrStalled)
	})
}

func TestAStoppedWatchdogKeepsNothingInMemory(t *testing.T) {
	near, _ := net.Pipe()
	writer, watchdog := wire.NewWriter(near, wire.WriterConfig{}), new(wire.Watchdog)
	watchdog.Start(wire.NewReader(near, wire.ReaderConfig{}), writer, wire.WatchdogConfig{Period: time.Hour, StallTimeout: time.Hour})
	watchdog.Stop()
	gone := weak.Make(writer)
	assert.Eventually(t, func() bool { runtime.GC(); return gone.Value() == nil }, 10*time.Second, time.Millisecond)
}
