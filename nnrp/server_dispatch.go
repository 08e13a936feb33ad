package nnrp

import (
	"errors"
	"fmt"

	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/flow"
	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// dispatch acts on a valid packet of the session, on the reader. An error goes to reject.
func (s *ServerSession) dispatch(p *wire.Packet, named uint64) error {
	t := p.Header.Type
	if s.unconfirmed && t != gen.MessageSessionClose {
		s.unconfirmed = false
		s.conn.server.registry.Confirm(s.id, s)
	}
	info := t.Info()
	switch {
	case t == gen.MessageFrameSubmit:
		return s.submit(p)
	case t == gen.MessageDeadline && s.keepNextDeadline(p):
		return nil
	case t == gen.MessageDeadline, t == gen.MessageExpireAt:
		s.restateTime(p)
	case t == gen.MessageCapabilityNegotiation && s.takeCapabilities(p):
		return nil
	case (t == gen.MessagePartialResult || t == gen.MessageProgress) && message.IsInput(&p.Header) && s.conn.goClient():
		return s.takeInput(p, named)
	case t == gen.MessageObjectRef:
		if taken, err := s.takeSupply(p); taken {
			return err
		}
	case t == gen.MessageErrorRecoverable:
		s.conn.hearRefusal(p)
	case info.Family == gen.FamilyConnection && s.dispatchOwn(p):
		return nil
	}
	var op *Operation
	if info.Scope != gen.ScopeSession {
		op = s.operation(p.Header.FrameID)
	}
	if op != nil && info.Scope == gen.ScopeOperation && named != op.ID() {
		if named != 0 || p.Header.FrameID != 0 {
			return message.Violation("%v names operation %d on the frame of operation %d", t, named, op.ID())
		}
		op = nil // it is for the session, whose frame 0 a submit may also use
	}
	attached, err := s.attach(p, op)
	if op != nil && err == nil {
		named = op.ID()
		if !attached {
			op.queueControl(p) // first, so that a handler that a cancel wakes finds it
		}
		op.applyControl(p)
	}
	// One that follows its submit may as well be a later control, which the event handler must see.
	if attached && op == nil || err != nil {
		return err
	}
	if signal, ok := flow.Read(p); ok {
		s.applySignal(signal, p.Header.FrameID)
	}
	if info.Family == gen.FamilyCache && s.cache != nil {
		s.applyToCache(p)
	}
	if info.Family == gen.FamilyObject && s.cache != nil {
		s.applyToObjects(p, op)
	}
	return s.publish(p, named)
}

// applySignal pauses or resumes the sends of the handlers that a client's signal is for.
func (s *ServerSession) applySignal(signal flow.Signal, frame uint32) {
	switch signal.Scope {
	case gen.FlowScopeConnection:
		s.conn.gate.Apply(signal)
	case gen.FlowScopeSession:
		s.gate.Apply(signal)
	default:
		s.mu.Lock()
		defer s.mu.Unlock()
		if op := s.ops[frame]; op != nil && op.ID() == signal.OperationID {
			op.applySignal(signal)
			return
		}
		for _, op := range s.ops { // the header need not name the frame
			if op.ID() == signal.OperationID {
				op.applySignal(signal)
			}
		}
	}
}

// dispatchOwn acts on a message about the session itself, and reports whether that is all there is to do.
func (s *ServerSession) dispatchOwn(p *wire.Packet) bool {
	switch p.Header.Type {
	case gen.MessageSessionClose:
		s.requestClose(gen.MsgSessionClose.Read(p.Meta))
	case gen.MessageClose:
		s.end(errClosedByClient, false)
	case gen.MessageError:
		if m := gen.MsgError.Read(p.Meta); m.IsFatal && m.ErrorScope != gen.ErrorScopeFrame {
			s.end(peerError(p), false)
		}
	case gen.MessagePing:
		s.reply(message.Pong(p.Header))
	case gen.MessagePong:
	default:
		return false
	}
	return true
}

var (
	errShuttingDown = fmt.Errorf("%w: the server is shutting down", ErrLimit)
	errStarved      = fmt.Errorf("%w: the server had no memory for the controls that came with this request", ErrLimit)
)

// submit readies an operation, which starts once the packets read with it are dispatched.
func (s *ServerSession) submit(p *wire.Packet) error {
	c := s.conn
	held, err := c.holdFor(p, handlerCost)
	if err != nil {
		return err
	}
	op := &Operation{session: s, header: p.Header, metadata: gen.MsgFrameSubmit.Read(p.Meta), body: p.KeepBody(), hold: held}
	c.submits++
	op.number = c.submits
	c.running.Add(1) // before the look at refusing, so that a drain cannot miss it
	if err := s.admit(op); err != nil {
		c.release(op.hold)
		c.handlerDone()
		return err
	}
	if !c.served.Load() {
		c.served.Store(true)
	}
	hasGaps := s.resolveObjects(op)
	if !hasGaps {
		op.unwrapBareBody()
	}
	if s.inputFollows != 0 && s.inputFollows == p.Header.FrameID {
		op.openInput()
	}
	c.ready = append(c.ready, op)
	if s.cache != nil {
		s.resolveReferences(op)
	}
	return nil
}

func (s *ServerSession) admit(op *Operation) error {
	frame := op.header.FrameID
	s.mu.Lock()
	defer s.mu.Unlock()
	switch limit := s.conn.config.limits.MaxInFlight; {
	case s.err != nil:
		return s.err
	case s.ops[frame] != nil:
		return message.Violation("frame id %d is in use", frame)
	case s.usedFrames.Has(uint64(frame)):
		return message.Violation("frame id %d has been used", frame)
	case s.usedIDs.Has(op.ID()):
		return message.Violation("operation id %d has been used", op.ID())
	case s.closing != nil:
		return message.Violation("a submit came after the session's close")
	case s.conn.refusing.Load():
		return errShuttingDown
	case s.refusedAhead != nil && s.refusedAhead[frame] != nil:
		return s.refusedAhead[frame]
	case s.starved.Has(uint64(frame)):
		return errStarved
	case int(s.inFlight.Load()) >= limit:
		return fmt.Errorf("%w: the session has %d operations in flight", ErrLimit, limit)
	}
	s.ops[frame] = op
	s.usedFrames.Add(uint64(frame))
	s.usedIDs.Add(op.ID())
	s.inFlight.Add(1)
	s.adoptEarly(op)
	return nil
}

// reject fails the smallest thing that a bad or unwanted packet touches, and tells the client why.
func (s *ServerSession) reject(p *wire.Packet, err error) {
	frame := p.Header.FrameID
	s.mu.Lock()
	op, late := s.ops[frame], frame != 0 && frame <= s.lastFrame
	s.mu.Unlock()
	switch submit := p.Header.Type == gen.MessageFrameSubmit; {
	case submit && op == nil:
		s.refuseSubmit(p, err)
	case !submit && op != nil:
		s.conn.logPeerFault("dropping an operation", err)
		op.stop(dropFor(err), opTerminalOnly)
	case errors.Is(err, ErrLimit) && !late:
		s.refuseControl(p, err)
	case !submit && late:
		s.conn.logPeerFault("ignoring a late message", err)
	default:
		s.conn.logPeerFault("failing a session", err)
		s.fail(err)
	}
}

// refuseControl answers a message that the server has no memory for. That costs the message, or the
// request that it comes ahead of, and never the session.
func (s *ServerSession) refuseControl(p *wire.Packet, err error) {
	s.conn.logPeerFault("refusing a message", err)
	t := p.Header.Type
	switch {
	case t == gen.MessageCachePut:
		// The cache has answered a put whose body came, and only the event handler misses that one.
		if s.cache == nil || errors.Is(err, driver.ErrNoBodyBudget) {
			s.ackPut(message.ReadUnchecked(gen.MsgCachePut, p), gen.CacheAckRejected, gen.ErrorLimitExceeded)
		}
	case t.Info().IsQuestion:
		s.answerByDefault(p.Header, p.Meta, p.Body)
	case p.Header.FrameID != 0:
		s.mu.Lock()
		defer s.mu.Unlock()
		s.starved.Add(uint64(p.Header.FrameID))
	default:
		s.sendRefusal(p.Header, fmt.Errorf("a %v was not handled: %w", t, err))
	}
}

// dropFor turns an error of the server's own, whose text is safe to send, into a drop.
func dropFor(err error) *DropError {
	if errors.Is(err, ErrLimit) {
		return &DropError{Reason: gen.DropBackpressure, Retryable: true, Diagnostic: err.Error()}
	}
	return &DropError{Reason: gen.DropCapabilityMismatch, Diagnostic: err.Error()}
}

func (s *ServerSession) refuseSubmit(p *wire.Packet, err error) {
	if !errors.Is(err, errShuttingDown) && !errors.Is(err, ErrClosed) {
		s.conn.logPeerFault("dropping a submit", err)
	}
	s.mu.Lock()
	if early := s.takeEarly(p.Header.FrameID); early != nil {
		s.conn.release(early.hold)
	}
	delete(s.refusedAhead, p.Header.FrameID)
	s.mu.Unlock()
	header := gen.Header{FrameID: p.Header.FrameID, TraceID: p.Header.TraceID}
	if id := message.Salvage(p).Operation(); id != 0 {
		m, diagnostic := dropFor(err).message()
		m.OperationID, m.SourceRole = id, gen.RoleServer
		s.reply(header, gen.MsgResultDropReason.With(m), diagnostic)
		return
	}
	// A drop reason must name the operation, which this submit does not.
	refusal, diagnostic := message.Refusal(p.Header, gen.RoleServer, err)
	s.reply(header, refusal, diagnostic)
	s.reply(header, gen.MsgResultDrop.With(gen.NoMetadata{}))
}
