package nnrp

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"

	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/route"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Route is how one carrier reaches the server. TLS or Root turns TLS on, even under nnrp://.
type Route struct {
	// Locator is tcp://host:port, quic://host:port, unix:///path, npipe://name, or a ws:// or
	// wss:// URL. Left empty for TCP or QUIC, it is the endpoint's host and port.
	Locator string
	// TLS verifies the server. Without it, a secure route trusts the system's roots.
	TLS *tls.Config
	// Root, if set, is the only root trusted. The Rust runtime needs it on every secure route.
	Root *x509.Certificate
}

// checkRouting refuses options that no address could make sense of.
func (c *clientConfig) checkRouting() error {
	if named, _ := route.Preferred(c.policy); named == gen.TransportUnspecified && c.policy != gen.PolicyAuto {
		return fmt.Errorf("nnrp: unknown transport policy %v", c.policy)
	}
	for transport := range c.routes {
		if _, known := route.Forcing(transport); !known {
			return fmt.Errorf("nnrp: a route was given for the unknown carrier %v", transport)
		}
	}
	for i, provider := range c.providers {
		if provider == nil {
			return errors.New("nnrp: a provider is nil")
		}
		if first := c.provider(provider.Transport()); first < i {
			return fmt.Errorf("nnrp: %s and %s both provide %v", c.providers[first].Name(), provider.Name(), provider.Transport())
		}
	}
	return nil
}

// provider returns the index of the carrier's provider, or -1.
func (c *clientConfig) provider(transport gen.TransportID) int {
	return slices.IndexFunc(c.providers, func(p Provider) bool { return p.Transport() == transport })
}

// adoptLocator makes an address that is a locator the only route.
func (c *clientConfig) adoptLocator(a route.Address) {
	if a.Endpoint {
		return
	}
	given := c.routes[a.Transport]
	given.Locator = a.URL.String()
	c.routes[a.Transport] = given
	c.policy, _ = route.Forcing(a.Transport)
}

// candidate is a Candidate with what it takes to dial it.
type candidate struct {
	Candidate
	provider Provider
	route    driver.Route
	slow     bool // it connected, and its probes ran out of time
}

func (c *candidate) reject(reason Rejection, err error) { c.Rejection, c.Err = reason, err }

// candidates returns one for each carrier, rejected already if it cannot be dialled.
func (c *clientConfig) candidates(endpoint route.Address) []*candidate {
	var all []*candidate
	for _, transport := range route.Carriers() {
		k := &candidate{Candidate: Candidate{Transport: transport}}
		k.reject(c.resolve(k, endpoint))
		all = append(all, k)
	}
	return all
}

// resolve fills in the candidate's provider and route, or says why it cannot be dialled.
func (c *clientConfig) resolve(k *candidate, endpoint route.Address) (Rejection, error) {
	named, forced := route.Preferred(c.policy)
	if forced && named != k.Transport {
		return RejectedByPolicy, fmt.Errorf("the policy is %v", c.policy)
	}
	index := c.provider(k.Transport)
	if index < 0 {
		return RejectedUnavailable, errors.New("no provider was given for it; see WithProviders, and the packages nnrp/quic and nnrp/websocket")
	}
	k.provider = c.providers[index]
	k.Provider = k.provider.Name()

	given, routed := c.routes[k.Transport]
	locator, err := route.Locate(k.Transport, given.Locator, endpoint)
	if err != nil {
		return RejectedUnresolved, err
	}
	k.Locator = route.Redact(locator.URL)
	trust := route.Trust{TLS: given.TLS, Root: given.Root}
	if trust == (route.Trust{}) {
		trust = route.Trust{TLS: c.tls, Root: c.root}
	}
	k.route, err = route.Secure(locator, endpoint, trust, routed || named == k.Transport)
	if err != nil {
		return RejectedInsecure, err
	}
	k.Secure = k.route.TLS != nil
	switch err := k.provider.Check(k.route); {
	case errors.Is(err, driver.ErrSecurity):
		return RejectedInsecure, err
	case err != nil:
		return RejectedUnavailable, err
	}
	return NotRejected, nil
}
