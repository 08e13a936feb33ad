package live

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/nnrpgo/nnrp-go/nnrp"
)

const (
	// maxFlight bounds the frames that have left and whose answers are unread.
	maxFlight = 256
	// maxSends bounds how often the newest frame is sent, since it may be what breaks the servers.
	maxSends = 5
)

// frame is a request that was offered.
type frame struct {
	number  uint64
	offered time.Time
	request nnrp.Request
	sends   int
}

// call is one send of a frame. It changes under the stream's lock.
type call struct {
	*frame
	trip
	ctx    context.Context // ends with the call, at the latest
	cancel context.CancelCauseFunc

	session   *nnrp.Session // set once the frame is on its way
	watched   bool
	overtaken bool // the stream has gone on without it
	ended     bool
	result    nnrp.Result
	err       error
}

// send lets frames leave until the stream ends.
func (s *Stream) send(ctx context.Context) {
	for ctx.Err() == nil {
		s.mu.Lock()
		at, ok := s.nextDeparture()
		s.mu.Unlock()
		switch {
		case !ok:
			sleep(ctx, s.wakeSender, time.Time{})
		case time.Now().Before(at):
			sleep(ctx, s.wakeSender, at)
		default:
			unreachable := s.awaitServer(ctx)
			s.update(func() { s.depart(ctx, unreachable) })
		}
	}
}

// awaitServer waits until a server takes calls. A frame that waited for that inside the caller could not be replaced.
func (s *Stream) awaitServer(ctx context.Context) error {
	if pool, isPool := s.caller.(interface{ Ready(context.Context) error }); isPool {
		return pool.Ready(ctx)
	}
	for s.session != nil && s.session.Stats().Paused && s.session.Err() == nil && ctx.Err() == nil {
		sleep(ctx, nil, time.Now().Add(minFrameTime)) // nothing signals the end of a pause
	}
	return nil
}

// nextDeparture tells when the waiting frame may leave. If ok is false, time alone will not let it.
func (s *Stream) nextDeparture() (at time.Time, ok bool) {
	ahead := len(s.flight)
	if s.waiting == nil || ahead == 0 {
		return time.Time{}, s.waiting != nil
	}
	// Frames enter the caller one by one, so that they keep their order and none queues in there.
	latest := s.flight[ahead-1]
	entering := latest.session == nil && !latest.ended
	if entering || s.full() {
		return time.Time{}, false
	}
	if s.nudged {
		return time.Time{}, true
	}
	return s.pace.departure(s.flight[0].trip, ahead)
}

// full tells whether the frames under way have taken all the slots.
func (s *Stream) full() bool {
	running := 0
	for _, c := range s.flight {
		if !c.ended {
			running++
		}
	}
	// A pool has slots without end, but a further session costs a round trip and an upload of every object.
	// So it is asked for one only if the round trip needs it.
	outgrown := s.session == nil && s.pace.needsMoreThan(s.slots)
	return len(s.flight) == maxFlight || !outgrown && running >= max(s.slots, 1)
}

// depart sends the waiting frame, or fails it if no server can be reached.
func (s *Stream) depart(ctx context.Context, unreachable error) {
	if s.waiting == nil {
		return // the stream has ended
	}
	noneAhead := len(s.flight) == 0
	c := &call{frame: s.waiting, trip: trip{left: time.Now(), ledTheWay: noneAhead, alone: noneAhead}}
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	c.sends++
	if !noneAhead {
		s.flight[0].alone = false // where both directions share a queue, its answer comes behind this frame
	}
	s.flight, s.waiting, s.nudged = append(s.flight, c), nil, false
	if unreachable != nil {
		s.settle(ctx, c, nnrp.Result{}, fmt.Errorf("%w: %w", nnrp.ErrNotSent, unreachable))
		return
	}
	request := c.request
	request.Started = func(session *nnrp.Session, operationID uint64) {
		s.update(func() { c.session, s.slots = session, session.Stats().Limit })
		if c.request.Started != nil {
			c.request.Started(session, operationID)
		}
	}
	s.tasks.Go(func() {
		result, err := nnrp.Call(c.ctx, s.caller, request)
		s.update(func() { s.settle(ctx, c, result, err) })
	})
	s.watchOldest()
}

// settle takes in the end of a call.
func (s *Stream) settle(ctx context.Context, c *call, result nnrp.Result, err error) {
	givenUp := context.Cause(c.ctx)
	c.cancel(nil)
	if ctx.Err() != nil {
		return
	}
	if err != nil && givenUp != nil {
		err = errStalled
	}
	c.ended, c.result, c.err, c.arrived = true, result, err, time.Now()
	switch ended := s.callerEnded(err); {
	case err == nil:
		s.stalls = 0
	case ended != nil:
		s.withdraw(c)
		s.stop(ended)
	case s.sendsAgain(c):
		s.withdraw(c)
		s.waiting = c.frame
	}
	s.watchOldest()
}

// withdraw takes a call out of those that get an answer.
func (s *Stream) withdraw(c *call) {
	s.flight = slices.DeleteFunc(s.flight, func(other *call) bool { return other == c })
}

// callerEnded returns why the caller will take no more frames, if a frame's error shows that.
func (s *Stream) callerEnded(err error) error {
	if s.session != nil && s.session.Err() != nil {
		return s.session.Err()
	}
	// An open pool moves an unsent request off a dead session, or else finds no server for it.
	refused := errors.Is(err, nnrp.ErrNotSent) && errors.Is(err, net.ErrClosed)
	if refused && !errors.Is(err, nnrp.ErrUnreachable) {
		return err
	}
	return nil
}

// sendsAgain tells whether a failed frame is the newest, and was lost with its link or its session.
func (s *Stream) sendsAgain(c *call) bool {
	newest := s.err == nil && c.number+1 == s.stats.Offered
	_, dropped := errors.AsType[*nnrp.DropError](c.err)
	sessionEnded := c.session != nil && c.session.Err() != nil && !dropped
	lost := sessionEnded || errors.Is(c.err, nnrp.ErrLinkLost) || errors.Is(c.err, errStalled)
	repeatable := c.request.Input == nil && c.sends < maxSends
	return newest && lost && repeatable
}
