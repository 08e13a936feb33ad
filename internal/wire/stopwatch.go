package wire

import (
	"sync/atomic"
	"time"
)

var processStart = time.Now()

// Now is a monotonic time that is cheaper to take and to store than a time.Time.
func Now() time.Duration { return time.Since(processStart) }

// At is what Now gives at t.
func At(t time.Time) time.Duration { return t.Sub(processStart) }

// stopwatch times the wait that is under way, if there is one. Any goroutine may read it.
type stopwatch struct{ since atomic.Int64 }

func (s *stopwatch) start() { s.since.Store(int64(Now()) + 1) }
func (s *stopwatch) stop()  { s.since.Store(0) }

func (s *stopwatch) elapsed() time.Duration {
	if since := s.since.Load(); since != 0 {
		return Now() - time.Duration(since-1)
	}
	return 0
}
