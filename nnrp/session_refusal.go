package nnrp

import (
	"fmt"
	"slices"

	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// refuse takes a packet that the session cannot read. op is the live operation of its frame, if any.
// That ends, since the packet may have been its terminal or a part of its output.
func (s *Session) refuse(p *wire.Packet, op *operation, cause error) {
	switch {
	case message.IsFarewell(p):
		s.fail(cause)
	case op != nil:
		s.sendRefusal(p.Header, cause) // ahead of the cancel, which it explains
		s.cancelLocked(op, gen.OperationFailed, cause)
	case !s.isLate(p):
		s.sendRefusal(p.Header, cause)
		if q := s.takeQuestionOf(p.Header.Type, message.Salvage(p)); q != nil {
			q.fail(cause)
		}
	}
}

func (s *Session) sendRefusal(refused gen.Header, cause error) {
	if !s.refusals.Take(gen.RoleClient, refused.Type) {
		return
	}
	m, diagnostic := message.Refusal(refused, gen.RoleClient, cause)
	s.queueUnasked(gen.Header{}, 0, m, diagnostic)
}

// refusesQuestion reports whether p is the server's refusal of a question, and fails that question.
func (s *Session) refusesQuestion(p *wire.Packet) bool {
	refused, code, isRefusal := message.ReadRefusal(p)
	if !isRefusal || refused.SessionID != s.id {
		return false
	}
	q := s.takeQuestion(slices.IndexFunc(s.questions, func(q *question) bool { return q.asks == refused.Type && q.number == refused.ViewID }))
	if q != nil {
		q.fail(fmt.Errorf("the server refused the %v: %w", q.asks, &PeerError{Code: code, Diagnostic: string(p.Body)}))
	}
	return q != nil
}
