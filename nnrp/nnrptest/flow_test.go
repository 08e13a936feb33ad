package nnrptest_test

import (
	"io"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
)

// send writes size bytes to the server's end in the background, and then closes the client's.
func send(link *nnrptest.Link, size int) {
	go func() {
		_, _ = link.Client.Write(make([]byte, size))
		link.Client.Close()
	}()
}

func TestRate(t *testing.T) {
	for _, rate := range []int{10, 8000, 250_000, 10_000_000} {
		synctest.Test(t, func(t *testing.T) {
			link := nnrptest.NewLink()
			link.ToServer.Rate(rate)
			time.Sleep(time.Hour) // an idle link saves nothing up
			start := time.Now()
			send(link, 2*rate)
			_, err := io.CopyN(io.Discard, link.Server, int64(rate))
			require.NoError(t, err)
			assert.InDelta(t, 1, time.Since(start).Seconds(), 0.2, "half, to a segment, at %d", rate)
			rest, err := io.Copy(io.Discard, link.Server)
			require.NoError(t, err)
			assert.EqualValues(t, rate, rest)
			assert.InDelta(t, 2, time.Since(start).Seconds(), 0.001, "all, at %d", rate)
		})
	}
}

func TestRateCombinesWithOtherFaults(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link := nnrptest.NewLink()
		link.ToServer.Rate(10_000)
		link.ToServer.Delay(time.Second)
		link.ToServer.StallAfter(10_000)
		time.AfterFunc(10*time.Second, link.ToServer.Resume)
		time.AfterFunc(12*time.Second, func() { link.ToServer.Rate(0) })
		start := time.Now()
		send(link, 100_000)
		for _, step := range []struct{ bytes, by int64 }{{10_000, 2}, {10_000, 11}, {80_000, 12}} {
			_, err := io.CopyN(io.Discard, link.Server, step.bytes)
			require.NoError(t, err)
			assert.InDelta(t, step.by, time.Since(start).Seconds(), 0.15)
		}
	})
}

func TestBufferAndBacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link := nnrptest.NewLink()
		link.ToServer.Buffer(3 << 20)
		link.ToServer.Delay(time.Second)
		require.NoError(t, link.Client.SetDeadline(time.Now().Add(3*time.Second)))
		n, err := link.Client.Write(make([]byte, 4<<20))
		require.ErrorIs(t, err, os.ErrDeadlineExceeded)
		assert.Equal(t, 3<<20, n)
		size, unread := link.ToServer.Backlog()
		assert.Equal(t, n, size)
		assert.Equal(t, 2*time.Second, unread)
	})
}

func TestAStallHidesThatThePeerHasGone(t *testing.T) {
	link := nnrptest.NewLink()
	link.ToServer.StallAfter(0)
	link.Client.Close()
	_, err := link.Server.Write([]byte("anyone?"))
	require.NoError(t, err)
	link.ToServer.Resume()
	_, err = link.Server.Write([]byte("anyone?"))
	assert.ErrorIs(t, err, syscall.EPIPE)
}

func TestAHalfWrittenPacketArrivesAtClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link := nnrptest.NewLink()
		link.ToClient.DelayTerminals(time.Second)
		drop, err := nnrp.NewPacket(gen.Header{Type: gen.MessageResultDrop, SessionID: 1, FrameID: 1}, nil)
		require.NoError(t, err)
		data, err := drop.AppendBinary(nil)
		require.NoError(t, err)
		_, err = link.Server.Write(append(data, data[:10]...))
		require.NoError(t, err)
		link.Server.Close()

		reader := nnrp.NewPacketReader(link.Client)
		late, err := reader.Read()
		require.NoError(t, err)
		assert.Equal(t, drop.Header, late.Header)
		_, err = reader.Read()
		assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
	})
}
