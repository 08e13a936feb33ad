package nnrp

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// stage adds a control to the packets that queueStaged sends together. The caller holds the lock.
func (s *Session) stage(header gen.Header, operationID uint64, m gen.Metadata, tail, secondTail []byte) error {
	s.fill.Header, s.fill.OperationID = header, operationID
	s.fill.Sequence++
	return stageMessage(s, &m, message.JoinTails(tail, secondTail), len(tail))
}

// stageMessage takes the header and the operation from s.fill.
func stageMessage[M gen.Metadata](s *Session, m *M, body []byte, split int) (err error) {
	s.fill.Header.SessionID = s.id
	used := len(s.heads)
	s.heads, err = message.AppendHead(s.heads, m, &s.fill, body, split, s.client.link.MaxPacket())
	s.outgoing = append(s.outgoing, wire.Outgoing{Head: s.heads[used:], Body: body})
	return err
}

// queueStaged sends what was staged, or discards it if staging failed with stageErr.
func (s *Session) queueStaged(stageErr error) (sent <-chan error, err error) {
	if err = stageErr; err == nil {
		sent, err = s.channel.Queue(s.outgoing)
	}
	clear(s.outgoing)
	s.outgoing, s.heads = s.outgoing[:0], s.heads[:0]
	return sent, err
}

// stageRequest settles a request's ids and stages it with its controls.
func (s *Session) stageRequest(r *Request) (id uint64, frame uint32, err error) {
	if id, frame, err = s.settleIDs(r); err != nil {
		return 0, 0, err
	}
	traceID := r.TraceID
	if r.Trace != nil && r.TraceID == 0 {
		traceID = r.Trace.Metadata.TraceID
	}
	control := func(t gen.MessageType, m gen.Metadata, tail []byte) error {
		if named := m.Operation(); named != 0 && named != id {
			return fmt.Errorf("%w: the request is operation %d, and its %v names %d", ErrInvalidID, id, t, named)
		}
		return s.stage(gen.Header{Type: t, FrameID: frame, TraceID: traceID}, id, m, tail, nil)
	}
	if _, held := s.deadlines[id]; held || !r.Deadline.IsZero() {
		deadline := s.takeDeadline(r, id)
		if !deadlineOf(deadline).After(time.Now()) {
			return 0, 0, ErrExpired
		}
		err = control(gen.MessageDeadline, deadline, nil)
	}
	if err == nil && s.controlsAhead {
		err = r.eachControl(control)
	}
	if err == nil {
		s.fill.Header = gen.Header{Type: gen.MessageFrameSubmit, Flags: r.Flags, FrameID: frame, ViewID: r.ViewID, RouteID: r.RouteID, TraceID: traceID}
		s.fill.OperationID = id
		err = stageMessage(s, &r.Metadata, r.Body, len(r.Body))
	}
	if err == nil && !s.controlsAhead {
		err = r.eachControl(control)
	}
	return id, frame, err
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
	case s.byID.Get(id) != nil || s.usedIDs.Has(id):
		return 0, 0, fmt.Errorf("%w: operation id %d was used before", ErrInvalidID, id)
	}
	s.reserveID(id)
	return id, frame, nil
}

// takeDeadline returns the request's deadline, or else the one that was held for it.
func (s *Session) takeDeadline(r *Request, id uint64) gen.SchedulingMetadata {
	held := s.deadlines[id]
	delete(s.deadlines, id)
	if r.Deadline.IsZero() {
		return held
	}
	return gen.SchedulingMetadata{
		DeadlineUnixMs: uint64(max(r.Deadline.UnixMilli(), 1)),
		Flags:          gen.SchedulingDiscardStale | gen.SchedulingEmitDropReason,
	}
}
