package golink

import (
	"cmp"

	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// refuse takes an unreadable packet that is the link's own business. An error ends the link.
func (l *link) refuse(p *wire.Packet, cause error) error {
	t := p.Header.Type
	if l.helloAck != nil || message.IsHandshake(t) || message.IsFarewell(p) {
		return cause
	}
	if ack, isOpenAck := gen.MsgSessionOpenAck.From(t, message.Salvage(p)); isOpenAck {
		return l.failOpen(p.Header, ack.SessionID, cause)
	}
	l.sendRefusal(p.Header, l.anyOpenSession(), cause)
	if t == gen.MessageSessionCloseAck {
		l.endClose(p.Header.SessionID, cause)
	}
	return nil
}

// sendRefusal tells the server. A Rust one hangs up on a message for no session, so it hears only through an open one.
func (l *link) sendRefusal(refused gen.Header, openSession uint32, cause error) {
	var header gen.Header
	if !l.goServer.Load() {
		header.SessionID = openSession
	}
	canHear := l.goServer.Load() || openSession != 0
	if canHear && l.refusals.Take(gen.RoleClient, refused.Type) {
		m, diagnostic := message.Refusal(refused, gen.RoleClient, cause)
		l.send(header, m, diagnostic)
	}
}

// anyOpenSession returns 0 if there is none.
func (l *link) anyOpenSession() uint32 {
	for _, ch := range l.allChannels() {
		if ch.isOpen() {
			return ch.id
		}
	}
	return 0
}

// failOpen fails the open whose ack was unreadable, and closes the session that the ack seems to grant.
func (l *link) failOpen(ack gen.Header, granted uint32, cause error) error {
	l.mu.Lock()
	pending := l.nextOpen()
	l.mu.Unlock()
	if pending == nil {
		return cause
	}
	pending.claimed.Store(true) // the caller gets this cause, even if the server hangs up on the refusal
	l.sendRefusal(ack, cmp.Or(granted, l.anyOpenSession()), cause)
	if granted != 0 && l.channel(granted) == nil {
		l.send(gen.Header{SessionID: granted}, gen.MsgSessionClose.With(gen.SessionCloseMetadata{CloseReason: gen.CloseProtocolError}))
	}
	pending.answer <- cause
	return nil
}
