package wire_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/internal/wire"
)

func socketPair(t *testing.T) (near, far net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	near, err = net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	far, err = listener.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { near.Close(); far.Close() })
	return near, far
}

func TestPacketsOfManySendersArriveWholeAndInOrder(t *testing.T) {
	const senders, each = 6, 60
	sizes := []int{0, 100, 20_000, 32<<10 + 1, 5, 300_000}
	near, far := socketPair(t)
	require.NoError(t, near.(*net.TCPConn).SetWriteBuffer(96<<10)) // so that direct writes come out short
	writer := wire.NewWriter(near, wire.WriterConfig{Failed: func(err error) { t.Error(err) }})
	var sending sync.WaitGroup
	for sender := range senders {
		sending.Go(func() {
			for i := range each {
				p := packet(uint32(i), 8, sizes[(i+sender)%len(sizes)])
				p.Header.SessionID = uint32(sender)
				assert.NoError(t, writer.WaitRoom(t.Context(), nil))
				written, err := queue(t, writer, p)
				assert.NoError(t, err)
				writer.Flush(i%3 != 0)
				if written != nil {
					assert.NoError(t, <-written)
				}
				clear(p.Body)
			}
		})
	}
	reader := wire.NewReader(far, wire.ReaderConfig{MaxPacket: maxPacket})
	var next [senders]int
	for left := senders * each; left > 0; {
		packets, err := reader.Next()
		require.NoError(t, err)
		for _, p := range packets {
			sender := int(p.Header.SessionID)
			i := next[sender]
			require.True(t, bytes.Equal(packet(uint32(i), 8, sizes[(i+sender)%len(sizes)]).Body, p.Body), "packet %d of sender %d", i, sender)
			next[sender]++
			left--
		}
	}
	sending.Wait()
}

func queue(t *testing.T, writer *wire.Writer, packets ...wire.Packet) (<-chan error, error) {
	var outgoing []wire.Outgoing
	for _, p := range packets {
		head, err := p.AppendHead(nil)
		assert.NoError(t, err)
		outgoing = append(outgoing, wire.Outgoing{Head: head, Body: p.Body})
	}
	return writer.Queue(outgoing...)
}

func TestAHeadThatIsNotAddedIsNotSent(t *testing.T) {
	near, far := net.Pipe()
	writer := wire.NewWriter(near, wire.WriterConfig{})
	_, err := queue(t, writer, packet(1, 8, 8))
	require.NoError(t, err)
	buffer, err := writer.Lock()
	require.NoError(t, err)
	abandoned := packet(2, 8, 0)
	_, err = abandoned.AppendHead(buffer)
	require.NoError(t, err)
	writer.Unlock()
	go func() {
		assert.NoError(t, <-writer.Drained())
		near.Close()
	}()
	got, err := io.ReadAll(far)
	require.NoError(t, err)
	assert.Equal(t, encoded(t, packet(1, 8, 8)), got)
}

func TestAStalledWriteFailsItsSenders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, _ := net.Pipe()
		writer := wire.NewWriter(near, wire.WriterConfig{StallTimeout: time.Minute, Failed: func(error) { near.Close() }})
		first, _ := queue(t, writer, packet(1, 0, 200_000))
		writer.Flush(true)
		synctest.Wait()
		second, _ := queue(t, writer, packet(2, 0, wire.QueueBytes))
		require.True(t, writer.Full())

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, writer.WaitRoom(ctx, nil), context.DeadlineExceeded)
		assert.Equal(t, time.Second, writer.StalledFor())
		require.ErrorIs(t, <-first, wire.ErrStalled)
		require.ErrorIs(t, <-second, wire.ErrStalled)
		_, err := queue(t, writer, packet(3, 0, 0))
		assert.ErrorIs(t, err, wire.ErrStalled)
	})
}

// hiccup fails its first write halfway, and then works.
type hiccup struct {
	net.Conn
	bytes.Buffer
}

var errHiccup = errors.New("hiccup")

func (h *hiccup) Read([]byte) (int, error) { return 0, io.EOF }

