package nnrp

import (
	"errors"
	"fmt"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// earlyControls are the controls of a submit that has not come yet.
type earlyControls struct {
	request Request
	hold    hold
}

// dispatch acts on a valid packet of the session, on the reader. An error goes to reject.
func (s *ServerSession) dispatch(p *wire.Packet, named uint64) error {
	t := p.Header.Type
	info := t.Info()
	switch {
	case t == gen.MessageFrameSubmit:
		return s.submit(p)
	case info.Family == gen.FamilyConnection:
		return s.dispatchOwn(p)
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
	if op != nil {
		named = op.ID()
		op.applyControl(p)
	}
	event, _ := keepAlone(p, named).Runtime()
	if travelsWithRequest(t) {
		if err := s.attach(p, event, op); err != nil {
			return err
		}
	}
	if info.Family == gen.FamilyCache && s.cache != nil {
		s.applyToCache(event)
	}
	return s.publish(p, event)
}

func (s *ServerSession) dispatchOwn(p *wire.Packet) error {
	switch t := p.Header.Type; t {
	case gen.MessageSessionClose:
		s.requestClose(message.MetadataOf[gen.SessionCloseMetadata](p))
	case gen.MessageClose:
		s.end(errClosedByClient, false)
	case gen.MessageError:
		if m := message.MetadataOf[gen.ErrorMetadata](p); m.IsFatal && m.ErrorScope != gen.ErrorScopeFrame {
			s.end(peerError(p), false)
		}
	case gen.MessagePing:
		s.reply(message.Pong(p.Header), gen.NoMetadata{}, nil)
	case gen.MessagePong:
	case gen.MessageSessionPatch:
		s.reply(gen.Header{Type: gen.MessageSessionPatchAck}, gen.SessionPatchAckMetadata{
			AckStatus: gen.PatchStatusRejected, RejectReason: gen.PatchRejectUnsupportedField,
			RejectedPatchMask: message.MetadataOf[gen.SessionPatchMetadata](p).PatchMask, EffectiveProfileID: s.open.ProfileID,
		}, nil)
	default:
		return message.Violation("this server does not take %v on a session", t)
	}
	return nil
}

var errShuttingDown = fmt.Errorf("%w: the server is shutting down", ErrLimit)

// submit readies an operation, which starts once the packets read with it are dispatched.
func (s *ServerSession) submit(p *wire.Packet) error {
	c := s.conn
	held, err := c.holdFor(p, handlerCost)
	if err != nil {
		return err
	}
	op := &Operation{session: s, header: p.Header, body: p.KeepBody(), hold: held}
	_ = op.metadata.UnmarshalBinary(p.Meta) // checked already
	c.running.Add(1)                        // before the look at refusing, so that a drain cannot miss it
	if err := s.admit(op); err != nil {
		c.release(op.hold)
		c.handlerDone()
		return err
	}
	if op.controls != nil && !op.controls.Deadline.IsZero() {
		op.expireAt(gen.MessageDeadline, op.controls.Deadline)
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
	case s.ops.Get(frame) != nil:
		return message.Violation("frame id %d is in use", frame)
	case s.closing != nil:
		return message.Violation("a submit came after the session's close")
	case s.conn.refusing.Load():
		return errShuttingDown
	case int(s.inFlight.Load()) >= limit:
		return fmt.Errorf("%w: the session has %d operations in flight", ErrLimit, limit)
	}
	if early := s.takeEarly(frame); early != nil {
		op.controls = &early.request
		op.hold.add(early.hold)
	}
	s.ops.Add(frame, op)
	s.inFlight.Add(1)
	return nil
}

// takeEarly marks frame as submitted, and returns the controls that came ahead of it.
func (s *ServerSession) takeEarly(frame uint32) *earlyControls {
	s.lastFrame = max(s.lastFrame, frame)
	early := s.early[frame]
	if early != nil {
		delete(s.early, frame)
		s.conn.earlyBytes.Add(-early.hold.bytes())
	}
	return early
}

// attach adds a control to the request that it came with, or ahead of.
func (s *ServerSession) attach(p *wire.Packet, event RuntimeEvent, op *Operation) error {
	frame := p.Header.FrameID
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil || op != nil && op.launched || op == nil && frame <= s.lastFrame {
		return nil
	}
	if op == nil && s.early[frame] == nil && len(s.early) >= s.conn.config.limits.MaxInFlight {
		return message.Violation("controls came ahead of more than %d submits", len(s.early))
	}
	held, err := s.conn.holdFor(p, eventCost)
	if err != nil {
		return err
	}
	if op != nil {
		if op.controls == nil {
			op.controls = &Request{}
		}
		op.controls.absorb(event)
		op.hold.add(held)
		return nil
	}
	if s.early == nil {
		s.early = map[uint32]*earlyControls{}
	}
	early := s.early[frame]
	if early == nil {
		early = &earlyControls{}
		s.early[frame] = early
	}
	early.request.absorb(event)
	early.hold.add(held)
	s.conn.holdEarly(held)
	return nil
}

// publish queues a message for the application's event handler.
func (s *ServerSession) publish(p *wire.Packet, event RuntimeEvent) error {
	c := s.conn
	if c.config.onEvent == nil {
		s.refuseUnansweredPut(event, s.acksSent())
		return nil
	}
	held, err := c.holdFor(p, eventCost)
	if err != nil {
		return err
	}
	limits := &c.config.limits
	queued := s.events.Add(held.small, func() { s.handleEvent(event, held) })
	if queued <= limits.QueueBytes {
		return nil
	}
	select {
	case <-s.events.Below(limits.QueueBytes / 2):
	case <-s.ctx.Done():
	case <-time.After(limits.SlowConsumerTimeout):
		err := fmt.Errorf("%w: the server's application is %d bytes behind", ErrSlowConsumer, queued)
		c.logPeerFault("failing a session", err)
		s.fail(err)
	}
	return nil
}

func (s *ServerSession) handleEvent(event RuntimeEvent, held hold) {
	c := s.conn
	acks, returned := s.acksSent(), false
	defer func() {
		c.logPanic("the event handler", recover())
		if !returned {
			s.fail(errors.New("the server could not handle a " + event.Header.Type.String()))
		}
		s.refuseUnansweredPut(event, acks)
		c.release(held)
	}()
	c.config.onEvent(s.ctx, s, event)
	returned = true
}

// reject fails the smallest thing that a bad or unwanted packet touches, and tells the client why.
func (s *ServerSession) reject(p *wire.Packet, err error) {
	frame := p.Header.FrameID
	s.mu.Lock()
	op, late := s.ops.Get(frame), frame != 0 && frame <= s.lastFrame
	s.mu.Unlock()
	switch submit := p.Header.Type == gen.MessageFrameSubmit; {
	case submit && op == nil:
		s.refuseSubmit(p, err)
	case p.Header.Type == gen.MessageCachePut && errors.Is(err, errNoBodyBudget):
		s.ackPut(message.MetadataOf[gen.CachePutMetadata](p), gen.CacheAckRejected, 0, gen.ErrorLimitExceeded)
	case !submit && op != nil:
		s.conn.logPeerFault("dropping an operation", err)
		op.stop(dropFor(err), opTerminalOnly)
	case !submit && late:
		s.conn.logPeerFault("ignoring a late message", err)
	default:
		s.conn.logPeerFault("failing a session", err)
		s.fail(err)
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
	s.mu.Unlock()
	header := gen.Header{FrameID: p.Header.FrameID, TraceID: p.Header.TraceID}
	if id := message.MetadataOf[gen.FrameSubmitMetadata](p).OperationID; id != 0 {
		m, diagnostic := dropFor(err).message()
		m.OperationID, m.SourceRole = id, gen.RoleServer
		header.Type = gen.MessageResultDropReason
		s.reply(header, m, diagnostic)
		return
	}
	// A drop reason must name the operation, which malformed metadata does not give.
	header.Type = gen.MessageErrorRecoverable
	s.reply(header, gen.RecoverableErrorMetadata{
		ErrorCode: message.ErrorCode(err), ErrorScope: gen.ErrorScopeFrame, SourceRole: gen.RoleServer,
		RelatedSessionID: s.id, RelatedFrameID: header.FrameID,
	}, message.Clip(err.Error()))
	header.Type = gen.MessageResultDrop
	s.reply(header, gen.NoMetadata{}, nil)
}
