package nnrp

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/registry"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// maxPendingOpens bounds the opens of one connection that wait for the application's decision.
// Past it, or past its share of the budget, the connection is not read.
const maxPendingOpens = 4096

// open answers a SESSION_OPEN. Answers must leave in order, since they carry no request id.
func (c *serverConn) open(p *wire.Packet, invalid error) {
	open := message.ReadUnchecked(gen.MsgSessionOpen, p)
	var token, credentials []byte
	if invalid == nil && uint64(open.ResumeTokenBytes)+uint64(open.AuthBytes) <= uint64(len(p.Body)) {
		// A longer token is wrong anyway, and is not worth keeping.
		token = bytes.Clone(p.Body[:min(open.ResumeTokenBytes, registry.TokenSize+1)])
		credentials = bytes.Clone(p.Body[open.ResumeTokenBytes:][:open.AuthBytes])
	}
	answer := func() {
		if invalid != nil {
			c.logPeerFault("refusing a malformed open", invalid)
			c.refuse(open, &RefusedError{gen.SessionErrorAuthFailed, invalid.Error()})
		} else if refusal := c.grant(open, token, credentials); refusal != nil {
			c.refuse(open, refusal)
		}
	}
	if c.config.accept == nil {
		answer()
		return
	}
	cost, mayWait := openCost+len(credentials), maxPendingOpens-1
	if !c.load.Take(cost) {
		cost, mayWait = 0, 0
	}
	decide := func() {
		c.awaitWindow() // answers must not pile up for a client that reads none
		answer()
		c.load.Give(cost)
	}
	if c.opens.Add(1, decide) > mayWait {
		select {
		case <-c.opens.Below(mayWait):
		case <-c.ctx.Done():
		}
	}
}

func (c *serverConn) refuse(open gen.SessionOpenMetadata, refusal *RefusedError) {
	diagnostic := message.Clip(refusal.Diagnostic)
	ack := c.server.openAck(open)
	ack.SessionStatus, ack.SessionErrorCode = gen.SessionStatusRejected, cmp.Or(refusal.Code, gen.SessionErrorAuthFailed)
	ack.SessionExtensionBytes = uint32(len(diagnostic))
	c.mu.Lock()
	if len(c.sessions) == 0 {
		c.server.rank(c, wasRefused, "") // before the client can learn of it, and connect again
	}
	c.mu.Unlock()
	c.reply(gen.Header{}, gen.MsgSessionOpenAck.With(ack), diagnostic)
}

func (s *Server) openAck(open gen.SessionOpenMetadata) gen.SessionOpenAckMetadata {
	c := &s.config
	return gen.SessionOpenAckMetadata{
		AcceptedProfileID:      open.ProfileID,
		AcceptedPriorityClass:  open.PriorityClass,
		SchemaID:               open.SchemaID,
		SchemaVersion:          open.SchemaVersion,
		GrantedOperationCredit: uint16(c.limits.MaxInFlight),
		MaxInFlightOperations:  uint16(c.limits.MaxInFlight),
		LeaseTTLMs:             open.LeaseTTLHintMs,
		ResumeWindowMs:         uint32(c.limits.ResumeWindow / time.Millisecond),
		ServerSessionTag:       message.ServerTag(c.limits.BodyBudget),
	}
}

func (c *serverConn) grant(open gen.SessionOpenMetadata, token, credentials []byte) *RefusedError {
	if refusal := c.config.refusal(open); refusal != nil {
		return refusal
	}
	c.usedAt.Store(int64(wire.Now()))
	s := newServerSession(c, open)
	refusal := c.ask(s, credentials)
	if refusal == nil {
		var grant registry.Grant[*ServerSession, sessionValues]
		grant, refusal = c.register(s, token)
		if grant.ServerFull && c.server.endIdleSessions() {
			grant, refusal = c.register(s, token)
		}
		if grant.Replaced != nil {
			grant.Replaced.fail(errResumedElsewhere)
		}
		if grant.Evicted != nil {
			grant.Evicted.fail(errEvicted)
		}
	}
	if refusal != nil {
		s.cancel(refusal)
		s.life.End(refusal)
	}
	return refusal
}

