package budget

import "time"

// Patience is how long a peer may sit on bytes without using them while another waits for them.
// It is above the time that one TLS record takes on the slowest link.
const Patience = 4 * time.Second

// patrolEvery is how often a Budget looks for what to take back, while anyone waits.
const patrolEvery = 250 * time.Millisecond

// Claim is a wait for bytes of a Budget.
type Claim struct {
	share    *Share
	spot     *Spot[*Claim]
	since    time.Time
	settled  chan struct{}
	promoted bool // another was asked to give way to it
}

// TakeOrWait takes n bytes, which must be within the budget's limit, for something that can wait.
// It returns nil if the share has them now, and otherwise a Claim that is in line for them.
func (s *Share) TakeOrWait(n int) *Claim {
	b := s.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	switch pool := s.poolWith(n); {
	case pool == s.poolWith(0): // the floor has it, so it delays nobody
		s.change(n, 0)
		return nil
	case pool <= b.config.Limit && b.line.WouldLead(s.held+n):
		s.change(n, 0)
		b.line.Served(n)
		return nil
	}
	c := &Claim{share: s, since: time.Now(), settled: make(chan struct{})}
	c.spot = b.line.Join(c, n, s.held+n)
	if b.patrol == nil {
		b.patrol = time.AfterFunc(patrolEvery, b.reclaim)
	}
	return c
}

// Settled is closed once the share has the bytes, or the claim has been withdrawn.
func (c *Claim) Settled() <-chan struct{} { return c.settled }

// Withdraw leaves the line. It reports false if that is too late, and the share has the bytes.
// It may be called once.
func (c *Claim) Withdraw() bool {
	b := c.share.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.line.Leave(c.spot) {
		return false
	}
	close(c.settled)
	b.serveLine()
	return true
}

// serveLine grants claims in order. Nobody passes the first, so that a large one is served too.
func (b *Budget) serveLine() {
	for first := b.line.First(); first != nil; first = b.line.First() {
		claim := first.Value
		if claim.share.poolWith(first.Size) > b.config.Limit {
			return
		}
		b.line.Leave(first)
		b.line.Served(first.Size)
		claim.share.change(first.Size, 0)
		close(claim.settled)
		if !claim.promoted {
			b.movedAt = time.Now()
		}
	}
}

// reclaim has stalled peers give up what they sit on, and applies the rule for a claim whose grace is over.
func (b *Budget) reclaim() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.line.Len() == 0 {
		b.patrol = nil
		return
	}
	b.patrol.Reset(patrolEvery)
	for s := range b.holders {
		if b.othersWait(s) {
			go s.holder.Check()
		}
	}
	if time.Since(b.movedAt) < b.config.Grace {
		return // a line that moves serves everybody, and the least demanding first
	}
	for spot := range b.line.All() {
		share := spot.Value.share
		wanted := share.held + spot.Size
		yielder, found := b.ranked.yielderTo(wanted)
		if !found || time.Since(spot.Value.since) < b.config.Grace {
			continue
		}
		missing := share.poolWith(spot.Size) - b.config.Limit - b.owed
		yielder.askBack(min(missing, yielder.standing.weight-wanted))
		spot.Value.promoted = true
		b.line.Promote(spot) // or what comes back might go to the one who gave it
		b.serveLine()
		return
	}
}

func (b *Budget) othersWait(s *Share) bool {
	for spot := range b.line.All() {
		if spot.Value.share != s {
			return true
		}
	}
	return false
}
