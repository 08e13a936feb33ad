package nnrp

import (
	"errors"
	"slices"

	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// cancel is leave for a caller that has no more use for the operation. A pool's call can be withdrawn by the id of an earlier attempt.
func (s *Session) cancel(op *operation, cause error) {
	if withdrawn, ok := errors.AsType[*withdrawal](cause); ok {
		s.leave(op, withdrawn.state, withdrawn.Unwrap())
		return
	}
	s.leave(op, gen.OperationCancelled, cause)
}

// leave ends an operation whose caller has left, unless it has ended.
func (s *Session) leave(op *operation, state gen.OperationState, cause error) {
	s.mu.Lock()
	defer s.unlockAndFlush()
	s.cancelLocked(op, state, cause)
}

// cancelLocked ends an operation, unless it has ended, and tells the server. As a rule that is with
// FRAME_CANCEL, the one control that does a Rust server no harm when it comes late.
func (s *Session) cancelLocked(op *operation, state gen.OperationState, cause error) {
	switch expired := comesOfADeadline(cause); {
	case op.ended:
		return
	case expired && (s.goServer || op.cancelControl): // the handler must learn that it was the deadline
		s.queueOwn(op, gen.MsgCancel.With(gen.ControlRequestMetadata{ReasonCode: gen.ReasonDeadlineExpired}))
	case op.cancelControl:
		s.queueOwn(op, gen.MsgCancel.With(gen.ControlRequestMetadata{ReasonCode: gen.ReasonUserCancelled}))
	default:
		s.queueOwn(op, gen.MsgFrameCancel.With(gen.NoMetadata{}))
	}
	s.endLocally(op, state, cause)
}

// queueOwn queues a control that the session sends of its own accord. The caller holds the lock,
// and lets go of it with unlockAndFlush.
func (s *Session) queueOwn(op *operation, m gen.TypedMetadata) {
	s.queueUnasked(gen.Header{FrameID: op.frame}, op.id, m)
}

// queueUnasked is queueOwn for any message.
func (s *Session) queueUnasked(header gen.Header, operationID uint64, m gen.TypedMetadata, body ...[]byte) {
	invalid := s.stage(header, operationID, m, body...)
	if invalid != nil { // the server would never learn of it
		go func() { // once the caller has finished
			s.mu.Lock()
			defer s.unlockAndFlush()
			s.fail(message.Unsendable(m.Type, invalid))
		}()
	}
	_, _ = s.queueStaged(invalid) // on a dead link there is nobody to tell
	s.mustFlush = true
}

func (s *Session) unlockAndFlush() {
	if !s.mustFlush {
		s.mu.Unlock()
		return
	}
	s.mustFlush = false
	s.mu.Unlock()
	s.channel.Flush()
}

func (s *Session) endLocally(op *operation, state gen.OperationState, cause error) {
	op.terminal = lifecycleEvent(op.id, state, cause)
	s.end(op)
}

// end is the one place where an operation ends. The caller holds the lock, and has set op.terminal.
func (s *Session) end(op *operation) {
	op.ended = true
	delete(s.byFrame, op.frame)
	delete(s.byID, op.id)
	delete(s.waiting, op.id)
	s.client.awaited.Add(-1)
	s.releaseSlot()
	if op.expiry != nil {
		op.expiry.timer.Stop()
	}
	if op.input != nil {
		op.input.stop(ErrOperationEnded)
	}
	if op.watch != nil || op.owner != nil {
		result, _ := op.terminal.Result()
		op.report(result)
	}
	q := s.queueOf(op)
	if op.paused {
		q.paused = slices.DeleteFunc(q.paused, func(frame uint32) bool { return frame == op.frame })
	}
	if op.wake != nil {
		s.wake(op.wake) // the last touch: Submit reuses op
		return
	}
	if op.unwatched() {
		s.unwatched--
		if op.terminal.head.kind == KindLifecycle {
			s.localEnds++
		}
	}
	if q.push(op.terminal) {
		s.wake(q.wake)
	}
	s.produced(q, nil, false)
}

// report tells whoever follows the call how it ended.
func (op *operation) report(result Result) {
	if op.owner != nil {
		op.owner.attemptEnded(result, op.hadOutput)
	} else if op.watch != nil {
		op.watch.end(result.OperationID, result.State, result.Err())
	}
}
