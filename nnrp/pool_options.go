package nnrp

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"
)

// PoolLimits bounds a [Pool]. A field left zero takes its default.
type PoolLimits struct {
	// MaxSessions bounds the sessions on all addresses together. The default is 256.
	MaxSessions int
	// MaxForeignSessions bounds the sessions on each address whose server is another SDK's. Such a
	// server acks more than it may serve. The default is 8, which the authors' vLLM adapter serves.
	// Each runs as many calls as the server grants, 2 by default, unless [WithMaxInFlight] is given.
	MaxForeignSessions int
	// MaxWaiting bounds the calls that wait for a slot; further ones fail with [ErrLimit].
	// The default is 65,536.
	MaxWaiting int
	// UnreachableTimeout is how long a call waits while no server can be reached. Then it fails
	// with [ErrUnreachable]. The default is 10 s.
	UnreachableTimeout time.Duration
	// MaxBackoff bounds the pause before a failing address is dialled again. The default is 2 s.
	MaxBackoff time.Duration
	// IdleTimeout is how long a session stays open with no call. The default is 1 min. On another
	// SDK's server all but the last close within a second, since other clients may wait for them.
	IdleTimeout time.Duration
}

// Resolver looks up the IP addresses of a host name. A [*net.Resolver] is one.
type Resolver interface {
	LookupHost(ctx context.Context, host string) ([]string, error)
}

// PoolOption configures [NewPool].
type PoolOption func(*poolConfig)

type poolConfig struct {
	limits      PoolLimits
	client      []ClientOption
	retryShare  float64
	resolver    Resolver
	lookupEvery time.Duration
}

func newPoolConfig(options []PoolOption) (poolConfig, error) {
	c := poolConfig{retryShare: 0.1}
	for _, option := range options {
		option(&c)
	}
	const day = 24 * time.Hour
	l := &c.limits
	err := errors.Join(
		settle("PoolLimits.MaxSessions", &l.MaxSessions, 256, 1, math.MaxInt),
		settle("PoolLimits.MaxForeignSessions", &l.MaxForeignSessions, adapterSessions, 1, math.MaxInt),
		settle("PoolLimits.MaxWaiting", &l.MaxWaiting, 65536, 1, math.MaxInt),
		settle("PoolLimits.UnreachableTimeout", &l.UnreachableTimeout, 10*time.Second, time.Millisecond, day),
		settle("PoolLimits.MaxBackoff", &l.MaxBackoff, 2*time.Second, time.Millisecond, day),
		settle("PoolLimits.IdleTimeout", &l.IdleTimeout, time.Minute, time.Millisecond, math.MaxInt64),
		settle("WithResolver's interval", &c.lookupEvery, 30*time.Second, time.Millisecond, day),
	)
	if inRange := c.retryShare >= 0 && c.retryShare <= 1; !inRange {
		err = errors.Join(err, fmt.Errorf("nnrp: WithRetryBudget(%v) is outside 0 to 1", c.retryShare))
	}
	return c, err
}

// WithPoolLimits replaces the limits that are not zero in limits.
func WithPoolLimits(limits PoolLimits) PoolOption {
	return func(c *poolConfig) { c.limits = limits }
}

// WithClientOptions applies options to each of the pool's connections; [WithSessionDefaults] sets up
// its sessions. An observer sees each call as one operation, however often it is tried.
func WithClientOptions(options ...ClientOption) PoolOption {
	return func(c *poolConfig) { c.client = append(c.client, options...) }
}

// WithRetryBudget sets the share of calls that may be sent again after a retryable drop, beyond a
// reserve of ten. The default is 0.1. With 0, no request is ever sent twice.
//
// A drop from a server that is ejected or draining says nothing of the others' load, and is not counted.
func WithRetryBudget(share float64) PoolOption {
	return func(c *poolConfig) { c.retryShare = share }
}

// WithResolver makes each host name stand for all of its records, with a connection to each. TLS
// still verifies the name. Names are looked up again after each interval, 30 s if it is 0, and
// sooner when a connection fails. Records stay until the DNS says that they are gone, so a lookup
// that fails, even for IPv4 or IPv6 alone, leaves them as they were.
//
// A WebSocket URL is left as it is, since its name is also sent in the request.
func WithResolver(resolver Resolver, interval time.Duration) PoolOption {
	return func(c *poolConfig) { c.resolver, c.lookupEvery = resolver, interval }
}
