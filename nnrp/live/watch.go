package live

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nnrpgo/nnrp-go/nnrp"
)

// A link has stalled when the oldest frame has had no answer for a span, and then a ping none for
// as long again. The span is at least minSpan, and firstSpan while no round trip is known. It
// doubles with each link that is left with no result in between, so that any upload finishes in the end.
const (
	minSpan      = 500 * time.Millisecond
	firstSpan    = 2 * time.Second
	maxDoublings = 6
)

var (
	errStalled = fmt.Errorf("live: the server answered neither frames nor a ping: %w", nnrp.ErrStalled)
	// errGivenUp cancels a call without blaming its server.
	errGivenUp = errors.New("live: the stream has gone on without the frame")
)

// watchOldest starts the watch of the oldest call that runs. The others may only be waiting behind it.
func (s *Stream) watchOldest() {
	i := slices.IndexFunc(s.flight, func(c *call) bool { return !c.ended })
	if i < 0 || s.flight[i].watched {
		return
	}
	c, span := s.flight[i], firstSpan
	if s.stats.Answered > 0 {
		span = max(minSpan, 2*s.pace.base)
	}
	span <<= min(s.stalls, maxDoublings)
	c.watched = true
	s.tasks.Go(func() { s.watch(c, span) })
}

// watch tells a slow model from a stalled link, until the call ends.
func (s *Stream) watch(c *call, span time.Duration) {
	for pause := span; ; pause *= 2 {
		sleep(c.ctx, nil, time.Now().Add(pause))
		if c.ctx.Err() != nil {
			return
		}
		alive := s.ping(c, span)
		s.update(func() { s.judge(c, alive) })
	}
}

// ping tells whether the call's link answers within span. If it does not, all of that has passed, or the call has ended.
func (s *Stream) ping(c *call, span time.Duration) bool {
	ctx, cancel := context.WithTimeout(c.ctx, span)
	defer cancel()
	s.mu.Lock()
	session := c.session
	s.mu.Unlock()
	if session != nil && session.Ping(ctx) == nil {
		return true
	}
	<-ctx.Done()
	return false
}

// judge acts on a call that is late.
func (s *Stream) judge(c *call, alive bool) {
	switch {
	case c.ctx.Err() != nil:
	case alive && c.overtaken:
		c.cancel(errGivenUp)
	case alive:
		s.nudged = true // if only this frame's handler hangs, the next overtakes it
	case s.session != nil && !c.overtaken:
		// There is no other link, and more frames would only pile up on this one.
	case c.overtaken:
		c.cancel(nnrp.ErrStalled) // the cause that makes a pool leave the link
	default:
		s.stalls++
		c.cancel(nnrp.ErrStalled)
		for _, behind := range s.flight {
			behind.cancel(errGivenUp)
		}
	}
}
