package nnrp

import (
	"sync"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/budget"
	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// reservations holds the room that a Go client has asked for ahead of its large bodies, so that no
// body of its waits on the wire. Its lock comes before the budgets' and the writer's.
type reservations struct {
	mu   sync.Mutex
	open map[uint32]*reservation
}

type reservation struct {
	size      int
	grantedAt time.Time     // zero while it waits
	withdrawn chan struct{} // closed to end the wait
}

// reserve acts on a request for room, or on the withdrawal of one.
func (c *serverConn) reserve(asked message.Reservation) {
	c.mu.Lock()
	admitted := len(c.sessions) > 0
	c.mu.Unlock()
	rs := &c.reservations
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if old := rs.open[asked.ID]; old != nil {
		c.dropReservation(asked.ID, old)
	}
	if asked.Bytes == 0 {
		return
	}
	if !admitted || len(rs.open) >= message.MaxReservations || asked.Bytes > c.config.limits.MaxPacketBytes || c.ctx.Err() != nil || !c.load.Take(budget.HandlerCost) {
		c.reply(gen.Header{}, message.Reservation{ID: asked.ID}.Message())
		return
	}
	if rs.open == nil {
		rs.open = map[uint32]*reservation{}
	}
	r := &reservation{size: asked.Bytes, withdrawn: make(chan struct{})}
	rs.open[asked.ID] = r
	go c.awaitRoom(asked, r)
}

func (c *serverConn) awaitRoom(asked message.Reservation, r *reservation) {
	defer c.load.Give(budget.HandlerCost)
	granted := c.server.bodies.Take((*bodyHolder)(c), r.size, true, r.withdrawn)
	rs := &c.reservations
	rs.mu.Lock()
	defer rs.mu.Unlock()
	switch {
	case isClosed(r.withdrawn) && granted:
		c.releaseLarge(r.size)
	case isClosed(r.withdrawn):
	case granted:
		r.grantedAt = time.Now()
		c.reply(gen.Header{}, asked.Message())
	default:
		delete(rs.open, asked.ID)
		c.reply(gen.Header{}, message.Reservation{ID: asked.ID}.Message())
	}
}

// dropReservation is called with the reservations' lock held.
func (c *serverConn) dropReservation(id uint32, r *reservation) {
	delete(c.reservations.open, id)
	close(r.withdrawn)
	if !r.grantedAt.IsZero() {
		c.releaseLarge(r.size)
	}
}

// use takes over the budget that was reserved for a body of this size, if any was.
func (rs *reservations) use(size int) bool {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for id, r := range rs.open {
		if r.size == size && !r.grantedAt.IsZero() {
			delete(rs.open, id)
			return true
		}
	}
	return false
}

// releaseReservations gives back those that have been unused for so long, and counts their bytes.
// Once the connection has ended, it also ends those that wait.
func (c *serverConn) releaseReservations(unusedFor time.Duration) (bytes int) {
	c.reservations.mu.Lock()
	defer c.reservations.mu.Unlock()
	for id, r := range c.reservations.open {
		if c.ctx.Err() != nil || !r.grantedAt.IsZero() && time.Since(r.grantedAt) >= unusedFor {
			c.dropReservation(id, r)
			c.reply(gen.Header{}, message.Reservation{ID: id}.Message()) // so that the client asks again
			bytes += r.size
		}
	}
	return bytes
}
