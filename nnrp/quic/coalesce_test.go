package quic

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestASocketPausesOnlyForALargeBodyFromFarAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var socket coalescer
		peerAt := func(rtt time.Duration) *bulkMeter {
			return &bulkMeter{socket: &socket, rtt: func() (least, smoothed time.Duration) { return rtt, rtt }}
		}
		far, near := peerAt(48*time.Millisecond), peerAt(time.Millisecond)
		pauseAfter := func(read, room int) time.Duration {
			socket.count(read, read < room)
			start := time.Now()
			socket.wait()
			return time.Since(start)
		}
		upload := func(peer *bulkMeter) {
			peer.add(bulkBytes)
			peer.add(bulkBytes)
		}
		for range 100 {
			far.add(bulkBytes / 8)
			time.Sleep(10 * time.Millisecond)
			assert.Zero(t, pauseAfter(1, 8), "a trickle")
		}
		upload(far)
		assert.Zero(t, pauseAfter(1, 8), "its rate is not known yet")
		time.Sleep(rateSpan)
		assert.Equal(t, 3*time.Millisecond, pauseAfter(1, 8))
		assert.Zero(t, pauseAfter(8, 8), "more is waiting")
		time.Sleep(rateSpan - 3*time.Millisecond)
		assert.Equal(t, rateSpan/5, pauseAfter(5*maxBurst-8, 1000), "a fast link fills the socket sooner")
		time.Sleep(100 * time.Millisecond)
		assert.Zero(t, pauseAfter(1, 8), "the body has ended")

		upload(far)
		pauseAfter(1, 8)
		near.add(1)
		time.Sleep(rateSpan)
		upload(far)
		assert.Zero(t, pauseAfter(1, 8), "a near peer comes first")
		time.Sleep(2 * nearPriority)
		upload(near)
		pauseAfter(1, 8)
		time.Sleep(rateSpan)
		assert.Zero(t, pauseAfter(1, 8))
	})
}
