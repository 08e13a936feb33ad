package nnrp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/idtable"
	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/serial"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// ServerSession is a server's side of one session. A resumed session is a new ServerSession with
// the same id.
type ServerSession struct {
	conn     *serverConn
	open     gen.SessionOpenMetadata
	id       uint32
	ctx      context.Context
	cancel   context.CancelCauseFunc
	events   serial.Queue
	inFlight atomic.Int32 // operations that neither side has ended
	cache    *cacheStore  // nil without WithCache

	mu        sync.Mutex
	acked     bool
	err       error
	ops       idtable.Table[uint32, Operation] // by frame, until the handler returns
	early     map[uint32]*earlyControls
	lastFrame uint32
	sequence  uint64
	cacheAcks int
	closing   *pendingClose
}

// pendingClose is a SESSION_CLOSE that waits for the operations in flight.
type pendingClose struct {
	request gen.SessionCloseMetadata
	timeout *time.Timer
}

func newServerSession(c *serverConn, open gen.SessionOpenMetadata) *ServerSession {
	s := &ServerSession{conn: c, open: open}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	if c.config.cache != nil {
		s.cache = newCacheStore(c.config.cache, c.server.cached)
	}
	return s
}

// ID is the session's id on the wire.
func (s *ServerSession) ID() uint32 { return s.id }

// Open is what the client asked for.
func (s *ServerSession) Open() gen.SessionOpenMetadata { return s.open }

// Peer is who asked.
func (s *ServerSession) Peer() Peer { return s.conn.peer }

// Context ends when the session does, or when it is refused; [context.Cause] says why.
func (s *ServerSession) Context() context.Context { return s.ctx }

var errNotAccepted = errors.New("the session has not been accepted yet")

// send is under every generated method of ServerSession.
func (s *ServerSession) send(ctx context.Context, t gen.MessageType, m gen.Metadata, tail, secondTail []byte) error {
	if named := m.Operation(); named != 0 {
		return notSent(fmt.Errorf("%v names operation %d: send it through that Operation", t, named))
	}
	writer := s.conn.writer
	if ctx.Err() != nil || writer.Full() && writer.WaitRoom(ctx, s.ctx.Done()) != nil {
		return notSent(driver.ContextError(ctx))
	}
	written, err := s.queue(t, m, tail, secondTail)
	if err != nil {
		return notSent(err)
	}
	writer.Flush(false)
	_, err = awaitWritten(ctx, written)
	return err
}

func (s *ServerSession) queue(t gen.MessageType, m gen.Metadata, tail, secondTail []byte) (<-chan error, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil || !s.acked {
		return nil, cmp.Or(s.err, errNotAccepted)
	}
	s.sequence++
	fill := gen.Fill{Header: gen.Header{Type: t, SessionID: s.id}, Sequence: s.sequence, Sender: gen.RoleServer}
	p, err := message.Encode(m, fill, tail, secondTail, s.conn.config.limits.MaxPacketBytes)
	if err != nil {
		return nil, err
	}
	if t == gen.MessageCacheAck {
		s.cacheAcks++
	}
	written, err := s.conn.writer.Queue(p)
	return written, driver.SendError(err)
}

// awaitWritten waits until the writer is done with a body, and reports whether it is.
func awaitWritten(ctx context.Context, written <-chan error) (bool, error) {
	if written == nil {
		return true, nil
	}
	select {
	case err := <-written:
		return true, driver.SendError(err)
	case <-ctx.Done():
		return false, driver.ContextError(ctx)
	}
}

// reply sends a message of the server's own, unless the session has ended.
func (s *ServerSession) reply(header gen.Header, m gen.Metadata, body []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if header.SessionID = s.id; s.err == nil {
		s.conn.reply(header, m, body)
	}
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
	for op := range s.ops.Values() {
		op.stop(cause, opEnded)
	}
	for frame := range s.early {
		s.conn.release(s.takeEarly(frame).hold)
	}
	if s.closing != nil {
		s.closing.timeout.Stop()
		resumable = false
	}
	s.mu.Unlock()

	c := s.conn
	c.mu.Lock()
	delete(c.sessions, s.id)
	c.mu.Unlock()
	c.server.registry.leave(s, resumable)
	s.cache.close()
	s.cancel(cause)
	return true
}

// fail ends the session and tells the client why. The cause is the server's own text.
func (s *ServerSession) fail(cause error) {
	if s.end(cause, false) {
		s.conn.reply(gen.Header{Type: gen.MessageError, SessionID: s.id}, message.FatalError(cause, s.id), message.Clip(cause.Error()))
	}
}

var errClosedByClient = fmt.Errorf("session %w by the client", ErrClosed)

// requestClose closes the session, after the operations in flight if the client asks to wait for them.
func (s *ServerSession) requestClose(m gen.SessionCloseMetadata) {
	s.mu.Lock()
	wait := m.InFlightPolicy == gen.InFlightDrain && m.DrainTimeoutMs > 0 && s.ops.Len() > 0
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
		s.conn.reply(gen.Header{Type: gen.MessageSessionCloseAck, SessionID: s.id}, ack, nil)
	}
}

// forget drops an operation whose handler has returned.
func (s *ServerSession) forget(op *Operation) {
	s.mu.Lock()
	s.ops.Remove(op.header.FrameID)
	closing := s.closing
	drained := closing != nil && s.ops.Len() == 0
	s.mu.Unlock()
	if drained {
		s.ackClose(closing.request)
	}
}

func (s *ServerSession) operation(frame uint32) *Operation {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ops.Get(frame)
}
