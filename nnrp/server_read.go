package nnrp

import (
	"context"
	"time"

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
			if packets[i].Header.Type == gen.MessagePong {
				c.writer.Excuse() // it counts during a drain too
			}
			if c.ctx.Err() == nil {
				err = c.dispatch(&packets[i])
			}
		}
		c.releaseReserved()
		c.recent = nil
		if err != nil {
			c.fail(err)
			c.discardReady()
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
		_ = c.writer.WaitRoom(context.Background(), c.closed)
		c.unthrottled.Store(0)
	}
}

// startReady starts the operations of the last read, and reports whether it still holds the baton.
// They start only now, so that they see the controls that came with them.
func (c *serverConn) startReady() bool {
	var now time.Duration // one handler's end is the next one's start, since the clock is dear
	for c.started < len(c.ready) {
		op := c.ready[c.started]
		c.ready[c.started] = nil
		c.started++
		op.launched = true
		switch {
		case c.config.onEvent != nil && !op.session.events.Idle():
			op.session.events.Add(0, func() { go op.run(0) })
		case !c.inlinePolicy.quick():
			go op.run(0)
		default:
			// With the baton put down, another goroutine takes the reading over if the handler blocks.
			c.inline.Store(op)
			c.baton.Release()
			if now = op.run(now); !c.baton.Take() {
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
	err := errNoBodyBudget
	if len(p.Body) == int(p.Header.BodyLen) {
		named, err = message.CheckInbound(p, gen.RoleClient)
	}
	t := p.Header.Type
	if p.Header.SessionID == 0 || !c.greeted || t == gen.MessageSessionOpen || t == gen.MessageTransportProbe {
		return c.dispatchOwn(p, err)
	}
	s := c.session(p.Header.SessionID)
	// A packet for a closed session was on its way, and any answer would kill a Rust client's link.
	if s == nil {
		return nil
	}
	if err == nil {
		err = s.dispatch(p, named)
	}
	if err != nil {
		s.reject(p, err)
	}
	return nil
}

// session returns the open session with this id, or nil. A run of its packets looks it up once.
func (c *serverConn) session(id uint32) *ServerSession {
	if s := c.recent; s == nil || s.id != id || s.ctx.Err() != nil {
		c.mu.Lock()
		c.recent = c.sessions[id]
		c.mu.Unlock()
	}
	return c.recent
}

// dispatchOwn acts on a packet that belongs to no session.
func (c *serverConn) dispatchOwn(p *wire.Packet, invalid error) error {
	switch t := p.Header.Type; {
	case t == gen.MessageSessionOpen && c.greeted:
		c.open(p, invalid)
	case invalid != nil:
		return invalid
	case t == gen.MessageTransportProbe:
		c.handshake.Stop() // the Rust runtime may send its hello long after
		c.reply(gen.Header{Type: gen.MessageTransportProbeAck}, gen.TransportProbeAckMetadata{
			ProbeID: message.MetadataOf[gen.TransportProbeMetadata](p).ProbeID, ServerRecvTsUs: uint64(time.Now().UnixMicro()),
		}, nil)
	case t == gen.MessageClientHello && !c.greeted:
		return c.greet(message.MetadataOf[gen.ClientHelloMetadata](p))
	case t == gen.MessageClose:
		return message.ErrPeerClosed
	case t == gen.MessageError:
		if message.MetadataOf[gen.ErrorMetadata](p).IsFatal {
			return peerError(p)
		}
	case !c.greeted:
		return message.Violation("%v came before the hello", t)
	case t == gen.MessagePing:
		c.reply(message.Pong(p.Header), gen.NoMetadata{}, nil)
	case t == gen.MessageClientHello, t == gen.MessageFrameSubmit:
		return message.Violation("unexpected %v with session id 0", t)
	}
	return nil // the rest is advice about the whole connection
}

func (c *serverConn) greet(hello gen.ClientHelloMetadata) error {
	ack := message.AnswerHello(hello, c.config.profiles)
	limits := &c.config.limits
	ack.MaxConcurrentFrames, ack.MaxBodyBytes = uint16(limits.MaxInFlight), uint32(limits.MaxPacketBytes)
	ack.TokenTTLMs = uint32(limits.ResumeWindow.Milliseconds())
	if ack.AcceptedProfileBitmap == 0 {
		return message.Violation("the hello offers none of the served profiles, %v", c.config.profiles)
	}
	c.handshake.Stop()
	c.greeted = true
	c.mu.Lock()
	if c.up = c.ctx.Err() == nil; c.up {
		c.config.observer.linkUp(c.linkInfo())
	}
	c.mu.Unlock()
	c.reply(gen.Header{Type: gen.MessageServerHelloAck}, ack, nil)
	return nil
}
