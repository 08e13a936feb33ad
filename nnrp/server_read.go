package nnrp

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/flow"
	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// takeOver carries on the reading when a handler on the reader turns out to be slow.
func (c *serverConn) takeOver() {
	c.inlinePolicy.keptReader()
	c.read()
}

// read is entered holding the baton.
func (c *serverConn) read() {
	for c.startReady() {
		c.throttleReplies()
		packets, err := c.reader.Next()
		c.tap.Received(packets)
		for i := 0; i < len(packets) && err == nil; i++ {
			err = c.dispatch(&packets[i])
		}
		c.releaseArriving()
		if c.recent != nil {
			c.usedAt.Store(int64(c.reader.HeardAt()))
			c.recent = nil
		}
		if err != nil {
			c.fail(err)
			c.discardReady()
			c.workers.Retire()
			return
		}
	}
}

// throttleReplies stops the reading while the server's own replies pile up behind a full queue.
func (c *serverConn) throttleReplies() {
	switch unthrottled := c.unthrottled.Load(); {
	case unthrottled == 0:
	case !c.writer.Full():
		c.unthrottled.Store(0)
	case unthrottled > wire.QueueBytes/2:
		c.awaitWindow()
		c.unthrottled.Store(0)
	}
}

// awaitWindow waits until the client has read enough for a short packet to be queued, or has gone.
func (c *serverConn) awaitWindow() {
	room, _ := c.writer.Enter(context.Background(), c.closed, 0)
	room.Leave(false)
}

// startReady starts the operations of the last read, and reports whether it still holds the baton.
// They start only now, so that they see the controls that came with them.
func (c *serverConn) startReady() bool {
	var now time.Duration // one handler's end is the next one's start, since the clock is dear
	for c.started < len(c.ready) {
		op := c.ready[c.started]
		c.ready[c.started] = nil
		c.started++
		op.mark(opStarted)
		switch {
		case c.config.onEvent != nil && !op.session.events.Idle():
			op.session.events.Add(0, func() { go op.run(0) })
		case !c.inlinePolicy.quick():
			c.workers.Go((*operationTask)(op))
		default:
			// With the baton put down, another goroutine takes the reading over if the handler blocks.
			c.inline.Store(op)
			c.baton.Release()
			now = op.run(now)
			if !c.baton.Take() {
				return false
			}
		}
	}
	c.ready, c.started = c.ready[:0], 0
	if c.inline.Load() != nil {
		c.inline.Store(nil)
		c.writer.Flush(true)
	}
	return true
}

// discardReady ends the operations that the connection died too soon to run.
func (c *serverConn) discardReady() {
	for _, op := range c.ready[c.started:] {
		op.finish(context.Cause(c.ctx))
	}
	c.ready, c.started = nil, 0
}

// dispatch acts on one packet. An error ends the connection.
func (c *serverConn) dispatch(p *wire.Packet) error {
	var named uint64
	var unreadable, err error
	if len(p.Body) == int(p.Header.BodyLen) || p.Header.Validate() != nil {
		named, unreadable = message.CheckInbound(p, gen.RoleClient)
	} else {
		err = driver.ErrNoBodyBudget
	}
	info := p.Header.Type.Info()
	forConnection := info != nil && info.ForConnection
	if p.Header.SessionID == 0 || !c.greeted || forConnection {
		return c.dispatchOwn(p, cmp.Or(unreadable, err))
	}
	switch s := c.session(p.Header.SessionID); {
	case s == nil: // a packet for a closed session was on its way, and any answer would kill a Rust client's link
	case unreadable != nil:
		s.loseObject(p, unreadable)
		s.refuse(p, unreadable)
	case err != nil:
		s.loseObject(p, err)
		s.reject(p, err)
	default:
		if err := s.dispatch(p, named); err != nil {
			s.reject(p, err)
		}
	}
	return nil
}

// session returns the open session with this id, or nil. A run of its packets looks it up once.
func (c *serverConn) session(id uint32) *ServerSession {
	if s := c.recent; s == nil || s.id != id || s.ended.Load() {
		c.mu.Lock()
		c.recent = c.sessions[id]
		c.mu.Unlock()
	}
	return c.recent
}

// dispatchOwn acts on a packet that belongs to no session.
func (c *serverConn) dispatchOwn(p *wire.Packet, invalid error) error {
	t := p.Header.Type
	if errors.Is(invalid, driver.ErrNoBodyBudget) {
		invalid = message.Violation("a %v for no session has a body of %d bytes", t, p.Header.BodyLen)
		if t == gen.MessageTransportProbe && message.ReadUnchecked(gen.MsgTransportProbe, p).ProbePayloadBytes == p.Header.BodyLen {
			invalid = nil // nobody needs its padding
		}
	}
	switch {
	case t == gen.MessageSessionOpen && c.greeted:
		c.open(p, invalid)
	case invalid != nil:
		return c.refuseOwn(p, invalid)
	case t == gen.MessageTransportProbe:
		c.noteSpoke() // the Rust runtime may send its hello long after
		c.reply(gen.Header{}, gen.MsgTransportProbeAck.With(gen.TransportProbeAckMetadata{
			ProbeID: gen.MsgTransportProbe.Read(p.Meta).ProbeID, ServerRecvTsUs: uint64(time.Now().UnixMicro()),
		}))
	case t == gen.MessageClientHello && !c.greeted:
		c.answersCapabilities = p.Header.TraceID == message.HelloTrace
		return c.greet(gen.MsgClientHello.Read(p.Meta))
	case t == gen.MessageClose:
		c.delivered.Store(true)
		return message.ErrPeerClosed
	case t == gen.MessageError:
		if gen.MsgError.Read(p.Meta).IsFatal {
			return peerError(p)
		}
	case !c.greeted:
		return message.Violation("%v came before the hello", t)
	case t == gen.MessagePing:
		c.reply(message.Pong(p.Header))
	case t == gen.MessageClientHello, t == gen.MessageFrameSubmit:
		return message.Violation("unexpected %v with session id 0", t)
	case t == gen.MessageBudgetUpdate && c.goClient():
		c.takeStatement(gen.MsgBudgetUpdate.Read(p.Meta))
	default: // the rest is advice about the whole connection
		c.hearRefusal(p)
		if signal, ok := flow.Read(p); ok && signal.Scope == gen.FlowScopeConnection {
			c.gate.Apply(signal)
		}
	}
	return nil
}

func (c *serverConn) greet(hello gen.ClientHelloMetadata) error {
	ack := message.AnswerHello(hello, c.config.profiles)
	limits := &c.config.limits
	ack.MaxConcurrentFrames, ack.MaxBodyBytes = uint16(limits.MaxInFlight), uint32(limits.MaxPacketBytes)
	ack.TokenTTLMs = uint32(limits.ResumeWindow.Milliseconds())
	if ack.AcceptedProfileBitmap == 0 {
		return message.Violation("the hello offers none of the served profiles, %v", c.config.profiles)
	}
	c.noteSpoke()
	c.greeted = true
	c.mu.Lock()
	c.up = c.ctx.Err() == nil
	if c.up {
		c.config.observer.linkUp(c.linkInfo())
	}
	c.mu.Unlock()
	c.reply(gen.Header{}, gen.MsgServerHelloAck.With(ack))
	return nil
}
