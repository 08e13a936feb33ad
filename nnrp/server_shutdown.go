package nnrp

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Shutdown stops listening and tells clients to submit no more. It closes each connection once its
// operations have ended and its client has read their results, however slow the link, and waits for the
// event handler. The error says if a client was lost before that. If ctx ends first, Shutdown closes
// the rest as Close does and returns the context's error.
func (s *Server) Shutdown(ctx context.Context) error {
	conns, err := s.stop()
	for _, c := range conns {
		go c.drain()
	}
	var lost []error
	for _, c := range conns {
		select {
		case <-c.closed:
		case <-ctx.Done():
			return errors.Join(contextError(ctx), s.Close())
		}
		if c.served.Load() && !c.delivered.Load() {
			lost = append(lost, c.closeCause)
		}
	}
	for s.events.Load() > 0 {
		select {
		case <-s.eventsDone:
		case <-ctx.Done():
			return errors.Join(contextError(ctx), s.Close())
		}
	}
	signal(s.eventsDone) // for another caller
	if len(lost) > 0 {
		err = errors.Join(err, fmt.Errorf("nnrp: %d clients may not have all their results: %w", len(lost), lost[0]))
	}
	return err
}

// drainGrace is how long a draining connection still serves submits, which may have left before
// the client heard of the pause.
const drainGrace = 250 * time.Millisecond

// drain closes the connection once its work has ended and has reached the client.
func (c *serverConn) drain() {
	c.mu.Lock()
	first := !c.draining
	c.draining = true
	c.mu.Unlock()
	if !first {
		return
	}
	sessions := c.allSessions()
	for _, s := range sessions {
		s.reply(gen.Header{}, gen.MsgFlowUpdate.With(gen.FlowUpdateMetadata{
			ScopeKind: gen.FlowScopeSession, UpdateReason: gen.FlowReasonPause, BackpressureLevel: gen.BackpressureHard,
			FlowFlags: gen.FlowDrainInFlightOnly, CreditEpoch: math.MaxUint32, // no later update can undo it
		}))
	}
	if len(sessions) > 0 {
		await(c, time.After(drainGrace))
	}
	c.refusing.Store(true)
	for open := true; open && c.running.Load() > 0; {
		open = await(c, c.quiet)
	}
	for _, s := range sessions {
		await(c, s.events.Flushed())
	}
	c.endSessions(ErrServerClosed)
	c.awaitHangUp()
	c.close(ErrServerClosed)
}

// await reports whether event came while the connection was open.
func await[T any](c *serverConn, event <-chan T) bool {
	select {
	case <-event:
		return true
	case <-c.closed:
		return false
	}
}

// awaitHangUp waits until the client has read it all. Closing sooner would answer its next packet with
// a reset, which discards what is still on the way.
func (c *serverConn) awaitHangUp() {
	if c.goClient() {
		c.reply(gen.Header{}, gen.MsgClose.With(gen.NoMetadata{}))
	}
	c.writer.Stop(ErrServerClosed)
	if c.goClient() && c.served.Load() {
		<-c.closed // it answers with a CLOSE of its own, and until then its probes keep the link alive
		return
	}
	if c.writer.Drained().Wait(context.Background(), c.closed) != nil || isClosed(c.closed) {
		return
	}
	// Any other client gives no proof, and a Rust one never hangs up. So wait until no byte has moved for a while.
	c.delivered.Store(true)
	if !wire.CloseWrite(c.conn) {
		return
	}
	limit := c.config.limits.CloseTimeout
	for left := limit; left > 0 && await(c, time.After(left)); {
		quiet, undelivered := c.watchdog.Quiet()
		left = limit - quiet
		if undelivered && quiet < c.config.limits.StallTimeout {
			left = limit
		} else if undelivered {
			c.delivered.Store(false)
		}
	}
}
