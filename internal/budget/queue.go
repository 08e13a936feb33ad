package budget

import (
	"slices"
	"sync"
	"time"
)

// Patience is how long a holder may stall while another connection waits for the budget.
// It is above the time that one TLS record takes on the slowest link.
const Patience = 4 * time.Second

// Holder is a connection that takes from a Queue. Its methods are called under no lock.
type Holder interface {
	// ReleaseStalled gives back what the peer has left unused for longer than Patience. If the holder has
	// stalled, and it will take longer to be sure, it says so.
	ReleaseStalled() (stalling bool)
	// Yield ends work that holds n bytes, counting what is on its way back already.
	Yield(n int)
}

// Queue is a budget for large bodies, which wait for their share. One holder may have half of it,
// or one body of any size that the whole can take. Smaller bodies go first, so that a crowd of
// huge ones that stall cannot shut out the rest.
type Queue struct {
	limit   int
	timeout time.Duration

	mu       sync.Mutex
	used     int
	held     map[Holder]int
	waiters  []*waiter   // by size, then by arrival
	patrol   *time.Timer // runs while anyone waits
	stalling time.Time   // when a holder was last seen to stall
}

type waiter struct {
	holder  Holder
	size    int
	since   time.Time
	granted chan struct{}
}

// NewQueue returns a budget of limit bytes, for which a body waits no longer than timeout.
func NewQueue(limit int, timeout time.Duration) *Queue {
	return &Queue{limit: limit, timeout: timeout, held: map[Holder]int{}}
}

// Modest is how much a holder may have without waiting, even when the budget is spent, while the overdraft lasts.
func (q *Queue) Modest() int { return q.limit / 32 }

// overShare tells whether the holder itself is why it cannot have size more.
func (q *Queue) overShare(h Holder, size int) bool {
	mine := q.held[h]
	if size <= q.Modest() { // a Go client sends these unasked, and cannot know of handlers that linger
		mine -= q.Modest()
	}
	return mine > 0 && mine+size > q.limit/2
}

func (q *Queue) tryTake(h Holder, size int) bool {
	over := q.used + size - q.limit
	if q.overShare(h, size) || over > overdraft(q.limit) || over > 0 && q.held[h]+size > q.Modest() {
		return false
	}
	q.used += size
	q.held[h] += size
	return true
}

// Take waits for size bytes until the timeout or until done closes, and reports whether it got them.
// A patient taker waits on for as long as its own earlier bodies are in the way. Any taker waits up to
// twice more for a holder that is stalling, since that one is about to lose what it has.
func (q *Queue) Take(h Holder, size int, patient bool, done <-chan struct{}) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if taken := q.tryTake(h, size); taken || size > q.limit {
		return taken
	}
	w := &waiter{h, size, time.Now(), make(chan struct{})}
	place, _ := slices.BinarySearchFunc(q.waiters, size+1, func(w *waiter, size int) int { return w.size - size })
	q.waiters = slices.Insert(q.waiters, place, w)
	if q.patrol == nil {
		q.patrol = time.AfterFunc(patrolEvery, q.makeRoom)
	}
	for again := true; again; {
		q.mu.Unlock()
		select {
		case <-w.granted:
		case <-time.After(q.timeout):
		case <-done:
			again = false
		}
		q.mu.Lock()
		place = slices.Index(q.waiters, w)
		again = again && place >= 0 &&
			(patient && q.held[h] > 0 || time.Since(q.stalling) < 2*patrolEvery && time.Since(w.since) < 3*q.timeout)
	}
	if place >= 0 {
		q.waiters = slices.Delete(q.waiters, place, place+1)
	}
	return place < 0
}

// Give returns size bytes.
func (q *Queue) Give(h Holder, size int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.used -= size
	q.held[h] -= size
	if q.held[h] == 0 {
		delete(q.held, h)
	}
	q.waiters = slices.DeleteFunc(q.waiters, func(w *waiter) bool {
		if !q.tryTake(w.holder, w.size) {
			return false
		}
		close(w.granted)
		return true
	})
}

const patrolEvery = 250 * time.Millisecond

// makeRoom acts for the smallest body that waits because of others. It takes back what is stalled, and
// once that body has used half of its time, what the largest holder is using.
func (q *Queue) makeRoom() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiters) == 0 {
		q.patrol = nil
		return
	}
	q.patrol.Reset(patrolEvery)
	var neediest *waiter
	for _, w := range q.waiters {
		if !q.overShare(w.holder, w.size) && (neediest == nil || q.held[w.holder]+w.size < q.held[neediest.holder]+neediest.size) {
			neediest = w
		}
	}
	if neediest == nil {
		return
	}
	var largest Holder
	for h, held := range q.held {
		if h != neediest.holder {
			go q.releaseStalled(h)
		}
		if held > q.held[largest] {
			largest = h
		}
	}
	wanted := q.held[neediest.holder] + neediest.size
	if time.Since(neediest.since) >= q.timeout/2 && Outweighs(q.held[largest], wanted) {
		short := q.used + neediest.size - q.limit
		if wanted <= q.Modest() {
			short -= overdraft(q.limit)
		}
		go largest.Yield(min(short, q.held[largest]-wanted))
	}
}

func (q *Queue) releaseStalled(h Holder) {
	if h.ReleaseStalled() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.stalling = time.Now()
	}
}
