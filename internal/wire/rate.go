package wire

import (
	"sync/atomic"
	"time"
)

// rateSpan is the time over which a link's rate is measured. It is long enough that a slow link
// does not look fast because the system's buffer took a burst.
const rateSpan = 8 * time.Millisecond

// rateMeter measures how fast a link takes bytes. The goroutine that writes calls add, and any may ask.
type rateMeter struct {
	bytes    int64 // since the span began
	began    atomic.Int64
	perMilli atomic.Int64 // in the span before
}

func (m *rateMeter) add(n int) {
	now := Now()
	m.bytes += int64(n)
	if span := now - time.Duration(m.began.Load()); span >= rateSpan {
		if span >= 2*rateSpan { // the link was idle or stalled, and may have changed
			m.bytes = 0
		}
		m.perMilli.Store(m.bytes / span.Milliseconds())
		m.began.Store(int64(now))
		m.bytes = 0
	}
}

// takesInAMilli tells whether the link has just been taking at least n bytes each millisecond.
func (m *rateMeter) takesInAMilli(n int64) bool {
	return n <= m.perMilli.Load() && Now()-time.Duration(m.began.Load()) < 2*rateSpan
}
