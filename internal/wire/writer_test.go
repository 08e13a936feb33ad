package wire_test

import (
	"bytes"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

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

// inverting embeds a socket, as a carrier that encrypts might, and changes every byte both ways.
type inverting struct{ *net.TCPConn }

func invert(b []byte) []byte {
	for i := range b {
		b[i] = ^b[i]
	}
	return b
}

func (c inverting) Write(b []byte) (int, error) { return c.TCPConn.Write(invert(bytes.Clone(b))) }

func (c inverting) Read(b []byte) (int, error) {
	n, err := c.TCPConn.Read(b)
	invert(b[:n])
	return n, err
}

func TestPacketsOfManySendersArriveWholeAndInOrder(t *testing.T) {
	t.Run("on a bare socket", func(t *testing.T) {
		near, far := socketPair(t)
		require.NoError(t, near.(*net.TCPConn).SetWriteBuffer(96<<10)) // so that direct writes come out short
		require.True(t, wire.Interruptible(near))
		exchangeMany(t, near, far)
	})
	t.Run("through a type that embeds one", func(t *testing.T) {
		near, far := socketPair(t)
		require.False(t, wire.Interruptible(inverting{near.(*net.TCPConn)}))
		exchangeMany(t, inverting{near.(*net.TCPConn)}, inverting{far.(*net.TCPConn)})
	})
}

func exchangeMany(t *testing.T, near, far net.Conn) {
	const senders, each = 6, 60
	sizes := []int{0, 100, 20_000, 32<<10 + 1, 5, 300_000}
	closed := make(chan struct{})
	close(closed)
	writer := wire.NewWriter(near, wire.WriterConfig{Failed: func(err error) { t.Error(err) }})
	var sending sync.WaitGroup
	for sender := range senders {
		sending.Go(func() {
			for i := range each {
				p := packet(uint32(i), 8, sizes[(i+sender)%len(sizes)])
				p.Header.SessionID = uint32(sender)
				room, err := writer.Enter(t.Context(), nil, len(p.Body))
				assert.NoError(t, err)
				loan, err := queue(t, writer, p)
				assert.NoError(t, err)
				room.Leave(true)
				writer.Flush(i%3 != 0)
				if i%5 == 0 { // a sender that gives up may reuse its memory just as well
					_ = loan.Wait(t.Context(), closed)
				} else {
					assert.NoError(t, loan.Wait(t.Context(), nil))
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

func queue(t *testing.T, writer *wire.Writer, packets ...wire.Packet) (*wire.Loan, error) {
	var outgoing []wire.Outgoing
	for _, p := range packets {
		head, err := p.AppendHead(nil)
		assert.NoError(t, err)
		outgoing = append(outgoing, wire.Outgoing{Head: head, Body: slices.Collect(slices.Chunk(p.Body, 199))})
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
		assert.NoError(t, writer.Drained().Wait(t.Context(), nil))
		near.Close()
	}()
	got, err := io.ReadAll(far)
	require.NoError(t, err)
	assert.Equal(t, encoded(t, packet(1, 8, 8)), got)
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
	assert.ErrorIs(t, writer.Drained().Wait(t.Context(), nil), errHiccup)
	assert.Equal(t, 10, conn.Len())
}

func TestAnUnheldBatonIsReclaimedAndThenCostsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, _ := net.Pipe()
		var reads atomic.Int32
		baton := wire.NewBaton(near, func() { reads.Add(1) })
		require.False(t, baton.Visit())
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

func TestAVisitorThatKeepsTheBatonIsInterrupted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, _ := net.Pipe()
		resumed := make(chan struct{})
		baton := wire.NewBaton(near, func() { close(resumed) })
		baton.Release()
		require.True(t, baton.Visit())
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
		for range 200 {
			near, _ := net.Pipe()
			defer near.Close()
			writer := wire.NewWriter(near, wire.WriterConfig{Failed: func(error) {}, Backlog: &backlog})
			size := 0
			for p := packet(1, 0, 1000); ; size += p.Size() {
				room, entered := writer.TryEnter(len(p.Body))
				if !entered {
					break
				}
				_, err := queue(t, writer, p)
				require.NoError(t, err)
				room.Leave(true)
			}
			writer.Flush(true)
			synctest.Wait()
			queued = append(queued, size>>10)
		}
		assert.Equal(t, []int{127, 7}, []int{queued[0], queued[199]}, "whole KiB, within windows of 128 and 8")
	})
}
