package nnrp

import (
	"context"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/route"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// leastLookupGap is how soon a name is looked up again when it has no record or its servers fail.
const leastLookupGap = time.Second

// poolAddress is one of the addresses that the pool was given.
type poolAddress struct {
	route.Address
	text string
}

// poolTarget is what one endpoint dials: an address and, if its name was looked up, one record.
type poolTarget struct {
	address  string
	host, ip string
}

// poolName is a host name that a goroutine keeps looking up. It changes under the pool's lock.
type poolName struct {
	ips   []string
	err   error
	stale chan struct{} // asks for an early lookup
	stop  context.CancelFunc
}

// SetAddresses replaces the pool's addresses. Those that stay keep their connections. One that goes
// takes no new call, and is closed once its calls have ended. With no address, calls wait for one as
// they would for a server that is down. If an address is malformed, nothing changes.
func (p *Pool) SetAddresses(addresses []string) (err error) {
	parsed := make([]poolAddress, len(addresses))
	for i, text := range addresses {
		parsed[i].text = text
		parsed[i].Address, err = route.Parse(text, false)
		if err != nil {
			return err
		}
	}
	p.update(func() {
		if p.closed {
			err = errPoolClosed
			return
		}
		p.addresses = parsed
		p.followNames()
		p.setEndpoints()
	})
	return err
}

// followNames starts and stops lookups, so that each name in the addresses has one.
func (p *Pool) followNames() {
	old := p.names
	p.names = map[string]*poolName{}
	for _, a := range p.addresses {
		host := p.nameToLookUp(a.Address)
		if host == "" || p.names[host] != nil {
			continue
		}
		p.names[host] = old[host]
		if old[host] == nil {
			ctx, stop := context.WithCancel(p.ctx)
			name := &poolName{stale: make(chan struct{}, 1), stop: stop}
			p.names[host] = name
			p.tasks.Go(func() { p.follow(ctx, host, name) })
		}
		delete(old, host)
	}
	for _, name := range old {
		name.stop()
	}
}

// nameToLookUp is the address's host name, or "" if the address is dialled as it is.
func (p *Pool) nameToLookUp(a route.Address) string {
	host := a.URL.Hostname()
	if _, err := netip.ParseAddr(host); err == nil || p.resolver == nil || !pinnable(a.Transport) {
		return ""
	}
	return host
}

func pinnable(t gen.TransportID) bool { return t == gen.TransportTCP || t == gen.TransportQUIC }

// follow looks a name up, again and again, until ctx ends.
func (p *Pool) follow(ctx context.Context, host string, name *poolName) {
	var ips []string
	for ctx.Err() == nil {
		var err error
		ips, err = p.lookUp(ctx, host, ips)
		p.update(func() {
			name.ips, name.err = ips, err
			p.setEndpoints()
		})
		gap := min(leastLookupGap, p.lookupEvery)
		rest(ctx, gap, nil)
		if err == nil && len(ips) > 0 {
			rest(ctx, p.lookupEvery-gap, name.stale)
		}
	}
}

func (p *Pool) lookUp(ctx context.Context, host string, known []string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, p.shared.limits.HandshakeTimeout)
	defer cancel()
	return route.LookUp(ctx, p.resolver, host, known)
}

// rest waits for d, unless wake or the end of ctx comes first.
func rest(ctx context.Context, d time.Duration, wake <-chan struct{}) {
	select {
	case <-time.After(d):
	case <-wake:
	case <-ctx.Done():
	}
}

// setEndpoints makes the endpoints match the addresses and the records of their names.
func (p *Pool) setEndpoints() {
	old := map[poolTarget][]*poolEndpoint{} // an address may be listed several times
	for _, e := range p.endpoints {
		old[e.poolTarget] = append(old[e.poolTarget], e)
	}
	p.endpoints, p.named = nil, map[string][]*poolEndpoint{}
	p.version++
	for _, a := range p.addresses {
		host, ips := p.nameToLookUp(a.Address), []string{""}
		if host != "" {
			ips = p.names[host].ips
		}
		aliases := []string{a.text, route.Redact(a.URL)}
		p.name(aliases) // they are known even while there is no record
		for _, ip := range ips {
			target := poolTarget{a.URL.String(), host, ip}
			var e *poolEndpoint
			if kept := old[target]; len(kept) > 0 {
				e, old[target] = kept[0], kept[1:]
			} else {
				e = p.newEndpoint(target, route.Redact(target.pin(a.URL)))
			}
			p.endpoints = append(p.endpoints, e)
			p.name(append(aliases, e.name), e)
		}
	}
	for _, gone := range old {
		for _, e := range gone {
			p.removeEndpoint(e)
		}
	}
}

// name lets requests name endpoints by each of these aliases.
func (p *Pool) name(aliases []string, endpoints ...*poolEndpoint) {
	for i, alias := range aliases {
		if !slices.Contains(aliases[:i], alias) {
			p.named[alias] = append(p.named[alias], endpoints...)
		}
	}
}

// pin puts the target's record in the place of its name.
func (t poolTarget) pin(u *url.URL) *url.URL {
	pinned := *u
	if t.ip != "" && u.Hostname() == t.host {
		pinned.Host = net.JoinHostPort(t.ip, u.Port())
	}
	return &pinned
}

// applyToClient makes a client dial the target's record. It acts below the choice of route, which
// has by then settled the name that TLS verifies.
func (t poolTarget) applyToClient(c *clientConfig) {
	if t.ip == "" {
		return
	}
	if c.providers == nil {
		c.providers = DefaultProviders()
	}
	for i, provider := range c.providers {
		if pinnable(provider.Transport()) {
			c.providers[i] = pinnedProvider{provider, t}
		}
	}
}

type pinnedProvider struct {
	Provider
	target poolTarget
}

func (p pinnedProvider) Probe(ctx context.Context, r driver.Route) ([]time.Duration, error) {
	r.Locator = p.target.pin(r.Locator)
	return p.Provider.Probe(ctx, r)
}

func (p pinnedProvider) Connect(ctx context.Context, r driver.Route, config driver.Config) (driver.Link, error) {
	r.Locator = p.target.pin(r.Locator)
	return p.Provider.Connect(ctx, r, config)
}
