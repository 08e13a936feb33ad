package nnrp

import (
	"context"
	"crypto/tls"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

const firstBackoff = 20 * time.Millisecond

// poolEndpoint is one of a pool's addresses. It and its parts change under the pool's lock.
type poolEndpoint struct {
	address, name string
	link          *poolLink      // where new sessions open, if anywhere
	sessions      []*poolSession // those of retired links too
	inFlight      int
	opening       int
	dialling      bool

	err     error
	refused bool // err will not pass by itself
	backoff time.Duration
	retryAt time.Time
}

// poolLink is a connection. Once retired it gets no new sessions, and closes after its last.
type poolLink struct {
	*Client
	endpoint *poolEndpoint
	ctx      context.Context
	discard  context.CancelFunc
	sessions int // open, opening or closing
	slots    int // of each session; 0 until one has opened
	lost     bool
}

type poolSession struct {
	*Session
	link        *poolLink
	ctx         context.Context
	cancel      context.CancelFunc
	used        chan struct{}
	slots       int
	inFlight    int
	spent       bool // it takes no more requests
	pausedSince time.Time
}

func (s *poolSession) free() bool { return s.inFlight < s.slots && s.serving() }

func (s *poolSession) serving() bool {
	return !s.spent && !s.link.lost && !s.Stats().Paused && s.Err() == nil
}

func (s *poolSession) discard() {
	s.spent = true
	s.cancel()
}

func (l *poolLink) retire() {
	if l.endpoint.link == l {
		l.endpoint.link = nil
	}
	if l.sessions == 0 {
		l.discard()
	}
}

func (e *poolEndpoint) size() int { return len(e.sessions) + e.opening }

func (e *poolEndpoint) paused() (count int) {
	for _, s := range e.sessions {
		if s.Stats().Paused {
			count++
		}
	}
	return count
}

// troubled tells whether time alone may change what the endpoint offers.
func (e *poolEndpoint) troubled() bool {
	return e.link == nil || len(e.sessions) == 0 || e.paused() > 0
}

// reachable counts a server that has only paused us, unless it also takes no new session.
func (e *poolEndpoint) reachable() bool {
	return len(e.sessions) > 0 && e.err == nil || slices.ContainsFunc(e.sessions, (*poolSession).serving)
}

// backOff puts off the next dial, by a jittered span so that many clients do not return together.
func (p *Pool) backOff(e *poolEndpoint, err error) {
	e.err, e.refused = err, lasting(err)
	e.backoff = min(max(2*e.backoff, firstBackoff), p.limits.MaxBackoff)
	e.retryAt = time.Now().Add(e.backoff/2 + rand.N(e.backoff/2))
}

// lasting tells whether a failed dial or open would fail again until somebody changes a setting.
func lasting(err error) bool {
	if refusal, ok := errors.AsType[*RefusedError](err); ok {
		return refusal.Code != gen.SessionErrorLimitReached
	}
	route, ok := errors.AsType[*RouteError](err)
	return ok && !slices.ContainsFunc(route.Candidates, func(c Candidate) bool {
		_, distrusted := errors.AsType[*tls.CertificateVerificationError](c.Err)
		return !distrusted && c.dialled()
	})
}

// dial starts to connect, unless the endpoint has a link or must wait.
func (p *Pool) dial(e *poolEndpoint) {
	if e.link != nil || e.dialling || time.Now().Before(e.retryAt) {
		return
	}
	e.dialling = true
	p.tasks.Go(func() {
		client, err := Dial(p.ctx, e.address, p.client...)
		if err == nil {
			p.keepLink(e, client)
			return
		}
		p.update(func() {
			e.dialling = false
			p.backOff(e, err)
		})
	})
}

func (p *Pool) keepLink(e *poolEndpoint, client *Client) {
	defer client.Close()
	link := &poolLink{Client: client, endpoint: e}
	link.ctx, link.discard = context.WithCancel(p.ctx)
	p.update(func() {
		e.dialling, e.link = false, link
		p.open(e)
	})
	select {
	case <-link.ctx.Done():
	case <-client.Done():
		p.update(func() { p.failLink(link, client.Err()) })
	}
}

// failLink retires a link. One that had served is replaced at once: a balancer has other servers.
func (p *Pool) failLink(link *poolLink, err error) {
	if link.endpoint.link == link && (link.slots == 0 || lasting(err)) {
		p.backOff(link.endpoint, err)
	}
	link.retire()
}

// open starts to open a session, if the endpoint has a link and the pool has room.
func (p *Pool) open(e *poolEndpoint) bool {
	link := e.link
	if link == nil || p.closed || p.sessions == p.limits.MaxSessions {
		return false
	}
	p.sessions++
	link.sessions++
	e.opening++
	p.tasks.Go(func() {
		session, err := link.OpenSession(link.ctx, WithFailFast())
		if err == nil {
			p.keepSession(link, session)
			return
		}
		p.update(func() {
			e.opening--
			p.failLink(link, err)
			p.forgetSession(link)
		})
	})
	return true
}

func (p *Pool) keepSession(link *poolLink, session *Session) {
	e := link.endpoint
	s := &poolSession{Session: session, link: link, slots: session.Stats().Limit, used: make(chan struct{}, 1)}
	s.ctx, s.cancel = context.WithCancel(link.ctx)
	p.update(func() {
		e.opening--
		e.sessions, link.slots = append(e.sessions, s), s.slots
		if e.link == link {
			e.err, e.refused, e.backoff = nil, false, 0
		}
	})
	s.sweepEvents()
	s.cancel()
	_ = session.Close() // the pool has no use for a missing ack
	p.update(func() {
		e.sessions = slices.DeleteFunc(e.sessions, func(other *poolSession) bool { return other == s })
		p.forgetSession(link)
	})
}

func (p *Pool) forgetSession(link *poolLink) {
	p.sessions--
	if link.sessions--; link.endpoint.link != link {
		link.retire()
	}
}

// sweepEvents discards what nobody will read, such as a Submit's partial results, until the session
// ends or is discarded. A standing reader would cost every call a goroutine switch, so it comes by
// at most once a second, and only after use.
func (s *poolSession) sweepEvents() {
	const sweep, rest = 5 * time.Millisecond, time.Second
	used, rested := s.used, (<-chan time.Time)(nil)
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-s.Done():
			return
		case <-rested:
			used = s.used
		case <-used:
			ctx, cancel := context.WithTimeout(s.ctx, sweep)
			_, _ = s.NextResult(ctx)
			cancel()
			used, rested = nil, time.After(rest)
		}
	}
}
