package wire

import (
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// findings is what a watchdog with a period of 10 s and a stall timeout of 30 s has said.
type findings struct {
	reports chan Activity
	stalls  chan error
}

func startWatch(t *testing.T, d *Watchdog, conn net.Conn) findings {
	f := findings{make(chan Activity, 100), make(chan error, 100)}
	reader, writer := NewReader(conn, ReaderConfig{MaxPacket: 1 << 20}), NewWriter(conn, WriterConfig{Failed: func(error) {}})
	d.Start(reader, writer, WatchdogConfig{
		Period: 10 * time.Second, Report: func(a Activity) { f.reports <- a },
		StallTimeout: 30 * time.Second, Stalled: func(err error) { f.stalls <- err },
	})
	go reader.Next() //nolint:errcheck // it waits until the connection closes
	t.Cleanup(func() {
		d.Stop()
		conn.Close()
	})
	return f
}

func write(t *testing.T, w *Writer, size int) {
	_, err := w.Queue(Outgoing{Head: make([]byte, size)})
	require.NoError(t, err)
	w.Flush(true)
}

func TestAPauseOfTheProcessIsNotHeldAgainstThePeer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		d := new(Watchdog)
		found := startWatch(t, d, near)
		_, err := far.Write([]byte("N")) // a packet is under way
		require.NoError(t, err)
		write(t, d.writer, 100) // and so is a write
		synctest.Wait()

		d.timer.Stop()
		time.Sleep(time.Hour)
		quiet, _ := d.Quiet()
		assert.Zero(t, quiet)
		d.look()
		require.Empty(t, found.stalls)
		assert.Zero(t, (<-found.reports).Silence)

		woke := time.Now()
		assert.ErrorIs(t, <-found.stalls, ErrStalled)
		assert.Equal(t, 30*time.Second, time.Since(woke), "a peer that is dead is still found")
	})
}

func stuckCounter(net.Conn, uint64) progress {
	return progress{known: true, counted: true, delivered: 1}
}

func TestACounterIsTrustedOnlyOnceItHasMoved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		go io.Copy(io.Discard, far) //nolint:errcheck // it ends with the pipe
		d := &Watchdog{ask: stuckCounter}
		found := startWatch(t, d, near)
		write(t, d.writer, 5000)
		assert.InDelta(t, 5000, (<-found.reports).Delivered, 1, "what was written stands in for it")

		d.mu.Lock()
		d.ask = func(net.Conn, uint64) progress {
			return progress{known: true, counted: true, delivered: 5001, queued: true}
		}
		d.mu.Unlock()
		<-found.reports
		write(t, d.writer, 5000)
		assert.Zero(t, (<-found.reports).Delivered)
		_, undelivered := d.Quiet()
		assert.True(t, undelivered)
	})
}

func TestASocketThatTellsNothingIsNotQuietWhileItMayHoldBytes(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	conn, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	d := &Watchdog{ask: stuckCounter}
	startWatch(t, d, conn)
	write(t, d.writer, 40_000)
	require.NoError(t, d.writer.Drained().Wait(t.Context(), nil))
	quiet, _ := d.Quiet()
	assert.Equal(t, -Transit(40_000), quiet)
}
