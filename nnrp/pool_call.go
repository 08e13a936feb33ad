package nnrp

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/nnrpgo/nnrp-go/internal/balance"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// maxPoolAttempts bounds how often one request is moved, should every session fail under it.
const maxPoolAttempts = 16

// poolCall is one Submit or Stream, over all its attempts. It belongs to the caller's goroutine, but
// for attemptEnded, which the session calls before it shows the caller that attempt's end.
type poolCall struct {
	callHooks
	ctx      context.Context
	pool     *Pool
	session  *poolSession
	attempts int
	mayRetry bool // after a drop
	fullSeen int  // how often it has found its server without memory for its body
	again    bool // the last attempt has ended, and the call goes on

	drop  Event // the one that is being retried, if any
	route poolRoute

	earlier []earlierAttempt
}

// earlierAttempt keeps the session and the id that Request.Started gave good for a control that ends the call.
type earlierAttempt struct {
	session *Session
	wait    requestWait
}

// Submit is [Session.Submit] on a session with a free slot. Partial results are discarded.
// Leave the request's operation and frame ids zero, since they belong to a session.
func (p *Pool) Submit(ctx context.Context, request Request) (Result, error) {
	call := p.begin(ctx, &request)
	defer call.abandon()
	for {
		if result, err := call.acquire(&request); call.session == nil {
			return result, err
		}
		if result, err := call.session.submit(call.ctx, &request, call.callHooks); !call.again {
			return result, err
		}
	}
}

// Stream is [Session.Stream] on a session with a free slot. [Request.Started] tells which, and is
// called again if the request is sent again.
func (p *Pool) Stream(ctx context.Context, request Request) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		request := request
		call := p.begin(ctx, &request)
		defer call.abandon()
		for again := true; again; {
			if result, err := call.acquire(&request); call.session == nil {
				yield(result.Event, err)
				return
			}
			again = false
			call.session.stream(call.ctx, &request, call.callHooks, func(event Event, err error) bool {
				again = (err != nil || event.head.terminal) && call.again
				return !again && yield(event, err)
			})
		}
	}
}

func (p *Pool) begin(ctx context.Context, request *Request) *poolCall {
	call := &poolCall{ctx: ctx, pool: p, route: newPoolRoute(request)}
	call.route.Probe = request.Addresses != nil && balance.IsProbe(ctx)
	if p.shared.observer != nil && !call.route.Probe {
		call.watch = p.shared.observer.observe(ctx, 0, request)
	}
	call.owner, call.deadline = call, deadlineOf(ctx, request, p.shared.session.deadline)
	// A request that is a retry already is not retried, so that pools in a chain do not multiply it.
	call.mayRetry = p.retryShare > 0 && request.Metadata.RetryOfFrame == 0
	return call
}

// acquire sets c.session for the next attempt, or else ends the call and returns its outcome.
func (c *poolCall) acquire(request *Request) (Result, error) {
	var err error
	c.session, err = c.findSlot(request)
	if err == nil {
		c.attempts++
		c.again = false
		if c.drop.head != nil {
			request.Metadata.RetryOfFrame = c.drop.head.header.FrameID
		}
		if c.watch != nil {
			c.watch.summary.SessionID = c.session.id
		}
		return Result{}, nil
	}
	if c.again {
		c.again = false
		c.pool.update(c.end)
	}
	if withdrawn, ok := errors.AsType[*withdrawal](err); ok {
		result, _ := withdrawn.terminal().Result()
		c.watch.end(result.OperationID, result.State, result.Err())
		return result, nil
	}
	result, dropped := c.drop.Result()
	if !dropped {
		err = notSent(err)
	} else if c.ctx.Err() == nil && !errors.Is(err, ErrExpired) {
		c.watch.end(result.OperationID, result.State, result.Err())
		return result, nil // the server's own answer says more than why no other was found
	}
	c.watch.end(result.OperationID, gen.TerminalError, err)
	return Result{State: gen.TerminalError}, err
}

// findSlot reserves a slot, and waits for one if it must.
func (c *poolCall) findSlot(request *Request) (*poolSession, error) {
	ctx := c.ctx
	if ctx.Err() != nil {
		return nil, callError(ctx)
	}
	session, waiter, err := c.takeOrQueue(request)
	if waiter == nil {
		return session, err
	}
	if !endsBy(ctx, c.deadline) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadlineCause(ctx, c.deadline, ErrExpired)
		defer cancel()
	}
	defer c.watch.waitedSince(waiter.since)
	return c.pool.await(ctx, waiter)
}

func (c *poolCall) takeOrQueue(request *Request) (*poolSession, *poolWaiter, error) {
	p, class := c.pool, firstClass
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.closed || p.draining && !c.again:
		return nil, nil, errPoolClosed
	case c.again:
	case c.route.Probe:
		c.again = true
	case p.waiters.Len() >= p.limits.MaxWaiting:
		return nil, nil, fmt.Errorf("%w: %d calls wait for the pool", ErrLimit, p.waiters.Len())
	default:
		c.again, class = true, p.classOf(request)
		p.calls++
		p.budget.Earn()
	}
	if p.waiters.Len() == 0 {
		if session := p.take(&c.route); session != nil {
			return session, nil, nil
		}
	}
	return nil, p.enqueue(class, &c.route), nil
}

