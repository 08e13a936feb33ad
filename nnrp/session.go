package nnrp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/idset"
	"github.com/nnrpgo/nnrp-go/internal/idtable"
	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Session is a client's side of one NNRP session.
//
// Every operation ends exactly once, by a terminal message or by a lifecycle event. Events come in
// order, each to one consumer: the operation's [Session.Stream] if it has one, and otherwise
// [Session.NextEvent]. A terminal goes to the [Session.Submit] that waits for it.
type Session struct {
	client        *Client
	channel       driver.Channel
	id            uint32
	ticket        Ticket
	controlsAhead bool // the server takes a request's controls before its submit
	done          chan struct{}
	released      chan struct{} // closed when the runtime is done with the session

	mu    sync.Mutex
	err   error
	slots slots

	byFrame      idtable.Table[uint32, operation]
	byID         idtable.Table[uint64, operation]
	usedIDs      idset.Set
	lastChosenID uint64
	highestID    uint64
	answeredID   uint64 // the highest that the server has ended
	lastFrame    uint32
	unwatched    int                               // operations that neither a Submit nor a Stream waits for
	deadlines    map[uint64]gen.SchedulingMetadata // given before their submit
	cachePuts    []*cachePut

	events     eventQueue
	fullQueues []*eventQueue // full queues, which the link must wait for
	listening  bool          // NextEvent has been called
	sheddable  int           // bytes of non-terminal events queued until then
	shed       int
	localEnds  int // lifecycle events in the queue

	fill     gen.Fill        // its Sequence is that of the last control
	outgoing []wire.Outgoing // scratch space for one send
	heads    []byte
}

// operation is a submit in flight, under its session's lock.
type operation struct {
	id       uint64
	frame    uint32
	ended    bool
	stream   *eventQueue   // set for Stream
	wake     chan struct{} // set for Submit, and signalled once terminal is set
	terminal Event
	lastHead *eventHead // for its next event to share
	watch    *observation
}

func newSession(c *Client, config sessionConfig, resumed Ticket) *Session {
	s := &Session{client: c, done: make(chan struct{}), released: make(chan struct{})}
	s.events = eventQueue{limit: c.config.limits.QueueBytes, wake: make(chan struct{}, 1)}
	s.fill.Sender = gen.RoleClient
	s.slots.limit, s.slots.failFast = int(config.open.MaxInFlightOperations), config.failFast
	s.answeredID, _ = resumed.ResumeFromOperationID()
	s.lastChosenID = s.answeredID
	return s
}

// sessionSink is the face that a Session shows its runtime.
type sessionSink Session

func (k *sessionSink) Opened(channel driver.Channel, ack gen.SessionOpenAckMetadata, token []byte) {
	k.channel, k.id = channel, ack.SessionID
	k.controlsAhead = ack.ServerSessionTag == message.GoServerTag
	k.slots.limit = min(cmp.Or(k.slots.limit, math.MaxUint16), cmp.Or(int(ack.MaxInFlightOperations), math.MaxUint16))
	if len(token) > 0 {
		k.ticket = newTicket(gen.TicketHeader{SessionID: ack.SessionID, ResumeWindowMs: ack.ResumeWindowMs}, token)
	}
}

func (k *sessionSink) Fail(err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	(*Session)(k).fail(err)
}

// ID is the session's id on the wire.
func (s *Session) ID() uint32 { return s.id }

// Done is closed when the session ends, by a close, a fault or the loss of its link.
func (s *Session) Done() <-chan struct{} { return s.done }

// Err is nil until Done is closed, and then says why.
func (s *Session) Err() error {
	if !isClosed(s.done) {
		return nil
	}
	return s.err
}

// Ticket returns what [Client.ResumeSession] needs, if the session was opened [WithResume] and the
// server agreed. It still does after the link is lost.
func (s *Session) Ticket() (Ticket, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ticket := s.ticket
	if ticket.token != nil && s.answeredID != 0 {
		ticket.header.Flags, ticket.header.ResumeFromOperationID = gen.TicketHasOperationID, s.answeredID
	}
	return ticket, ticket.token != nil
}

// NewOperationID returns an id that the session will not choose by itself, for a request that a
// control must name before it is submitted, as [Session.UpdateDeadline] and [Session.Supersede] may.
func (s *Session) NewOperationID() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.chooseID()
}

