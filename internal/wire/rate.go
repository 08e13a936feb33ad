package wire

import "time"

// rateSpan is the time over which a link's rate is measured. It is long enough that a slow link
// does not look fast because the system's buffer took a burst.
const rateSpan = 8 * time.Millisecond

// rateMeter measures how fast a link takes bytes. It has no lock of its own.
type rateMeter struct {
	began    time.Duration
	bytes    int64 // since then
	perMilli int64 // in the span before
}

func (m *rateMeter) add(n int) {
	now := Now()
	m.bytes += int64(n)
	span := now - m.began
	if span < rateSpan {
		return
	}
	m.perMilli = m.bytes / span.Milliseconds()
	if span >= 2*rateSpan { // the link was idle or stalled, and may have changed
		m.perMilli = 0
	}
	m.began, m.bytes = now, 0
}

// takesInAMilli tells whether the link has just been taking at least n bytes each millisecond.
func (m *rateMeter) takesInAMilli(n int) bool {
	return int64(n) <= m.perMilli && Now()-m.began < 2*rateSpan
}
