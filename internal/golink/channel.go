package golink

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// channel is one session's side of a link.
type channel struct {
	link    *link
	id      uint32
	sink    driver.Sink
	closing atomic.Bool
	closed  chan error
}

type pendingOpen struct {
	sink    driver.Sink
	claimed atomic.Bool // by the ack, or by the caller giving up
	answer  chan error
}

func (l *link) Open(ctx context.Context, open gen.SessionOpenMetadata, token []byte, sink driver.Sink) error {
	pending := &pendingOpen{sink: sink, answer: make(chan error, 1)}
	room, err := l.writer.Enter(ctx, l.done, len(token))
	if err != nil {
		return err
	}
	room.Leave(true) // opens have a bound of their own
	open.ClientSessionTag = message.ClientTag(l.config.KeepAlive)
	credentialsAt := len(token) - int(open.AuthBytes)
	l.mu.Lock()
	if len(l.opens) >= maxPendingOpens && l.opens[0].claimed.Load() {
		l.mu.Unlock()
		return fmt.Errorf("%w: the server has left %d opens unanswered", driver.ErrLimit, maxPendingOpens)
	}
	err = message.Queue(l.writer, gen.Header{}, gen.MsgSessionOpen.With(open), token[:credentialsAt], token[credentialsAt:])
	if err == nil {
		l.opens = append(l.opens, pending)
	}
	l.mu.Unlock()
	if err != nil {
		return driver.SendError(err)
	}
	l.writer.Flush(true)
	l.baton.Resume()
	select {
	case err = <-pending.answer:
		return err
	case <-ctx.Done():
		err = ctx.Err()
	case <-l.done:
		err = l.err
	}
	if pending.claimed.Swap(true) {
		return <-pending.answer
	}
	return err
}

func (l *link) opened(ack gen.SessionOpenAckMetadata, body []byte) error {
	granted := ack.SessionStatus == gen.SessionStatusOpened || ack.SessionStatus == gen.SessionStatusResumed
	badID := ack.SessionID == 0 || l.channel(ack.SessionID).isOpen()
	tokenCut := int64(ack.ResumeTokenBytes) > int64(len(body))
	if granted && (badID || tokenCut) {
		return message.Violation("an open was granted with session id %d and %d of %d token bytes", ack.SessionID, len(body), ack.ResumeTokenBytes)
	}
	l.mu.Lock()
	pending := l.nextOpen()
	if pending == nil {
		l.mu.Unlock()
		return message.Violation("a %v came unasked", gen.MessageSessionOpenAck)
	}
	wanted := !pending.claimed.Swap(true)
	ch := &channel{link: l, id: ack.SessionID, sink: pending.sink, closed: make(chan error, 1)}
	if granted && wanted {
		l.channels[ch.id] = ch
	}
	l.mu.Unlock()

	switch {
	case !granted:
		pending.answer <- &driver.Refusal{Code: ack.SessionErrorCode, Diagnostic: bytes.Clone(body)}
	case wanted:
		ack.ServerSessionTag = l.meetServer(ack.ServerSessionTag)
		ch.sink.Opened(ch, ack, bytes.Clone(body[:ack.ResumeTokenBytes]))
		pending.answer <- nil
	default:
		_ = ch.sendClose(gen.SessionCloseMetadata{})
	}
	return nil
}

// nextOpen removes the open that the next ack is for, if there is one. The caller holds the lock.
func (l *link) nextOpen() (pending *pendingOpen) {
	if len(l.opens) > 0 {
		pending = l.opens[0]
		l.opens[0], l.opens = nil, l.opens[1:]
	}
	return pending
}

func (l *link) closeAcked(id uint32, ack gen.SessionCloseAckMetadata) {
	switch ack.CloseStatus {
	case gen.CloseStatusClosed:
		l.endClose(id, nil)
	case gen.CloseStatusRejected:
		l.endClose(id, errors.New("the server rejected the close: "+ack.SessionErrorCode.String()))
	}
}

// endClose gives the close of a session its outcome, if one is waiting.
func (l *link) endClose(id uint32, outcome error) {
	if ch := l.channel(id); ch != nil && !ch.isOpen() {
		ch.closed <- outcome
		l.drop(ch)
	}
}

func (l *link) channel(id uint32) *channel {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.channels[id]
}

func (l *link) allChannels() []*channel {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Values(l.channels))
}

func (l *link) drop(ch *channel) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.channels[ch.id] == ch { // the server may have handed the id out again
		delete(l.channels, ch.id)
	}
}

func (ch *channel) isOpen() bool { return ch != nil && !ch.closing.Load() }

func (ch *channel) Queue(packets []wire.Outgoing) (*wire.Loan, error) {
	written, err := ch.link.writer.Queue(packets...)
	if err != nil {
		return nil, driver.SendError(err)
	}
	return written, nil
}

func (ch *channel) Flush() {
	// More than a cancel and a submit is worth batching.
	const batched = 3
	l := ch.link
	l.writer.Flush(l.config.Awaited.Load() <= 1 && l.burst.Load() < batched && l.burst.Add(1) < batched)
}

func (ch *channel) sendClose(m gen.SessionCloseMetadata) error {
	err := message.Queue(ch.link.writer, gen.Header{SessionID: ch.id}, gen.MsgSessionClose.With(m))
	ch.link.writer.Flush(true)
	return err
}

func (ch *channel) Close(ctx context.Context, m gen.SessionCloseMetadata) error {
	l := ch.link
	defer l.drop(ch)
	ch.closing.Store(true)
	if err := ch.sendClose(m); err != nil {
		return driver.SendError(err)
	}
	l.baton.Resume()
	select {
	case err := <-ch.closed:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-l.done:
		if len(ch.closed) > 0 {
			return <-ch.closed
		}
		return l.err
	}
}

// maxPendingOpens bounds the opens that a server may leave unanswered.
const maxPendingOpens = 4096
