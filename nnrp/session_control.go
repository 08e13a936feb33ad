package nnrp

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// SendControl sends any runtime control that a client may send. The metadata must be a value of
// the type that the message takes, and tail is what that type declares.
func (s *Session) SendControl(ctx context.Context, t gen.MessageType, m gen.Metadata, tail []byte) error {
	info := t.Info()
	isControl := info != nil && (info.Family == gen.FamilyControl || t == gen.MessageFlowUpdate)
	if !isControl || !info.FromClient {
		return notSent(fmt.Errorf("%v is not a control that a client sends", t))
	}
	if err := checkMetadataType(t, m); err != nil {
		return notSent(err)
	}
	return s.send(ctx, t, 0, m, tail)
}

// CancelOperation is [Session.Cancel] for a caller that has only the operation's id.
func (s *Session) CancelOperation(ctx context.Context, operationID uint64) error {
	if operationID == 0 {
		return notSent(fmt.Errorf("%w: 0 names no operation", ErrInvalidID))
	}
	return s.Cancel(ctx, gen.ControlRequestMetadata{OperationID: operationID, ReasonCode: gen.ReasonUserCancelled}, nil)
}

// send encodes one message and queues it, waiting while the write queue is full. Every generated control,
// object and cache method calls it. operationID names the operation of a message whose metadata does not.
func (s *Session) send(ctx context.Context, t gen.MessageType, operationID uint64, m gen.Metadata, body ...[]byte) error {
	return s.sendAsking(ctx, gen.TypedMetadata{Type: t, Metadata: m}, cmp.Or(operationID, m.Operation()), body, nil)
}

// sendAsking is send for a message that may be a question. If q is not nil, it is listed once the message is queued.
func (s *Session) sendAsking(ctx context.Context, m gen.TypedMetadata, operationID uint64, body [][]byte, q *question) error {
	sent, err := s.transmit(ctx, gen.Header{}, m, operationID, body, q)
	if err != nil {
		return notSent(err)
	}
	return s.awaitSent(ctx, sent, contextError)
}

// transmit is sendAsking up to the point where the message is on its way. After an error it is not.
func (s *Session) transmit(
	ctx context.Context, header gen.Header, m gen.TypedMetadata, operationID uint64, body [][]byte, q *question,
) (*wire.Loan, error) {
	if err := cmp.Or(contextError(ctx), s.checkExpected(m.Type), s.checkTypes(m.Type)); err != nil {
		return nil, err
	}
	room, err := s.enterFor(ctx, m.Type, operationID, wire.Size(body))
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	if q != nil && s.goServer {
		s.lastQuestion++
		header.ViewID = cmp.Or(q.number, s.lastQuestion)
	}
	sent, err := s.queueControl(header, m, operationID, body)
	if err == nil && q != nil {
		q.number, q.listed = s.fill.Header.ViewID, true
		s.questions = append(s.questions, q)
	}
	s.mu.Unlock()
	room.Leave(err == nil)
	if err != nil {
		return nil, err
	}
	s.channel.Flush()
	return sent, nil
}

// enterFor waits until a control may be queued.
func (s *Session) enterFor(ctx context.Context, t gen.MessageType, operationID uint64, size int) (wire.Room, error) {
	if err := s.checkSize(t, size); err != nil {
		return nil, err
	}
	var bodies driver.Bodies
	bodies.Add(size)
	// A cancel must not wait behind the data that it is meant to stop.
	if t.Info().EndsOperation && operationID != 0 && bodies.Large == 0 {
		return nil, nil
	}
	room, err := s.channel.Enter(ctx, s.done, bodies, nil)
	switch {
	case err == nil:
		return room, nil
	case t == gen.MessageCachePut && errors.Is(err, driver.ErrNoBodyBudget):
		return nil, fmt.Errorf("%w: %w", ErrCacheRejected, err)
	default:
		return nil, cmp.Or(contextError(ctx), err)
	}
}

func (s *Session) queueControl(header gen.Header, m gen.TypedMetadata, operationID uint64, body [][]byte) (*wire.Loan, error) {
	op := s.byID[operationID]
	deadline, isDeadline := gen.MsgDeadline.From(m.Type, m.Metadata)
	switch {
	case op == nil && s.waiting[operationID] != nil && m.Type.Info().EndsOperation:
		return nil, s.withdrawFor(m, operationID, body)
	case s.err != nil:
		return nil, s.err
	case op != nil:
		header.FrameID = op.frame
	case operationID == 0:
	case s.usedIDs.Has(operationID):
		return nil, fmt.Errorf("%v for operation %d: %w", m.Type, operationID, ErrOperationEnded)
	case isDeadline:
		return nil, s.holdDeadline(deadline, body)
	default:
		return nil, fmt.Errorf("%v for operation %d: %w", m.Type, operationID, ErrUnknownOperation)
	}
	given := m
	s.correctTime(&header, &m)
	s.epochs.Number(&m)
	err := s.stage(header, operationID, m, body...)
	if err == nil {
		err = s.checkStaged()
	}
	sent, err := s.queueStaged(err)
	if err != nil {
		return nil, err
	}
	s.reserveSuccessor(m)
	if info := m.Type.Info(); op != nil && info.EndsOperation {
		if s.waiting[operationID] != nil { // for its body to be written
			s.withdraw(operationID, &withdrawal{operationID, info.Ends})
		}
		s.endLocally(op, info.Ends, endCause(info.Ends))
	} else if op != nil {
		s.followTime(op, given)
	}
	return sent, nil
}

// reserveSuccessor keeps chosen ids clear of the new one in a SUPERSEDE.
func (s *Session) reserveSuccessor(m gen.TypedMetadata) {
	if supersede, ok := gen.MsgSupersede.From(m.Type, m.Metadata); ok {
		s.reserveID(supersede.NewOperationID)
	}
}
