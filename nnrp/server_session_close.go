package nnrp

import (
	"fmt"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// pendingClose is a SESSION_CLOSE that waits for the operations in flight.
type pendingClose struct {
	request gen.SessionCloseMetadata
	timeout *time.Timer
}

// end stops the session's operations, after which nothing is sent for it. With resumable set,
// its ticket stays valid.
func (s *ServerSession) end(cause error, resumable bool) (first bool) {
	s.mu.Lock()
	if s.err != nil {
		s.mu.Unlock()
		return false
	}
	s.err = cause
	s.ended.Store(true)
	s.expiry.stop()
	s.gate.Close()
	for _, op := range s.ops {
		op.stop(cause, opEnded)
	}
	for _, early := range s.early {
		s.conn.release(early.hold)
	}
	s.early = nil
	if s.closing != nil {
		s.closing.timeout.Stop()
		resumable = false
	}
	life := s.life
	s.mu.Unlock()

	c := s.conn
	c.mu.Lock()
	delete(c.sessions, s.id)
	if len(c.sessions) == 0 && c.ctx.Err() == nil {
		c.server.rank(c, noSession, "")
	}
	c.mu.Unlock()
	livesOn := c.server.registry.Leave(s.id, s, life, s.values.current(), resumable)
	s.cache.Close()
	s.cancel(cause)
	if !livesOn {
		life.End(cause)
	}
	return true
}

// Close ends the session, its operations and its ticket, as when a key is revoked. It does so too if the
// session waits for a resume, or has had one. A client on the Go runtime gets a [*PeerError] with the
// code and the reason, and any other a drop with the reason for each operation in flight.
// To turn a session away from the function of [WithAccept], return an error there.
func (s *ServerSession) Close(code gen.ErrorCode, reason string) {
	s.mu.Lock()
	acked, life := s.acked, s.life
	s.mu.Unlock()
	if !acked {
		return
	}
	cause := &message.Coded{Code: code, Text: reason, Kind: ErrClosed}
	if current := s.conn.server.registry.Revoke(s.id, life, cause); current != nil {
		current.fail(cause)
	}
}

// fail ends the session and tells the client why. The cause is the server's own text.
func (s *ServerSession) fail(cause error) {
	if !s.conn.goClient() { // a Rust client skips ERROR, and would wait for its results forever
		for _, op := range s.started() {
			op.stop(cause, 0)
			op.sendTerminal(cause, &DropError{Reason: gen.DropTransportClosed, Diagnostic: cause.Error()})
		}
	}
	if s.end(cause, false) {
		s.conn.reply(gen.Header{SessionID: s.id}, message.FatalError(cause, s.id), message.Clip(cause.Error()))
	}
}

var errClosedByClient = fmt.Errorf("session %w by the client", ErrClosed)

// requestClose closes the session, after the operations in flight if the client asks to wait for them.
func (s *ServerSession) requestClose(m gen.SessionCloseMetadata) {
	if s.unconfirmed { // the client gave up waiting for this resume, and still has only the old ticket
		s.end(errClosedByClient, true)
		s.conn.reply(gen.Header{SessionID: s.id}, gen.MsgSessionCloseAck.With(gen.SessionCloseAckMetadata{CloseStatus: gen.CloseStatusClosed}))
		return
	}
	s.mu.Lock()
	wait := m.InFlightPolicy == gen.InFlightDrain && m.DrainTimeoutMs > 0 && len(s.ops) > 0
	if wait && s.closing == nil {
		s.closing = &pendingClose{m, time.AfterFunc(time.Duration(m.DrainTimeoutMs)*time.Millisecond, func() { s.ackClose(m) })}
	}
	s.mu.Unlock()
	if !wait {
		s.ackClose(m)
	}
}

func (s *ServerSession) ackClose(m gen.SessionCloseMetadata) {
	if m.CloseReason == gen.CloseProtocolError {
		s.conn.logPeerFault("a client closed a session", message.Violation("it could not take what session %d sent", s.id))
	}
	if s.end(errClosedByClient, false) {
		ack := gen.SessionCloseAckMetadata{CloseStatus: gen.CloseStatusClosed, LastOperationID: m.LastOperationID}
		s.conn.reply(gen.Header{SessionID: s.id}, gen.MsgSessionCloseAck.With(ack))
	}
}
