package nnrp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/cachestore"
	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/flow"
	"github.com/nnrpgo/nnrp-go/internal/idset"
	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/registry"
	"github.com/nnrpgo/nnrp-go/internal/serial"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// ServerSession is a server's side of one session. A resumed session is a new ServerSession with
// the same id and values.
type ServerSession struct {
	conn        *serverConn
	open        gen.SessionOpenMetadata
	id          uint32
	values      valueContext
	credentials atomic.Pointer[[]byte]
	ctx         context.Context // ends when the session leaves this connection
	cancel      context.CancelCauseFunc
	ended       atomic.Bool
	events      serial.Queue
	gate        flow.Gate
	inFlight    atomic.Int32                 // operations that neither side has ended
	cache       *cachestore.Store            // nil without WithCache
	peer        atomic.Pointer[message.Peer] // nil until the client has said what it supports

	// Owned by the connection's reader.
	unconfirmed    bool // it was resumed, and its old ticket still works
	nextDeadline   earlyDeadline
	inputFollows   uint32                        // the last frame for which input was announced
	nextReferences []gen.ObjectReferenceMetadata // for the session, which its next submit takes

	// The reader, the handlers and the application share the rest.
	mu           sync.Mutex
	identity     string
	life         *registry.Life
	lifeCtx      context.Context // made by the first call of Context
	acked        bool
	err          error
	ops          map[uint32]*Operation // by frame, until the handler returns
	usedFrames   idset.Set
	usedIDs      idset.Set
	early        map[uint32]*earlyControls
	starved      idset.Set        // frames whose submits are to be dropped, since a control that came ahead could not be kept
	refusedAhead map[uint32]error // likewise, since one could not be read; at most Limits.MaxInFlight
	lastFrame    uint32           // only the reader changes it
	sequence     uint64
	epochs       flow.Epochs
	answers      int // how many the application has sent
	negotiation  negotiation
	expiry       expiry
	closing      *pendingClose
}

func newServerSession(c *serverConn, open gen.SessionOpenMetadata) *ServerSession {
	s := &ServerSession{conn: c, open: open, values: valueContext{c.values, new(valueStore)}, life: new(registry.Life)}
	s.ops = map[uint32]*Operation{}
	s.ctx, s.cancel = context.WithCancelCause(s.values)
	if cache := c.server.cache; cache != nil {
		s.cache = cache.NewStore(c.number, time.Duration(open.LeaseTTLHintMs)*time.Millisecond, s.reportEviction)
	}
	return s
}

// ID is the session's id on the wire. One that the server chose is random, has its top bit set, and
// cannot be asked for. Any other was asked for by an anonymous client, and the next may ask for it too.
func (s *ServerSession) ID() uint32 { return s.id }

// Open is what the client asked for.
func (s *ServerSession) Open() gen.SessionOpenMetadata { return s.open }

// Peer is who asked.
func (s *ServerSession) Peer() Peer { return s.conn.peer }

// Context ends when the session is refused or has ended for good; [context.Cause] says why. That is when
// to free what is kept for it. A session with a ticket outlives its connection for [Limits.ResumeWindow],
// and this context then lasts through every resume.
func (s *ServerSession) Context() context.Context {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lifeCtx == nil {
		s.lifeCtx = s.life.Context(s.values)
	}
	return s.lifeCtx
}

var errNotAccepted = errors.New("the session has not been accepted yet")

// send encodes one message and queues it, waiting while the write queue is full. Every generated method
// of ServerSession calls it.
func (s *ServerSession) send(ctx context.Context, t gen.MessageType, m gen.Metadata, body ...[]byte) error {
	if named := m.Operation(); named != 0 {
		return notSent(fmt.Errorf("%v names operation %d: send it through that Operation", t, named))
	}
	if ctx.Err() != nil {
		return notSent(driver.ContextError(ctx))
	}
	room, err := s.conn.writer.Enter(ctx, s.ctx.Done(), wire.Size(body))
	if err != nil {
		return notSent(driver.ContextError(ctx))
	}
	loan, err := s.queue(gen.TypedMetadata{Type: t, Metadata: m}, body)
	room.Leave(err == nil)
	if err != nil {
		return notSent(err)
	}
	s.conn.writer.Flush(false)
	return writeError(ctx, loan.Wait(ctx, nil))
}

// writeError explains what the wait for a lent body returned.
func writeError(ctx context.Context, err error) error {
	if err != nil && err == ctx.Err() { //nolint:errorlint // Wait returns it as it is
		if errors.Is(context.Cause(ctx), ErrNotSent) {
			return contextError(ctx) // that is another call's error: this body is on its way
		}
		return driver.ContextError(ctx)
	}
	return driver.SendError(err)
}

func (s *ServerSession) queue(m gen.TypedMetadata, body [][]byte) (*wire.Loan, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil || !s.acked {
		return nil, cmp.Or(s.err, errNotAccepted)
	}
	s.sequence++
	s.epochs.Number(&m)
	fill := gen.Fill{Header: gen.Header{SessionID: s.id}, Sequence: s.sequence, Sender: gen.RoleServer}
	if update, ok := gen.MsgFlowUpdate.From(m.Type, m.Metadata); ok && update.ScopeKind == gen.FlowScopeConnection && s.conn.goClient() {
		fill.Header.SessionID = 0 // which would break a Rust client's next open
	}
	isOffer := m.Type == gen.MessageCapabilityNegotiation
	if isOffer {
		fill.Header.ViewID = s.negotiation.view
	}
	p, err := message.Encode(m, fill, body, s.conn.config.limits.MaxPacketBytes)
	if peer := s.peer.Load(); err == nil && peer.MayLack(m.Type) {
		err = peer.Check(p.Head, body)
	}
	if err != nil {
		return nil, err
	}
	isAnswer := m.Type.Info().IsAnswer
	if isOffer {
		isAnswer = s.negotiation.sent()
	}
	if isAnswer {
		s.answers++
	}
	loan, err := s.conn.writer.Queue(p)
	return loan, driver.SendError(err)
}

// reply sends a message of the server's own, unless the session has ended.
func (s *ServerSession) reply(header gen.Header, m gen.TypedMetadata, body ...[]byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	header.SessionID = s.id
	if s.err == nil {
		s.conn.reply(header, m, body...)
	}
}

// forget drops an operation whose handler has returned.
func (s *ServerSession) forget(op *Operation) {
	s.mu.Lock()
	delete(s.ops, op.header.FrameID)
	closing := s.closing
	drained := closing != nil && len(s.ops) == 0
	s.mu.Unlock()
	if drained {
		s.ackClose(closing.request)
	}
}

func (s *ServerSession) operation(frame uint32) *Operation {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ops[frame]
}

// started returns the operations whose handlers have started and not returned, in no order.
func (s *ServerSession) started() (ops []*Operation) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, op := range s.ops {
		if op.is(opStarted) {
			ops = append(ops, op)
		}
	}
	return ops
}
