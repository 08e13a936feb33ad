package nnrp

import (
	"fmt"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/budget"
	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/wire"
)

const (
	handlerCost = 16 << 10 // a stack of 8 KiB, an Operation, and the collector's headroom on them
	eventCost   = 256
)

// hold is the budget taken for something that outlives the read of its packet.
type hold struct{ small, large int }

func (h *hold) add(more hold) { h.small, h.large = h.small+more.small, h.large+more.large }

// holdFor takes budget for keeping p. It is called by the reader.
func (c *serverConn) holdFor(p *wire.Packet, overhead int) (hold, error) {
	h := hold{small: overhead}
	if !p.OwnsBody() {
		h.small += len(p.Body)
	}
	if !c.load.Take(h.small) {
		if c.load.Starved(h.small) {
			c.server.evictStalled()
		}
		return hold{}, fmt.Errorf("%w: the server's budget for operations is spent", ErrLimit)
	}
	h.large, c.reserved = c.reserved, 0
	return h, nil
}

func (h *hold) bytes() int64 { return int64(h.small + h.large) }

// holdEarly counts budget that is held for a submit still to come. Much of it for long is a stall.
func (c *serverConn) holdEarly(h hold) {
	if c.earlyBytes.Load() <= wire.MaxBorrowed {
		c.earlySince.Store(int64(wire.Now()))
	}
	c.earlyBytes.Add(h.bytes())
}

// evictStalled ends the stalled connections that hold much of the budget for operations.
func (s *Server) evictStalled() {
	if s.evicting.Swap(true) {
		return
	}
	time.AfterFunc(budget.Patience/8, func() { s.evicting.Store(false) })
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.conns {
		if h := (*budgetHolder)(c); c.load.Large() && h.StalledFor() > budget.Patience {
			go h.Evict()
		}
	}
}

func (c *serverConn) release(h hold) {
	c.load.Give(h.small)
	if h.large > 0 {
		c.server.bodies.Give((*budgetHolder)(c), h.large)
	}
}

// releaseReserved gives back the budget of a large body that nothing kept.
func (c *serverConn) releaseReserved() {
	if c.reserved > 0 {
		c.release(hold{large: c.reserved})
		c.reserved = 0
	}
}

var errNoBodyBudget = fmt.Errorf("%w: the server's budget for large bodies is spent", ErrLimit)

func (c *serverConn) admitBody(size int) bool {
	if c.server.bodies.Take((*budgetHolder)(c), size, c.config.limits.StallTimeout/3, c.ctx.Done()) {
		c.reserved = size
	}
	return c.reserved > 0
}

// budgetHolder is the face that a connection shows the budgets.
type budgetHolder serverConn

func (h *budgetHolder) StalledFor() time.Duration {
	stalled := max(h.reader.StalledFor(), h.writer.StalledFor())
	if h.earlyBytes.Load() > wire.MaxBorrowed {
		stalled = max(stalled, wire.Now()-time.Duration(h.earlySince.Load()))
	}
	return stalled
}

func (h *budgetHolder) Evict() {
	(*serverConn)(h).close(driver.LinkLost(fmt.Errorf("%w while it held memory that others were waiting for", ErrStalled)))
}
