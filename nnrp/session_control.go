package nnrp

import (
	"cmp"
	"context"
	"fmt"

	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// maxHeldDeadlines bounds the deadlines that wait for their submits on one session.
const maxHeldDeadlines = 4096

// SendControl sends any runtime control that a client may send. The metadata must be a value of
// the type that the message takes, and tail is what that type declares.
func (s *Session) SendControl(ctx context.Context, t gen.MessageType, m gen.Metadata, tail []byte) error {
	if info := t.Info(); info == nil || !info.FromClient || info.Family != gen.FamilyControl && t != gen.MessageFlowUpdate {
		return notSent(fmt.Errorf("%v is not a control that a client sends", t))
	}
	if err := checkMetadataType(t, m); err != nil {
		return notSent(err)
	}
	return s.send(ctx, t, 0, m, tail, nil)
}

// send is under every control, object and cache method. operationID names the operation of a
// message whose metadata does not.
func (s *Session) send(ctx context.Context, t gen.MessageType, operationID uint64, m gen.Metadata, tail, secondTail []byte) error {
	operationID = cmp.Or(operationID, m.Operation())
	// A cancel must not wait behind the data that it is meant to stop.
	urgent := t.Info().EndsOperation && operationID != 0
	if ctx.Err() != nil || !urgent && s.channel.WaitRoom(ctx, s.done) != nil {
		return notSent(driver.ContextError(ctx))
	}
	s.mu.Lock()
	sent, err := s.queueControl(t, operationID, m, tail, secondTail)
	s.mu.Unlock()
	if err != nil {
		return notSent(err)
	}
	s.channel.Flush()
	return s.awaitSent(ctx, sent)
}

func (s *Session) queueControl(t gen.MessageType, operationID uint64, m gen.Metadata, tail, secondTail []byte) (<-chan error, error) {
	header := gen.Header{Type: t}
	op := s.byID.Get(operationID)
	switch {
	case s.err != nil:
		return nil, s.err
	case op != nil:
		header.FrameID = op.frame
	case operationID == 0:
	case s.usedIDs.Has(operationID):
		return nil, fmt.Errorf("%v for operation %d: %w", t, operationID, ErrOperationEnded)
	case t == gen.MessageDeadline:
		return nil, s.holdDeadline(m.(gen.SchedulingMetadata), tail)
	default:
		return nil, fmt.Errorf("%v for operation %d: %w", t, operationID, ErrUnknownOperation)
	}
	sent, err := s.queueStaged(s.stage(header, operationID, m, tail, secondTail))
	if err != nil {
		return nil, err
	}
	if supersede, ok := m.(gen.SupersedeMetadata); ok {
		s.reserveID(supersede.NewOperationID)
	}
	if info := t.Info(); op != nil && info.EndsOperation {
		s.endLocally(op, info.Ends, endCause(info.Ends))
	}
	return sent, nil
}

// holdDeadline keeps a deadline until its submit. Sent early, one that expired would wedge a Rust server.
func (s *Session) holdDeadline(m gen.SchedulingMetadata, tail []byte) error {
	if _, err := NewPacket(gen.Header{Type: gen.MessageDeadline}, m, tail); err != nil {
		return err
	}
	if _, held := s.deadlines[m.OperationID]; !held && len(s.deadlines) == maxHeldDeadlines {
		return fmt.Errorf("%w: %d deadlines already wait for their submits", ErrLimit, maxHeldDeadlines)
	}
	if s.deadlines == nil {
		s.deadlines = map[uint64]gen.SchedulingMetadata{}
	}
	s.deadlines[m.OperationID] = m
	return nil
}
