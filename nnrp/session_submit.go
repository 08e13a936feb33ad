package nnrp

import (
	"cmp"
	"context"
	"fmt"
	"iter"

	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Submit sends a request and waits for its end. Its partial results go to [Session.NextEvent].
//
// An operation that was dropped, or ended by Cancel, Abort or Supersede, is a Result with a nil
// error: check [Result.Err]. The error is for all else: the end of ctx, which cancels the operation,
// a closed session, a lost link, or a request that could not be sent ([ErrNotSent]).
func (s *Session) Submit(ctx context.Context, request Request) (Result, error) {
	op, _ := s.client.spare.Get().(*operation)
	if op == nil {
		op = &operation{wake: make(chan struct{}, 1)}
	}
	sendErr := s.start(ctx, &request, op)
	if op.frame == 0 {
		return Result{State: gen.TerminalError}, sendErr
	}
	if sendErr != nil || s.channel.Await(ctx, op.wake) != nil {
		s.cancel(op, driver.ContextError(ctx))
		<-op.wake
	}
	result, _ := op.terminal.Result()
	*op = operation{wake: op.wake}
	s.client.spare.Put(op)
	return result, cmp.Or(result.Event.failure(), sendErr)
}

// SubmitNoWait sends a request and returns its operation id. Its events and its terminal go to
// [Session.NextEvent] and [Session.NextResult]. The context bounds only the sending. If the id is
// not zero, a terminal will come, even when there is an error.
//
// The request may still be queued on return, and closing the session cancels it. So wait for its
// terminal before the program ends.
func (s *Session) SubmitNoWait(ctx context.Context, request Request) (uint64, error) {
	op := new(operation)
	err := s.start(ctx, &request, op)
	return op.id, err
}

// Stream sends a request when it is ranged over, and yields the operation's events. The last is its
// terminal, for which [Event.Result] reports true. Errors are those of [Session.Submit], and end the
// sequence. Leaving the loop early, or the end of ctx, cancels the operation.
func (s *Session) Stream(ctx context.Context, request Request) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		op := new(operation)
		op.stream = &eventQueue{owner: op, limit: s.client.config.limits.QueueBytes, wake: make(chan struct{}, 1)}
		request := request
		if err := s.start(ctx, &request, op); err != nil {
			yield(op.terminal, err)
			return
		}
		defer s.cancel(op, ErrCancelled)
		if ctx.Done() != nil {
			// The server must hear of it even while the loop's body is busy.
			defer context.AfterFunc(ctx, func() { s.cancel(op, driver.ContextError(ctx)) })()
		}
		for s.yieldSome(ctx, op, yield) {
		}
	}
}

// yieldSome yields one run of a stream's events, or waits for one, and reports whether to go on.
func (s *Session) yieldSome(ctx context.Context, op *operation, yield func(Event, error) bool) bool {
	s.mu.Lock()
	chunk := op.stream.takeChunk()
	s.mu.Unlock()
	if chunk == nil {
		_ = s.channel.Await(context.Background(), op.stream.wake) // the end of ctx queues a terminal
		return true
	}
	defer chunk.recycle()
	for _, event := range chunk.events[:chunk.end] {
		if event.head.terminal {
			yield(event, event.failure())
			return false
		}
		if ctx.Err() != nil {
			cause := driver.ContextError(ctx)
			s.cancel(op, cause)
			yield(lifecycleEvent(op.id, gen.OperationCancelled, cause), cause)
			return false
		}
		if !yield(event, nil) {
			return false
		}
	}
	return true
}

// failure is the error that goes with a terminal: the cause of a lifecycle event, unless a
// control from either side asked for it.
func (e Event) failure() error {
	if e.head.kind != KindLifecycle || e.head.cause == endCause(e.head.state) { //nolint:errorlint // a context's cause may wrap one
		return nil
	}
	return e.head.cause
}

// start sends the request as op. If op.frame is set afterwards, op will get a terminal.
func (s *Session) start(ctx context.Context, request *Request, op *operation) error {
	if observer := s.client.config.observer; observer != nil {
		op.watch = observer.observe(ctx, s.id, request)
	}
	sent, err := s.launch(ctx, request, op)
	if err != nil {
		err = notSent(err)
		op.watch.end(0, gen.TerminalError, err)
		return err
	}
	s.channel.Flush()
	if err := s.awaitSent(ctx, sent); err != nil {
		state := gen.OperationFailed
		if ctx.Err() != nil {
			state = gen.OperationCancelled
		}
		s.leave(op, state, err)
		return err
	}
	if request.Started != nil {
		s.announce(op, request.Started)
	}
	return nil
}

