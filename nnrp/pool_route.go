package nnrp

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nnrpgo/nnrp-go/internal/balance"
)

// maxKeys is how many keys a pool remembers the session of, at the least. It holds up to twice as many.
const maxKeys = 1 << 15

type (
	poolNode = balance.Node[*poolEndpoint]
	poolWant = balance.Want[*poolEndpoint]
)

// poolRoute is where a call may go. It changes under the pool's lock.
type poolRoute struct {
	poolWant
	addresses []string // the request's
	version   uint64   // of the pool's endpoints, when Among was worked out
}

func newPoolRoute(request *Request) poolRoute {
	r := poolRoute{addresses: request.Addresses}
	if request.Key != "" {
		r.Key = balance.Hash(request.Key)
	}
	return r
}

// want brings a route up to date with the pool's endpoints.
func (p *Pool) want(r *poolRoute) poolWant {
	if r.addresses == nil || r.version == p.version {
		return r.poolWant
	}
	r.version, r.Among = p.version, make([]*poolNode, 0, len(r.addresses))
	p.marks++
	for _, address := range r.addresses {
		for _, e := range p.named[address] {
			if e.mark != p.marks { // a request may name it twice
				e.mark = p.marks
				r.Among = append(r.Among, e.node)
			}
		}
	}
	return r.poolWant
}

// endpointsFor lists the endpoints that a route allows.
func (p *Pool) endpointsFor(r *poolRoute) []*poolEndpoint {
	if r.addresses == nil {
		return p.endpoints
	}
	endpoints := make([]*poolEndpoint, len(p.want(r).Among))
	for i, node := range r.Among {
		endpoints[i] = node.Value
	}
	return endpoints
}

// reaches tells whether some endpoint of a route is in reach.
func (p *Pool) reaches(r *poolRoute) bool {
	if r.addresses == nil {
		return slices.ContainsFunc(p.endpoints, func(e *poolEndpoint) bool { return e.reachable })
	}
	return slices.ContainsFunc(p.want(r).Among, func(n *poolNode) bool { return n.Value.reachable })
}

// checkAddresses fails if a route names addresses, and the pool has none of them.
func (p *Pool) checkAddresses(r *poolRoute) error {
	inPool := func(address string) bool {
		_, ok := p.named[address]
		return ok
	}
	if r.addresses == nil || slices.ContainsFunc(r.addresses, inPool) {
		return nil
	}
	if len(r.addresses) == 0 {
		return fmt.Errorf("%w: Request.Addresses is empty, and not nil", ErrUnreachable)
	}
	shown := make([]string, len(r.addresses))
	for i, address := range r.addresses {
		shown[i], _, _ = strings.Cut(address, "?") // a query may hold a secret
	}
	return fmt.Errorf("%w: the pool has none of the request's addresses, %q", ErrUnreachable, shown)
}

// AddressOf tells which address a session of the pool is on, as [EndpointStats] names it. Call it in
// [Request.Started]: it is "" once the session has closed or its address is removed.
func (p *Pool) AddressOf(session *Session) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, e := range p.endpoints {
		if slices.ContainsFunc(e.sessions, func(s *poolSession) bool { return s.Session == session }) {
			return e.name
		}
	}
	return ""
}

// keyOnEndpoint is a key on one of the endpoints that it goes to.
type keyOnEndpoint struct{ key, endpoint uint64 }

// sessionFor chooses among an endpoint's free sessions. A key keeps to the one that it had last,
// where the server has its objects.
func (p *Pool) sessionFor(e *poolEndpoint, key uint64) *poolSession {
	s := e.free[len(e.free)-1]
	if key == 0 {
		return s
	}
	place := keyOnEndpoint{key, e.node.Name()}
	last, _ := p.keySessions.Get(place)
	if at := slices.IndexFunc(e.free, func(s *poolSession) bool { return s.number == last }); at >= 0 {
		s = e.free[at]
	}
	p.keySessions.Put(place, s.number)
	return s
}
