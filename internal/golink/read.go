package golink

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// read is the link's own reader. It steps aside when the last operation ends, so that the caller
// of the next one can read its own reply.
func (l *link) read() {
	for !l.ended() {
		l.pushBack()
		packets := l.next()
		wasBusy := l.config.Awaited.Load() > 0
		l.dispatch(packets)
		becameIdle := wasBusy && l.config.Awaited.Load() == 0
		caughtUp := len(l.full) == 0 && !l.reader.Buffered()
		if l.callersRead && becameIdle && caughtUp {
			l.baton.Release()
			if l.config.Awaited.Load() == 0 || !l.baton.Take() {
				return
			}
		}
	}
}

// Await reads on the caller's goroutine, if nobody else is reading, until wake has a value.
// The baton's interruption bounds that, so the end of ctx needs no watcher.
func (ch *channel) Await(ctx context.Context, wake <-chan struct{}) error {
	l := ch.link
	if !l.callersRead {
		return driver.Wait(ctx, wake)
	}
	l.waiters.Add(1)
	defer l.waiters.Add(-1)
	if len(wake) == 0 && l.baton.Visit() {
		reading := true
		for reading && len(wake) == 0 {
			packets := l.next()
			l.dispatch(packets)
			reading = packets != nil && len(l.full) == 0
		}
		l.baton.Release()
		if !reading || l.waiters.Load() > 1 {
			l.baton.Resume()
		}
	}
	return driver.Wait(ctx, wake)
}

// next returns nil if the read was interrupted or the link has failed.
func (l *link) next() []wire.Packet {
	packets, err := l.reader.Next()
	if err == nil {
		l.burst.Store(max(l.config.Awaited.Load()-1, 0))
		return packets
	}
	if l.callersRead && errors.Is(err, os.ErrDeadlineExceeded) {
		err = l.conn.SetReadDeadline(time.Time{})
	}
	if err != nil {
		l.fail(err)
	}
	return nil
}

// pushBack leaves the link unread until the full queues have been read from.
func (l *link) pushBack() {
	for _, sink := range l.full {
		sink.AwaitConsumers(true)
	}
	l.full = nil
}

// dispatch hands each run of one session's packets over in one call.
func (l *link) dispatch(packets []wire.Packet) {
	l.config.Tap.Received(packets)
	for len(packets) > 0 {
		run := 0
		session := packets[0].Header.SessionID
		for run < len(packets) && packets[run].Header.SessionID == session && !forLink(&packets[run].Header) {
			run++
		}
		if run == 0 {
			run = 1
			if err := l.handle(&packets[0]); err != nil {
				l.fail(err)
				return
			}
		} else if ch := l.channel(session); ch != nil { // else it was closed, and these are late
			l.deliver(ch, packets[:run])
		}
		packets = packets[run:]
	}
}

func forLink(h *gen.Header) bool {
	info := h.Type.Info()
	forConnection := info != nil && info.ForConnection
	return h.SessionID == 0 || h.Type == gen.MessagePing || forConnection
}

func (l *link) deliver(ch *channel, packets []wire.Packet) {
	if ch.sink.Receive(packets) {
		l.full = append(l.full, ch.sink)
	}
}

// handle acts on a packet that is the link's own business. An error ends the link.
func (l *link) handle(p *wire.Packet) error {
	if _, err := message.CheckInbound(p, gen.RoleServer); err != nil {
		return l.refuse(p, err)
	}
	switch t := p.Header.Type; {
	case t == gen.MessageError:
		if gen.MsgError.Read(p.Meta).IsFatal || l.helloAck != nil {
			return l.peerError(p)
		}
	case t == gen.MessageClose && l.goServer.Load():
		l.sayGoodbye()
		return driver.ErrDrained
	case t == gen.MessageClose:
		return message.ErrPeerClosed
	case t == gen.MessageServerHelloAck && l.helloAck != nil:
		l.helloAck <- gen.MsgServerHelloAck.Read(p.Meta)
		l.helloAck = nil
	case t == gen.MessageSessionOpenAck:
		return l.opened(gen.MsgSessionOpenAck.Read(p.Meta), p.Body)
	case t == gen.MessageSessionCloseAck:
		l.closeAcked(p.Header.SessionID, gen.MsgSessionCloseAck.Read(p.Meta))
	case t == gen.MessagePing:
		// A peer that floods and never reads gets no more answers.
		live := p.Header.SessionID == 0 || l.channel(p.Header.SessionID).isOpen()
		if live && !l.writer.Full() {
			l.send(message.Pong(p.Header))
		}
	case t == gen.MessageTransportProbeAck:
		l.probeAcked(gen.MsgTransportProbeAck.Read(p.Meta))
	case t == gen.MessageBudgetUpdate && l.credit.Load() != nil:
		l.credit.Load().Granted(gen.MsgBudgetUpdate.Read(p.Meta))
	case t == gen.MessagePong:
	case t.Info().Family == gen.FamilyConnection || p.Header.FrameID != 0:
		return message.Violation("unexpected %v with session id %d", t, p.Header.SessionID)
	default:
		l.config.Signal(p)
		l.broadcast(*p)
	}
	return nil
}

// broadcast gives every session a message about the whole connection, such as a pause.
func (l *link) broadcast(p wire.Packet) {
	for _, ch := range l.allChannels() {
		if p.OwnsBody() {
			p.Body = append([]byte(nil), p.Body...)
		}
		l.deliver(ch, []wire.Packet{p})
	}
}
