// Package credit keeps a large body on a Go client until its Go server has the memory for it. A body that
// waited on the wire would stop the server's reading, and hold up every cancel and small request behind it.
//
// Both ends count the bytes of a connection's large bodies from its start, as QUIC does for MAX_DATA.
// A body may leave once the count, with it, is within what the server has granted. Until then the client
// states its count and the grant that it needs. A statement gives back all credit that is unspent and replaces the
// one before it, so there is nothing to match and nothing that can leak.
//
// The client's link has a [Spender], and the server's connection a [Granter].
package credit

import (
	"time"

	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// IsLarge tells whether a body of this size needs credit.
func IsLarge(size int) bool { return size > wire.MaxBorrowed }

// Window is how much credit a connection has beyond the body at hand, given the server's budget for large
// bodies. It lets bodies follow each other with no round trip between them.
func Window(budget int) int { return budget / 32 }

// shelfLife is how long a client keeps credit that it does not use.
const shelfLife = 2 * time.Second

// Counts is a statement from the client, or a grant from the server. It travels as a BUDGET_UPDATE for
// the whole connection.
type Counts struct {
	// Spent is the bytes that the client has sent or given back, as far as the sender knows.
	Spent uint64
	// Until is how far the client needs to go, or how far the server lets it.
	Until uint64
}

// Read returns the counts in a message.
func Read(m gen.BudgetMetadata) Counts {
	return Counts{Spent: m.BandwidthBudgetBytes, Until: m.ComputeBudgetUnits}
}

// In returns m with these counts.
func (c Counts) In(m gen.BudgetMetadata) gen.BudgetMetadata {
	m.BandwidthBudgetBytes, m.ComputeBudgetUnits = c.Spent, c.Until
	return m
}

// left is the bytes between the two counts.
func (c Counts) left() uint64 { return c.Until - min(c.Spent, c.Until) }