func (s *Session) chooseID() uint64 {
	for {
		s.lastChosenID++
		if _, held := s.deadlines[s.lastChosenID]; s.lastChosenID != 0 && !held && !s.usedIDs.Has(s.lastChosenID) {
			return s.lastChosenID
		}
	}
}

// reserveID keeps chosen ids clear of one that the caller gave, and of those the caller counts up to.
func (s *Session) reserveID(id uint64) {
	if id <= math.MaxInt64 {
		s.lastChosenID = max(s.lastChosenID, id)
	}
}

// NextEvent returns the session's next event that no Stream or Submit owns. Once the session has
// ended and its events are read, it returns the session's error. See also [ErrEventsShed].
func (s *Session) NextEvent(ctx context.Context) (Event, error) { return s.next(ctx, false) }

// NextResult returns the next terminal that no Stream or Submit owns, and discards the events before it.
func (s *Session) NextResult(ctx context.Context) (Result, error) {
	event, err := s.next(ctx, true)
	result, _ := event.Result()
	return result, err
}

func (s *Session) next(ctx context.Context, terminalOnly bool) (Event, error) {
	for ctx.Err() == nil {
		if event, err := s.poll(terminalOnly); err != nil || event.head != nil {
			return event, err
		}
		_ = s.channel.Await(ctx, s.events.wake)
	}
	signal(s.events.wake) // a wake-up that this call took may be another's
	return Event{}, driver.ContextError(ctx)
}

func (s *Session) poll(terminalOnly bool) (event Event, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !terminalOnly && !s.listening {
		s.listening = true
		if s.shed > 0 {
			return Event{}, fmt.Errorf("%w: %d of them", ErrEventsShed, s.shed)
		}
	}
	found := true
	for found && (event.head == nil || terminalOnly && !event.head.terminal) {
		if event, found = s.events.pop(); found && !event.head.terminal && !s.listening {
			s.sheddable -= event.cost()
		}
		if event.Kind() == KindLifecycle {
			s.localEnds--
		}
	}
	if s.events.head != nil || s.err != nil {
		signal(s.events.wake) // for the next caller in line
	}
	if !found {
		err = s.err
	}
	return event, err
}

var errSessionClosed = fmt.Errorf("session %w", ErrClosed)

// Close ends the session for good, which also voids its ticket. Operations in flight end as
// cancelled. It waits no longer than [Limits.CloseTimeout] for the server's ack.
func (s *Session) Close() error {
	s.mu.Lock()
	first := s.finish(errSessionClosed, gen.OperationCancelled)
	s.mu.Unlock()
	if !first {
		<-s.released
		return nil
	}
	return s.closeChannel(gen.CloseNormal)
}

// abandon ends the session without a word to the server.
func (s *Session) abandon(cause error, state gen.OperationState) {
	s.mu.Lock()
	first := s.finish(cause, state)
	s.mu.Unlock()
	if first {
		s.release()
	}
}

// fail ends the session while its link lives. The caller holds the lock.
func (s *Session) fail(cause error) {
	reason := gen.CloseNormal
	if errors.Is(cause, ErrProtocol) {
		reason = gen.CloseProtocolError
	}
	if s.finish(cause, gen.OperationFailed) {
		go s.closeChannel(reason) //nolint:errcheck // the session has its error already
	}
}

// finish ends every operation and wakes every waiter. The caller holds the lock.
func (s *Session) finish(cause error, state gen.OperationState) (first bool) {
	if s.err != nil {
		return false
	}
	s.err = cause
	close(s.done)
	s.slots.close()
	for _, op := range slices.SortedFunc(s.byFrame.Values(), func(a, b *operation) int { return cmp.Compare(a.frame, b.frame) }) {
		s.endLocally(op, state, cause)
	}
	for _, put := range s.cachePuts {
		signal(put.wake)
	}
	signal(s.events.wake)
	return true
}

// release is called once, by whoever finished the session.
func (s *Session) release() {
	s.client.forget(s)
	close(s.released)
}

func (s *Session) closeChannel(reason gen.SessionCloseReason) error {
	defer s.release()
	limit := s.client.config.limits.CloseTimeout
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	s.client.awaited.Add(1)
	defer s.client.awaited.Add(-1)
	err := s.channel.Close(ctx, gen.SessionCloseMetadata{CloseReason: reason, InFlightPolicy: gen.InFlightAbort, LastOperationID: s.highestID})
	if err != nil {
		return fmt.Errorf("nnrp: the close of session %d was not acknowledged: %w", s.id, err)
	}
	return nil
}
