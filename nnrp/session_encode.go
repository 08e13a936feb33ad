package nnrp

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// checkSize refuses a body that no packet can hold, before it waits for anything.
func (s *Session) checkSize(t gen.MessageType, body int) error {
	if size, limit := gen.HeaderSize+t.Info().MetadataSize+body, s.client.link.MaxPacket(); size > limit {
		return message.TooLarge(t, size, limit)
	}
	return nil
}

// stage adds a control to the packets that queueStaged sends together. The caller holds the lock.
func (s *Session) stage(header gen.Header, operationID uint64, m gen.TypedMetadata, body ...[]byte) error {
	s.fill.Header, s.fill.OperationID = header, operationID
	s.fill.Sequence++
	s.noteControl(m.Type, header.FrameID)
	return stageAny(s, m.Type, &m.Metadata, body)
}

// stageMessage is stage for the messages that every request has. It takes the header and the operation from s.fill.
func stageMessage[M gen.MetadataOf[M]](s *Session, t gen.MessageOf[M], m *M, body ...[]byte) error {
	return stageAny(s, t.Type(), m, body)
}

func stageAny[M gen.Metadata](s *Session, t gen.MessageType, m *M, body [][]byte) (err error) {
	s.fill.Header.Type, s.fill.Header.SessionID = t, s.id
	head, first := len(s.heads), len(s.parts)
	s.parts = append(s.parts, body...)
	s.heads, err = message.AppendHead(s.heads, m, &s.fill, s.parts[first:], s.client.link.MaxPacket())
	s.outgoing = append(s.outgoing, wire.Outgoing{Head: s.heads[head:], Body: s.parts[first:]})
	return err
}

// queueStaged sends what was staged, or discards it if staging failed with stageErr.
func (s *Session) queueStaged(stageErr error) (sent *wire.Loan, err error) {
	if err = stageErr; err == nil {
		sent, err = s.channel.Queue(s.outgoing)
	}
	clear(s.outgoing)
	clear(s.parts)
	s.outgoing, s.heads, s.parts = s.outgoing[:0], s.heads[:0], s.parts[:0]
	return sent, err
}

// stageRequest settles a request's ids and stages it with its controls. A Go server takes those ahead of the
// submit, which is the only way for a handler that answers at once to be sure of them. A Rust one
// takes only DEADLINE there.
func (s *Session) stageRequest(ctx context.Context, r *Request, op *operation) (id uint64, frame uint32, err error) {
	id, frame, err = s.settleIDs(r)
	if err != nil {
		return 0, 0, err
	}
	header := gen.Header{FrameID: frame, TraceID: r.TraceID}
	if r.Trace != nil && r.TraceID == 0 {
		header.TraceID = r.Trace.Metadata.TraceID
	}
	s.fill.Header, s.fill.OperationID = header, id
	metadata := &r.Metadata
	budget, err := s.stageDeadline(ctx, r, op)
	if budget != 0 && metadata.LatencyBudgetMs == 0 {
		withBudget := r.Metadata // a Pool may send the request again, with less time left
		withBudget.LatencyBudgetMs = budget
		metadata = &withBudget
	}
	if err == nil && s.goServer {
		err = s.stageControls(header, id, r)
	}
	if err == nil && r.Input != nil {
		err = s.stage(message.InputHeader(frame), id, message.InputStage(message.InputFollows))
	}
	if err == nil {
		err = s.stageObjects(op.objects, header, id)
	}
	if err == nil {
		s.fill.Header, s.fill.OperationID = header, id
		s.fill.Header.Flags, s.fill.Header.ViewID, s.fill.Header.RouteID = r.Flags, r.ViewID, r.RouteID
		if r.BodyParts == nil {
			err = stageMessage(s, gen.MsgFrameSubmit, metadata, r.Body)
		} else {
			err = stageMessage(s, gen.MsgFrameSubmit, metadata, append([][]byte{r.Body}, op.objects.withoutObjects(r.BodyParts)...)...)
		}
	}
	if err == nil && !s.goServer {
		err = s.stageControls(header, id, r)
	}
	return id, frame, err
}

func (s *Session) stageControls(header gen.Header, id uint64, r *Request) error {
	for _, c := range r.controls() {
		if named := c.Metadata.Operation(); named != 0 && named != id {
			return fmt.Errorf("%w: the request is operation %d, and its %v names %d", ErrInvalidID, id, c.Type, named)
		}
		if err := s.stage(header, id, c.TypedMetadata, c.body); err != nil {
			return err
		}
	}
	return nil
}

func (s *Session) settleIDs(r *Request) (id uint64, frame uint32, err error) {
	id, frame = cmp.Or(r.OperationID, r.Metadata.OperationID), cmp.Or(r.FrameID, s.lastFrame+1)
	switch {
	case s.lastFrame == math.MaxUint32:
		return 0, 0, fmt.Errorf("%w: the session has used up its frame ids; open another", ErrLimit)
	case frame <= s.lastFrame:
		return 0, 0, fmt.Errorf("%w: frame id %d is not above %d, the last one used", ErrInvalidID, frame, s.lastFrame)
	case id == 0:
		return s.chooseID(), frame, nil
	case r.Metadata.OperationID != 0 && r.Metadata.OperationID != id:
		return 0, 0, fmt.Errorf("%w: the request is operation %d, and its metadata says %d", ErrInvalidID, id, r.Metadata.OperationID)
	case s.byID[id] != nil || s.usedIDs.Has(id):
		return 0, 0, fmt.Errorf("%w: operation id %d was used before", ErrInvalidID, id)
	}
	s.reserveID(id)
	return id, frame, nil
}