// attemptEnded frees the slot, even if a stream's reader is still busy, and decides whether the call goes on.
func (c *poolCall) attemptEnded(result Result, hadOutput bool) {
	p, s, err := c.pool, c.session, result.Err()
	// The cause of a context may be any error, such as the loss of another link, so it blames nobody.
	failed := err != nil && c.ctx.Err() == nil
	invited := failed && !hadOutput && invitesRetry(err)
	_, withdrawn := errors.AsType[*withdrawal](err)
	neverTaken := result.OperationID == 0 || failed && errors.Is(err, ErrNotSent)
	stalled := context.Cause(c.ctx) == ErrStalled //nolint:errorlint // a sibling's error may wrap it
	p.update(func() {
		if stalled {
			p.failLink(s.link, ErrStalled)
		}
		if withdrawn {
			p.release(s, balance.Unknown)
		} else if neverTaken && !invited {
			// If the context has ended, acquire reports that in the place of err.
			c.again = !failed || p.takeBlame(s, err) && c.attempts < maxPoolAttempts
			p.release(s, balance.Unknown)
		} else {
			p.release(s, c.outcome(result, err, hadOutput))
			c.again = invited && c.mayRetry && c.planRetry(result.Event)
		}
		if !c.again {
			c.end()
		} else if failed {
			p.retries++
		}
	})
	if !c.again {
		c.watch.end(result.OperationID, result.State, err)
	} else if result.OperationID != 0 { // it was sent, so the session's lock is held
		attempt := earlierAttempt{s.Session, requestWait{ctx: c.ctx, id: result.OperationID}}
		c.ctx = s.beginWait(&attempt.wait)
		c.earlier = append(c.earlier, attempt)
	}
}

func (c *poolCall) end() {
	if !c.route.Probe {
		c.pool.endCall()
	}
}

// outcome judges a server by one operation. A caller who gave up before any output counts against it,
// since that is how a silent server shows.
func (c *poolCall) outcome(result Result, err error, hadOutput bool) balance.Outcome {
	cancelled := result.State == gen.TerminalCancelled
	leftMidway := hadOutput && (cancelled || errors.Is(err, ErrExpired))
	switch {
	case c.route.Probe:
		return balance.Unknown
	case err == nil || leftMidway:
		return balance.Success
	case cancelled && calledOff(c.ctx), blamesCaller(err):
		return balance.Unknown
	}
	return balance.Failure
}

// calledOff tells whether ctx was cancelled for a reason other than the wait, as when errgroup
// passes on a sibling's error. One failing server would otherwise get the sound ones ejected.
func calledOff(ctx context.Context) bool {
	cause := context.Cause(ctx)
	gaveUp := cause == context.Canceled || cause == ErrCancelled //nolint:errorlint // a sibling's error may wrap these
	return errors.Is(ctx.Err(), context.Canceled) && !gaveUp
}

// blamesCaller tells whether a server dropped a request for what it asked, as a sound server would.
// Such drops come fast, so an idle server gets most of them.
func blamesCaller(err error) bool {
	drop, ok := errors.AsType[*DropError](err)
	return ok && slices.Contains(callerFaults, drop.Reason)
}

var callerFaults = []gen.DropReason{
	gen.DropCapabilityMismatch, gen.DropBudgetExceeded, gen.DropObjectInvalidated, gen.DropSuperseded,
	gen.DropInvalidBody, gen.DropBareBody, gen.DropNotInBody, gen.DropUnknownExtension,
	gen.DropDTypeMismatch, gen.DropShape, gen.DropSizeMismatch,
}

func invitesRetry(err error) bool {
	drop, ok := errors.AsType[*DropError](err)
	return ok && drop.Retryable
}

// planRetry sets the call up to be sent again, if another server is there and the budget allows.
func (c *poolCall) planRetry(drop Event) bool {
	p, node := c.pool, c.session.link.endpoint.node
	// After a drain even the same address leads to another server.
	if !c.session.Stats().Draining {
		if !c.hasElsewhere(node) || !node.Ejected() && !p.budget.Spend() {
			return false
		}
		c.route.Avoid = node
	}
	c.drop, c.mayRetry = drop, false
	return true
}

// leavesFullServer moves the call to another address, if its server is still full when it is asked again.
// It moves only once, since it loses its place in the queue each time.
func (c *poolCall) leavesFullServer() bool {
	p, node := c.pool, c.session.link.endpoint.node
	p.mu.Lock()
	defer p.mu.Unlock()
	c.fullSeen++
	if c.fullSeen == 1 || c.route.Avoid != nil || !c.hasElsewhere(node) {
		return false
	}
	c.route.Avoid = node
	return true
}

// hasElsewhere tells whether a call could go to another address, which also takes a second session.
func (c *poolCall) hasElsewhere(node *poolNode) bool {
	want := c.pool.want(&c.route)
	want.Avoid = node
	return len(c.pool.nodes.Usable(want)) > 0 && c.pool.limits.MaxSessions > 1
}

// takeBlame tells whether the session or its link is why a request was not sent, and if so keeps
// further ones away.
func (p *Pool) takeBlame(s *poolSession, err error) bool {
	switch {
	case errors.Is(err, ErrLinkLost):
		p.failLink(s.link, err)
	case errors.Is(err, ErrLimit): // its frame ids are used up
		p.spend(s)
	default:
		return errors.Is(err, ErrBusy) || s.Err() != nil
	}
	return true
}

// abandon ends a call whose caller left between two attempts, by a panic or by leaving the loop.
func (c *poolCall) abandon() {
	for _, attempt := range c.earlier {
		attempt.session.endWait(&attempt.wait)
	}
	if c.again {
		c.pool.update(c.end)
		c.watch.end(c.drop.OperationID(), gen.TerminalCancelled, ErrCancelled)
	}
}
