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
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// maxPendingOpens bounds the opens of one connection that wait for the application's decision.
// Past it, or past its share of the budget, the connection is not read.
const maxPendingOpens = 4096

// open answers a SESSION_OPEN. Answers must leave in order, since they carry no request id.
func (c *serverConn) open(p *wire.Packet, invalid error) {
	open := message.MetadataOf[gen.SessionOpenMetadata](p)
	// A longer token is wrong anyway, and is not worth keeping.
	token := bytes.Clone(p.Body[:min(len(p.Body), resumeTokenSize+1)])
	answer := func() {
		if invalid != nil {
			c.logPeerFault("refusing a malformed open", invalid)
			c.refuse(open, &RefusedError{gen.SessionErrorAuthFailed, invalid.Error()})
		} else if refusal := c.grant(open, token); refusal != nil {
			c.refuse(open, refusal)
		}
	}
	if c.config.accept == nil {
		answer()
		return
	}
	cost, mayWait := eventCost, maxPendingOpens-1
	if !c.load.Take(cost) {
		cost, mayWait = 0, 0
	}
	if c.opens.Add(1, func() { answer(); c.load.Give(cost) }) > mayWait {
		select {
		case <-c.opens.Below(mayWait):
		case <-c.ctx.Done():
		}
	}
}

func (c *serverConn) refuse(open gen.SessionOpenMetadata, refusal *RefusedError) {
	diagnostic := message.Clip(refusal.Diagnostic)
	ack := c.config.openAck(open)
	ack.SessionStatus, ack.SessionErrorCode = gen.SessionStatusRejected, cmp.Or(refusal.Code, gen.SessionErrorAuthFailed)
	ack.SessionExtensionBytes = uint32(len(diagnostic))
	c.reply(gen.Header{Type: gen.MessageSessionOpenAck}, ack, diagnostic)
}

func (c *serverConfig) openAck(open gen.SessionOpenMetadata) gen.SessionOpenAckMetadata {
	return gen.SessionOpenAckMetadata{
		AcceptedProfileID:      open.ProfileID,
		AcceptedPriorityClass:  open.PriorityClass,
		SchemaID:               open.SchemaID,
		SchemaVersion:          open.SchemaVersion,
		GrantedOperationCredit: uint16(c.limits.MaxInFlight),
		MaxInFlightOperations:  uint16(c.limits.MaxInFlight),
		LeaseTTLMs:             open.LeaseTTLHintMs,
		ResumeWindowMs:         uint32(c.limits.ResumeWindow / time.Millisecond),
		ServerSessionTag:       message.GoServerTag,
	}
}

func (c *serverConn) grant(open gen.SessionOpenMetadata, token []byte) *RefusedError {
	if refusal := c.config.refusal(open); refusal != nil {
		return refusal
	}
	s := newServerSession(c, open)
	refusal := c.ask(s)
	if refusal == nil {
		var displaced *ServerSession
		displaced, refusal = c.register(s, token)
		if displaced != nil {
			displaced.fail(errResumedElsewhere)
		}
	}
	if refusal != nil {
		s.cancel(refusal)
	}
	return refusal
}

var errResumedElsewhere = fmt.Errorf("session resumed on another connection and %w here", ErrClosed)

// ask puts a session to the application.
func (c *serverConn) ask(s *ServerSession) *RefusedError {
	if c.config.accept == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(c.ctx, c.config.limits.HandshakeTimeout)
	defer cancel()
	err := cmp.Or(ctx.Err(), errPanicked)
	if ctx.Err() == nil {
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
func (c *serverConn) register(s *ServerSession, token []byte) (displaced *ServerSession, refusal *RefusedError) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.draining || c.ctx.Err() != nil:
		return nil, &RefusedError{gen.SessionErrorLimitReached, "the server is shutting down"}
	case len(c.sessions) >= c.config.limits.MaxSessionsPerConnection:
		return nil, &RefusedError{gen.SessionErrorLimitReached, fmt.Sprintf("the connection has %d sessions", len(c.sessions))}
	case len(token) > 0 && c.sessions[s.open.RequestedSessionID] != nil:
		return nil, &RefusedError{gen.SessionErrorResumeRejected, "the session is open on this connection"}
	}
	// The session can be found from here on, and must send nothing before its ack.
	s.mu.Lock()
	defer s.mu.Unlock()
	granted, refusal := c.server.registry.register(s, token, &c.askedIDs)
	if refusal != nil {
		return nil, refusal
	}
	c.sessions[s.id] = s
	ack := c.config.openAck(s.open)
	ack.SessionID, ack.ResumeTokenBytes = s.id, uint32(len(granted.token))
	if len(token) > 0 {
		ack.SessionStatus = gen.SessionStatusResumed
	}
	if granted.token != nil {
		ack.SessionFlagsAck = gen.SessionAckResumeEnabled
	}
	c.reply(gen.Header{Type: gen.MessageSessionOpenAck, SessionID: s.id}, ack, granted.token)
	s.acked = true
	return granted.displaced, nil
}
