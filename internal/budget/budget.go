package budget

import (
	"sync"
	"time"
)

// Config is the size of a Budget.
type Config struct {
	// Limit is the size of the pool that all connections share.
	Limit int
	// Floor is what a connection may hold without drawing on the pool. The floors have a reserve of
	// their own, a quarter of Limit, and only what overflows that comes out of the pool.
	Floor int
	// Grace is how long somebody waits in a line that stands still before the largest holder must give way.
	Grace time.Duration
}

// Budget counts the bytes that a server holds for its connections, each of which has a Share.
type Budget struct {
	config Config

	mu       sync.Mutex
	inFloors int // the sum of what the shares hold up to their floors
	above    int // and of the rest
	owed     int // by shares that were asked to give way, and have not yet
	ranked   ranking[*Share]
	holders  map[*Share]struct{} // those that hold anything, if they have a Holder.Check
	line     Line[*Claim]
	movedAt  time.Time   // when the line last moved with nobody giving way
	patrol   *time.Timer // runs while anyone waits
}

// New returns a Budget of which nothing is held.
func New(config Config) *Budget {
	return &Budget{config: config, holders: map[*Share]struct{}{}}
}

// Holder is how a Budget gets bytes back from a connection. Its functions run on goroutines of their own.
type Holder struct {
	// GiveWay ends work that holds so many bytes, counting what has ended and is on its way back.
	GiveWay func(bytes int)
	// Check, if set, is called now and then while others wait, and gives back what a stalled peer sits on.
	Check func()
}

// Share is one connection's part of a Budget.
type Share struct {
	budget *Budget
	holder Holder

	// Under the budget's lock.
	standing standing[*Share] // what it will keep, if that is above its floor
	held     int
	owed     int
	asked    bool // GiveWay is to be called once more
	asking   bool // a goroutine makes those calls
}

// Join returns a connection's share. It needs no closing.
func (b *Budget) Join(holder Holder) *Share {
	s := &Share{budget: b, holder: holder}
	s.standing.holder = s
	return s
}

// Held is how many bytes all shares hold.
func (b *Budget) Held() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.inFloors + b.above
}

func (b *Budget) quarter() int { return b.config.Limit / 4 }

// poolWith is how much of the pool would be in use if s held n bytes more.
func (s *Share) poolWith(n int) int {
	b := s.budget
	toFloor := min(n, max(b.config.Floor-s.held, 0))
	return b.above + n - toFloor + max(b.inFloors+toFloor-b.quarter(), 0)
}

// Take takes n bytes for something that cannot wait, and reports whether the share may have them.
// It always may within its floor. If another must give way, the pool is overdrawn until that one has,
// by a quarter at most.
func (s *Share) Take(n int) bool {
	b := s.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if overdraft := s.poolWith(n) - b.config.Limit; overdraft > 0 {
		yielder, found := b.ranked.yielderTo(s.held + n)
		withinFloor := s.held+n <= b.config.Floor
		mayOverdraw := found && overdraft <= b.quarter()
		if !withinFloor && !mayOverdraw {
			return false
		}
		if found {
			yielder.askBack(min(n, overdraft-b.owed))
		}
	}
	s.change(n, 0)
	return true
}

// TakeSpare takes n bytes that nobody needs yet, if the pool then still has plenty.
func (s *Share) TakeSpare(n int) bool {
	b := s.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	plenty := b.line.Len() == 0 && s.poolWith(n) <= b.config.Limit/2
	if plenty {
		s.change(n, 0)
	}
	return plenty
}

// Give returns n bytes.
func (s *Share) Give(n int) {
	if n == 0 {
		return
	}
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	s.change(-n, -min(n, s.owed))
	s.budget.serveLine()
}

// change is the one place where the counts change.
func (s *Share) change(held, owed int) {
	b, floor := s.budget, s.budget.config.Floor
	toFloor := min(s.held+held, floor) - min(s.held, floor)
	b.inFloors += toFloor
	b.above += held - toFloor
	b.owed += owed
	s.held += held
	s.owed += owed

	keeps := s.held - s.owed
	if keeps <= floor {
		keeps = 0 // a floor is never taken away
	}
	b.ranked.set(&s.standing, keeps)

	switch {
	case s.holder.Check == nil:
	case s.held > 0:
		b.holders[s] = struct{}{}
	default:
		delete(b.holders, s)
	}
}

// askBack has the share give way by n bytes more.
func (s *Share) askBack(n int) {
	if n <= 0 {
		return
	}
	s.change(0, n)
	s.asked = true
	if !s.asking {
		s.asking = true
		go s.callGiveWay()
	}
}

// callGiveWay makes one call for all that was asked during the last, so that a flood costs few of them.
func (s *Share) callGiveWay() {
	mu := &s.budget.mu
	mu.Lock()
	defer mu.Unlock()
	for s.asked {
		s.asked = false
		owed := s.owed
		mu.Unlock()
		s.holder.GiveWay(owed)
		mu.Lock()
	}
	s.asking = false
}
