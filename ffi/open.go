package ffi

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"unsafe"

	"github.com/nnrpgo/nnrp-go/ffi/internal/abi"
	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// defaultInFlight stands in for "the server's limit", which the ABI can neither ask for nor learn.
const defaultInFlight = 4

func (l *link) Open(ctx context.Context, open gen.SessionOpenMetadata, token []byte, sink driver.Sink) error {
	select {
	case l.opening <- struct{}{}:
	case <-l.done:
		return l.err
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := l.retain(); err != nil {
		<-l.opening
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-l.done:
			cancel()
		case <-ctx.Done():
		}
	}()
	open.MaxInFlightOperations = cmp.Or(open.MaxInFlightOperations, defaultInFlight)
	c, err := interruptible(ctx, func() (*channel, error) {
		defer func() { <-l.opening }()
		c, err := l.open(open, token)
		if err != nil {
			l.users.Done()
		}
		return c, err
	}, func(unwanted *channel) {
		defer l.users.Done()
		if l.cause() == nil {
			l.lib.ClientClose(unwanted.handle)
		}
	})
	if err != nil {
		return cmp.Or(l.cause(), err)
	}
	c.sink = sink
	ticket := l.ticketOf(c.handle)
	sink.Opened(c, gen.SessionOpenAckMetadata{
		SessionID: c.id, MaxInFlightOperations: open.MaxInFlightOperations, ResumeWindowMs: uint32(ticket.ResumeWindow().Milliseconds()),
	}, ticket.ResumeToken())
	go func() {
		defer l.users.Done()
		c.pump()
	}()
	return nil
}

// open runs under l.opening.
func (l *link) open(open gen.SessionOpenMetadata, token []byte) (*channel, error) {
	if _, used := l.usedIDs[open.RequestedSessionID]; used {
		return nil, fmt.Errorf("%w: the Rust runtime takes session id %d only once on a connection", nnrp.ErrInvalidID, open.RequestedSessionID)
	}
	// Left to choose, a Rust server hands out a closed session's id again, which its own client refuses.
	if open.RequestedSessionID == 0 && len(l.usedIDs) > 0 {
		open.RequestedSessionID = l.freshID()
	}
	hints := make([]uint32, len(l.config.CacheHints))
	for i, kind := range l.config.CacheHints {
		hints[i] = uint32(kind)
	}
	request := abi.SessionOpenRequest{
		Connection: l.handle, SessionHandleID: handleIDs.Add(1), Generation: 1,
		CacheHints: abi.U32Slice{Ptr: unsafe.SliceData(hints), Len: uintptr(len(hints))},
	}
	if err := request.Take(&open); err != nil {
		return nil, err
	}
	if open.SessionFlags&gen.SessionAllowResume != 0 {
		request.AllowResume = 1
	}
	var session abi.Handle
	var status abi.Status
	if len(token) == 0 {
		status = l.lib.ClientOpenSession(request, &session)
	} else {
		ticket, err := gen.TicketHeader{SessionID: open.RequestedSessionID, ResumeTokenBytes: uint32(len(token))}.MarshalBinary()
		if err != nil {
			return nil, err
		}
		resume := abi.SessionResumeRequest{Open: request, RecoveryTicket: abi.View(append(ticket, token...))}
		status = l.lib.ClientResumeSession(resume, &session, new(abi.SessionRecoveryOutcome))
	}
	if !status.OK() {
		return nil, l.openFailed(status)
	}
	var id uint32
	if err := l.lib.SessionID(session, &id).Err(); err != nil {
		l.lib.ClientClose(session)
		return nil, err
	}
	l.usedIDs[id] = struct{}{}
	l.busy.Store(true)
	return newChannel(l, session, id), nil
}

// freshID is random, since ids are server-wide, and far above those that a Rust server counts up to.
// A Go server keeps such ids to itself, and grants a random one instead.
func (l *link) freshID() uint32 {
	for {
		id := rand.Uint32() | 1<<31
		if _, used := l.usedIDs[id]; !used {
			return id
		}
	}
}

func (l *link) openFailed(status abi.Status) error {
	switch {
	case status.DetailCode == abi.DetailSessionRejected && status.StatusCode == abi.CodeProtocolError:
		return &driver.Refusal{Code: gen.SessionErrorCode(status.ProtocolErrorCode)}
	case status.DetailCode == abi.DetailClosedOrUnexpected || status.TimedOut():
		// If the link lives at all, each later open would take the ack of the one before it.
		return l.fail(status)
	}
	return status.Err()
}

// ticketOf returns the zero Ticket for a session that cannot be resumed.
func (l *link) ticketOf(session abi.Handle) (ticket nnrp.Ticket) {
	var owner abi.Handle
	var view abi.BufferView
	if l.lib.ClientSessionRecoveryTicket(session, &owner, &view).OK() {
		ticket, _ = nnrp.ParseTicket(copyAndRelease(l.lib, owner, view))
	}
	return ticket
}
