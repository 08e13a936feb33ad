package nnrp

import (
	"context"
	"errors"
	"time"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// A request may wait for a slot, for credit, for room in the write queue, and for its body to be written.
// If its caller gave it an id, a control can name it meanwhile. So it is listed in Session.waiting, but only
// from its first wait on, which leaves the others nothing to pay.

// requestWait is one request's waiting. It belongs to the caller's goroutine.
type requestWait struct {
	ctx    context.Context // bounds every wait
	id     uint64          // 0 if the session is to choose it
	listed *waitingRequest

	hasDeadline bool // it has a Request.Deadline, which overrules one that is held for it
}

// waitingRequest is what a control finds of a request that waits.
type waitingRequest struct {
	stop        context.CancelCauseFunc
	hasDeadline bool
	expiry      *time.Timer // for a deadline that is held for it
}

func (r *waitingRequest) stopTimer() {
	if r.expiry != nil {
		r.expiry.Stop()
	}
}

// withdrawal is the cause with which a control ends the context of a request's waits.
type withdrawal struct {
	id    uint64
	state gen.OperationState
}

// errHeldDeadline is the cause with which a held deadline does. The caller gets ErrExpired, as for any other.
var errHeldDeadline = errors.New("the deadline that was held for the request has passed")

func (w *withdrawal) Error() string { return w.Unwrap().Error() }
func (w *withdrawal) Unwrap() error { return endCause(w.state) }

// terminal ends a request that was withdrawn before it left.
func (w *withdrawal) terminal() Event { return lifecycleEvent(w.id, w.state, notSent(w)) }

// beginWait returns the context for a wait that is about to begin. The caller holds the lock.
func (s *Session) beginWait(w *requestWait) context.Context {
	isAnothers := s.waiting[w.id] != nil // settleIDs refuses whichever comes second
	if w.id == 0 || w.listed != nil || isAnothers {
		return w.ctx
	}
	w.listed = &waitingRequest{hasDeadline: w.hasDeadline}
	w.ctx, w.listed.stop = context.WithCancelCause(w.ctx)
	if s.waiting == nil {
		s.waiting = map[uint64]*waitingRequest{}
	}
	s.waiting[w.id] = w.listed
	s.watchHeldDeadline(w.id)
	return w.ctx
}

// endWait takes a request off the list, if it is there.
func (s *Session) endWait(w *requestWait) {
	if w.listed == nil {
		return
	}
	w.listed.stop(nil)
	s.mu.Lock()
	defer s.mu.Unlock()
	w.listed.stopTimer()
	if s.waiting[w.id] == w.listed {
		delete(s.waiting, w.id)
	}
}

// watchHeldDeadline withdraws a waiting request at the deadline that is held for it, if there are both. The caller holds the lock.
func (s *Session) watchHeldDeadline(id uint64) {
	held, isHeld := s.deadlines[id]
	request := s.waiting[id]
	if !isHeld || request == nil || request.hasDeadline {
		return
	}
	request.stopTimer()
	request.expiry = time.AfterFunc(time.Until(timeOf(held.DeadlineUnixMs)), func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.waiting[id] == request && s.deadlines[id] == held { // or else it has left, or has another deadline
			s.withdraw(id, errHeldDeadline)
		}
	})
}

// withdrawFor ends a request that has not left, for a control that then need not leave either. The caller holds the lock.
func (s *Session) withdrawFor(control gen.TypedMetadata, id uint64, body [][]byte) error {
	if _, err := NewPacket(gen.Header{Type: control.Type}, control.Metadata, body...); err != nil {
		return err
	}
	s.withdraw(id, &withdrawal{id, control.Type.Info().Ends})
	s.reserveSuccessor(control)
	return nil
}

// withdraw wakes the caller of a request that waits, and uses its id up. The caller holds the lock.
func (s *Session) withdraw(id uint64, cause error) {
	s.waiting[id].stop(cause)
	delete(s.waiting, id)
	delete(s.deadlines, id)
	s.usedIDs.Add(id)
}
