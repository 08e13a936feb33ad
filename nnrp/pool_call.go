package nnrp

import (
	"context"
	"errors"
	"iter"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// maxPoolAttempts bounds how often one request is moved, should every session fail under it.
const maxPoolAttempts = 16

// poolCall is one Submit or Stream. It is also the context of each attempt, which is how the
// sessions' hooks find it.
type poolCall struct {
	context.Context
	pool     *Pool
	watch    *observation
	session  *poolSession
	attempts int
	again    bool // the last attempt was not sent, through no fault of the request
}

// Submit is [Session.Submit] on a session with a free slot. Partial results are discarded.
// Leave the request's operation and frame ids zero, since they belong to a session.
func (p *Pool) Submit(ctx context.Context, request Request) (Result, error) {
	call := p.begin(ctx, &request)
	for {
		if err := call.acquire(); err != nil {
			return Result{State: gen.TerminalError}, err
		}
		if result, err := call.session.Submit(call, request); !call.again {
			return result, err
		}
	}
}

// Stream is [Session.Stream] on a session with a free slot. [Request.Started] tells which.
func (p *Pool) Stream(ctx context.Context, request Request) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		request := request
		call := p.begin(ctx, &request)
		for first := true; first || call.again; first = false {
			if err := call.acquire(); err != nil {
				yield(Event{}, err)
				return
			}
			call.session.Stream(call, request)(func(event Event, err error) bool {
				return !call.again && yield(event, err)
			})
		}
	}
}

func (p *Pool) begin(ctx context.Context, request *Request) *poolCall {
	call := &poolCall{Context: ctx, pool: p}
	if p.observer != nil {
		call.watch = p.observer.observe(ctx, 0, request)
	}
	return call
}

func (c *poolCall) acquire() (err error) {
	if c.session, err = c.pool.acquire(c); err != nil {
		err = notSent(err)
		c.watch.end(0, gen.TerminalError, err)
	}
	c.attempts++
	c.again = false
	return err
}

// attemptObserver is the observer of the pool's connections. Through it a slot frees when its
// operation ends, even if the stream's reader is still busy.
func (p *Pool) attemptObserver() Observer {
	var hooks Observer
	if user := p.observer; user != nil {
		hooks = Observer{LinkUp: user.LinkUp, LinkDown: user.LinkDown, Frame: user.Frame}
		hooks.FirstPartial = func(ctx context.Context) {
			if call, ok := ctx.(*poolCall); ok {
				call.watch.response(gen.MessagePartialResult, 0)
			}
		}
	}
	hooks.OperationEnd = func(ctx context.Context, summary OperationSummary) {
		if call, ok := ctx.(*poolCall); ok {
			call.attemptEnded(summary)
		}
	}
	return hooks
}

func (c *poolCall) attemptEnded(summary OperationSummary) {
	p, s := c.pool, c.session
	again := false
	p.update(func() {
		switch {
		case summary.OperationID != 0 || !errors.Is(summary.Err, ErrNotSent):
		case c.Err() != nil:
			again = true // acquire reports it. Its cause may be another link's loss, so blame nothing.
		case s.takeBlame(summary.Err) && c.attempts < maxPoolAttempts:
			again = true
			p.retries++
		}
		p.release(s)
	})
	if again {
		c.again = true // an unsent attempt ends on the caller's goroutine
	} else if c.watch != nil {
		c.watch.summary = summary
		c.watch.end(summary.OperationID, summary.State, summary.Err)
	}
}

// takeBlame tells whether the session or its link is why a request was not sent, and if so keeps
// further ones away.
func (s *poolSession) takeBlame(err error) bool {
	switch {
	case errors.Is(err, ErrLinkLost):
		s.link.lost = true
		s.link.retire()
	case errors.Is(err, ErrLimit): // its frame ids are used up
		s.spent = true
	default:
		return errors.Is(err, ErrBusy) || s.Err() != nil
	}
	return true
}
