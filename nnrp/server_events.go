package nnrp

import (
	"errors"
	"fmt"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// publish queues a message for the application's event handler.
func (s *ServerSession) publish(p *wire.Packet, operationID uint64) error {
	c := s.conn
	mayAnswer := !s.forgoesAnswer(&p.Header)
	if c.config.onEvent == nil {
		if mayAnswer {
			s.answerByDefault(p.Header, p.Meta, p.Body)
		}
		return nil
	}
	held, err := c.holdFor(p, eventCost)
	if err != nil {
		return err
	}
	event, _ := keepAlone(p, operationID).Runtime()
	limits := &c.config.limits
	c.server.events.Add(1)
	queued := s.events.Add(held.small, func() { s.handleEvent(event, held, mayAnswer) })
	if queued <= limits.QueueBytes {
		return nil
	}
	select {
	case <-s.events.Below(limits.QueueBytes / 2):
	case <-s.ctx.Done():
	case <-time.After(limits.SlowConsumerTimeout):
		err := fmt.Errorf("%w: the server's application is %d bytes behind", ErrSlowConsumer, queued)
		c.logPeerFault("failing a session", err)
		s.fail(err)
	}
	return nil
}

func (s *ServerSession) handleEvent(event RuntimeEvent, held hold, mayAnswer bool) {
	c := s.conn
	answers, returned := s.answersSent(), false
	defer func() {
		c.logPanic("the event handler", recover())
		if !returned {
			s.fail(errors.New("the server could not handle a " + event.Header.Type.String()))
		}
		if mayAnswer && s.answersSent() == answers {
			s.answerByDefault(event.Header, event.meta, event.Body)
		}
		c.release(held)
		if c.server.events.Add(-1) == 0 {
			signal(c.server.eventsDone)
		}
	}()
	if event.Header.Type == gen.MessageCapabilityNegotiation {
		s.setHandling(true, event.Header.ViewID)
		defer s.setHandling(false, 0)
	}
	c.config.onEvent(s.ctx, s, event)
	returned = true
}

func (s *ServerSession) answersSent() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.answers
}

// answerByDefault keeps a client from waiting for an answer that the application did not give.
func (s *ServerSession) answerByDefault(question gen.Header, meta, body []byte) {
	switch t := question.Type; t {
	case gen.MessageCapabilityNegotiation:
		s.answerOffer(question, gen.MsgCapabilityNegotiation.Read(meta), body)
	case gen.MessageCachePut:
		if s.cache == nil {
			s.ackPut(gen.MsgCachePut.Read(meta), gen.CacheAckRejected, gen.ErrorUnsupportedCapability)
		}
	case gen.MessageSessionPatch:
		s.reply(gen.Header{}, gen.MsgSessionPatchAck.With(gen.SessionPatchAckMetadata{
			AckStatus: gen.PatchStatusRejected, RejectReason: gen.PatchRejectUnsupportedField,
			RejectedPatchMask: gen.MsgSessionPatch.Read(meta).PatchMask, EffectiveProfileID: s.open.ProfileID,
		}))
	case gen.MessageSessionMigrate:
		// A session moves by a resume on the new carrier, so there is only that to confirm.
		m := gen.MsgSessionMigrate.Read(meta)
		ack := gen.SessionMigrateAckMetadata{ResumeFromFrameID: m.LastResultFrameID + 1, ServerMigrateTsUs: uint64(time.Now().UnixMicro())}
		if m.NewTransportID != s.conn.peer.Transport {
			ack.AcceptCode = uint32(gen.ErrorInvalidState)
		}
		s.reply(gen.Header{}, gen.MsgSessionMigrateAck.With(ack))
	default:
		if t.Info().IsQuestion {
			s.sendRefusal(question, &message.Coded{Code: gen.ErrorUnsupportedCapability, Text: "the server's application did not answer a " + t.String()})
		}
	}
}