func (h *hiccup) Write(b []byte) (int, error) {
	if h.Len() == 0 {
		h.Buffer.Write(b[:10])
		return 10, errHiccup
	}
	return h.Buffer.Write(b)
}

func TestNothingFollowsATornPacket(t *testing.T) {
	conn := &hiccup{}
	writer := wire.NewWriter(conn, wire.WriterConfig{Failed: func(error) {}})
	_, err := queue(t, writer, packet(1, 0, 100_000), packet(2, 0, 8))
	require.NoError(t, err)
	assert.ErrorIs(t, <-writer.Drained(), errHiccup)
	assert.Equal(t, 10, conn.Len())
}

func TestAnUnheldBatonIsReclaimedAndThenCostsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, _ := net.Pipe()
		var reads atomic.Int32
		baton := wire.NewBaton(near, func() { reads.Add(1) })
		require.False(t, baton.Borrow())
		for range 100 {
			baton.Release()
			time.Sleep(wire.BatonTick / 3)
			if !baton.Take() { // the first tick need not see a move
				reads.Add(-1)
			}
		}
		baton.Release()
		time.Sleep(2*wire.BatonTick + time.Microsecond)
		assert.EqualValues(t, 1, reads.Load())
		assert.False(t, baton.Take())
		time.Sleep(time.Hour)
		assert.EqualValues(t, 1, reads.Load())
	})
}

func TestABorrowerThatKeepsTheBatonIsInterrupted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, _ := net.Pipe()
		resumed := make(chan struct{})
		baton := wire.NewBaton(near, func() { close(resumed) })
		baton.Release()
		require.True(t, baton.Borrow())
		start := time.Now()
		_, err := near.Read(make([]byte, 1))
		require.ErrorContains(t, err, "timeout")
		assert.LessOrEqual(t, time.Since(start), 2*wire.BatonTick)
		baton.Release()
		<-resumed
	})
}

func TestWritersQueueLessWhileManyAreBlocked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var backlog atomic.Int64
		var queued []int
		var lent []bool
		for range 200 {
			near, _ := net.Pipe()
			defer near.Close()
			writer := wire.NewWriter(near, wire.WriterConfig{Failed: func(error) {}, Backlog: &backlog})
			size := 0
			for p := packet(1, 0, 1000); !writer.Full(); size += p.Size() {
				_, err := queue(t, writer, p)
				require.NoError(t, err)
			}
			written, _ := queue(t, writer, packet(2, 0, 2000))
			lent = append(lent, written != nil)
			writer.Flush(true)
			synctest.Wait()
			queued = append(queued, size>>10)
		}
		assert.Equal(t, []int{128, 8}, []int{queued[0], queued[199]})
		assert.Equal(t, []bool{false, true}, []bool{lent[0], lent[199]})
	})
}

func TestCloseLeavesNoTimerThatHoldsTheWriter(t *testing.T) {
	writer := wire.NewWriter(sink{}, wire.WriterConfig{StallTimeout: time.Hour})
	_, err := queue(t, writer, packet(1, 8, 8))
	require.NoError(t, err)
	require.NoError(t, <-writer.Drained())
	wire.Close(sink{}, wire.NewReader(sink{}, wire.ReaderConfig{}), writer)
	gone := weak.Make(writer)
	assert.Eventually(t, func() bool { runtime.GC(); return gone.Value() == nil }, 10*time.Second, time.Millisecond)
}

type sink struct{ net.Conn }

func (sink) Write(b []byte) (int, error) { return len(b), nil }
func (sink) Close() error                { return nil }

func TestAStallIsTimedFromItsOwnStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		writer := wire.NewWriter(near, wire.WriterConfig{StallTimeout: time.Minute, Failed: func(error) { near.Close() }})
		go far.Read(make([]byte, 100)) //nolint:errcheck // it takes the first packet only
		for _, want := range []time.Duration{0, time.Minute} {
			time.Sleep(40 * time.Second)
			start := time.Now()
			_, err := queue(t, writer, packet(1, 8, 8))
			require.NoError(t, err)
			assert.Equal(t, want > 0, errors.Is(<-writer.Drained(), wire.ErrStalled))
			assert.Equal(t, want, time.Since(start))
		}
	})
}
