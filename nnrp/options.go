package nnrp

import (
	"crypto/tls"
)

// ClientOption configures [Connect], [Dial] and [Probe].
type ClientOption interface{ applyToClient(*clientConfig) }

// ServerOption configures [NewServer].
type ServerOption interface{ applyToServer(*serverConfig) }

// Option configures a client or a server.
type Option interface {
	ClientOption
	ServerOption
}

type sharedConfig struct {
	limits   Limits
	tls      *tls.Config
	observer *Observer
}

type sharedOption func(*sharedConfig)

func (o sharedOption) applyToClient(c *clientConfig) { o(&c.sharedConfig) }
func (o sharedOption) applyToServer(c *serverConfig) { o(&c.sharedConfig) }

// WithLimits sets all of the limits; a field left zero takes its default. Given twice, the last one applies.
func WithLimits(limits Limits) Option {
	return sharedOption(func(c *sharedConfig) { c.limits = limits })
}

// WithTLS gives a server its certificates, for its nnrps://, quic:// and wss:// addresses.
// On a client it applies to every route that has no TLS settings of its own, and rules out plaintext.
func WithTLS(config *tls.Config) Option {
	return sharedOption(func(c *sharedConfig) { c.tls = config })
}

// WithObserver reports operations, links and frames to observer.
func WithObserver(observer Observer) Option {
	return sharedOption(func(c *sharedConfig) { c.observer = &observer })
}
