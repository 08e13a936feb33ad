package nnrp

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"slices"

	"github.com/nnrpgo/nnrp-go/internal/driver"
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

// carrierPolicies lists the carriers in the order that breaks ties, with the policies that name each.
var carrierPolicies = []struct {
	transport     gen.TransportID
	prefer, force gen.TransportPolicy
}{
	{gen.TransportIPC, gen.PolicyPreferIPC, gen.PolicyForceIPC},
	{gen.TransportQUIC, gen.PolicyPreferQUIC, gen.PolicyForceQUIC},
	{gen.TransportTCP, gen.PolicyPreferTCP, gen.PolicyForceTCP},
	{gen.TransportWebSocket, gen.PolicyPreferWebSocket, gen.PolicyForceWebSocket},
}

// favourite is the carrier that the policy prefers or forces, if any.
func favourite(policy gen.TransportPolicy) (transport gen.TransportID, forced bool) {
	for _, p := range carrierPolicies {
		if policy == p.prefer || policy == p.force {
			return p.transport, policy == p.force
		}
	}
	return gen.TransportUnspecified, false
}

// forcing returns the policy that forces transport, and whether it is a carrier at all.
func forcing(transport gen.TransportID) (gen.TransportPolicy, bool) {
	for _, p := range carrierPolicies {
		if p.transport == transport {
			return p.force, true
		}
	}
	return gen.PolicyAuto, false
}

func (c *clientConfig) checkRouting() error {
	if named, _ := favourite(c.policy); named == gen.TransportUnspecified && c.policy != gen.PolicyAuto {
		return fmt.Errorf("nnrp: unknown transport policy %v", c.policy)
	}
	for transport := range c.routes {
		if _, known := forcing(transport); !known {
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
func (c *clientConfig) adoptLocator(a address) {
	if a.endpoint {
		return
	}
	route := c.routes[a.transport]
	route.Locator = a.url.String()
	c.routes[a.transport] = route
	c.policy, _ = forcing(a.transport)
}

// candidate is a Candidate with what it takes to dial it.
type candidate struct {
	Candidate
	provider Provider
	route    driver.Route
}

func (c *candidate) reject(reason Rejection, err error) { c.Rejection, c.Err = reason, err }

// candidates returns one for each carrier, rejected already if it cannot be dialled.
func (c *clientConfig) candidates(endpoint address) []*candidate {
	all := make([]*candidate, len(carrierPolicies))
	for i, p := range carrierPolicies {
		all[i] = &candidate{Candidate: Candidate{Transport: p.transport}}
		all[i].reject(c.resolve(all[i], endpoint))
	}
	return all
}

func (c *clientConfig) resolve(k *candidate, endpoint address) (Rejection, error) {
	if named, forced := favourite(c.policy); forced && named != k.Transport {
		return RejectedByPolicy, fmt.Errorf("the policy is %v", c.policy)
	}
	index := c.provider(k.Transport)
	if index < 0 {
		return RejectedUnavailable, errors.New("no provider was given for it; see WithProviders, and the packages nnrp/quic and nnrp/websocket")
	}
	k.provider = c.providers[index]
	k.Provider = k.provider.Name()

	locator, err := c.locate(k.Transport, endpoint)
	if err != nil {
		return RejectedUnresolved, err
	}
	k.Locator = shown(locator.url)
	if k.route, err = c.secure(locator, endpoint); err != nil {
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

func (c *clientConfig) locate(transport gen.TransportID, endpoint address) (address, error) {
	text := c.routes[transport].Locator
	if text == "" {
		if transport != gen.TransportTCP && transport != gen.TransportQUIC {
			return address{}, errors.New("it needs a locator; see WithRoute")
		}
		text = (&url.URL{Scheme: transport.String(), Host: endpoint.url.Host}).String()
	}
	locator, err := parseAddress(text, false)
	if err == nil && (locator.transport != transport || locator.endpoint) {
		err = fmt.Errorf("%s is no locator for %v", shown(locator.url), transport)
	}
	return locator, err
}

// secure settles a route's TLS. Whoever asks for TLS in any way never gets plaintext.
func (c *clientConfig) secure(locator, endpoint address) (driver.Route, error) {
	given, routed := c.routes[locator.transport]
	if given.TLS == nil && given.Root == nil {
		given.TLS, given.Root = c.tls, c.root
	}
	wanted := endpoint.secure || given.TLS != nil || given.Root != nil
	named, _ := favourite(c.policy)
	switch {
	case wanted && !locator.secure && locator.transport != gen.TransportTCP:
		return driver.Route{}, fmt.Errorf("TLS was asked for, and %s:// has none", locator.url.Scheme)
	case !wanted && !locator.secure:
		return driver.Route{Locator: locator.url}, nil
	case !wanted && !routed && named != locator.transport:
		return driver.Route{}, errors.New("it always uses TLS, and the endpoint is nnrp://")
	}
	config := &tls.Config{}
	if given.TLS != nil {
		config = given.TLS.Clone()
	}
	if given.Root != nil {
		config.RootCAs = x509.NewCertPool()
		config.RootCAs.AddCert(given.Root)
	}
	// The endpoint says who must answer, wherever the locator finds them. A URL names its own host.
	if config.ServerName == "" && locator.transport == gen.TransportWebSocket {
		config.ServerName = locator.url.Hostname()
	} else if config.ServerName == "" {
		config.ServerName = endpoint.url.Hostname()
	}
	return driver.Route{Locator: locator.url, TLS: config, Root: given.Root}, nil
}
