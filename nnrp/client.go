package nnrp

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/flow"
	"github.com/nnrpgo/nnrp-go/internal/route"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Client is one connection to a server, which carries any number of sessions.
type Client struct {
	config  *clientConfig
	link    driver.Link
	info    LinkInfo
	routes  []Candidate
	awaited atomic.Int32 // operations and acks expected on the link
	ready   chan struct{}
	done    chan struct{}
	// spare holds the operations of finished Submit calls, each with its wake channel. It is the
	// client's own, because a channel must not pass from one synctest bubble to another.
	spare sync.Pool

	goRuntime, private bool // of the route; see credentials
	clock              driver.Clock

	// What the server has asked of the connection as a whole.
	gate     flow.Gate
	inFlight atomic.Int32
	credit   sync.Mutex  // makes a look at inFlight and its increase one step; taken under a session's lock
	waking   atomic.Bool // the sessions are about to hear of a change

	mu       sync.Mutex
	sessions map[*Session]struct{}
	resuming map[string]*resumption // by token, those that their callers left
	err      error
}

// Connect chooses a route to endpoint, which is nnrp://host[:port] or, for TLS, nnrps://host[:port],
// and completes the handshake. The context bounds this call only. If no route works, the error is a
// [*RouteError].
func Connect(ctx context.Context, endpoint string, options ...ClientOption) (*Client, error) {
	if a, err := route.Parse(endpoint, false); err == nil && !a.Endpoint {
		return nil, fmt.Errorf("nnrp: %s is a carrier's locator, not an nnrp:// or nnrps:// endpoint; use Dial or WithRoute", route.Redact(a.URL))
	}
	return Dial(ctx, endpoint, options...)
}

// Dial is [Connect] for any address that [Server.Listen] takes. A locator, such as unix:///path or
// ws://host/path, is used as the only route.
func Dial(ctx context.Context, address string, options ...ClientOption) (*Client, error) {
	config, endpoint, err := prepare(address, options)
	if err != nil {
		return nil, err
	}
	all := config.candidates(endpoint)
	if choices := viable(all); len(choices) > 1 {
		config.probe(ctx, choices)
	}
	c := &Client{
		config: config, sessions: map[*Session]struct{}{}, resuming: map[string]*resumption{}, ready: make(chan struct{}), done: make(chan struct{}),
	}
	c.gate.Expired = c.flowChanged
	defer close(c.ready)
	c.routes, err = config.choose(endpoint, all, func(k *candidate) error { return c.connect(ctx, k) })
	if err != nil {
		return nil, err
	}
	config.observer.linkUp(c.info)
	return c, nil
}

func prepare(text string, options []ClientOption) (*clientConfig, route.Address, error) {
	a, err := route.Parse(text, false)
	if err != nil {
		return nil, a, err
	}
	config, err := newClientConfig(options)
	if err != nil {
		return nil, a, err
	}
	config.adoptLocator(a)
	return config, a, nil
}

func (c *Client) connect(ctx context.Context, k *candidate) error {
	limits := &c.config.limits
	ctx, cancel := c.handshakeContext(ctx)
	defer cancel()
	c.info = LinkInfo{Transport: k.Transport, Peer: k.Locator}
	c.goRuntime = runsOnGo(k.provider)
	c.private = k.private()
	config := driver.Config{
		CacheHints:   c.config.session.cacheHints,
		MaxPacket:    limits.MaxPacketBytes,
		StallTimeout: limits.StallTimeout,
		CloseTimeout: limits.linkCloseTimeout(),
		Clock:        &c.clock,
		Signal:       c.applySignal,
		KeepAlive:    limits.KeepAlive,
		Awaited:      &c.awaited,
		Tap:          c.config.observer.tap(),
		Down: func(err error) {
			<-c.ready
			_ = c.end(err, gen.OperationFailed)
		},
	}
	return route.Redial(ctx, func() (err error) {
		c.link, err = k.provider.Connect(ctx, k.route, config)
		return err
	})
}

func (c *Client) handshakeContext(ctx context.Context) (context.Context, context.CancelFunc) {
	limit := c.config.limits.HandshakeTimeout
	return context.WithTimeoutCause(ctx, limit, fmt.Errorf("no NNRP answer within %v: check the port and the scheme", limit))
}

// Routes reports what became of each carrier when the route was chosen.
func (c *Client) Routes() []Candidate { return slices.Clone(c.routes) }

// Done is closed when the client is closed or its link is lost.
func (c *Client) Done() <-chan struct{} { return c.done }

// Err is nil until Done is closed. Then it is [ErrClosed], or an [ErrLinkLost] with the cause.
func (c *Client) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

func (c *Client) adopt(s *Session) (*Session, error) {
	c.mu.Lock()
	err := c.err
	if err == nil && s.Err() == nil {
		c.sessions[s] = struct{}{}
	}
	c.mu.Unlock()
	if err != nil {
		s.abandon(err, gen.OperationFailed)
		return nil, fmt.Errorf("nnrp: opening a session: %w", err)
	}
	return s, nil
}

func (c *Client) forget(s *Session) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.sessions, s)
}

// Close closes the client's sessions for good, and then its connection. Operations in flight end
// as cancelled. It waits no longer than [Limits.CloseTimeout] in all.
func (c *Client) Close() error {
	sessions, first := c.stop(errClientClosed)
	if !first {
		return nil
	}
	limits := &c.config.limits
	errs := make([]error, len(sessions))
	var closing sync.WaitGroup
	for i, s := range sessions {
		closing.Go(func() { errs[i] = s.close(limits.CloseTimeout - limits.linkCloseTimeout()) })
	}
	closing.Wait()
	return cmp.Or(cmp.Or(errs...), c.disconnect(errClientClosed))
}

// Detach drops the connection without closing its sessions, so that their tickets stay valid.
// Operations in flight end as cancelled.
func (c *Client) Detach() error { return c.end(errClientDetached, gen.OperationCancelled) }

var (
	errClientClosed   = fmt.Errorf("client %w", ErrClosed)
	errClientDetached = fmt.Errorf("client detached and %w", ErrClosed)
)

// end fails the sessions without a word to the server.
func (c *Client) end(cause error, state gen.OperationState) error {
	sessions, first := c.stop(cause)
	for _, s := range sessions {
		s.abandon(cause, state)
	}
	if !first {
		return nil
	}
	return c.disconnect(cause)
}

// stop turns new sessions away and returns the open ones.
func (c *Client) stop(cause error) (sessions []*Session, first bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	first = c.err == nil
	if first {
		c.err = cause
		close(c.done)
		c.gate.Close()
	}
	return slices.Collect(maps.Keys(c.sessions)), first
}

func (c *Client) disconnect(cause error) error {
	err := c.link.Close()
	c.config.observer.linkDown(c.info, cause)
	return err
}
