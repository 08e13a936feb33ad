package ffi

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nnrpgo/nnrp-go/ffi/internal/abi"
	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// sendPending sends what is queued. It stops at a batch that the bulk gate holds back.
func (c *channel) sendPending() (sent, held bool, closing context.Context) {
	select {
	case <-c.wake: // it announced what is taken next
	default:
	}
	queue, closing := c.pending()
	for _, b := range queue {
		submit := slices.IndexFunc(b.messages, isSubmit)
		if b.size < bulkBytes || submit < 0 {
			c.finish(c.sendBatch(b))
		} else if !c.sendBulk(b, b.messages[submit].Header.FrameID) {
			return true, true, closing
		}
	}
	return len(queue) > 0, false, closing
}

// sendBulk finishes the oldest batch, which submits a large frame, unless the bulk gate holds it back.
func (c *channel) sendBulk(b batch, frame uint32) (finished bool) {
	key := keyOf(c.id, frame)
	switch {
	case c.cancelQueued(frame):
		c.finish(nil) // the cancel is dropped in its turn, since the frame is not live
	case c.link.transport == gen.TransportIPC: // where Rust reads while it writes
		c.finish(c.sendBatch(b))
	case !c.link.bulk.admit(key, b.size):
		return false
	default:
		err := c.sendBatch(b)
		if _, awaited := c.live[frame]; awaited {
			c.link.bulk.written(key)
		} else {
			c.link.bulk.release(key) // it never left, so no answer will come
		}
		c.finish(err)
	}
	return true
}

func (c *channel) cancelQueued(frame uint32) bool {
	queue, _ := c.pending()
	return slices.ContainsFunc(queue, func(b batch) bool {
		h := &b.messages[0].Header
		cancels := h.Type == gen.MessageFrameCancel || h.Type == gen.MessageCancel || h.Type == gen.MessageAbort
		return cancels && h.FrameID == frame
	})
}

func isSubmit(m message) bool { return m.Header.Type == gen.MessageFrameSubmit }

func (c *channel) sendBatch(b batch) error {
	if len(b.messages) > 1 && b.messages[0].Header.Type == gen.MessageDeadline && isSubmit(b.messages[1]) {
		if err := placeDeadline(b, c.link.config.Clock); err != nil {
			return err
		}
	}
	submitted := !slices.ContainsFunc(b.messages, isSubmit)
	for i := range b.messages {
		m := &b.messages[i]
		// Rust would refuse a control whose operation ended while it was queued.
		if _, live := c.live[m.Header.FrameID]; submitted && m.Header.FrameID != 0 && !live {
			continue
		}
		err := c.send(m)
		if followsSubmit := submitted && len(b.messages) > 1; followsSubmit && errors.Is(err, nnrp.ErrNotSent) {
			return fmt.Errorf("the request left without its %s: %v", m.Header.Type.Info().Name, err) //nolint:errorlint // it must not match ErrNotSent
		}
		if err != nil {
			return err
		}
		submitted = submitted || isSubmit(*m)
	}
	return nil
}

// placeDeadline moves a deadline that is about to pass behind its submit. If one expired between
// the two, Rust would refuse every later submit of the session. The deadline is by the server's clock,
// though Rust compares it with ours.
func placeDeadline(b batch, clock *driver.Clock) error {
	deadline := gen.MsgDeadline.Read(b.messages[0].Meta)
	const handOver, copyPerMiB = 25 * time.Millisecond, 10 * time.Millisecond
	due := time.UnixMilli(int64(min(deadline.DeadlineUnixMs, 1<<62)))
	if !due.After(clock.ServerTime(time.Now())) {
		return fmt.Errorf("%w: %w", nnrp.ErrNotSent, nnrp.ErrExpired)
	}
	if time.Until(due) < handOver+time.Duration(b.size>>20)*copyPerMiB {
		b.messages[0], b.messages[1] = b.messages[1], b.messages[0]
	}
	return nil
}

