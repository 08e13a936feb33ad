package credit

import (
	"sync"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/budget"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// bodiesAhead is how many more bodies of the last one's size a client gets credit for unasked: as many
// as the Window holds, but at least one.
const bodiesAhead = 16

// Granter is a server's side of the credit on one connection. All that it grants is taken from the
// connection's share of the budget for large bodies. Its lock comes before the budget's and the writer's.
type Granter struct {
	share *budget.Share
	limit int
	send  func(gen.BudgetMetadata)

	mu        sync.Mutex
	counts    Counts
	held      int // of the share, for bodies that are still to come
	grantedAt time.Time
	claim     *budget.Claim // for the last statement, while that waits
	claimed   int
	closed    bool
	asked     bool // the client has asked for credit, so it sends no large body without
}

// NewGranter returns a Granter that draws on share, of a budget of limit bytes. send must not block.
func NewGranter(share *budget.Share, limit int, send func(gen.BudgetMetadata)) *Granter {
	return &Granter{share: share, limit: limit, send: send}
}

// Stated takes in a statement. It answers at once with that message and the grant as it stands, so that
// the client knows whether it must wait, and again if the memory comes later.
func (g *Granter) Stated(m gen.BudgetMetadata) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return
	}
	g.withdrawClaim()
	g.release()
	statement := Read(m)
	g.counts = Counts{Spent: statement.Spent, Until: statement.Spent}
	need := int(min(statement.left(), uint64(g.limit)))
	g.asked = g.asked || need > 0
	if claim := g.share.TakeOrWait(need); claim != nil {
		g.claim, g.claimed = claim, need
		go g.await(claim)
	} else {
		g.grant(need)
	}
	g.send(g.counts.In(m))
}

func (g *Granter) await(claim *budget.Claim) {
	<-claim.Settled()
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.claim == claim {
		g.claim = nil
		g.grant(g.claimed)
		g.send(g.counts.In(gen.BudgetMetadata{}))
	}
}

func (g *Granter) grant(bytes int) {
	g.held += bytes
	g.counts.Until += uint64(bytes)
	g.grantedAt = time.Now()
}

// Spend counts a large body that begins to arrive, and reports whether its credit covers it. If so, the
// caller now holds size bytes of the share.
func (g *Granter) Spend(size int) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.counts.Spent += uint64(size)
	if g.held < size {
		g.release()
		return false
	}
	g.held -= size
	g.topUp(size)
	return true
}

// topUp grants ahead of need while the server has plenty, before the client runs out or lets its credit go.
func (g *Granter) topUp(lastSize int) {
	if lastSize > g.limit/8 {
		return // a round trip is little beside such a body
	}
	target := Window(g.limit)
	if lastSize < target/bodiesAhead {
		target = lastSize * bodiesAhead
	}
	target = max(target, lastSize)
	runsLow := g.held <= target/2 || time.Since(g.grantedAt) > shelfLife/4
	if !runsLow {
		return
	}
	if more := max(target-g.held, 0); g.share.TakeSpare(more) {
		g.grant(more)
		g.send(g.counts.In(gen.BudgetMetadata{}))
	}
}

// Lapse stops holding memory for credit that was granted at least age ago, and returns how much that
// was. The client is not told: a body that it sends on that credit is dropped unless there is memory at once.
func (g *Granter) Lapse(age time.Duration) int {
	g.mu.Lock()
	defer g.mu.Unlock()
	if time.Since(g.grantedAt) < age {
		return 0
	}
	return g.release()
}

// InUse tells whether the client waits for credit. A body of its that has none was sent on credit that has lapsed.
func (g *Granter) InUse() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.asked
}

func (g *Granter) release() (bytes int) {
	bytes, g.held = g.held, 0
	g.share.Give(bytes)
	return bytes
}

func (g *Granter) withdrawClaim() {
	if g.claim != nil && !g.claim.Withdraw() {
		g.share.Give(g.claimed)
	}
	g.claim = nil
}

// Close gives back all that it holds, for good.
func (g *Granter) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = true
	g.withdrawClaim()
	g.release()
}
