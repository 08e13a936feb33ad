package nnrp

import (
	"cmp"
	"context"

	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// negotiation is a server session's exchange of capabilities, under the session's lock.
type negotiation struct {
	heard chan struct{} // made when the client is asked, and closed when its list comes

	handling bool   // the event handler has an offer, and has not answered it
	view     uint16 // of that offer, which its answer repeats
	offered  bool   // the application has sent an offer of its own, which the client's next one answers
	answered int    // offers that a client's program made, and that were sure of an answer
}

// maxDefaultOffers bounds negotiation.answered, since a program may answer each offer that it gets with another.
const maxDefaultOffers = 16

// Supports is [Session.Supports] for the client, which is asked unless it has asked first. A handler
// calls it on [Operation.Session].
func (s *ServerSession) Supports(ctx context.Context, capability string) (bool, error) {
	if err := message.CheckCapability(capability); err != nil {
		return false, notSent(err)
	}
	if s.peer.Load() == nil {
		heard, err := s.askClient()
		if err != nil {
			return false, notSent(err)
		}
		select {
		case <-heard:
		case <-ctx.Done():
			return false, driver.ContextError(ctx)
		case <-s.ctx.Done():
			return false, context.Cause(s.ctx)
		}
	}
	return s.peer.Load().Supports(capability), nil
}

// askClient asks once, and returns what closes when the answer has come.
func (s *ServerSession) askClient() (<-chan struct{}, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := &s.negotiation
	switch {
	case s.err != nil || !s.acked:
		return nil, cmp.Or(s.err, errNotAccepted)
	case !s.conn.answersCapabilities:
		return nil, errCannotAsk
	case n.heard == nil:
		n.heard = make(chan struct{})
		offer := gen.MsgCapabilityNegotiation.With(gen.CapabilityMetadata{ProfileID: s.open.ProfileID})
		s.conn.reply(gen.Header{SessionID: s.id, ViewID: gen.GoAsksClient}, offer, message.OwnCapabilities())
	}
	return n.heard, nil
}

// takeCapabilities notes what a Go client supports, if this CAPABILITY_NEGOTIATION says so. It reports
// whether that is all there is to do.
func (s *ServerSession) takeCapabilities(p *wire.Packet) bool {
	isAnswer := p.Header.ViewID == gen.GoAsksClient
	isComplete := isAnswer || p.Header.ViewID == gen.GoAsksServer
	if !s.conn.answersCapabilities || !isComplete {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if n := &s.negotiation; s.peer.Load() == nil {
		s.peer.Store(message.NewPeer(p.Body))
		if n.heard == nil {
			n.heard = make(chan struct{})
		}
		close(n.heard)
	}
	return isAnswer
}

// forgoesAnswer tells whether a message that has just come is an offer that only the application may answer.
func (s *ServerSession) forgoesAnswer(h *gen.Header) bool {
	if h.Type != gen.MessageCapabilityNegotiation || h.ViewID == gen.GoAsksServer {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	n := &s.negotiation
	// A Rust client that waits for a result fails on any other event.
	mayAwaitResult := !s.conn.goClient() && s.inFlight.Load() > 0
	forgoes := n.offered || mayAwaitResult || n.answered == maxDefaultOffers
	n.offered = false
	if !forgoes {
		n.answered++
	}
	return forgoes
}

// setHandling notes whether the event handler has an offer, and that offer's view id.
func (s *ServerSession) setHandling(handling bool, view uint16) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.negotiation.handling, s.negotiation.view = handling, view
}

// sent notes a CAPABILITY_NEGOTIATION of the application's, and reports whether that answers an offer.
func (n *negotiation) sent() (isAnswer bool) {
	isAnswer = n.handling
	n.offered = n.offered || !isAnswer
	n.handling, n.view = false, 0
	return isAnswer
}

// answerOffer answers for an application that did not, with those of the offered capabilities that the server has.
// So the answer names none that the client's runtime would reject.
func (s *ServerSession) answerOffer(offer gen.Header, m gen.CapabilityMetadata, entries []byte) {
	common, _ := message.EncodeCapabilities(message.CommonCapabilities(entries)...) // they are all registered
	s.reply(gen.Header{ViewID: offer.ViewID}, gen.MsgCapabilityNegotiation.With(gen.CapabilityMetadata{ProfileID: m.ProfileID}), common)
}
