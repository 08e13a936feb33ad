package nnrp

import (
	"cmp"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/flow"
	"github.com/nnrpgo/nnrp-go/internal/idset"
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
	client     *Client
	config     sessionConfig
	channel    driver.Channel
	id         uint32
	ticket     Ticket
	ackCredit  int  // the credit in its ack, which is only advice
	goServer   bool // it has the extension between Go peers
	takesInput bool // and takes input for a running operation
	done       chan struct{}
	released   chan struct{} // closed when the runtime is done with the session
	unanswered atomic.Int32  // questions, listed or about to be

	answersCapabilities bool                         // the server does
	storesObjects       bool                         // likewise
	peer                atomic.Pointer[message.Peer] // nil until it has

	// Callers and the link's reader share the rest.
	mu      sync.Mutex
	err     error
	slots   slots
	drained chan struct{} // set by Shutdown, and signalled when nothing is in flight

	byFrame          map[uint32]*operation
	byID             map[uint64]*operation
	usedIDs          idset.Set
	lastChosenID     uint64
	highestID        uint64
	answeredID       uint64 // the highest that the server has ended
	lastFrame        uint32
	answeredFrame    uint32                            // the highest that the server has ended
	unwatched        int                               // operations that neither a Submit nor a Stream waits for
	deadlines        map[uint64]gen.SchedulingMetadata // given before their submit
	waiting          map[uint64]*waitingRequest        // those that a control can name
	doubt            doubt
	questions        []*question
	lastQuestion     uint16 // its number
	toldCapabilities bool
	refusals         message.RefusalQuota

	events     eventQueue
	listener   listener
	fullQueues []*eventQueue // which the link must wait for
	localEnds  int           // lifecycle events in the queue
	epochs     flow.Epochs

	fill      gen.Fill // its Sequence is that of the last control
	mustFlush bool     // something was queued while receiving
	receiving bool
	woken     []chan struct{} // by the packets being received

	// Scratch space for one send.
	outgoing []wire.Outgoing
	heads    []byte
	parts    [][]byte
}

// operation is a submit in flight, under its session's lock.
type operation struct {
	id            uint64
	frame         uint32
	ended         bool
	paused        bool          // the server was asked to send no more for it
	hadOutput     bool          // or has used its input; either way it cannot be repeated
	byContext     bool          // its deadline is that of the caller's context
	cancelControl bool          // see Request.AbandonWithCancel
	stream        *eventQueue   // set for Stream
	wake          chan struct{} // set for Submit, and signalled once terminal is set
	terminal      Event
	lastHead      *eventHead // for its next event to share
	expiry        *localExpiry
	input         *inputSender
	objects       objectSends
	callHooks
}

// callHooks is how a Pool follows one attempt of its call. It is zero for a call on the session itself.
type callHooks struct {
	// watch is told of responses. An owner ends it.
	watch *observation
	// deadline is the call's one deadline; see deadlineOf.
	deadline time.Time
	owner    attemptOwner
}

type attemptOwner interface {
	// attemptEnded is called once, before the caller learns of the end, and under the session's lock
	// if the request was sent. For one that was not, the result has no id and its Err is the call's.
	attemptEnded(result Result, hadOutput bool)
	// leavesFullServer is asked now and then, under no lock, while a large body waits for its server's memory.
	leavesFullServer() bool
}

// resumeGap is how far a resumed session skips ahead in its operation ids. A ticket does not know of
// those that were in flight, and frame ids allow a session fewer submits than this.
const resumeGap = 1 << 32

func newSession(c *Client, config sessionConfig, resumed Ticket) *Session {
	s := &Session{client: c, config: config, done: make(chan struct{}), released: make(chan struct{})}
	s.events = eventQueue{wake: make(chan struct{}, 1)}
	s.byFrame, s.byID = map[uint32]*operation{}, map[uint64]*operation{}
	s.fill.Sender = gen.RoleClient
	s.slots.limit, s.slots.gate.Expired = int(config.open.MaxInFlightOperations), s.flowChanged
	if resumed.token != nil {
		last, _ := resumed.ResumeFromOperationID()
		s.answeredID, s.lastChosenID = last+resumeGap, last+resumeGap
	}
	return s
}

// sessionSink is the face that a Session shows its runtime.
type sessionSink Session

func (k *sessionSink) Opened(channel driver.Channel, ack gen.SessionOpenAckMetadata, token []byte) {
	k.channel, k.id = channel, ack.SessionID
	k.ackCredit = int(ack.GrantedOperationCredit)
	_, k.goServer = message.ReadServerTag(ack.ServerSessionTag)
	k.answersCapabilities = message.ServerAnswersCapabilities(ack.ServerSessionTag)
	k.takesInput = message.ServerTakesInput(ack.ServerSessionTag)
	k.storesObjects = k.answersCapabilities && ack.SessionFlagsAck&gen.SessionAckCacheLeasesEnabled != 0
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
