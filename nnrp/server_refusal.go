package nnrp

import (
	"fmt"

	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// A server answers each packet that it cannot read with one message, since any might be a question.
// The reader's throttle on its own replies bounds them.

// refuseOwn takes an unreadable packet that belongs to no session. An error ends the connection.
func (c *serverConn) refuseOwn(p *wire.Packet, cause error) error {
	if !c.greeted || message.IsHandshake(p.Header.Type) || message.IsFarewell(p) {
		return cause
	}
	c.logPeerFault("refusing a message", cause)
	if !c.refusals.Take(gen.RoleServer, p.Header.Type) {
		return nil
	}
	m, diagnostic := message.Refusal(p.Header, gen.RoleServer, cause)
	if !c.goClient() { // a Rust client takes a message for no session as the ack of its next open
		if sessions := c.allSessions(); len(sessions) > 0 {
			sessions[0].reply(gen.Header{}, m, diagnostic)
			return nil
		}
	}
	c.reply(gen.Header{}, m, diagnostic)
	return nil
}

// refuse takes a packet that the session cannot read. That costs the operation of its frame, if it has
// one, since the packet may have changed or ended that.
func (s *ServerSession) refuse(p *wire.Packet, cause error) {
	switch t := p.Header.Type; {
	case t == gen.MessageFrameSubmit:
		s.reject(p, cause)
	case message.IsFarewell(p):
		s.conn.logPeerFault("failing a session", cause)
		s.fail(cause)
		if t == gen.MessageSessionClose { // the client waits for this
			s.conn.reply(gen.Header{SessionID: s.id}, gen.MsgSessionCloseAck.With(gen.SessionCloseAckMetadata{CloseStatus: gen.CloseStatusRejected}))
		}
	case s.dropFrame(p.Header.FrameID, cause):
		s.conn.logPeerFault("dropping an operation", cause)
	default:
		s.conn.logPeerFault("refusing a message", cause)
		if s.conn.refusals.Take(gen.RoleServer, t) {
			s.sendRefusal(p.Header, cause)
		}
	}
}

// dropFrame drops the operation of a frame, now or when its submit comes. It reports whether that
// operation is under way, and will end with the cause.
func (s *ServerSession) dropFrame(frame uint32, cause error) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch op := s.ops[frame]; {
	case op != nil:
		underWay := !op.is(opStopped | opEnded)
		op.stop(dropFor(cause), opTerminalOnly)
		return underWay
	case frame <= s.lastFrame:
	case len(s.refusedAhead) >= s.conn.config.limits.MaxInFlight:
		s.starved.Add(uint64(frame))
	case s.refusedAhead == nil:
		s.refusedAhead = map[uint32]error{frame: cause}
	default:
		s.refusedAhead[frame] = cause
	}
	return false
}

func (s *ServerSession) sendRefusal(refused gen.Header, cause error) {
	m, diagnostic := message.Refusal(refused, gen.RoleServer, cause)
	s.reply(gen.Header{}, m, diagnostic)
}

// hearRefusal logs a client's refusal, if p is one. It ends the operation that the client is about to
// cancel, so that the handler learns why.
func (c *serverConn) hearRefusal(p *wire.Packet) {
	refused, code, isRefusal := message.ReadRefusal(p)
	if !isRefusal {
		return
	}
	cause := fmt.Errorf("the client refused a %v: %w", refused.Type, &PeerError{Code: code, Diagnostic: string(message.Clip(string(p.Body)))})
	c.logPeerFault("a message was lost", cause)
	if s := c.session(p.Header.SessionID); s != nil && refused.SessionID == s.id && refused.FrameID != 0 {
		if op := s.operation(refused.FrameID); op != nil {
			op.stop(fmt.Errorf("%w: %w", ErrCancelled, cause), opTerminalOnly)
		}
	}
}
