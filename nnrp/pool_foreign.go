package nnrp

import (
	"cmp"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/registry"
	"github.com/nnrpgo/nnrp-go/internal/wire"
)

// A foreign server is one of another SDK. The authors' runtime acks every session, though the
// application on top may serve only a few, and leave the rest in line until one of those closes.
// Nothing on the wire tells the two kinds apart. So a pool opens few sessions there, and keeps none
// but its last for long: those in line, its own or another client's, then get their turn.
const (
	// adapterSessions is how many sessions the authors' vLLM adapter serves by default.
	adapterSessions = 8
	// usualCredit is what their servers grant by default. It stands in where the ack has none, as on the Rust runtime.
	usualCredit = 2
	// foreignIdleTimeout is how long a spare session stays open.
	foreignIdleTimeout = time.Second
	// foreignTurn is how long a busy session takes calls before another replaces it.
	foreignTurn = 2 * time.Second
)

// isForeign judges a server by the first session of a connection. The Rust runtime hides the tag in
// the ack, but shows the id, which a Go server draws from a range of its own.
func isForeign(first *Session) bool {
	if first.client.goRuntime {
		return !first.goServer
	}
	return !registry.IsAssigned(first.id)
}

// firstSlots is how many calls a session takes until its server sends credit. The adapter counts a
// call for a moment after its result, so it refuses some at the limit that it acks, and none at its credit.
func (p *Pool) firstSlots(s *poolSession) int {
	if !s.link.endpoint.foreign || s.config.inFlightChosen {
		return s.slots.limit
	}
	return min(s.slots.limit, cmp.Or(s.ackCredit, usualCredit))
}

// mayOpen tells whether an endpoint is below its own bound. A session counts until its close is acked.
func (p *Pool) mayOpen(e *poolEndpoint) bool {
	return !e.foreign || len(e.sessions)+e.opening < p.limits.MaxForeignSessions
}

// hasSpare tells whether the endpoint has a session that another client may be waiting for.
func (e *poolEndpoint) hasSpare() bool { return e.foreign && e.live > 1 }

// idleTimeout is how long a session of the endpoint may stay idle as things stand, and how soon to ask again.
func (p *Pool) idleTimeout(e *poolEndpoint) (timeout, recheck time.Duration) {
	timeout, recheck = p.limits.IdleTimeout, p.limits.IdleTimeout
	if e.foreign {
		recheck = min(timeout, foreignIdleTimeout)
	}
	if e.hasSpare() {
		timeout = recheck
	}
	return timeout, recheck
}

// turnIsOver tells whether a session that has just served a call should make way. They go one at a
// time, since a session's free slots serve nobody until its last call has ended.
func (s *poolSession) turnIsOver() bool {
	e := s.link.endpoint
	if !e.hasSpare() || s.limited { // without a limited one the pool would grow again
		return false
	}
	settled := e.opening == 0 && len(e.sessions) == e.live
	return settled && wire.Now()-s.openedAt >= foreignTurn
}
