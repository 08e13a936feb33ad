package wire

import (
	"sync"
	"sync/atomic"
	"time"
)

var processStart = time.Now()

// Now is a monotonic time that is cheaper to take and to store than a time.Time.
func Now() time.Duration { return time.Since(processStart) }

// stopwatch times the wait that is under way, if there is one.
type stopwatch struct{ since atomic.Int64 }

func (s *stopwatch) start()        { s.since.Store(int64(Now()) + 1) }
func (s *stopwatch) stop()         { s.since.Store(0) }
func (s *stopwatch) running() bool { return s.since.Load() != 0 }

func (s *stopwatch) elapsed() time.Duration {
	if since := s.since.Load(); since != 0 {
		return Now() - time.Duration(since-1)
	}
	return 0
}

// stallWatch bounds a blocking read or write. It uses no deadline, which a carrier need not have.
// Setting a timer can wake a thread, so one timer is left running across many short waits.
type stallWatch struct {
	limit  time.Duration // 0 for none
	expire func()

	wait    stopwatch
	excuse  stopwatch // since the peer last said that it holds back on purpose
	armed   atomic.Bool
	arming  sync.Mutex
	checker *time.Timer
	retired bool
}

func (s *stallWatch) begin() {
	s.wait.start()
	if s.limit > 0 && !s.armed.Load() {
		s.arm(s.limit)
	}
}

func (s *stallWatch) end() { s.wait.stop() }

func (s *stallWatch) excusedFor() time.Duration {
	if !s.excuse.running() {
		return 0
	}
	return max(s.limit-s.excuse.elapsed(), 0)
}

func (s *stallWatch) arm(after time.Duration) {
	s.arming.Lock()
	defer s.arming.Unlock()
	switch {
	case s.armed.Swap(true), s.retired:
	case s.checker != nil:
		s.checker.Reset(after)
	default:
		s.checker = time.AfterFunc(after, s.check)
	}
}

func (s *stallWatch) retire() {
	s.arming.Lock()
	defer s.arming.Unlock()
	if s.retired = true; s.checker != nil {
		s.checker.Stop()
	}
}

func (s *stallWatch) check() {
	s.armed.Store(false)
	if !s.wait.running() {
		return
	}
	if left := max(s.excusedFor(), s.limit-s.wait.elapsed()); left > 0 {
		s.arm(left)
	} else {
		s.expire()
	}
}
