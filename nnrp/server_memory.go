package nnrp

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/budget"
	"github.com/nnrpgo/nnrp-go/internal/credit"
	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// A server has two budgets: one for operations and events with their small bodies, which are refused
// when it is spent, and one for large bodies, which wait. Package budget has the rule for both.

// What things count for in the budget for operations, beside their bodies.
const (
	handlerCost = 16 << 10 // a stack of 8 KiB, an Operation, and the collector's headroom on them
	eventCost   = 256
	openCost    = 4 << 10 // it, its answer and the session that it may become
)

// operationFloor is what a connection may have of that budget, whatever the others do.
const operationFloor = 13 * handlerCost

func newBudgets(limits *Limits) (operations, bodies *budget.Budget) {
	operations = budget.New(budget.Config{Limit: limits.OperationBudget, Floor: operationFloor})
	bodies = budget.New(budget.Config{
		Limit: limits.BodyBudget, Floor: credit.Window(limits.BodyBudget), Grace: limits.waitOnWire() / 2,
	})
	return operations, bodies
}

// waitOnWire is how long a large body that came without credit may keep its connection unread.
func (l *Limits) waitOnWire() time.Duration { return l.StallTimeout / 3 }

func (c *serverConn) joinBudgets() {
	c.load = c.server.load.Join(budget.Holder{GiveWay: c.giveUpOperations})
	c.bodies = c.server.bodies.Join(budget.Holder{GiveWay: c.giveUpBodies, Check: c.checkStalled})
	c.credit = credit.NewGranter(c.bodies, c.config.limits.BodyBudget, func(m gen.BudgetMetadata) {
		c.reply(gen.Header{}, gen.MsgBudgetUpdate.With(m))
	})
}

// hold is what something that outlives the read of its packet has of the two budgets.
type hold struct{ small, large int }

func (h *hold) add(more hold) { h.small, h.large = h.small+more.small, h.large+more.large }

// held is what a started operation has, with its unread input and its objects.
func (op *Operation) held() hold {
	held := op.hold
	held.large += op.input().held()
	if x := op.more.Load(); x != nil {
		op.mu.Lock()
		defer op.mu.Unlock()
		held.add(x.objects.hold)
	}
	return held
}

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
	c.bodies.Give(h.large)
}

// releaseArriving gives back the budget of a large body that nothing kept.
func (c *serverConn) releaseArriving() {
	if c.arriving.Load() > 0 {
		c.bodies.Give(int(c.arriving.Swap(0)))
	}
}

// admitBody decides whether a large body gets memory. Only an admitted session's does.
func (c *serverConn) admitBody(h gen.Header) bool {
	size := int(h.BodyLen)
	known := h.Validate() == nil // an unknown message's body is read past, but spends its credit
	wanted := known && !h.Type.Info().ForConnection && c.session(h.SessionID) != nil
	held := c.credit.Spend(size)
	if wanted && !held {
		held = c.waitOnWire(size)
	}
	if held {
		c.arriving.Store(int64(size))
	}
	if !wanted {
		c.releaseArriving()
	}
	return wanted && held
}

// waitOnWire takes budget for a body that has no credit. All that follows it on the connection waits
// too, so it does not wait for long.
func (c *serverConn) waitOnWire(size int) bool {
	if size > c.config.limits.BodyBudget {
		return false
	}
	claim := c.bodies.TakeOrWait(size)
	if claim == nil {
		return true
	}
	if c.credit.InUse() { // it gave way or stalled, and a Go client's cancels never wait behind a body
		return !claim.Withdraw()
	}
	select {
	case <-claim.Settled():
	case <-time.After(c.config.limits.waitOnWire()):
	case <-c.ctx.Done():
	}
	return !claim.Withdraw()
}

// takeStatement passes on what a Go client says of its credit. Only a connection with a session gets any.
func (c *serverConn) takeStatement(m gen.BudgetMetadata) {
	c.mu.Lock()
	admitted := len(c.sessions) > 0
	c.mu.Unlock()
	if !admitted {
		m = credit.Counts{}.In(m)
	}
	c.credit.Stated(m)
}

var errStalledHolder = fmt.Errorf("%w while it held memory that others were waiting for", ErrStalled)

// checkStalled frees what the peer sits on while others wait for the budget for large bodies.
func (c *serverConn) checkStalled() {
	stallTimeout := c.config.limits.StallTimeout
	// On a slow link that moves, a grant or its body may still be on the way.
	if quiet, _ := c.watchdog.Quiet(); quiet > budget.Patience {
		c.credit.Lapse(budget.Patience)
	} else {
		c.credit.Lapse(stallTimeout)
	}
	stoppedSending := c.arriving.Load() > 0 && min(c.reader.StalledFor(), c.watchdog.Awake()) > budget.Patience
	// A slow reader's system may take nothing for a good while, so it gets longer than a sender.
	stoppedReading := c.watchdog.Unread() > stallTimeout*2/3
	if stoppedSending || stoppedReading {
		c.close(driver.LinkLost(errStalledHolder))
	}
}

var errGaveWay = &DropError{Reason: gen.DropBackpressure, Diagnostic: "the server is full, and this client held the most"}

func (c *serverConn) giveUpOperations(bytes int) {
	c.giveUp(bytes, func(h hold) int { return h.small }, func() int { return 0 })
}

func (c *serverConn) giveUpBodies(bytes int) {
	bytes -= c.credit.Lapse(0)
	c.giveUp(bytes, func(h hold) int { return h.large }, func() int {
		arriving := int(c.arriving.Load())
		if arriving > 0 {
			c.reader.Abandon()
		}
		return arriving
	})
}

// giveUp ends work that holds so many bytes of one budget, and begins with what has cost the least so far:
// controls whose submits have not come, a body on its way, and then operations, newest first.
func (c *serverConn) giveUp(bytes int, part func(hold) int, abandonArriving func() int) {
	sessions := c.allSessions()
	var running []*Operation
	for _, s := range sessions {
		for _, op := range s.started() {
			if op.is(opStopped) {
				bytes -= part(op.held()) // it is on its way back
			} else if part(op.held()) > 0 {
				running = append(running, op)
			}
		}
	}
	for i := 0; i < len(sessions) && bytes > 0; i++ {
		bytes -= part(sessions[i].giveUpEarly())
	}
	if bytes > 0 {
		bytes -= abandonArriving()
	}
	slices.SortFunc(running, func(a, b *Operation) int { return cmp.Compare(b.number, a.number) })
	for i := 0; i < len(running) && bytes > 0; i++ {
		running[i].stop(errGaveWay, 0)
		bytes -= part(running[i].held())
	}
}
