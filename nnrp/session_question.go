package nnrp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// question is a message that waits for its answer, under its session's lock. It stays listed if its
// caller gives up, so that its answer is not taken for a later one's.
type question struct {
	asks       gen.MessageType
	answerType gen.MessageType
	key        any
	number     uint16 // a Go server gets it as the header's view id, and names it in a refusal
	listed     bool
	answer     Event
	err        error // why no answer will come
	wake       chan struct{}
}

func (q *question) settle(answer Event) {
	q.answer = answer
	signal(q.wake)
}

func (q *question) fail(err error) {
	q.err = err
	signal(q.wake)
}

// maxQuestions bounds the messages of one session that wait for their answers.
const maxQuestions = 4096

// ask sends a message and waits for the one that the schema says answers it. Every generated method that waits calls it.
func (s *Session) ask(ctx context.Context, t gen.MessageType, m gen.Metadata, body ...[]byte) (RuntimeEvent, error) {
	return s.await(ctx, &question{asks: t, answerType: t.Info().Answer, key: t.MatchKey(m)}, m, body...)
}

// await sends the message of q, and waits until q is settled.
func (s *Session) await(ctx context.Context, q *question, m gen.Metadata, body ...[]byte) (RuntimeEvent, error) {
	if s.unanswered.Add(1) > maxQuestions {
		s.unanswered.Add(-1)
		return RuntimeEvent{}, notSent(fmt.Errorf("%w: %d messages wait for their answers", ErrLimit, maxQuestions))
	}
	s.client.awaited.Add(1)
	defer s.client.awaited.Add(-1)
	q.wake = make(chan struct{}, 1)
	err := s.sendAsking(ctx, gen.TypedMetadata{Type: q.asks, Metadata: m}, m.Operation(), body, q)
	if !q.listed {
		s.unanswered.Add(-1)
	}
	if err != nil {
		return RuntimeEvent{}, err
	}
	if s.channel.Await(ctx, q.wake) != nil {
		return RuntimeEvent{}, contextError(ctx)
	}
	if answer, ok := q.answer.Runtime(); ok {
		return answer, nil
	}
	return RuntimeEvent{}, cmp.Or(q.err, s.Err())
}

// Ping makes one round trip on the session's connection, with a TRANSPORT_PROBE. The server's runtime
// answers that by itself, so it shows that the link works and says nothing of the application.
// It needs the Go runtime; on the Rust one the error is [errors.ErrUnsupported].
func (s *Session) Ping(ctx context.Context) error {
	if err := cmp.Or(contextError(ctx), s.Err()); err != nil {
		return notSent(err)
	}
	link, ok := s.client.link.(driver.Pinger)
	if !ok {
		return notSent(fmt.Errorf("the Rust runtime cannot probe a connection that it has open: %w", errors.ErrUnsupported))
	}
	s.client.awaited.Add(1)
	defer s.client.awaited.Add(-1)
	if link.Ping(ctx, s.done) {
		return nil
	}
	return cmp.Or(s.Err(), contextError(ctx))
}

// answered gives an answer to the oldest question that it fits, if there is one.
func (s *Session) answered(p *wire.Packet, operationID uint64) bool {
	m, _ := gen.DecodeMetadata(p.Header.Type, p.Meta)
	q := s.takeQuestionOf(p.Header.Type, m)
	if q != nil {
		q.settle(keepAlone(p, operationID))
	}
	return q != nil
}

// takeQuestionOf removes the oldest question that this answer fits, if there is one.
func (s *Session) takeQuestionOf(answer gen.MessageType, m gen.Metadata) *question {
	key := answer.MatchKey(m)
	return s.takeQuestion(slices.IndexFunc(s.questions, func(q *question) bool { return q.answerType == answer && q.key == key }))
}

// takeQuestion removes the question at index i, unless that is negative.
func (s *Session) takeQuestion(i int) *question {
	if i < 0 {
		return nil
	}
	q := s.questions[i]
	s.questions = slices.Delete(s.questions, i, i+1)
	s.unanswered.Add(-1)
	return q
}
