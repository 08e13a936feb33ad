// Package budget shares a server's memory among its connections.
package budget

import "sync/atomic"

// alwaysGranted is what a connection may hold whatever the others do, so that they cannot shut it out.
// It covers the largest small request, with room to spare.
const alwaysGranted = 96 << 10

// Counter is a budget for small amounts, which are refused rather than waited for.
type Counter struct {
	limit int64
	used  atomic.Int64
}

// NewCounter returns a budget of limit bytes.
func NewCounter(limit int) *Counter { return &Counter{limit: int64(limit)} }

// Take takes n bytes if they are left.
func (c *Counter) Take(n int) bool {
	if c.used.Add(int64(n)) > c.limit {
		c.Give(n)
		return false
	}
	return true
}

// Give returns n bytes.
func (c *Counter) Give(n int) { c.used.Add(-int64(n)) }

// Share is one connection's use of a Counter, of which it may have half.
type Share struct {
	Of   *Counter
	used atomic.Int64
}

// Take takes n bytes if the connection may have them.
func (s *Share) Take(n int) bool {
	mine, all := s.used.Add(int64(n)), s.Of.used.Add(int64(n))
	if mine > alwaysGranted && (mine > s.Of.limit/2 || all > s.Of.limit) {
		s.Give(n)
		return false
	}
	return true
}

// Give returns n bytes.
func (s *Share) Give(n int) {
	s.used.Add(-int64(n))
	s.Of.Give(n)
}

// Starved tells whether Take refuses n bytes only for what others hold.
func (s *Share) Starved(n int) bool { return s.used.Load()+int64(n) <= s.Of.limit/2 }

// Large tells whether the connection holds more than it is always granted.
func (s *Share) Large() bool { return s.used.Load() > alwaysGranted }
