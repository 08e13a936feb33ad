package quic

import (
	"context"
	"sync"

	"github.com/quic-go/quic-go"
)

// sharedWindows is how many whole windows a listener's connections may grow by, together.
const sharedWindows = 64

// windowBudget bounds the growth of one listener's receive windows, which is memory that its clients could
// fill. A window never shrinks, so each step may take only a small part of what is free: many
// connections then get a fair window before any is left with its first one.
//
// quic-go calls allow from each connection's goroutine, under locks of its own. mu is taken last.
type windowBudget struct {
	mu   sync.Mutex
	free uint64
}

func (b *windowBudget) allow(link *quic.Conn, growth uint64) bool {
	return b.take(link.Context(), growth)
}

// take counts growth until ctx ends.
func (b *windowBudget) take(ctx context.Context, growth uint64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if growth > b.free/sharedWindows {
		return false
	}
	b.free -= growth
	context.AfterFunc(ctx, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.free += growth
	})
	return true
}
