// Package budget shares what a server has among its clients. When something runs out, whoever holds
// the most gives way to whoever holds less than half of that, so that no client can shut out the rest.
// The server's readers and handlers call it, under any of their locks.
package budget

import (
	"sync"
	"sync/atomic"
	"time"
)

// alwaysGranted is what a connection may hold whatever the others do.
// It covers the largest small request, with room to spare.
const alwaysGranted = 96 << 10

// HandlerCost is what a running handler counts for: a stack of 8 KiB, an Operation, and the collector's
// headroom on them. So it is also about what one yield frees.
const HandlerCost = 16 << 10

// modestShare is what a connection may hold while a crowd has used up the overdraft.
const modestShare = 13 * HandlerCost

// Outweighs tells whether a holder of much must give way to one that would then hold little.
func Outweighs(much, little int) bool { return much/2 >= little }

// overdraft is how far past a limit the modest may go, so that they need not wait for others to give way.
func overdraft(limit int) int { return limit / 4 }

// Counter is a budget for small amounts, which are refused rather than waited for.
type Counter struct {
	limit  int
	used   atomic.Int64
	joined atomic.Int64 // len(shares)

	mu      sync.Mutex
	shares  map[*Share]struct{}
	largest *Share
	foundAt time.Time // when that was looked for
	asked   int       // how often it has been asked to give way since
}

// NewCounter returns a budget of limit bytes.
func NewCounter(limit int) *Counter { return &Counter{limit: limit, shares: map[*Share]struct{}{}} }

// Share is one connection's use of a Counter, of which it may have half.
type Share struct {
	of    *Counter
	yield func()
	owed  atomic.Int32 // calls of yield that are still to be made
	used  atomic.Int64
}

// Join returns a connection's share. yield is called on a goroutine of its own when the connection must give something back.
func (c *Counter) Join(yield func()) *Share {
	s := &Share{of: c, yield: yield}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.shares[s] = struct{}{}
	c.joined.Store(int64(len(c.shares)))
	return s
}

// Leave says that the connection has ended. It may still give back what it holds.
func (s *Share) Leave() {
	s.of.mu.Lock()
	defer s.of.mu.Unlock()
	delete(s.of.shares, s)
	if s.of.largest == s {
		s.of.largest, s.of.foundAt = nil, time.Time{}
	}
	s.of.joined.Store(int64(len(s.of.shares)))
}

// open is the part of the limit that is for whoever comes first. With a crowd of connections, up to
// half is set aside for their modest shares, which would otherwise come on top of it.
func (c *Counter) open() int {
	const few = 64
	return c.limit - int(min(max(c.joined.Load()-few, 0)*modestShare, int64(c.limit/2)))
}

// Take takes n bytes if the connection may have them.
func (s *Share) Take(n int) bool {
	c := s.of
	mine, all := int(s.used.Add(int64(n))), int(c.used.Add(int64(n)))
	if over := all - c.open(); mine <= c.limit/2 && (over <= 0 || c.overdraw(mine, over)) ||
		mine <= alwaysGranted || mine <= modestShare && all-c.limit <= c.limit {
		return true
	}
	s.Give(n)
	return false
}

// Give returns n bytes.
func (s *Share) Give(n int) {
	s.used.Add(-int64(n))
	s.of.used.Add(-int64(n))
}

// overdraw tells whether a share may go past the limit. Work that has begun is only taken from the
// largest holder once half of the overdraft is gone.
func (c *Counter) overdraw(mine, over int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	// Under a flood, a search for each submit would cost more than the submits.
	if now := time.Now(); now.Sub(c.foundAt) > 10*time.Millisecond || c.asked >= yieldsPerSearch {
		c.foundAt, c.asked = now, 0
		for s := range c.shares {
			if c.largest == nil || s.keeps() > c.largest.keeps() {
				c.largest = s
			}
		}
	}
	if c.largest == nil || !Outweighs(int(c.largest.used.Load()), mine) {
		return false
	}
	if over > overdraft(c.limit)/2 {
		c.asked++
		c.largest.giveWay()
	}
	return over <= overdraft(c.limit)
}

// yieldsPerSearch is how often the largest holder is asked before another may have become it.
const yieldsPerSearch = 32

// keeps is what the share will hold once it has given what it owes.
func (s *Share) keeps() int64 { return s.used.Load() - int64(s.owed.Load())*HandlerCost }

// giveWay has yield called once more, on the one goroutine that makes this share's calls.
func (s *Share) giveWay() {
	if s.keeps() > modestShare && s.owed.Add(1) == 1 {
		go func() {
			for more := true; more; more = s.owed.Add(-1) > 0 {
				if int(s.of.used.Load()) > s.of.open() {
					s.yield()
				}
			}
		}()
	}
}
