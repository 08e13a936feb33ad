package nnrp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/nnrpgo/nnrp-go/internal/driver"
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

	mu       sync.Mutex
	sessions map[*Session]struct{}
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
	c := &Client{config: config, sessions: map[*Session]struct{}{}, ready: make(chan struct{}), done: make(chan struct{})}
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
	config := driver.Config{
		CacheHints:   c.config.session.cacheHints,
		MaxPacket:    limits.MaxPacketBytes,
		StallTimeout: limits.StallTimeout,
		CloseTimeout: limits.CloseTimeout,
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

// OpenSession opens a session. If the server refuses, the error is a [*RefusedError] and the
// client stays usable.
func (c *Client) OpenSession(ctx context.Context, options ...SessionOption) (*Session, error) {
	return c.open(ctx, c.config.session.with(options), Ticket{})
}

// ResumeSession takes up the session of a ticket, after its connection was lost or detached.
// Only the session's identity survives: operations that were in flight are not replayed. The ticket
// is then spent, and [Session.Ticket] has its successor.
func (c *Client) ResumeSession(ctx context.Context, ticket Ticket, options ...SessionOption) (*Session, error) {
	if ticket.token == nil {
		return nil, errEmptyTicket
	}
	config := c.config.session.with(options).with([]SessionOption{WithSessionID(ticket.SessionID()), WithResume(true)})
	// A Rust server refuses until it has noticed that the old connection is gone.
	tooSoon := func(err error) bool {
		refused, ok := errors.AsType[*RefusedError](err)
		return ok && refused.Code == gen.SessionErrorResumeRejected
	}
	var session *Session
	err := route.RetryBriefly(ctx, tooSoon, func() (err error) {
		session, err = c.open(ctx, config, ticket)
		return err
	})
	return session, err
}

func (c *Client) open(ctx context.Context, config sessionConfig, resumed Ticket) (*Session, error) {
	if err := c.checkOpen(ctx, config); err != nil {
		return nil, err
	}
	ctx, cancel := c.handshakeContext(ctx)
	defer cancel()
	s := newSession(c, config, resumed)
	c.awaited.Add(1)
	err := c.link.Open(ctx, config.open, resumed.secret(), (*sessionSink)(s))
	c.awaited.Add(-1)
	if refusal, ok := errors.AsType[*driver.Refusal](err); ok {
		return nil, &RefusedError{Code: refusal.Code, Diagnostic: string(refusal.Diagnostic)}
	} else if err != nil {
		if ctx.Err() != nil {
			err = driver.ContextError(ctx)
		}
		return nil, fmt.Errorf("nnrp: opening a session: %w", cmp.Or(c.Err(), err))
	}
	if size := len(s.ticket.secret()); config.tokenCapacity != 0 && size > int(config.tokenCapacity) {
		s.Close()
		return nil, fmt.Errorf("nnrp: the server's resume token has %d bytes, more than WithResumeTokenBytes(%d)", size, config.tokenCapacity)
	}
	if err := c.adopt(s); err != nil {
		s.abandon(err, gen.OperationFailed)
		return nil, fmt.Errorf("nnrp: opening a session: %w", err)
	}
	return s, nil
}

func (c *Client) checkOpen(ctx context.Context, config sessionConfig) error {
	if err := cmp.Or(config.check(), c.Err(), driver.ContextError(ctx)); err != nil {
		return err
	}
	for _, kind := range config.cacheHints {
		if !slices.Contains(c.config.session.cacheHints, kind) {
			return fmt.Errorf("nnrp: the cache hint %v was not in the connection's hello: give it to Connect, in WithSessionDefaults", kind)
		}
	}
	return nil
}

func (c *Client) adopt(s *Session) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err == nil && s.Err() == nil {
		c.sessions[s] = struct{}{}
	}
	return c.err
}

func (c *Client) forget(s *Session) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.sessions, s)
}

// Close closes the client's sessions for good, and then its connection. Operations in flight end
// as cancelled. It waits no longer than [Limits.CloseTimeout] for the server's acks.
func (c *Client) Close() error {
	sessions, first := c.stop(errClientClosed)
	if !first {
		return nil
	}
	errs := make([]error, len(sessions))
	var closing sync.WaitGroup
	for i, s := range sessions {
		closing.Go(func() { errs[i] = s.Close() })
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
	if first = c.err == nil; first {
		c.err = cause
		close(c.done)
	}
	return slices.Collect(maps.Keys(c.sessions)), first
}

func (c *Client) disconnect(cause error) error {
	err := c.link.Close()
	c.config.observer.linkDown(c.info, cause)
	return err
}
