package quic

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// farRTT is the round trip from which a small congestion window takes seconds to grow.
	farRTT = 10 * time.Millisecond
	// bulkBytes, received within one round trip, show that a large body is arriving.
	bulkBytes = 64 << 10
	// A pause lasts this part of a round trip, up to maxPause.
	pausesPerRTT = 16
	maxPause     = 5 * time.Millisecond
	// maxBurst is how many datagrams a pause may gather. They fit Linux's default socket buffer.
	maxBurst = 64
	// rateSpan is the time over which the rate of datagrams is measured.
	rateSpan = 10 * time.Millisecond
	// nearPriority is how long a read from a near peer keeps the socket from pausing.
	nearPriority = time.Second
)

// coalescer has a UDP socket read in bursts while a large body arrives from far away, so that
// quic-go acknowledges a burst at a time and not every second packet.
//
// That keeps the answer to an upload fast. quic-go measures the round trip with every 20th acknowledgement,
// and leaves slow start for good once eight measurements in one round trip show a queue. The queue is the
// upload's, yet the receiver would then send at a small fraction of the link's rate for many seconds.
//
// Each connection on the socket calls its own bulkMeter from Read, and quic-go's one reading goroutine
// calls wait and count. mu guards the three fields below it, and nothing is taken under it.
type coalescer struct {
	wanted atomic.Bool // spares the other calls their lock and clock

	mu          sync.Mutex
	pause       time.Duration
	wantedUntil time.Time
	barredUntil time.Time

	// These belong to the reading goroutine.
	drained   bool
	arrived   int       // datagrams since spanStart
	spanStart time.Time // zero while no pause is wanted
	peak      int       // the most datagrams of one rateSpan, since a pause was first wanted
}

// wait comes before each read of the socket, and pauses if the last one emptied it.
func (c *coalescer) wait() {
	if !c.drained || !c.wanted.Load() {
		return
	}
	now := time.Now()
	c.mu.Lock()
	pause := c.pause
	over := now.After(c.wantedUntil) || now.Before(c.barredUntil)
	c.wanted.Store(!over)
	c.mu.Unlock()
	switch span := now.Sub(c.spanStart); {
	case over:
		c.spanStart, c.peak = time.Time{}, 0
	case c.spanStart.IsZero():
		c.spanStart, c.arrived = now, 0
	case span >= rateSpan:
		c.peak = max(c.peak, int(time.Duration(c.arrived)*rateSpan/span), 1)
		c.spanStart, c.arrived = now, 0
	}
	if c.peak == 0 {
		return
	}
	// A longer pause would lose datagrams on a fast link. Go cannot sleep for less than a millisecond.
	pause = min(pause, rateSpan*maxBurst/time.Duration(c.peak))
	if pause >= time.Millisecond {
		time.Sleep(pause)
	}
}

// count follows each read of some datagrams.
func (c *coalescer) count(read int, drained bool) {
	c.drained = drained
	c.arrived += read
}

// bulkMeter tells a coalescer what one connection reads. It is used under conn.reading.
type bulkMeter struct {
	socket *coalescer
	rtt    func() (least, smoothed time.Duration)
	bytes  int
	since  time.Time
}

func (m *bulkMeter) add(n int) {
	c := m.socket
	m.bytes += n
	if m.bytes < bulkBytes && !c.wanted.Load() {
		return
	}
	least, rtt := m.rtt()
	now := time.Now()
	bulk := m.bytes >= bulkBytes && now.Sub(m.since) < rtt
	if m.bytes >= bulkBytes {
		m.bytes, m.since = 0, now
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if least < farRTT { // a pause would multiply this peer's round trip
		c.barredUntil = now.Add(nearPriority)
	} else if bulk && now.After(c.barredUntil) {
		c.pause, c.wantedUntil = min(rtt/pausesPerRTT, maxPause), now.Add(2*rtt)
		c.wanted.Store(true)
	}
}
