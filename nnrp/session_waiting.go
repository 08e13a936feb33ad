package nnrp

import (
	"context"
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
	cause error
}

// withdrawalBy is that of a control that ends an operation.
func withdrawalBy(t gen.MessageType, id uint64) withdrawal {
	state := t.Info().Ends
	return withdrawal{id, state, endCause(state)}
}

func (w *withdrawal) Error() string { return w.cause.Error() }
func (w *withdrawal) Unwrap() error { return w.cause }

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
			s.withdraw(withdrawal{id, droppedLocally, &DropError{Reason: gen.DropDeadlineExpired}})
		}
	})
}

// withdrawFor ends a request that has not left, for a control that then need not leave either. The caller holds the lock.
func (s *Session) withdrawFor(control gen.TypedMetadata, id uint64, body [][]byte) error {
	if _, err := NewPacket(gen.Header{Type: control.Type}, control.Metadata, body...); err != nil {
		return err
	}
	s.withdraw(withdrawalBy(control.Type, id))
	s.reserveSuccessor(control)
	return nil
}

// withdraw wakes the caller of a request, if that waits, and uses its id up. The caller holds the lock.
func (s *Session) withdraw(w withdrawal) {
	request := s.waiting[w.id]
	if request == nil {
		return
	}
	delete(s.waiting, w.id)
	delete(s.deadlines, w.id)
	s.usedIDs.Add(w.id)
	request.stop(new(w))
}
