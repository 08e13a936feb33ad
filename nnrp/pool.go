package nnrp

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/balance"
	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/route"
)

// ErrUnreachable reports that a [Pool] could open no session in time. It comes with each address's cause.
var ErrUnreachable = errors.New("no server could be reached")

var errPoolClosed = fmt.Errorf("pool %w", ErrClosed)

// Pool spreads requests over as many sessions as their load needs, on any number of servers. A call
// goes to the address with the fewest in flight, leaving out those that fail far more than the others.
// [Request.Addresses] and [Request.Key] narrow that choice. Calls that find no free slot wait, and go
// by the class in [Request.Priority].
//
// A request that no server can have seen is moved to another session. One that a server dropped
// before any output, and marked as retryable, is sent once more, to another address; see
// [WithRetryBudget]. No other request is ever repeated.
type Pool struct {
	poolConfig
	shared  *clientConfig // what the client options come to
	ctx     context.Context
	cancel  context.CancelFunc
	tasks   sync.WaitGroup // a goroutine for each connection, session, backoff and name
	drained chan struct{}  // closed when the pool is draining and has no call

	// mu guards the rest, and every endpoint, link, session and name of the pool. Sessions report to
	// the pool under their own lock, so the holder of mu calls only a session's Stats and Err.
	mu        sync.Mutex
	addresses []poolAddress
	names     map[string]*poolName
	endpoints []*poolEndpoint
	nodes     balance.Set[*poolEndpoint]
	budget    balance.Budget

	named       map[string][]*poolEndpoint            // by each name that a request may give
	version     uint64                                // rises when the endpoints change
	marks       uint64                                // the last that want has put on endpoints
	keySessions balance.Recent[keyOnEndpoint, uint64] // the number of each key's last session

	waiters   balance.Queue[poolLane, *poolWaiter]
	timer     *time.Timer // for the waiters, when only time can end their wait
	removedAt time.Time   // when an endpoint that was in reach was last removed

	opened   uint64 // sessions so far
	sessions int    // opening, open or closing
	opening  int
	leaving  int // sessions that are spent and not yet closed
	calls    int // waiting, in flight, or between two attempts
	inFlight int
	retries  uint64
	draining bool // no new call is taken
	closed   bool
}

// NewPool returns a pool for addresses of the kinds that [Dial] takes; there may be none yet. It checks
// them and the options, and connects when the first request or [Pool.Ready] comes. Each address gets
// one connection, so list a load balancer's address once for each connection that it should spread.
func NewPool(addresses []string, options ...PoolOption) (*Pool, error) {
	config, err := newPoolConfig(options)
	if err != nil {
		return nil, err
	}
	p := &Pool{poolConfig: config, drained: make(chan struct{}), budget: balance.Budget{Share: config.retryShare}}
	p.keySessions.Size = maxKeys
	p.shared, err = newClientConfig(p.client)
	if err != nil {
		return nil, err
	}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.timer = time.AfterFunc(time.Hour, func() { p.update(func() {}) })
	p.timer.Stop()
	if err := p.SetAddresses(addresses); err != nil {
		p.cancel()
		return nil, err
	}
	return p, nil
}

// Ready returns nil once a server is taking calls: a session is open, and is neither paused nor
// draining. It sends no request, but connects if it must, and waits and fails as a call would.
// A readiness probe gives it a short context; the error then has each address's cause.
//
// A server that falls silent counts until its link is found lost; see [Limits.KeepAlive].
func (p *Pool) Ready(ctx context.Context) error {
	p.mu.Lock()
	if p.draining {
		p.mu.Unlock()
		return errPoolClosed
	}
	if slices.ContainsFunc(p.endpoints, (*poolEndpoint).serving) {
		p.mu.Unlock()
		return nil
	}
	waiter := p.enqueue(firstClass, new(poolRoute))
	p.mu.Unlock()
	session, err := p.await(ctx, waiter)
	p.update(func() {
		if session != nil {
			p.release(session, balance.Unknown)
		} else if ctx.Err() != nil {
			err = fmt.Errorf("nnrp: the pool is not ready: %w: %w", err, p.causes(p.endpoints))
		}
	})
	return err
}

// Shutdown turns new calls away with [ErrClosed] and [ErrNotSent], lets those that wait or run come
// to their end, and then closes the pool. If ctx ends first, it closes the pool as Close does and
// returns the context's error.
func (p *Pool) Shutdown(ctx context.Context) error {
	p.update(p.drain)
	defer p.Close()
	_ = driver.Wait(ctx, p.drained)
	if isClosed(p.drained) {
		return nil
	}
	return contextError(ctx)
}

// Close closes the pool's sessions and connections. Operations in flight end as cancelled, and
// waiting calls fail with [ErrClosed] and [ErrNotSent]. The error is always nil: a server that
// does not acknowledge is left after [Limits.CloseTimeout].
func (p *Pool) Close() error {
	p.update(func() {
		p.drain()
		p.closed = true
		p.timer.Stop()
	})
	p.cancel()
	p.tasks.Wait()
	return nil
}

func (p *Pool) drain() {
	if !p.draining && p.calls == 0 {
		close(p.drained)
	}
	p.draining = true
}

// endCall is called once for each call that was counted in p.calls.
func (p *Pool) endCall() {
	p.calls--
	if p.draining && p.calls == 0 {
		close(p.drained)
	}
}

// update makes a change under the lock, and then does all that it allows or calls for.
func (p *Pool) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	p.serveWaiters()
}

// PoolStats is a pool's load at one moment.
type PoolStats struct {
	// Sessions and InFlight include what is left on addresses that were removed.
	Sessions int
	InFlight int
	// Waiting counts the calls that wait for a slot.
	Waiting int
	// Retries counts the times that a request was moved to another session, unsent or dropped.
	Retries uint64
	// Endpoints has one entry for each address, or for each record of its name, in order.
	// After them come the addresses whose name has no record.
	Endpoints []EndpointStats
}

// EndpointStats is the part of a pool's load that one address has.
type EndpointStats struct {
	Address  string
	Sessions int
	// Paused counts the sessions on which the server has asked for no new submits.
	Paused   int
	InFlight int
	// Connected is when its connection was made, and zero while it has none. A server that restarts has a new one.
	Connected time.Time
	// Ejected says that the address fails so much more than the others that it gets only trial calls.
	Ejected bool
	// Err is why the last dial or open failed, until a session opens.
	Err error
}

// Stats reports the pool's load.
func (p *Pool) Stats() PoolStats {
	p.mu.Lock()
	defer p.mu.Unlock()
	stats := PoolStats{Sessions: p.sessions - p.opening, InFlight: p.inFlight, Waiting: p.waiters.Len(), Retries: p.retries}
	for _, e := range p.endpoints {
		part := EndpointStats{Address: e.name, Sessions: len(e.sessions), InFlight: e.node.Load(), Ejected: e.node.Ejected(), Err: e.err}
		if e.link != nil {
			part.Connected = e.link.since
		}
		for _, s := range e.sessions {
			if s.Stats().Paused {
				part.Paused++
			}
		}
		stats.Endpoints = append(stats.Endpoints, part)
	}
	for _, a := range p.addresses {
		if name := p.names[p.nameToLookUp(a.Address)]; name != nil && len(name.ips) == 0 {
			stats.Endpoints = append(stats.Endpoints, EndpointStats{Address: route.Redact(a.URL), Err: name.err})
		}
	}
	return stats
}