// send transmits m, and notes the operation that it starts or ends.
func (c *channel) send(m *message) error {
	h := &m.Header
	status, err := c.transmit(m)
	ends := h.Type == gen.MessageFrameCancel || h.Type.Info().EndsOperation && h.FrameID != 0
	if ends && h.Type != gen.MessageFrameCancel && status.DetailCode == abi.DetailClosedOrUnexpected {
		// Rust takes only 1024 CANCELs and ABORTs that are never answered. FRAME_CANCEL has no limit.
		h.Type, h.MetaLen, h.BodyLen, m.Meta, m.Body = gen.MessageFrameCancel, 0, 0, nil, nil
		status, err = c.transmit(m)
	}
	if err != nil {
		return c.refused(h.Type, status, err)
	}
	switch {
	case h.Type == gen.MessageFrameSubmit:
		c.live[h.FrameID] = struct{}{}
	case h.Type == gen.MessageTraceContext && h.FrameID == 0:
		c.trace = m.payload
	case ends:
		c.abandon(h.FrameID)
	}
	if ends && (h.Type == gen.MessageFrameCancel || h.Type == gen.MessageSupersede) {
		c.discardEvent() // these queue a lifecycle event, and Rust refuses more once 1024 are unread
	}
	return nil
}

// transmit makes the one native call that sends m. It fails without one for a field that the ABI cannot hold.
func (c *channel) transmit(m *message) (status abi.Status, err error) {
	if !c.holdsWriting {
		c.link.writing.RLock()
		defer c.link.writing.RUnlock()
	}
	lib, last := c.link.lib, keyOf(c.id, 0)
	if isSubmit(*m) {
		last = keyOf(c.id, m.Header.FrameID)
	}
	defer c.link.unread.Store(uint64(last))
	status = c.link.call(func() abi.Status {
		switch m.Header.Type {
		case gen.MessageFrameSubmit:
			metadata := gen.MsgFrameSubmit.Read(m.Meta)
			request := abi.SubmitRequest{Session: c.handle, Payload: abi.View(m.payload)}
			if err = request.Take(&m.Header, &metadata); err == nil {
				return lib.ClientSubmit(request, c.operation)
			}
		case gen.MessageFrameCancel:
			request := abi.ClientCancelRequest{Session: c.handle}
			if err = request.Take(&m.Header); err == nil {
				return lib.ClientCancel(request)
			}
		default:
			request := abi.RuntimeFrameSendRequest{Handle: c.handle, Payload: abi.View(m.payload)}
			if err = request.Take(&m.Header); err == nil {
				return lib.RuntimeFrameSend(request)
			}
		}
		return abi.Status{StatusCode: abi.CodeInvalidArgument}
	})
	if err != nil {
		return status, fmt.Errorf("%w: %w", nnrp.ErrNotSent, err)
	}
	if status.OK() {
		c.pollFailedAt = time.Time{}
		c.link.notePacket(true, &m.Packet)
	}
	return status, status.Err()
}

// refused finds out whether a failed send was the end of the link, of the session or only of the message.
func (c *channel) refused(t gen.MessageType, status abi.Status, cause error) error {
	if status.TimedOut() {
		return c.link.fail(status) // the packet may yet leave, with Rust no longer expecting its answer
	}
	if status.DetailCode == abi.DetailClosedOrUnexpected {
		if err := c.testLink(); err != nil {
			return err
		}
	}
	err := fmt.Errorf("%s was refused: %w", t.Info().Name, cause)
	// The session's error goes to requests that did leave, and one that never reached Rust has done no harm.
	if t == gen.MessageFrameSubmit && !errors.Is(cause, nnrp.ErrNotSent) {
		c.sink.Fail(err)
	}
	return err
}

// testLink sends a session-scope TRACE_CONTEXT, the most harmless message that the ABI has: only a
// send tells whether the link lives. It repeats the caller's last one, so that the peer's stays the same.
func (c *channel) testLink() error {
	payload := c.trace
	if payload == nil {
		var err error
		payload, err = gen.MsgTraceContext.With(gen.TraceContextMetadata{TraceID: uint64(c.id), SpanID: 1}).Metadata.AppendBinary(nil)
		if err != nil {
			return err
		}
	}
	meta, body := payload[:gen.TraceContextMetadataSize], payload[gen.TraceContextMetadataSize:]
	header := gen.Header{Type: gen.MessageTraceContext, SessionID: c.id, MetaLen: uint32(len(meta)), BodyLen: uint32(len(body))}
	if status, err := c.transmit(&message{wire.Packet{Header: header, Meta: meta, Body: body}, payload}); err != nil {
		return c.link.fail(status)
	}
	return nil
}
