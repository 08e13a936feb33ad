package nnrp

import (
	"context"
	"fmt"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// deadlineOf is a call's one deadline: the earlier of the context's and the request's, or else
// fallback from now. It is zero if there is none.
func deadlineOf(ctx context.Context, request *Request, fallback time.Duration) time.Time {
	deadline, _ := ctx.Deadline()
	deadline = earlier(deadline, request.Deadline)
	if deadline.IsZero() && fallback > 0 {
		return time.Now().Add(fallback)
	}
	return deadline
}

// earlier takes the zero time for never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// endsBy tells whether ctx will end by the deadline of its own accord.
func endsBy(ctx context.Context, deadline time.Time) bool {
	if deadline.IsZero() {
		return true
	}
	own, ok := ctx.Deadline()
	return ok && !own.After(deadline)
}

// expiredContext returns the error of a context whose deadline is here, and otherwise nil. Its timer may
// be a moment late, and a caller who is told of the deadline expects its context to have ended.
func expiredContext(ctx context.Context) error {
	const moment = 100 * time.Millisecond
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < time.Millisecond {
		select {
		case <-ctx.Done():
		case <-time.After(moment):
		}
	}
	return callError(ctx)
}

// droppedLocally is the state of an operation that the client drops in the server's place. It is the one
// that the contract maps to a dropped result, and the Rust runtime's for an operation that expired.
const droppedLocally = gen.OperationSuperseded

// localExpiry ends an operation at a time that its context does not keep, even on a silent link.
type localExpiry struct {
	timer    *time.Timer
	deadline time.Time // the request's, or that of the last DEADLINE
	staleAt  time.Time // that of the last EXPIRE_AT, if that had discard_stale
}

// isStale tells whether the time of an EXPIRE_AT has come, and came first.
func (e *localExpiry) isStale() bool {
	return e != nil && !e.staleAt.IsZero() && earlier(e.staleAt, e.deadline).Equal(e.staleAt) && !time.Now().Before(e.staleAt)
}

// expiryCause is why an operation ends whose time has come.
func (s *Session) expiryCause(op *operation) error {
	switch {
	case !op.expiry.isStale():
		return &DropError{Reason: gen.DropDeadlineExpired}
	case s.goServer:
		return staleError{&DropError{Reason: gen.DropSuperseded}}
	}
	return staleError{&DropError{Reason: gen.DropDeadlineExpired}}
}

func (op *operation) ownExpiry() *localExpiry {
	if op.expiry == nil {
		op.expiry = new(localExpiry)
	}
	return op.expiry
}

// expireAt makes op end at deadline. The caller holds the lock.
func (s *Session) expireAt(op *operation, deadline time.Time) {
	op.ownExpiry().deadline = deadline
	s.watchExpiry(op)
}

func (s *Session) watchExpiry(op *operation) {
	e := op.expiry
	at := earlier(e.deadline, e.staleAt)
	if at.IsZero() { // an EXPIRE_AT was taken back
		e.timer.Stop()
		return
	}
	left := time.Until(at)
	if e.timer != nil {
		e.timer.Reset(left)
		return
	}
	frame := op.frame // Submit uses op again
	e.timer = time.AfterFunc(left, func() {
		s.mu.Lock()
		defer s.unlockAndFlush()
		if op := s.byFrame[frame]; op != nil {
			s.cancelLocked(op, droppedLocally, s.expiryCause(op))
		}
	})
}

// onServerClock is t for the wire. It rounds up, so that the server is never the first to give up.
func (s *Session) onServerClock(t time.Time) uint64 {
	return uint64(max(s.client.clock.ServerTime(t).Add(time.Millisecond-1).UnixMilli(), 1))
}

// maxHeldDeadlines bounds the deadlines that wait for their submits on one session.
const maxHeldDeadlines = 4096

// holdDeadline keeps a deadline until its submit. Sent early, one that expired would wedge a Rust server.
func (s *Session) holdDeadline(m gen.SchedulingMetadata, tails [][]byte) error {
	if _, err := NewPacket(gen.Header{Type: gen.MessageDeadline}, m, tails...); err != nil {
		return err
	}
	if _, held := s.deadlines[m.OperationID]; !held && len(s.deadlines) == maxHeldDeadlines {
		return fmt.Errorf("%w: %d deadlines already wait for their submits", ErrLimit, maxHeldDeadlines)
	}
	if s.deadlines == nil {
		s.deadlines = map[uint64]gen.SchedulingMetadata{}
	}
	s.deadlines[m.OperationID] = m
	s.watchHeldDeadline(m.OperationID)
	return nil
}

// impliedDeadline is the flags by which a Go server knows a context's deadline, so that a proxy sends it on as one.
const impliedDeadline = gen.SchedulingDiscardStale

// stageDeadline stages the DEADLINE of the submit that s.fill describes, if the server is to have one.
// One that was held for the operation stands in for the request's, and becomes op's. budget is the
// latency budget by which a foreign server learns of it, or 0.
func (s *Session) stageDeadline(ctx context.Context, r *Request, op *operation) (budget uint16, err error) {
	m := gen.SchedulingMetadata{Flags: gen.SchedulingDiscardStale | gen.SchedulingEmitDropReason}
	held, wasHeld := s.deadlines[s.fill.OperationID]
	if wasHeld {
		delete(s.deadlines, s.fill.OperationID)
	}
	if wasHeld && r.Deadline.IsZero() {
		own, _ := ctx.Deadline()
		m, op.deadline = held, earlier(own, timeOf(held.DeadlineUnixMs))
	}
	if op.deadline.IsZero() {
		return 0, nil
	}
	left := time.Until(op.deadline)
	switch asked := wasHeld || r.asksForDeadline(); {
	case left <= 0:
		return 0, ErrExpired
	case s.goServer && !asked:
		m.Flags = impliedDeadline
	case !asked:
		return 0, nil
	case !s.serverExpects(gen.MessageDeadline):
		budget = latencyBudget(left)
		if !s.takesDeadlineAhead(left, r.size()) {
			return budget, nil
		}
	}
	m.DeadlineUnixMs = s.onServerClock(op.deadline)
	if s.goServer {
		message.SetTimeLeft(&s.fill.Header, left)
	}
	s.fill.Sequence++
	return budget, stageMessage(s, gen.MsgDeadline, &m)
}

// followTime moves the end of a live operation for a DEADLINE or an EXPIRE_AT that was sent for it.
// The session keeps both times itself, since the link may be silent, and a foreign server need not answer.
func (s *Session) followTime(op *operation, m gen.TypedMetadata) {
	deadline, isDeadline := gen.MsgDeadline.From(m.Type, m.Metadata)
	stale, isStale := gen.MsgExpireAt.From(m.Type, m.Metadata)
	switch {
	case isDeadline:
		s.expireAt(op, timeOf(deadline.DeadlineUnixMs))
	case isStale && stale.Flags.Has(gen.SchedulingDiscardStale):
		op.ownExpiry().staleAt = timeOf(stale.DeadlineUnixMs)
		s.watchExpiry(op)
	case isStale && op.expiry != nil:
		op.expiry.staleAt = time.Time{}
		s.watchExpiry(op)
	}
}

// correctTime converts the time in a DEADLINE or an EXPIRE_AT that the caller gave, and tells a Go
// server how much of it is left.
func (s *Session) correctTime(header *gen.Header, m *gen.TypedMetadata) {
	correct := func(unixMilli *uint64) {
		if *unixMilli == 0 || *unixMilli >= lastMillisecond {
			return
		}
		t := timeOf(*unixMilli)
		*unixMilli = s.onServerClock(t)
		if s.goServer {
			message.SetTimeLeft(header, time.Until(t))
		}
	}
	if deadline, ok := gen.MsgDeadline.From(m.Type, m.Metadata); ok {
		correct(&deadline.DeadlineUnixMs)
		m.Metadata = deadline
	} else if expiry, ok := gen.MsgExpireAt.From(m.Type, m.Metadata); ok {
		correct(&expiry.DeadlineUnixMs)
		m.Metadata = expiry
	}
}
