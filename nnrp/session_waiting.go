package nnrp

import (
	"context"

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
}

// waitingRequest is what a control finds of a request that waits.
type waitingRequest struct{ stop context.CancelCauseFunc }

// withdrawal is the cause with which a control ends the context of a request's waits.
type withdrawal struct {
	id    uint64
	state gen.OperationState
}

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
	w.listed = new(waitingRequest)
	w.ctx, w.listed.stop = context.WithCancelCause(w.ctx)
	if s.waiting == nil {
		s.waiting = map[uint64]*waitingRequest{}
	}
	s.waiting[w.id] = w.listed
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
	if s.waiting[w.id] == w.listed {
		delete(s.waiting, w.id)
	}
}

// withdraw ends a request that has not left, for a control that then need not leave either. The caller holds the lock.
func (s *Session) withdraw(id uint64, control gen.TypedMetadata, body [][]byte) error {
	if _, err := NewPacket(gen.Header{Type: control.Type}, control.Metadata, body...); err != nil {
		return err
	}
	s.stopWaiting(id, control.Type.Info().Ends)
	s.usedIDs.Add(id)
	delete(s.deadlines, id)
	s.reserveSuccessor(control)
	return nil
}

// stopWaiting wakes the caller of the request with this id, if that waits. The caller holds the lock.
func (s *Session) stopWaiting(id uint64, state gen.OperationState) {
	if request := s.waiting[id]; request != nil {
		delete(s.waiting, id)
		request.stop(&withdrawal{id, state})
	}
}