var errResumedElsewhere = fmt.Errorf("session resumed on another connection and %w here", ErrClosed)

// ask puts a session to the application.
func (c *serverConn) ask(s *ServerSession, credentials []byte) *RefusedError {
	if c.config.accept == nil {
		s.settleIdentity(nil) // credentials that nobody checks prove nothing
		return nil
	}
	s.credentials.Store(&credentials)
	defer s.credentials.Store(nil)
	defer s.settleIdentity(credentials)
	ctx, cancel := context.WithTimeout(s.ctx, c.config.limits.HandshakeTimeout)
	defer cancel()
	defer context.AfterFunc(c.ctx, cancel)()
	err := cmp.Or(c.ctx.Err(), errPanicked)
	if c.ctx.Err() == nil {
		var call sync.WaitGroup // on a goroutine of its own, so that even a Goexit gets an answer
		call.Go(func() {
			defer func() { c.logPanic("the accept function", recover()) }()
			err = c.config.accept(ctx, s)
		})
		call.Wait()
	}
	if refusal, ok := errors.AsType[*RefusedError](err); ok || err == nil {
		return refusal
	}
	c.logPeerFault("refusing a session", err)
	return &RefusedError{Code: gen.SessionErrorAuthFailed}
}

var errPanicked = errors.New("panicked")

func (c *serverConn) logPanic(what string, value any) {
	if value != nil {
		c.config.log.Error("nnrp: "+what+" panicked", "panic", fmt.Sprint(value), "stack", string(debug.Stack()))
	}
}

// register gives an accepted session its id and acks it.
func (c *serverConn) register(s *ServerSession, token []byte) (grant registry.Grant[*ServerSession, sessionValues], refusal *RefusedError) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.draining || c.ctx.Err() != nil:
		return grant, &RefusedError{gen.SessionErrorLimitReached, "the server is shutting down"}
	case len(c.sessions) >= c.config.limits.MaxSessionsPerConnection:
		return grant, &RefusedError{gen.SessionErrorLimitReached, fmt.Sprintf("the connection has %d sessions", len(c.sessions))}
	case len(token) > 0 && c.sessions[s.open.RequestedSessionID] != nil:
		return grant, &RefusedError{gen.SessionErrorResumeRejected, "the session is open on this connection"}
	}
	keepAlive, goClient := message.ReadClientTag(s.open.ClientSessionTag)
	// The session can be found from here on, and must send nothing before its ack.
	s.mu.Lock()
	defer s.mu.Unlock()
	grant, refused := c.server.registry.Register(registry.Request[*ServerSession]{
		Session: s, Life: s.life, Open: s.open, Token: token, Identity: s.identity, Conn: c.number, UsedIDs: &c.usedIDs, Confirms: goClient,
	})
	if refused != nil {
		return grant, &RefusedError{refused.Code, string(refused.Diagnostic)}
	}
	if goClient {
		c.meetGoClient(keepAlive)
	}
	if grant.Replaced != nil {
		grant.Values = grant.Replaced.values.current()
	}
	s.values.inherit(grant.Values)
	s.life = grant.Life
	s.id, s.unconfirmed = grant.ID, goClient && len(token) > 0
	c.sessions[s.id] = s
	if len(c.sessions) == 1 {
		c.server.rank(c, hasSession, s.identity)
	}
	ack := c.server.openAck(s.open)
	ack.SessionID, ack.ResumeTokenBytes = s.id, uint32(len(grant.Token))
	if len(token) > 0 {
		ack.SessionStatus = gen.SessionStatusResumed
	}
	if grant.Token != nil {
		ack.SessionFlagsAck = gen.SessionAckResumeEnabled
	}
	if s.cache != nil && (goClient || s.open.SessionFlags&gen.SessionAllowCacheLeases != 0) {
		ack.SessionFlagsAck |= gen.SessionAckCacheLeasesEnabled
	}
	c.reply(gen.Header{SessionID: s.id}, gen.MsgSessionOpenAck.With(ack), grant.Token)
	s.acked = true
	return grant, nil
}
