package budget

import (
	"slices"
	"sync"
	"time"
)

// Patience is how long a holder may stall while another connection waits for the budget.
const Patience = 2 * time.Second

// Holder is a connection that takes from a Queue.
type Holder interface {
	// StalledFor is how long the peer has kept the holder from using or freeing its share.
	StalledFor() time.Duration
	// Evict ends the connection, which then gives its share back.
	Evict()
}

// Queue is a budget for large bodies, which wait for their share. One holder may have half of it,
// or one body of any size that the whole can take. Smaller bodies go first, so that a crowd of
// huge ones that stall cannot shut out the rest.
type Queue struct {
	limit int

	mu      sync.Mutex
	used    int
	held    map[Holder]int
	waiters []*waiter   // by size, then by arrival
	patrol  *time.Timer // runs while anyone waits
}

type waiter struct {
	holder  Holder
	size    int
	granted chan struct{}
}

// NewQueue returns a budget of limit bytes.
func NewQueue(limit int) *Queue { return &Queue{limit: limit, held: map[Holder]int{}} }

func (q *Queue) tryTake(h Holder, size int) bool {
	if mine := q.held[h]; q.used+size > q.limit || mine > 0 && mine+size > q.limit/2 {
		return false
	}
	q.used += size
	q.held[h] += size
	return true
}

// Take waits for size bytes, until timeout passes or done closes, and reports whether it got them.
func (q *Queue) Take(h Holder, size int, timeout time.Duration, done <-chan struct{}) bool {
	q.mu.Lock()
	if taken := q.tryTake(h, size); taken || size > q.limit {
		q.mu.Unlock()
		return taken
	}
	w := &waiter{h, size, make(chan struct{})}
	place, _ := slices.BinarySearchFunc(q.waiters, size+1, func(w *waiter, size int) int { return w.size - size })
	q.waiters = slices.Insert(q.waiters, place, w)
	if q.patrol == nil {
		q.patrol = time.AfterFunc(Patience/8, q.evictStalled)
	}
	q.mu.Unlock()

	select {
	case <-w.granted:
		return true
	case <-time.After(timeout):
	case <-done:
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	place = slices.Index(q.waiters, w)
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
	if q.held[h] -= size; q.held[h] == 0 {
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

func (q *Queue) evictStalled() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiters) == 0 {
		q.patrol = nil
		return
	}
	q.patrol.Reset(Patience / 8)
	for h := range q.held {
		// Waiting behind its own share harms nobody else.
		starves := func(w *waiter) bool { return w.holder != h && q.used+w.size > q.limit }
		if h.StalledFor() > Patience && slices.ContainsFunc(q.waiters, starves) {
			go h.Evict()
		}
	}
}
