package nnrp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/route"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// OpenSession opens a session. If the server refuses, the error is a [*RefusedError] and the
// client stays usable.
func (c *Client) OpenSession(ctx context.Context, options ...SessionOption) (*Session, error) {
	s, err := c.open(ctx, c.config.session.with(options), Ticket{})
	if err != nil {
		return nil, err
	}
	return c.adopt(s)
}

func (c *Client) checkOpen(ctx context.Context, config sessionConfig) error {
	if err := cmp.Or(config.check(), c.Err(), contextError(ctx)); err != nil {
		return err
	}
	for _, kind := range config.cacheHints {
		if !slices.Contains(c.config.session.cacheHints, kind) {
			return fmt.Errorf("nnrp: the cache hint %v was not in the connection's hello: give it to Connect, in WithSessionDefaults", kind)
		}
	}
	return nil
}

// open returns a session that the client does not yet count as its own.
func (c *Client) open(ctx context.Context, config sessionConfig, resumed Ticket) (*Session, error) {
	if err := c.checkOpen(ctx, config); err != nil {
		return nil, err
	}
	ctx, cancel := c.handshakeContext(ctx)
	defer cancel()
	credentials, err := c.credentials(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("nnrp: credentials: %w", err)
	}
	config.open.AuthBytes = uint32(len(credentials))
	s := newSession(c, config, resumed)
	c.awaited.Add(1)
	err = c.link.Open(ctx, config.open, slices.Concat(resumed.secret(), credentials), (*sessionSink)(s))
	c.awaited.Add(-1)
	if refusal, ok := errors.AsType[*driver.Refusal](err); ok {
		return nil, &RefusedError{Code: refusal.Code, Diagnostic: string(refusal.Diagnostic)}
	} else if err != nil {
		err = c.whyStopped(ctx, err)
		if len(credentials) > 0 && errors.Is(err, ErrLinkLost) {
			err = fmt.Errorf("the server hung up on credentials, as a Rust one of release %s does: %w", gen.Release, err)
		}
		return nil, fmt.Errorf("nnrp: opening a session: %w", err)
	}
	if size := len(s.ticket.secret()); config.tokenCapacity != 0 && size > int(config.tokenCapacity) {
		s.Close()
		return nil, route.Final(fmt.Errorf("nnrp: the server's resume token has %d bytes, more than WithResumeTokenBytes(%d)", size, config.tokenCapacity))
	}
	if s.ticket.token != nil {
		s.ticket.options = config.portable()
	}
	return s, nil
}

// whyStopped gives the reason for an error that says only that the link or ctx has ended.
// Any other error is the call's own, and stands whatever has ended since.
func (c *Client) whyStopped(ctx context.Context, err error) error {
	if errors.Is(err, net.ErrClosed) || errors.Is(err, ctx.Err()) {
		return cmp.Or(c.Err(), contextError(ctx), err)
	}
	return err
}

// maxCredentials allows for a long JSON Web Token.
const maxCredentials = 32 << 10

func (c *Client) credentials(ctx context.Context, config sessionConfig) ([]byte, error) {
	switch {
	case config.credentials == nil:
		return nil, nil
	case !c.goRuntime:
		return nil, route.Final(fmt.Errorf("the Rust runtime cannot send them: %w", errors.ErrUnsupported))
	case !c.private && !config.plaintextOK:
		return nil, route.Final(fmt.Errorf("%s has no TLS and is not on loopback: use nnrps://, or WithPlaintextCredentials", c.info.Peer))
	}
	credentials, err := config.credentials(ctx)
	if err == nil && len(credentials) > maxCredentials {
		err = route.Final(fmt.Errorf("%w: they have %d bytes, and the limit is %d", ErrTooLarge, len(credentials), maxCredentials))
	}
	return credentials, err
}

// private tells whether nobody but the server can read what goes this way.
func (k *candidate) private() bool {
	if provider, ok := k.provider.(goProvider); ok {
		if carrier, ok := provider.carrier.(interface{ Local() bool }); ok && carrier.Local() {
			return true
		}
	}
	host := k.route.Locator.Hostname()
	address, _ := netip.ParseAddr(host)
	return k.Secure || k.Transport == gen.TransportIPC || address.IsLoopback() || strings.EqualFold(host, "localhost")
}

// resumption is a resume under way. It outlasts a caller that gives up, because the server may have
// spent the ticket by then, and the next call with that ticket takes it over.
type resumption struct {
	done    chan struct{}
	session *Session
	err     error
}

func (r *resumption) cameToNothing() bool {
	return isClosed(r.done) && (r.err != nil || r.session.Err() != nil)
}

// ResumeSession takes up the session of a ticket, after its connection was lost or detached. Operations
// that were in flight are not replayed. The ticket is then spent, and [Session.Ticket] has its successor.
// After an error it is still good.
//
// The session keeps its options, but for its credentials and those that are given here. A ticket that was
// stored keeps only [WithMaxInFlight] and [WithPriority], and only from a Go server: give the rest again.
func (c *Client) ResumeSession(ctx context.Context, ticket Ticket, options ...SessionOption) (*Session, error) {
	if ticket.token == nil {
		return nil, errEmptyTicket
	}
	config := ticket.restore(c.config.session).with(options).with([]SessionOption{WithSessionID(ticket.SessionID()), WithResume(true)})
	if err := c.checkOpen(ctx, config); err != nil {
		return nil, err
	}
	key := string(ticket.secret())
	c.mu.Lock()
	r := c.resuming[key]
	delete(c.resuming, key)
	if r == nil || r.cameToNothing() {
		r = &resumption{done: make(chan struct{})}
		go c.resume(context.WithoutCancel(ctx), r, config, ticket)
	}
	c.mu.Unlock()

	select {
	case <-r.done:
	case <-ctx.Done():
		c.mu.Lock()
		defer c.mu.Unlock()
		maps.DeleteFunc(c.resuming, func(_ string, r *resumption) bool { return isClosed(r.done) && r.err != nil })
		c.resuming[key] = r
		return nil, fmt.Errorf("nnrp: opening a session: %w", contextError(ctx))
	}
	if r.err != nil {
		return nil, r.err
	}
	if r.session.goServer {
		// The old ticket works until the server has heard that the new one arrived.
		ctx, cancel := c.handshakeContext(ctx)
		defer cancel()
		_, _ = r.session.ask(ctx, gen.MessagePing, gen.NoMetadata{}) // any later message says so too
	}
	return c.adopt(r.session)
}

func (c *Client) resume(ctx context.Context, r *resumption, config sessionConfig, ticket Ticket) {
	defer close(r.done)
	// A Rust server refuses until it has noticed that the old connection is gone.
	tooSoon := func(err error) bool {
		refused, ok := errors.AsType[*RefusedError](err)
		return ok && refused.Code == gen.SessionErrorResumeRejected
	}
	r.err = route.RetryBriefly(ctx, tooSoon, func() (err error) {
		r.session, err = c.open(ctx, config, ticket)
		return err
	})
}
