package nnrp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/nnrpgo/nnrp-go/internal/credit"
	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Submit sends a request and waits for its end. Its partial results go to [Session.NextEvent].
//
// An operation that was dropped, passed [Request.Deadline], or was ended by Cancel, Abort or Supersede,
// is a Result with a nil error: check [Result.Err], or use [Call].
// The error is for all else: the end of ctx, which cancels the operation,
// a closed session, a lost link, or a request that could not be sent ([ErrNotSent]).
func (s *Session) Submit(ctx context.Context, request Request) (Result, error) {
	return s.submit(ctx, &request, callHooks{})
}

func (s *Session) submit(ctx context.Context, request *Request, hooks callHooks) (Result, error) {
	op, _ := s.client.spare.Get().(*operation)
	if op == nil {
		op = &operation{wake: make(chan struct{}, 1)}
	}
	op.callHooks = hooks
	sendErr := s.start(ctx, ctx, request, op)
	if op.frame == 0 {
		if result, dropped := op.terminal.Result(); dropped {
			return result, nil
		}
		return Result{State: gen.TerminalError}, sendErr
	}
	if sendErr != nil || s.channel.Await(ctx, op.wake) != nil {
		s.cancel(op, callError(ctx))
		<-op.wake
	}
	result, _ := op.terminal.Result()
	err := cmp.Or(op.failure(ctx), sendErr)
	*op = operation{wake: op.wake}
	s.client.spare.Put(op)
	return result, err
}

// SubmitNoWait sends a request and returns its operation id. Its events and its terminal go to
// [Session.NextEvent] and [Session.NextResult]. The context bounds only the sending. If the id is
// not zero, a terminal will come, even when there is an error.
//
// The request may still be queued on return, and closing the session cancels it. So wait for its
// terminal before the program ends.
func (s *Session) SubmitNoWait(ctx context.Context, request Request) (uint64, error) {
	op := new(operation)
	err := s.start(ctx, context.Background(), &request, op)
	return op.id, err
}

// Stream sends a request when it is ranged over, and yields the operation's events. The last is its
// terminal, for which [Event.Result] reports true. Errors are those of [Session.Submit], and end the
// sequence. Leaving the loop early, or the end of ctx, cancels the operation.
func (s *Session) Stream(ctx context.Context, request Request) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		request := request
		s.stream(ctx, &request, callHooks{}, yield)
	}
}

func (s *Session) stream(ctx context.Context, request *Request, hooks callHooks, yield func(Event, error) bool) {
	both := new(struct { // one allocation, since every event touches the two
		eventQueue
		operation
	})
	op := &both.operation
	op.callHooks, op.stream = hooks, &both.eventQueue
	op.stream.owner, op.stream.wake = op, make(chan struct{}, 1)
	if err := s.start(ctx, ctx, request, op); err != nil {
		if op.frame == 0 && op.terminal.head != nil {
			err = nil
		}
		yield(op.terminal, err)
		return
	}
	defer s.cancel(op, ErrCancelled)
	if ctx.Done() != nil {
		// The server must hear of it even while the loop's body is busy.
		defer context.AfterFunc(ctx, func() { s.cancel(op, callError(ctx)) })()
	}
	for more, goOn := false, true; goOn; {
		if !more {
			_ = s.channel.Await(context.Background(), op.stream.wake) // the end of ctx queues a terminal
		}
		s.mu.Lock()
		chunk := op.stream.takeChunk()
		s.consumed(op.stream)
		more = op.stream.head != nil
		s.unlockAndFlush()
		goOn = chunk == nil || s.yieldChunk(ctx, op, chunk, yield)
	}
}

