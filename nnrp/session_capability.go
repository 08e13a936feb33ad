package nnrp

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

var errCannotAsk = fmt.Errorf("the peer does not say what it supports, since that takes this release's Go runtime at both ends: %w", errors.ErrUnsupported)

// Supports tells whether the server has a capability, one of [gen.CapabilityTokens]. The first call asks for all of
// them, in one round trip. From then on, a send by either end that needs what the other lacks fails with [ErrNotSent]
// and [errors.ErrUnsupported].
//
// Only a Go server promises an answer. For any other, one of a release without this method, or on the Rust runtime,
// nothing is sent and the error is [errors.ErrUnsupported].
func (s *Session) Supports(ctx context.Context, capability string) (bool, error) {
	if err := message.CheckCapability(capability); err != nil {
		return false, notSent(err)
	}
	if !s.answersCapabilities {
		return false, notSent(errCannotAsk)
	}
	if s.peer.Load() == nil {
		q := &question{asks: gen.MessageCapabilityNegotiation, answerType: gen.MessageCapabilityNegotiation, number: gen.GoAsksServer}
		if _, err := s.await(ctx, q, s.ownOffer(), message.OwnCapabilities()); err != nil {
			return false, err
		}
	}
	return s.peer.Load().Supports(capability), nil
}

func (s *Session) ownOffer() gen.CapabilityMetadata {
	return gen.CapabilityMetadata{ProfileID: s.config.open.ProfileID}
}

// takeCapabilities takes a Go server's question about capabilities, or its answer, and reports whether p is one.
func (s *Session) takeCapabilities(p *wire.Packet) bool {
	if p.Header.Type != gen.MessageCapabilityNegotiation || !s.answersCapabilities {
		return false
	}
	switch p.Header.ViewID {
	case gen.GoAsksClient:
		if !s.toldCapabilities {
			s.toldCapabilities = true
			s.queueUnasked(gen.Header{ViewID: gen.GoAsksClient}, 0, gen.MsgCapabilityNegotiation.With(s.ownOffer()), message.OwnCapabilities())
		}
	case gen.GoAsksServer:
		if q := s.takeQuestion(slices.IndexFunc(s.questions, func(q *question) bool { return q.asks == p.Header.Type })); q != nil {
			s.peer.Store(message.NewPeer(p.Body))
			q.settle(keepAlone(p, 0))
		}
	default:
		return false
	}
	return true
}

// checkTypes refuses a message of a type that the server is known to lack, or a question whose answer is of one.
func (s *Session) checkTypes(t gen.MessageType) error {
	peer := s.peer.Load()
	err := peer.CheckType(t)
	if info := t.Info(); err == nil && info.IsQuestion {
		err = peer.CheckType(info.Answer)
	}
	return err
}

// checkStaged refuses what a caller has staged, if the server is known to lack what it needs. A request's
// deadline passes, since the session keeps that itself. The caller holds the lock.
func (s *Session) checkStaged() error {
	peer := s.peer.Load()
	if peer == nil {
		return nil
	}
	for _, staged := range s.outgoing {
		t := wire.Outgoing{Head: staged.Head}.Packet().Header.Type
		isRequestDeadline := t == gen.MessageDeadline && len(s.outgoing) > 1
		if !peer.MayLack(t) || isRequestDeadline {
			continue
		}
		if err := peer.Check(staged.Head, staged.Body); err != nil {
			return err
		}
	}
	return nil
}
