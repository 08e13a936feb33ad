package wire

import (
	"sync/atomic"
	"time"
)

var processStart = time.Now()

// Now is a monotonic time that is cheaper to take and to store than a time.Time.
func Now() time.Duration { return time.Since(processStart) }

// stallTimer bounds a blocking read or write. It uses no deadline, which a carrier need not have.
type stallTimer struct {
	limit  time.Duration
	expire func()
	timer  *time.Timer
	since  atomic.Int64 // when the bulk step under way began; 0 when there is none
}

func (s *stallTimer) start() {
	switch {
	case s.limit == 0:
	case s.timer == nil:
		s.timer = time.AfterFunc(s.limit, s.expire)
	default:
		s.timer.Reset(s.limit)
	}
}

func (s *stallTimer) stop() {
	if s.timer != nil {
		s.timer.Stop()
	}
}

func (s *stallTimer) beginStep()   { s.since.Store(int64(Now())) }
func (s *stallTimer) endStep()     { s.since.Store(0) }
func (s *stallTimer) inStep() bool { return s.since.Load() != 0 }

func (s *stallTimer) stalledFor() time.Duration {
	if since := s.since.Load(); since != 0 {
		return Now() - time.Duration(since)
	}
	return 0
}
