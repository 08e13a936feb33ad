package ffi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"time"

	"github.com/nnrpgo/nnrp-go/ffi/internal/abi"
	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

const (
	// pollMs is the shortest wait that the ABI has. A send may have to sit it out.
	pollMs = 1
	// With nothing in flight, the pause between polls doubles from the first of these to the second.
	minIdlePause, maxIdlePause = 5 * time.Millisecond, 100 * time.Millisecond
	// linkTestDelay is how long other traffic has to show that the link lives, before it is tested.
	linkTestDelay = 100 * time.Millisecond
	// closeSilenceMs is how long a closing session must be silent. It outlasts the 40 ms by which Rust's
	// sockets delay a small packet.
	closeSilenceMs = 50
)

// pollResult is what one wait for an event came to.
type pollResult int

const (
	gotNothing   pollResult = iota
	gotRejection            // Rust skipped a packet, or reported the loss of the link, which it does only once
	gotEvent
	gotTerminal // an event that ends an operation
)

// pump is a session's goroutine. The ABI has no callback and locks the session while it waits, so
// the pump takes turns at sending what is queued and polling for one event. It holds c.nativeMu throughout,
// except in standAside. The other methods of this file and of send.go run under c.nativeMu too.
func (c *channel) pump() {
	timer := time.NewTimer(maxIdlePause)
	defer timer.Stop()
	pause := minIdlePause
	for c.link.cause() == nil {
		sent, held, closing := c.sendPending()
		if closing != nil && !held {
			c.stop(nnrp.ErrClosed)
			c.closed <- c.close(closing)
			return
		}
		got := gotNothing
		mayHaveEvents := !sent || held || len(c.live) > 0
		if c.sinkFull == nil && mayHaveEvents {
			got = c.poll()
			c.testLinkIfDue()
		}
		if got == gotTerminal && len(c.live) > 0 {
			runtime.Gosched() // whoever waited for it may submit again, ahead of the next poll
		} else if got == gotTerminal && !held {
			c.standAside(timer)
		}
		if sent || got != gotNothing {
			pause = minIdlePause
		}
		if expecting := held || len(c.live) > 0 || got == gotEvent || got == gotRejection; !expecting || c.sinkFull != nil {
			timer.Reset(pause)
			pause = min(2*pause, maxIdlePause)
			c.idle(timer.C, held)
		}
	}
	c.drain()
}

// idle waits in Go, where new work can end the wait.
func (c *channel) idle(elapsed <-chan time.Time, held bool) {
	for held || !c.hasWork() {
		select {
		case <-c.wake:
			continue
		case <-c.sinkFull:
			c.sinkFull = nil
		case <-elapsed:
		case <-c.link.done:
		}
		return
	}
}

// drain ends the pump with its link. It sends what a Detach found queued, or delivers what came
// before a loss.
func (c *channel) drain() {
	cause := c.link.cause()
	if errors.Is(cause, driver.ErrLinkLost) {
		for limit := time.Now().Add(releaseTimeout); c.sinkFull == nil && time.Now().Before(limit) && c.poll() >= gotEvent; {
			continue
		}
	} else {
		c.sendPending()
	}
	c.stop(cause)
	c.closed <- cause
}

// await waits for one event, which it leaves in c.event.
func (c *channel) await(timeoutMs uint32) abi.Status {
	request := abi.RoleEventPollRequest{Scope: c.handle, MaxEvents: 1, TimeoutMs: timeoutMs}
	return c.link.call(func() abi.Status { return c.link.lib.ClientAwaitEvents(request, c.event, 1, c.count) })
}

// poll passes one event to the sink. Asking for more would delay the first and could lose some.
func (c *channel) poll() pollResult {
	// The more sessions wait, the longer each does, which caps what their polling costs together.
	const sessionsPerMs = 4
	switch status := c.await(pollMs + uint32(len(c.link.calls))/sessionsPerMs); {
	case status.TimedOut():
		return gotNothing
	case c.mayHaveLostOutput(status):
		c.sink.Fail(fmt.Errorf("%w: the server sent a malformed packet, which may have been a result: %w", wire.ErrProtocol, status.Err()))
		return gotRejection
	case !status.OK():
		c.pollFailedAt = cmp.Or(c.pollFailedAt, time.Now())
		return gotRejection
	}
	defer c.releaseEvent()
	if c.event.Header.Present == 0 {
		return gotEvent // the session raises lifecycle events of its own
	}
	c.pollFailedAt = time.Time{}
	p := &c.received[0]
	*p = packetOf(c.event)
	c.link.notePacket(false, p)
	got := c.track(&p.Header)
	if c.sink.Receive(c.received[:]) && c.sinkFull == nil {
		c.waitForSink()
	}
	return got
}

