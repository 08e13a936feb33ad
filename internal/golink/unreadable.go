package golink

import (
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
	l.sendRefusal(p.Header, cause)
	if ack, isOpenAck := gen.MsgSessionOpenAck.From(t, message.Salvage(p)); isOpenAck {
		return l.failOpen(ack.SessionID, cause)
	}
	if t == gen.MessageSessionCloseAck {
		l.endClose(p.Header.SessionID, cause)
	}
	return nil
}

// sendRefusal tells the server. A Rust one hangs up on a message for no session, so it hears through any that is open.
func (l *link) sendRefusal(refused gen.Header, cause error) {
	if !l.refusals.Take(gen.RoleClient, refused.Type) {
		return
	}
	m, diagnostic := message.Refusal(refused, gen.RoleClient, cause)
	if l.goServer.Load() {
		_ = l.send(gen.Header{}, m, diagnostic) // a failure ends the link
		return
	}
	for _, ch := range l.allChannels() {
		if ch.isOpen() {
			_ = l.send(gen.Header{SessionID: ch.id}, m, diagnostic)
			return
		}
	}
}

// failOpen fails the open whose ack was unreadable, and closes the session that the ack seems to grant.
func (l *link) failOpen(granted uint32, cause error) error {
	l.mu.Lock()
	pending := l.nextOpen()
	l.mu.Unlock()
	if pending == nil {
		return cause
	}
	if granted != 0 && l.channel(granted) == nil {
		orphan := channel{link: l, id: granted}
		_ = orphan.sendClose(gen.SessionCloseMetadata{CloseReason: gen.CloseProtocolError})
	}
	pending.answer <- cause
	return nil
}
