package nnrp

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/route"
)

// ErrUnreachable reports that a [Pool] could open no session in time. It comes with each address's cause.
var ErrUnreachable = errors.New("no server could be reached")

var errPoolClosed = fmt.Errorf("pool %w", ErrClosed)

// PoolLimits bounds a [Pool]. A field left zero takes its default.
type PoolLimits struct {
	// MaxSessions bounds the sessions on all addresses together. The default is 256.
	MaxSessions int
	// MaxWaiting bounds the calls that wait for a slot; further ones fail with [ErrLimit].
	// The default is 65,536.
	MaxWaiting int
	// UnreachableTimeout is how long a call waits while no server can be reached. Then it fails
	// with [ErrUnreachable]. The default is 10 s.
	UnreachableTimeout time.Duration
	// MaxBackoff bounds the pause before a failing address is dialled again. The default is 2 s.
	MaxBackoff time.Duration
}

func (l *PoolLimits) settle() error {
	const day = 24 * time.Hour
	return errors.Join(
		settle("PoolLimits.MaxSessions", &l.MaxSessions, 256, 1, math.MaxInt),
		settle("PoolLimits.MaxWaiting", &l.MaxWaiting, 65536, 1, math.MaxInt),
		settle("PoolLimits.UnreachableTimeout", &l.UnreachableTimeout, 10*time.Second, time.Millisecond, day),
		settle("PoolLimits.MaxBackoff", &l.MaxBackoff, 2*time.Second, time.Millisecond, day),
	)
}

// PoolOption configures [NewPool].
type PoolOption func(*poolConfig)

type poolConfig struct {
	limits PoolLimits
	client []ClientOption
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

// Pool spreads requests over as many sessions as their load needs, on one or more servers.
// Calls that find no free slot are served in the order they came. A request is tried again only if
// no server can have seen it.
type Pool struct {
	poolConfig
	observer *Observer // the user's
	ctx      context.Context
	cancel   context.CancelFunc
	tasks    sync.WaitGroup

	// Hooks take mu under a session's lock, so its holder calls only a session's Stats and Err.
	mu          sync.Mutex
	endpoints   []*poolEndpoint
	turn        int // the endpoint that wins a tie
	sessions    int // open, opening or closing
	waiters     list.List
	timer       *time.Timer // runs only while calls wait
	unreachable time.Time   // since when calls have waited with no server in reach
	retries     uint64
	closed      bool
}

// NewPool returns a pool for addresses of the kinds that [Dial] takes. It checks them and the
// options, and connects when the first request comes. Each address gets one connection, so list a
// load balancer's address once for each connection that it should spread.
func NewPool(addresses []string, options ...PoolOption) (*Pool, error) {
	if len(addresses) == 0 {
		return nil, errors.New("nnrp: a pool needs an address")
	}
	p := new(Pool)
	for _, option := range options {
		option(&p.poolConfig)
	}
	if err := p.limits.settle(); err != nil {
		return nil, err
	}
	for _, text := range addresses {
		config, a, err := prepare(text, p.client)
		if err != nil {
			return nil, err
		}
		p.observer = config.observer
		p.endpoints = append(p.endpoints, &poolEndpoint{address: text, name: route.Redact(a.URL)})
	}
	p.client = append(p.client, WithObserver(p.attemptObserver()))
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.timer = time.AfterFunc(time.Hour, func() { p.update(func() {}) })
	p.timer.Stop()
	return p, nil
}

// PoolStats is a pool's load at one moment.
type PoolStats struct {
	Sessions int
	InFlight int
	// Waiting counts the calls that wait for a slot.
	Waiting int
	// Retries counts the times that a request was moved to another session.
	Retries uint64
	// Endpoints has one entry for each address, in order.
	Endpoints []EndpointStats
}

// EndpointStats is the part of a pool's load that one address has.
type EndpointStats struct {
	Address  string
	Sessions int
	// Paused counts the sessions on which the server has asked for no new submits.
	Paused   int
	InFlight int
	// Err is why the last dial or open failed, until a session opens.
	Err error
}

// Stats reports the pool's load.
func (p *Pool) Stats() PoolStats {
	p.mu.Lock()
	defer p.mu.Unlock()
	stats := PoolStats{Waiting: p.waiters.Len(), Retries: p.retries}
	for _, e := range p.endpoints {
		stats.Sessions += len(e.sessions)
		stats.InFlight += e.inFlight
		stats.Endpoints = append(stats.Endpoints, EndpointStats{
			Address: e.name, Sessions: len(e.sessions), Paused: e.paused(), InFlight: e.inFlight, Err: e.err,
		})
	}
	return stats
}

// Close closes the pool's sessions and connections. Operations in flight end as cancelled, and
// waiting calls fail with [ErrClosed] and [ErrNotSent]. The error is always nil: a server that
// does not acknowledge is left after [Limits.CloseTimeout].
func (p *Pool) Close() error {
	p.update(func() { p.closed = true })
	p.cancel()
	p.tasks.Wait()
	return nil
}

// update makes a change, and then does all that it allows or calls for.
func (p *Pool) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	p.serveWaiters()
}

// take reserves a slot on the least loaded endpoint that has one. A less loaded one that has none
// is given one for the next call.
func (p *Pool) take() *poolSession {
	var best *poolSession
	p.turn = (p.turn + 1) % len(p.endpoints)
	for i := range p.endpoints {
		e := p.endpoints[(p.turn+i)%len(p.endpoints)]
		if best != nil && e.inFlight >= best.link.endpoint.inFlight {
			continue
		}
		if free := slices.IndexFunc(e.sessions, (*poolSession).free); free >= 0 {
			best = e.sessions[free]
		} else if p.waiters.Len() == 0 && e.opening == 0 && e.paused() == 0 {
			p.dial(e)
			p.open(e)
		}
	}
	if best != nil {
		best.inFlight++
		best.link.endpoint.inFlight++
	}
	return best
}

// release frees a slot that take reserved.
func (p *Pool) release(s *poolSession) {
	s.inFlight--
	s.link.endpoint.inFlight--
	signal(s.used)
	if s.spent && s.inFlight == 0 {
		s.discard()
	}
}
