package balance

import (
	"math/rand/v2"
	"time"
)

// reserve is how many retries a [Budget] starts with, and can save up.
const reserve = 10

// Budget holds retries to a share of all calls, so that they cannot multiply an overload.
type Budget struct {
	// Share is the retries that each call earns.
	Share float64
	spent float64
}

// Earn counts a new call.
func (b *Budget) Earn() { b.spent = max(b.spent-b.Share, 0) }

// Spend takes one retry, if there is one.
func (b *Budget) Spend() bool {
	if b.spent+1 > reserve {
		return false
	}
	b.spent++
	return true
}

const firstBackoff = 20 * time.Millisecond

// Backoff spaces out attempts that keep failing. The zero value starts from the shortest pause.
type Backoff struct{ span time.Duration }

// Next returns the next pause. It doubles up to limit, less a jitter of up to half, so that many
// clients do not come back together.
func (b *Backoff) Next(limit time.Duration) time.Duration {
	b.span = min(max(2*b.span, firstBackoff), limit)
	return b.span - rand.N(b.span/2+1)
}
