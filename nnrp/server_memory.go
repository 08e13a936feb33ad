package nnrp

import (
	"fmt"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/wire"
)

const (
	handlerCost = 4 << 10 // a goroutine and an Operation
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
		return hold{}, fmt.Errorf("%w: the server's budget for operations is spent", ErrLimit)
	}
	h.large, c.reserved = c.reserved, 0
	return h, nil
}

func (c *serverConn) release(h hold) {
	c.load.Give(h.small)
	if h.large > 0 {
		c.server.bodies.Give((*bodyHolder)(c), h.large)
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
	if c.server.bodies.Take((*bodyHolder)(c), size, c.config.limits.StallTimeout/3, c.ctx.Done()) {
		c.reserved = size
	}
	return c.reserved > 0
}

// bodyHolder is the face that a connection shows the budget for large bodies.
type bodyHolder serverConn

func (h *bodyHolder) StalledFor() time.Duration {
	return max(h.reader.StalledFor(), h.writer.StalledFor())
}

func (h *bodyHolder) Evict() {
	(*serverConn)(h).close(linkLost(fmt.Errorf("%w while it held memory that others were waiting for", ErrStalled)))
}
