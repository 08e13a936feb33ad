package nnrptest

import (
	"context"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/nnrpgo/nnrp-go/internal/route"
	"github.com/nnrpgo/nnrp-go/nnrp"
)

// Network routes dials by address, so that a fleet can be tested in memory. A dial to an address
// where nothing listens is refused.
//
// An address is written as a client would write it, such as "nnrp://10.0.0.1:4433", or without the
// scheme. Names are not looked up. Every method may be called at any time from any goroutine.
type Network struct {
	t testing.TB

	mu    sync.Mutex
	hosts map[string]*host // by host and port
}

// host is the state of one address, under its network's lock.
type host struct {
	accept   func(*Link)   // nil while nothing listens
	restored chan struct{} // set while the address is a black hole, and closed when that ends
	links    []*Link
	dials    int
}

// NewNetwork returns a network with no servers.
func NewNetwork(t testing.TB) *Network { return &Network{t: t, hosts: map[string]*host{}} }

// Provider dials over the network. Give it to [nnrp.WithProviders].
func (n *Network) Provider() nnrp.Provider { return nnrp.NewProvider(carrier(n.dial)) }

// Serve starts a server as [NewServer] does, and adds it at address.
func (n *Network) Serve(address string, handler nnrp.Handler, options ...nnrp.ServerOption) *Server {
	server := NewServer(n.t, handler, options...)
	n.Add(address, server.Accept)
	return server
}

// Add gives each new link to address to accept, such as [Server.Accept], which must not block.
// It takes the place of whatever listened there.
func (n *Network) Add(address string, accept func(*Link)) {
	n.at(address, func(h *host) { h.accept = accept })
}

// Remove makes address refuse dials. As when a listener closes, the links to it stay.
func (n *Network) Remove(address string) { n.Add(address, nil) }

// Cut breaks every link to address at once, as a crash does.
func (n *Network) Cut(address string) {
	for _, link := range n.Links(address) {
		link.Cut()
	}
}

// BlackHole makes address silent until Restore: dials wait, and its links stall both ways.
func (n *Network) BlackHole(address string) {
	n.at(address, func(h *host) {
		if h.restored == nil {
			h.restored = make(chan struct{})
		}
		for _, link := range h.links {
			link.ToServer.StallAfter(0)
			link.ToClient.StallAfter(0)
		}
	})
}

// Restore ends a black hole. Waiting dials go on, and no byte is lost.
func (n *Network) Restore(address string) {
	n.at(address, func(h *host) {
		if h.restored == nil {
			return
		}
		close(h.restored)
		h.restored = nil
		for _, link := range h.links {
			link.ToServer.Resume()
			link.ToClient.Resume()
		}
	})
}

// Links returns the links to address that are still in use at either end, oldest first.
func (n *Network) Links(address string) (links []*Link) {
	n.at(address, func(h *host) { links = slices.Clone(h.links) })
	return links
}

// Dials counts the dials to address so far, failed ones too.
func (n *Network) Dials(address string) (count int) {
	n.at(address, func(h *host) { count = h.dials })
	return count
}

// at calls use with the state of address, under the lock.
func (n *Network) at(address string, use func(*host)) {
	if !strings.Contains(address, "://") {
		address = "nnrp://" + address
	}
	parsed, err := route.Parse(address, false)
	if err != nil {
		n.t.Errorf("nnrptest: %v", err)
		return
	}
	n.atHost(parsed.URL.Host, use)
}

func (n *Network) atHost(name string, use func(*host)) {
	name = strings.ToLower(name)
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.hosts[name] == nil {
		n.hosts[name] = &host{}
	}
	h := n.hosts[name]
	h.links = slices.DeleteFunc(h.links, (*Link).ended)
	use(h)
}

func (n *Network) dial(ctx context.Context, locator *url.URL) (*Link, error) {
	to := address(locator.Host)
	failed := func(err error) error { return &net.OpError{Op: "dial", Net: to.Network(), Addr: to, Err: err} }
	n.atHost(locator.Host, func(h *host) { h.dials++ })
	for link := newLink(to); ; {
		var now host
		n.atHost(locator.Host, func(h *host) {
			if h.restored == nil && h.accept != nil {
				h.links = append(h.links, link)
			}
			now = *h
		})
		switch {
		case now.restored != nil:
			select {
			case <-now.restored:
			case <-ctx.Done():
				return nil, failed(ctx.Err())
			}
		case now.accept == nil:
			return nil, failed(syscall.ECONNREFUSED)
		default:
			now.accept(link)
			return link, nil
		}
	}
}
