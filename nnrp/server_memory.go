package nnrp

import (
	"fmt"

	"github.com/nnrpgo/nnrp-go/internal/budget"
	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

const (
	eventCost = 256
	openCost  = 4 << 10 // it, its answer and the session that it may become
)

// hold is the budget taken for something that outlives the read of its packet.
type hold struct{ small, large int }

func (h *hold) add(more hold) { h.small, h.large = h.small+more.small, h.large+more.large }

var errNoOperationBudget = fmt.Errorf("%w: the server's budget for operations is spent", ErrLimit)

// holdFor takes budget for keeping p. It is called by the reader.
func (c *serverConn) holdFor(p *wire.Packet, overhead int) (hold, error) {
	h := hold{small: overhead}
	if !p.OwnsBody() {
		h.small += len(p.Body)
	}
	if !c.load.Take(h.small) {
		return hold{}, errNoOperationBudget
	}
	if p.OwnsBody() {
		h.large = int(c.arriving.Swap(0))
	}
	return h, nil
}

func (c *serverConn) release(h hold) {
	c.load.Give(h.small)
	c.releaseLarge(h.large)
}

func (c *serverConn) releaseLarge(size int) {
	if size > 0 {
		c.server.bodies.Give((*bodyHolder)(c), size)
	}
}

// releaseArriving gives back the budget of a large body that nothing kept.
func (c *serverConn) releaseArriving() {
	if c.arriving.Load() > 0 {
		c.releaseLarge(int(c.arriving.Swap(0)))
	}
}

// admitBody decides whether a large body gets memory. Only an admitted session's does.
func (c *serverConn) admitBody(h gen.Header) bool {
	size := int(h.BodyLen)
	wanted := !h.Type.Info().ForConnection && c.session(h.SessionID) != nil
	if c.reservations.use(size) || wanted && c.server.bodies.Take((*bodyHolder)(c), size, false, c.ctx.Done()) {
		c.arriving.Store(int64(size))
		if wanted {
			return true
		}
		c.releaseArriving()
	}
	return false
}

var errYielded = &DropError{Reason: gen.DropBackpressure, Diagnostic: "the server is full, and this client held the most"}

// yieldOperation makes room in the budget for operations. Controls whose submits have not come go
// first, and then the newest operation of the busiest session.
func (c *serverConn) yieldOperation() {
	var busiest *ServerSession
	for _, s := range c.allSessions() {
		if s.hoardsControls() {
			s.fail(errEvicted)
			return
		}
		if busiest == nil || s.inFlight.Load() > busiest.inFlight.Load() {
			busiest = s
		}
	}
	if busiest != nil {
		for _, op := range busiest.newestFirst() {
			if op.stop(errYielded, 0) {
				return
			}
		}
	}
}

// bodyHolder is the face that a connection shows the budget for large bodies.
type bodyHolder serverConn

var errStalledHolder = fmt.Errorf("%w while it held memory that others were waiting for", ErrStalled)

func (h *bodyHolder) ReleaseStalled() (stalling bool) {
	c := (*serverConn)(h)
	c.releaseReservations(budget.Patience)
	// A slow reader's system may take nothing for a good while, so it gets longer than a sender.
	unread := c.watchdog.Unread()
	if c.arriving.Load() > 0 && c.reader.StalledFor() > budget.Patience || unread > c.config.limits.StallTimeout*2/3 {
		c.close(driver.LinkLost(errStalledHolder))
	}
	return unread > budget.Patience
}

// Yield gives up what has cost the least so far: reservations, a body on its way, and then operations, newest first.
func (h *bodyHolder) Yield(n int) {
	c := (*serverConn)(h)
	n -= c.releaseReservations(0)
	var running []*Operation
	for _, s := range c.allSessions() {
		if n > 0 && s.hoardsControls() {
			s.fail(errEvicted)
			return
		}
		for _, op := range s.newestFirst() {
			if op.is(opStopped) {
				n -= op.largeBody()
			} else if op.largeBody() > 0 {
				running = append(running, op)
			}
		}
	}
	if arriving := int(c.arriving.Load()); n > 0 && arriving > 0 {
		c.reader.Abandon()
		n -= arriving
	}
	for i := 0; i < len(running) && n > 0; i++ {
		running[i].stop(errYielded, 0)
		n -= running[i].largeBody()
	}
}

// largeBody is what the operation's request holds of the budget for large bodies.
func (op *Operation) largeBody() int {
	if op.header.BodyLen <= wire.MaxBorrowed {
		return 0
	}
	return int(op.header.BodyLen)
}
