package nnrp

import (
	"crypto/x509"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

type clientConfig struct {
	sharedConfig
	providers []Provider
	routes    map[gen.TransportID]Route
	policy    gen.TransportPolicy
	root      *x509.Certificate
	session   sessionConfig
}

type clientOption func(*clientConfig)

func (o clientOption) applyToClient(c *clientConfig) { o(c) }

// WithProviders makes exactly these providers serve, one for each carrier, in place of
// [DefaultProviders].
func WithProviders(providers ...Provider) ClientOption {
	return clientOption(func(c *clientConfig) { c.providers = append([]Provider{}, providers...) })
}

// WithRoute sets how one carrier reaches the server. IPC and WebSocket have no route without it.
func WithRoute(transport gen.TransportID, route Route) ClientOption {
	return clientOption(func(c *clientConfig) { c.routes[transport] = route })
}

// WithPolicy chooses among the routes. The default, [gen.PolicyAuto], takes the fastest. A Prefer
// policy takes its carrier whenever that is healthy. A Force policy tries no other.
func WithPolicy(policy gen.TransportPolicy) ClientOption {
	return clientOption(func(c *clientConfig) { c.policy = policy })
}

// WithRootCertificate trusts root alone, on every route that has no TLS settings of its own, and
// rules out plaintext. It is the one form of trust that the Rust runtime takes.
func WithRootCertificate(root *x509.Certificate) ClientOption {
	return clientOption(func(c *clientConfig) { c.root = root })
}

// WithSessionDefaults applies options to every session of the client, before the session's own.
func WithSessionDefaults(options ...SessionOption) ClientOption {
	return clientOption(func(c *clientConfig) { c.session = c.session.with(options) })
}

func newClientConfig(options []ClientOption) (*clientConfig, error) {
	c := &clientConfig{routes: map[gen.TransportID]Route{}, session: defaultSessionConfig()}
	for _, option := range options {
		option.applyToClient(c)
	}
	if c.providers == nil {
		c.providers = DefaultProviders()
	}
	if err := c.session.check(); err != nil {
		return nil, err
	}
	if err := c.checkRouting(); err != nil {
		return nil, err
	}
	return c, c.limits.settle()
}
