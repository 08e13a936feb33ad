package driver

import (
	"sync/atomic"
	"time"
)

// Clock converts a client's deadlines to its server's clock, which the wire needs them in.
// The link's reader corrects it, and sessions read it without a lock. A nil Clock corrects nothing.
type Clock struct{ offset atomic.Int64 }

// Observe takes a probe's ack, which says that the server's clock read serverMicros at some moment
// between sent and now.
func (c *Clock) Observe(sent time.Time, serverMicros uint64) {
	const roundOff, lastMicros = time.Millisecond, 1 << 53
	if c == nil || serverMicros == 0 || serverMicros > lastMicros {
		return
	}
	// An offset that the ack does not contradict stays, so clocks that agree are left alone. A new one
	// is the highest possible: the client ends its operation on time itself, and the server must not be early.
	most := time.UnixMicro(int64(serverMicros)).Sub(sent.Round(0))
	least := most - time.Since(sent)
	if offset := time.Duration(c.offset.Load()); offset < least-roundOff || offset > most+roundOff {
		c.offset.Store(int64(most))
	}
}

// ServerTime is what the server's clock will read at t.
func (c *Clock) ServerTime(t time.Time) time.Time {
	if c == nil {
		return t
	}
	return t.Add(time.Duration(c.offset.Load()))
}