// mayHaveLostOutput tells whether a poll skipped a malformed packet that may have been a terminal or a partial result.
// Rust does not say whose it was, so any operation might wait for ever, or succeed with a gap in its output.
func (c *channel) mayHaveLostOutput(status abi.Status) bool {
	if status.StatusCode != abi.CodeProtocolError || len(c.live) == 0 {
		return false
	}
	// A server's cancel that crosses our own is harmless, and has the status of a broken rule.
	mayHaveCrossed := status.ErrorFamily == abi.FamilyLifecycle && c.lateEvents
	return !mayHaveCrossed && status.ErrorFamily != abi.FamilyControl
}

// discardEvent drops the next event. Rust hands out lifecycle events ahead of all others.
func (c *channel) discardEvent() {
	c.await(pollMs)
	c.releaseEvent()
}

func (c *channel) releaseEvent() {
	if c.event.PayloadOwner.Kind != abi.HandleKindInvalid {
		c.link.lib.BufferRelease(c.event.PayloadOwner)
	}
	*c.event, c.received[0] = abi.Event{}, wire.Packet{}
}

// packetOf borrows the event's bytes, except for a body that the sink will keep.
func packetOf(event *abi.Event) wire.Packet {
	p, payload := wire.Packet{Header: event.Header.Wire()}, event.Payload.Bytes()
	split := 0
	if info := p.Header.Type.Info(); info != nil { // a later library may know more types
		split = min(info.MetadataSize, len(payload))
	}
	p.Meta, p.Body = payload[:split], payload[split:]
	p.Header.MetaLen, p.Header.BodyLen = uint32(len(p.Meta)), uint32(len(p.Body))
	if p.OwnsBody() {
		p.Body = wire.CloneBody(p.Body)
	}
	return p
}

// track notes an operation that a received packet ends.
func (c *channel) track(h *gen.Header) pollResult {
	if _, ends := h.Type.Terminal(); ends {
		delete(c.live, h.FrameID)
		key := keyOf(c.id, h.FrameID)
		c.link.bulk.release(key)
		c.link.unread.CompareAndSwap(uint64(key), allRead)
		return gotTerminal
	}
	if info := h.Type.Info(); info != nil && info.EndsOperation && h.FrameID != 0 {
		c.abandon(h.FrameID)
	}
	return gotEvent
}

// abandon stops waiting for a frame that was called off. Its answer may still come.
func (c *channel) abandon(frame uint32) {
	delete(c.live, frame)
	c.lateEvents = true
}

// waitForSink stops the polling but not the sending, which the slow reader itself may be waiting for.
func (c *channel) waitForSink() {
	eased := make(chan struct{})
	c.sinkFull, c.lateEvents = eased, true
	go func() {
		defer close(eased)
		c.sink.AwaitConsumers(false)
	}()
}

// testLinkIfDue tests the link when a failed poll has gone unexplained, or QUIC needs a keepalive.
func (c *channel) testLinkIfDue() {
	unexplained := !c.pollFailedAt.IsZero() && time.Since(c.pollFailedAt) > linkTestDelay
	if unexplained || c.link.keepAliveDue() {
		_ = c.testLink() // a failure ends the link
	}
}

// close keeps what Rust's own close would trip over out of its way: unread and rejected packets.
func (c *channel) close(ctx context.Context) error {
	for _, frame := range slices.Sorted(maps.Keys(c.live)) {
		// Rust asks the server to let running operations finish, and the session has ended them.
		if err := c.send(&message{Packet: wire.Packet{Header: gen.Header{Type: gen.MessageFrameCancel, SessionID: c.id, FrameID: frame}}}); err != nil {
			return err
		}
	}
	if c.lateEvents {
		c.discardEvents(ctx, pollMs)
	}
	status := c.link.call(func() abi.Status { return c.link.lib.ClientClose(c.handle) })
	if status.OK() {
		return nil
	}
	// If a late packet ended Rust's wait, SESSION_CLOSE has left and the ack will be rejected in its turn.
	// The link cannot be tested instead: a Rust server hangs up on anything for a closed session.
	for c.lateEvents && !status.TimedOut() && ctx.Err() == nil && c.link.cause() == nil {
		if c.discardEvents(ctx, closeSilenceMs) {
			return nil
		}
	}
	return cmp.Or(c.link.cause(), fmt.Errorf("the link is lost, or the server rejected the close: %w", status.Err()))
}

// discardEvents reads until the session is quiet, for a bounded time, and tells whether Rust rejected any packet.
func (c *channel) discardEvents(ctx context.Context, timeoutMs uint32) (rejected bool) {
	for limit := time.Now().Add(c.link.config.CloseTimeout); ctx.Err() == nil && time.Now().Before(limit); {
		status := c.await(timeoutMs)
		if status.TimedOut() {
			break
		}
		rejected = rejected || !status.OK()
		c.releaseEvent()
	}
	return rejected
}