// yieldChunk yields one run of a stream's events, and reports whether to go on.
func (s *Session) yieldChunk(ctx context.Context, op *operation, chunk *eventChunk, yield func(Event, error) bool) bool {
	defer chunk.recycle()
	for _, event := range chunk.events[:chunk.end] {
		if event.head.terminal {
			yield(event, op.failure(ctx))
			return false
		}
		if ctx.Err() != nil {
			cause := callError(ctx)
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

// failure is the error that goes with an ended operation's terminal: the cause of a lifecycle event,
// unless the request's deadline or a control from either side asked for it.
func (op *operation) failure(ctx context.Context) error {
	switch head := op.terminal.head; {
	case head.kind == KindRuntime:
		if result, _ := op.terminal.Result(); op.byContext && result.State != gen.TerminalSuccess && errors.Is(result.Err(), ErrExpired) {
			return expiredContext(ctx) // the server saw its deadline pass first
		}
		return nil
	case head.state == droppedLocally, head.cause == endCause(head.state): //nolint:errorlint // they are set as they are
		return nil
	default:
		return head.cause
	}
}

// start sends the request as op. If op.frame is set afterwards, op will get a terminal.
// ctx bounds the sending, and life the whole operation.
func (s *Session) start(ctx, life context.Context, request *Request, op *operation) error {
	if op.owner == nil {
		if observer := s.client.config.observer; observer != nil {
			op.watch = observer.observe(ctx, s.id, request)
		}
		op.deadline = deadlineOf(life, request, s.config.deadline)
	}
	given := ctx
	if !endsBy(ctx, op.deadline) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, op.deadline)
		defer cancel()
	}
	wait := requestWait{ctx: ctx, id: cmp.Or(request.OperationID, request.Metadata.OperationID), hasDeadline: !request.Deadline.IsZero()}
	defer s.endWait(&wait)
	sent, err := s.launch(&wait, life, request, op)
	if err != nil {
		return op.notSent(life, err)
	}
	s.channel.Flush()
	if err := s.awaitSent(wait.ctx, sent, callError); err != nil {
		switch {
		case given.Err() != nil:
			s.cancel(op, err)
			return err
		case wait.ctx.Err() == nil:
			s.leave(op, gen.OperationFailed, err)
			if op.terminal.head.state != droppedLocally {
				return err
			}
		}
		// A control has ended the operation, or the request's deadline came first and its timer does that.
	}
	if request.Started != nil {
		s.announce(op, request.Started)
	}
	return nil
}

// notSent reports a request that did not leave. If the server would not take it, or a control
// withdrew it, op gets that as its terminal.
func (op *operation) notSent(ctx context.Context, cause error) error {
	if errors.Is(cause, ErrExpired) {
		cause = cmp.Or(expiredContext(ctx), cause)
	}
	err := notSent(cause)
	outcome := lifecycleEvent(0, gen.OperationFailed, err)
	if errors.Is(cause, driver.ErrNoBodyBudget) {
		drop := dropFor(cause)
		outcome, err = lifecycleEvent(0, droppedLocally, drop), notSent(drop)
		op.terminal = outcome
	} else if withdrawn, ok := errors.AsType[*withdrawal](cause); ok {
		outcome = withdrawn.terminal()
		op.terminal = outcome
	}
	result, _ := outcome.Result()
	op.report(result)
	return err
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

// launch waits for all that a request needs, and queues it.
func (s *Session) launch(wait *requestWait, life context.Context, request *Request, op *operation) (*wire.Loan, error) { //nolint:revive // wait has the call's context
	if wait.ctx.Err() != nil {
		return nil, callError(wait.ctx)
	}
	if request.Input != nil && !s.takesInput {
		return nil, errTakesNoInput
	}
	if err := request.joinExtensions(); err != nil {
		return nil, err
	}
	if err := s.checkSize(gen.MessageFrameSubmit, request.size()); err != nil {
		return nil, err
	}
	objects, err := s.objectsOf(request)
	if err != nil {
		return nil, err
	}
	op.objects = objects
	s.mu.Lock()
	defer s.mu.Unlock()
	if op.unwatched() && s.hasTooManyUnreadEnds() {
		return nil, fmt.Errorf("%w: the ends of %d operations are unread; call NextEvent or NextResult", ErrLimit, s.localEnds)
	}
	room, err := s.takeSlotAndEnter(wait, op, request)
	if err != nil {
		return nil, err
	}
	sent, err := s.queueRequest(life, request, op)
	room.Leave(err == nil)
	if err == nil && request.Input != nil {
		op.input = s.newInputSender(wait.ctx, life, request, op)
	}
	if sent != nil {
		s.beginWait(wait) // for its body to be written
	}
	return sent, err
}

func (s *Session) hasTooManyUnreadEnds() bool {
	return s.localEnds >= maxLocalEnds && s.err == nil && s.events.bytes > s.client.config.limits.QueueBytes
}

// takeSlotAndEnter takes a slot first, and only then waits for what the sessions of a link share. So a
// request that waits for its own session holds up no other. It is called with the lock held, and lets go
// of it while it waits.
func (s *Session) takeSlotAndEnter(wait *requestWait, op *operation, request *Request) (wire.Room, error) {
	for {
		if err := s.takeSlot(wait, op.watch); err != nil {
			return nil, err
		}
		var ctx context.Context // set once it has to wait
		room, err := s.planAndEnter(op.objects, request, func() (context.Context, func() bool) {
			ctx = s.beginWait(wait)
			return ctx, s.leavesFullServer(op)
		})
		if ctx == nil {
			return room, nil
		}
		if errors.Is(err, credit.ErrServerFull) {
			err = fmt.Errorf("%w: %w", ErrBusy, err)
		}
		err = cmp.Or(s.err, callError(ctx), err)
		// That may have taken long enough for the server to ask for a pause.
		if err == nil && !s.Stats().Paused {
			return room, nil
		}
		room.Leave(false)
		s.releaseSlot()
		if err != nil {
			return nil, err
		}
	}
}

// leavesFullServer returns what decides that op waits no longer for its server's memory, or nil if nothing does.
func (s *Session) leavesFullServer(op *operation) func() bool {
	switch {
	case op.owner != nil:
		return op.owner.leavesFullServer
	case s.config.failFast:
		return func() bool { return true }
	default:
		return nil
	}
}

// queueRequest sends a request that has its slot. The caller holds the lock.
func (s *Session) queueRequest(life context.Context, request *Request, op *operation) (*wire.Loan, error) {
	id, frame, err := s.stageRequest(life, request, op)
	if err == nil && s.peer.Load() != nil {
		err = s.checkStaged()
	}
	s.client.awaited.Add(1) // before the packet can leave, so that the link stays in reading
	sent, err := s.queueStaged(err)
	if err != nil {
		s.client.awaited.Add(-1)
		s.releaseSlot()
		return nil, err
	}
	op.objects.commit()
	op.id, op.frame, op.cancelControl = id, frame, request.AbandonWithCancel
	s.byID[id] = op
	s.byFrame[frame] = op
	s.usedIDs.Add(id)
	s.lastFrame, s.highestID = frame, max(s.highestID, id)
	if op.unwatched() {
		s.unwatched++
	}
	if !op.deadline.IsZero() {
		op.byContext = endsBy(life, op.deadline)
		if !op.byContext {
			s.expireAt(op, op.deadline)
		}
	}
	return sent, nil
}

func (op *operation) unwatched() bool { return op.wake == nil && op.stream == nil }

// awaitSent waits until the runtime is done with the caller's bytes. ended gives the error for ctx.
func (s *Session) awaitSent(ctx context.Context, sent *wire.Loan, ended func(context.Context) error) error {
	if sent == nil {
		return nil
	}
	switch err := sent.Wait(ctx, s.done); {
	case err != nil && err == ctx.Err(): //nolint:errorlint // Wait returns it as it is
		return ended(ctx)
	case err != nil:
		return cmp.Or(s.Err(), driver.SendError(err))
	case !isClosed(sent.Done()):
		return s.err
	}
	return nil
}
