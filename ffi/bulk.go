package ffi

import (
	"maps"
	"sync"
	"time"
)

const (
	// bulkBytes is the size from which a request counts at the gate.
	bulkBytes = 64 << 10
	// bulkBudget is about what the sockets between two peers hold.
	bulkBudget = 2 << 20
	// bulkTimeout is how long an unanswered request counts, so that a slow one cannot block the rest.
	bulkTimeout = 2 * time.Second
)

// bulkGate keeps a large request from being written while the answer to another may be coming.
// Rust reads nothing while it writes, so two Rust peers that both write more than the sockets hold
// wait for each other until the link is given up.
//
// A link has one, which the pumps of its sessions call. They may hold their nativeMu; mu is taken last.
type bulkGate struct {
	mu         sync.Mutex
	unanswered map[frameKey]bulkRequest
}

type bulkRequest struct {
	size      int
	writtenAt time.Time // zero until then
}

// admit tells whether a request may be written now, and if so counts it.
func (g *bulkGate) admit(key frameKey, size int) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	maps.DeleteFunc(g.unanswered, func(_ frameKey, r bulkRequest) bool {
		return !r.writtenAt.IsZero() && time.Since(r.writtenAt) > bulkTimeout
	})
	total := size
	for _, r := range g.unanswered {
		total += r.size
	}
	if total > bulkBudget && len(g.unanswered) > 0 {
		return false
	}
	g.unanswered[key] = bulkRequest{size: size}
	return true
}

// written starts the time for which a request counts.
func (g *bulkGate) written(key frameKey) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.unanswered[key] = bulkRequest{g.unanswered[key].size, time.Now()}
}

// release stops counting a request that was answered, or never written.
func (g *bulkGate) release(key frameKey) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.unanswered, key)
}
