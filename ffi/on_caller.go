package ffi

import (
	"context"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/driver"
)

// Handing each request to the pump and back costs a thread switch, and about a tenth of a round trip's CPU
// time. So between one answer and the next request the pump lets go of c.nativeMu, the right to make native
// calls on the session, and callers make those calls themselves that cannot block for long.

const (
	// asideSpan is how long the pump stays away after a caller has polled.
	asideSpan = time.Millisecond
	// maxCallersWrite fits the empty send buffer of any socket.
	maxCallersWrite = 4 << 10
)

// standAside gives up the pump's lock for as long as callers use it.
func (c *channel) standAside(timer *time.Timer) {
	c.nativeMu.Unlock()
	defer c.nativeMu.Lock()
	for used := true; used; {
		timer.Reset(asideSpan)
		select {
		case <-timer.C:
			used = c.callerPolled.Swap(false)
		case <-c.wake:
			return
		case <-c.link.done:
			return
		}
	}
}

func (c *channel) Flush() {
	if !c.sendOnCaller() {
		c.wakePump()
	}
}

func (c *channel) wakePump() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// sendOnCaller sends a lone small submit, if the peer has read all that went before it.
func (c *channel) sendOnCaller() bool {
	if !c.nativeMu.TryLock() {
		return false
	}
	defer c.nativeMu.Unlock()
	queue, _ := c.pending()
	loneAndSmall := len(queue) == 1 && queue[0].sent == nil && queue[0].size <= maxCallersWrite
	if !loneAndSmall || !c.link.writing.TryLock() {
		return false
	}
	defer c.link.writing.Unlock()
	if c.link.unread.Load() != allRead || !c.link.hasSpareCalls() {
		return false
	}
	c.holdsWriting = true
	c.finish(c.sendBatch(queue[0]))
	c.holdsWriting = false
	return true
}

func (c *channel) Await(ctx context.Context, wake <-chan struct{}) error {
	if len(wake) == 0 && c.nativeMu.TryLock() {
		c.pollOnCaller(ctx, wake)
		c.nativeMu.Unlock()
	}
	return driver.Wait(ctx, wake)
}

// pollOnCaller polls while answers come promptly, and leaves all else to the pump.
func (c *channel) pollOnCaller(ctx context.Context, wake <-chan struct{}) {
	for len(wake) == 0 && len(c.live) > 0 {
		c.callerPolled.Store(true)
		needsPump := c.hasWork() || !c.link.hasSpareCalls() || c.sinkFull != nil
		if ctx.Err() != nil || needsPump || c.poll() < gotEvent {
			c.wakePump()
			return
		}
	}
}
