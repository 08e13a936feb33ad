package credit

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// ErrServerFull is what a body gets that would rather leave than wait for the server's memory.
var ErrServerFull = errors.New("the server has no memory for a large body now")

// Spender is a client's side of the credit on one connection. Large bodies wait in one queue, and only
// the first, which has the turn, deals with the server. Its lock is taken last, but for the writer's.
type Spender struct {
	budget int // the server's
	send   func(gen.BudgetMetadata)
	turn   chan struct{} // has an element while a body has the turn

	mu      sync.Mutex
	counts  Counts        // what has been spent, and granted
	stated  Counts        // the last statement
	waiting uint64        // the bytes of all bodies in the queue
	granted chan struct{} // signalled by each grant, for the body that has the turn
	full    chan struct{} // closed while the server has said that the last statement must wait
	expiry  *time.Timer   // gives back unused credit
}

// NewSpender returns a Spender for a server with this budget for large bodies. send must not block.
func NewSpender(budget int, send func(gen.BudgetMetadata)) *Spender {
	s := &Spender{
		budget: budget, send: send,
		turn: make(chan struct{}, 1), granted: make(chan struct{}, 1), full: make(chan struct{}),
	}
	s.expiry = time.AfterFunc(shelfLife, s.expire)
	s.expiry.Stop()
	return s
}

// Affords tells whether the server could ever have the memory for a body of this size.
func (s *Spender) Affords(size int) bool { return size <= s.budget }

// askAgainAfter is how often a body that waits for a full server is asked whether it would rather leave.
const askAgainAfter = time.Second

// Wait waits until a body of size bytes is first in the queue and has its credit. If it reports true,
// Done must follow. It reports false if stop closes, and with ctx's error if that ends.
//
// While the server has no memory to give, leaves is asked now and then whether to give up with
// ErrServerFull. It may be nil, for never.
func (s *Spender) Wait(ctx context.Context, stop <-chan struct{}, size int, leaves func() bool) (bool, error) {
	s.mu.Lock()
	s.waiting += uint64(size)
	s.mu.Unlock()
	var (
		turn     = s.turn        // nil once it has the turn
		granted  <-chan struct{} // nil until then
		askAgain <-chan time.Time
		err      error
	)
	for stopped := false; err == nil && !stopped; {
		covered, full := s.look(size, turn == nil)
		if covered {
			return true, nil
		}
		if leaves == nil || askAgain != nil {
			full = nil
		}
		select {
		case turn <- struct{}{}:
			turn, granted = nil, s.granted
		case <-granted:
		case <-full:
			askAgain = time.After(askAgainAfter)
			if leaves() {
				err = ErrServerFull
			}
		case <-askAgain:
			askAgain = nil
		case <-ctx.Done():
			err = ctx.Err()
		case <-stop:
			stopped = true
		}
	}
	s.leave(size, false)
	if turn == nil {
		<-s.turn
	}
	return false, err
}

// look tells whether a body has the turn and its credit. For one that has only the turn, it asks the server.
func (s *Spender) look(size int, hasTurn bool) (covered bool, full <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	need := uint64(size)
	switch {
	case !hasTurn:
	case s.counts.left() >= need:
		return true, nil
	default:
		// Asking for those behind it too spares them a round trip each.
		batch := max(need, min(s.waiting, uint64(Window(s.budget))))
		// What a cancelled body asked for will do if it is about right, and keeps its place at the server.
		if asked := s.unanswered(); asked < need || asked > 2*batch {
			s.state(batch)
		}
	}
	return false, s.full
}

// unanswered is the bytes that were asked for and have not been granted.
func (s *Spender) unanswered() uint64 {
	if s.counts.Until >= s.stated.Until {
		return 0
	}
	return s.stated.left()
}

// Done passes the turn on, once the body has been queued for writing or has been given up.
func (s *Spender) Done(size int, queued bool) {
	s.leave(size, queued)
	<-s.turn
}

func (s *Spender) leave(size int, queued bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting -= uint64(size)
	if queued {
		s.counts.Spent += uint64(size)
		return
	}
	if s.waiting == 0 && (s.counts.left() > 0 || s.unanswered() > 0) {
		s.state(0)
	}
}

// state gives back all that was granted or asked for, and asks for need bytes.
func (s *Spender) state(need uint64) {
	// Going one past it all tells the grants for this statement from those that are still on their way.
	spent := max(s.counts.Until, s.stated.Until) + 1
	s.counts = Counts{Spent: spent, Until: spent}
	s.stated = Counts{Spent: spent, Until: spent + need}
	s.setFull(false)
	s.expiry.Stop()
	s.send(s.stated.In(gen.BudgetMetadata{}))
}

func (s *Spender) setFull(full bool) {
	select {
	case <-s.full:
		if !full {
			s.full = make(chan struct{})
		}
	default:
		if full {
			close(s.full)
		}
	}
}

// Granted takes in a message from the server.
func (s *Spender) Granted(m gen.BudgetMetadata) {
	s.mu.Lock()
	defer s.mu.Unlock()
	grant := Read(m)
	if grant.Spent < s.stated.Spent {
		return // it crossed a statement, which has given it back
	}
	s.counts.Until = max(s.counts.Until, grant.Until)
	s.setFull(s.unanswered() > 0)
	if grant.left() > 0 {
		s.expiry.Reset(shelfLife)
	}
	select {
	case s.granted <- struct{}{}:
	default:
	}
}

// expire gives back the credit that no body waits for.
func (s *Spender) expire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting > 0 {
		s.expiry.Reset(shelfLife)
		return
	}
	s.state(0)
}

// Held is the bytes that wait, have been asked for, or are granted and unspent.
func (s *Spender) Held() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.waiting + s.unanswered() + s.counts.left()
}

// Close stops the timer, which would keep the connection in memory. It does nothing on nil.
func (s *Spender) Close() {
	if s != nil {
		s.expiry.Stop()
	}
}
