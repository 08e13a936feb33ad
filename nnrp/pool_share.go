package nnrp

import "slices"

func (p *Pool) full() bool { return p.sessions == p.limits.MaxSessions }

// countSessions changes the number of sessions. What the endpoints offer depends on whether the pool is full.
func (p *Pool) countSessions(change int) {
	wasFull := p.full()
	p.sessions += change
	if p.full() != wasFull {
		for _, e := range p.endpoints {
			p.refresh(e)
		}
	}
}

// rebalance has a full pool give up a session for an endpoint with less than its share of them, as
// one that was added or has come back. Few go at a time, since their free slots serve nobody meanwhile.
func (p *Pool) rebalance(needy *poolEndpoint) {
	if p.surplus(needy) < 0 && p.leaving <= p.limits.MaxSessions/8 {
		p.giveUpSession(func(donor *poolEndpoint) bool { return p.surplus(donor) > 0 })
	}
}

// makeRoom has a full pool give up a session for a call that could use one at once, and has none on
// any of its endpoints. With more endpoints than sessions, or for an ejected one, no share provides for that.
func (p *Pool) makeRoom(r *poolRoute) {
	if !p.full() || p.leaving > 0 {
		return
	}
	nodes := p.nodes.Usable(p.want(r))
	hasOrAwaitsSession := func(n *poolNode) bool { return n.Value.live+n.Value.opening > 0 || n.Value.dialling }
	connected := func(n *poolNode) bool { return n.Value.link != nil }
	if !slices.ContainsFunc(nodes, hasOrAwaitsSession) && slices.ContainsFunc(nodes, connected) {
		p.giveUpSession(func(donor *poolEndpoint) bool { return donor.live > 0 })
	}
}

// giveUpSession spends the quietest session of the endpoint that is furthest above its share, of those that may give.
func (p *Pool) giveUpSession(mayGive func(*poolEndpoint) bool) {
	donors := slices.DeleteFunc(slices.Clone(p.endpoints), func(e *poolEndpoint) bool { return !mayGive(e) })
	if len(donors) == 0 {
		return
	}
	donor := slices.MaxFunc(donors, func(a, b *poolEndpoint) int { return p.surplus(a) - p.surplus(b) })
	var quietest *poolSession
	for _, s := range donor.sessions {
		holdsBack := s.limited && donor.limited == 1 // without it the donor would grow again
		quieter := quietest == nil || s.inFlight < quietest.inFlight
		if quieter && !s.spent && !holdsBack {
			quietest = s
		}
	}
	if quietest != nil {
		p.spend(quietest)
	}
}

// surplus is how many sessions an endpoint has above its share of a full pool.
func (p *Pool) surplus(e *poolEndpoint) int {
	share := max(p.limits.MaxSessions/max(p.nodes.Healthy(), 1), 1)
	if e.node.Ejected() {
		share = min(1, p.limits.MaxSessions/len(p.endpoints)) // for its trials, if one can be spared
	}
	return e.live + e.opening - share
}