// announce calls started. If that panics, nobody will read the operation, so it is cancelled.
func (s *Session) announce(op *operation, started func(*Session, uint64)) {
	returned := false
	defer func() {
		if !returned {
			s.cancel(op, ErrCancelled)
		}
	}()
	started(s, op.id)
	returned = true
}

// maxLocalEnds bounds the lifecycle events in a full queue. They do not come from the link, so
// pushing back on it does not stop them.
const maxLocalEnds = 1 << 14

func (s *Session) launch(ctx context.Context, request *Request, op *operation) (<-chan error, error) {
	if ctx.Err() != nil || s.channel.WaitRoom(ctx, s.done) != nil {
		return nil, driver.ContextError(ctx)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.localEnds >= maxLocalEnds && op.unwatched() && s.err == nil && s.events.full() {
		return nil, fmt.Errorf("%w: the ends of %d operations are unread; call NextEvent or NextResult", ErrLimit, s.localEnds)
	}
	if err := s.takeSlot(ctx, op.watch); err != nil {
		return nil, err
	}
	id, frame, err := s.stageRequest(request)
	s.client.awaited.Add(1) // before the packet can leave, so that the link stays in reading
	sent, err := s.queueStaged(err)
	if err != nil {
		s.client.awaited.Add(-1)
		s.slots.release()
		return nil, err
	}
	op.id, op.frame = id, frame
	s.byID.Add(id, op)
	s.byFrame.Add(frame, op)
	s.usedIDs.Add(id)
	s.lastFrame, s.highestID = frame, max(s.highestID, id)
	if op.unwatched() {
		s.unwatched++
	}
	return sent, nil
}

func (op *operation) unwatched() bool { return op.wake == nil && op.stream == nil }

// awaitSent waits until the runtime is done with the caller's bytes.
func (s *Session) awaitSent(ctx context.Context, sent <-chan error) error {
	if sent == nil {
		return nil
	}
	select {
	case err := <-sent:
		if err != nil {
			return cmp.Or(s.Err(), driver.SendError(err))
		}
		return nil
	case <-ctx.Done():
		return driver.ContextError(ctx)
	case <-s.done:
		return s.err
	}
}

func (s *Session) cancel(op *operation, cause error) { s.leave(op, gen.OperationCancelled, cause) }

// leave ends an operation whose caller has left, unless it has ended.
func (s *Session) leave(op *operation, state gen.OperationState, cause error) {
	s.mu.Lock()
	called := s.cancelLocked(op, state, cause)
	s.mu.Unlock()
	if called {
		s.channel.Flush()
	}
}

// cancelLocked ends an operation and tells the server with FRAME_CANCEL, the one control that does no
// harm when it comes late. The caller holds the lock, and flushes afterwards.
func (s *Session) cancelLocked(op *operation, state gen.OperationState, cause error) bool {
	if op.ended {
		return false
	}
	err := s.stage(gen.Header{Type: gen.MessageFrameCancel, FrameID: op.frame}, 0, gen.NoMetadata{}, nil, nil)
	_, _ = s.queueStaged(err) // on a dead link there is nobody to tell
	s.endLocally(op, state, cause)
	return true
}

func (s *Session) endLocally(op *operation, state gen.OperationState, cause error) {
	op.terminal = lifecycleEvent(op.id, state, cause)
	s.end(op)
}

// end is the one place where an operation ends. The caller holds the lock, and has set op.terminal.
func (s *Session) end(op *operation) {
	op.ended = true
	s.byFrame.Remove(op.frame)
	s.byID.Remove(op.id)
	s.client.awaited.Add(-1)
	s.slots.release()
	if s.byID.Len() == 0 {
		s.events.arena, s.events.arenaSize = nil, 0 // an idle session holds no buffer
	}
	if op.watch != nil {
		result, _ := op.terminal.Result()
		op.watch.end(op.id, result.State, result.Err())
	}
	if op.unwatched() {
		s.unwatched--
	}
	if op.wake != nil {
		signal(op.wake) // the last touch: Submit reuses op
	} else {
		s.enqueue(s.queueOf(op), op.terminal)
	}
}
