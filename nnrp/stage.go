package nnrp

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// goServerTag is the opaque session tag of a Go server. Such a server takes a request's controls
// ahead of the submit, which is the only way for a handler that answers at once to be sure of them;
// the Rust server takes only DEADLINE there. It also takes a PONG as an excuse for not reading.
const goServerTag = 0x676f_6e6e_7270_0001

// stage adds a control to the packets that queueStaged sends together. The caller holds the lock.
func (s *Session) stage(header gen.Header, operationID uint64, m gen.Metadata, tail, secondTail []byte) error {
	s.sequence++
	return stageMessage(s, header, operationID, m, tail, secondTail)
}

func stageMessage[M gen.Metadata](s *Session, header gen.Header, operationID uint64, m M, tail, secondTail []byte) error {
	used := len(s.scratch)
	s.scratch = slices.Grow(s.scratch, gen.FrameSubmitMetadataSize)
	s.outgoing = append(s.outgoing, wire.Packet{Header: header, Meta: s.scratch[used:]})
	p := &s.outgoing[len(s.outgoing)-1]
	p.Header.SessionID = s.id
	fill := gen.Fill{OperationID: operationID, Sequence: s.sequence, Sender: gen.RoleClient}
	err := encode(p, m, &fill, tail, secondTail, s.client.link.MaxPacket())
	s.scratch = s.scratch[:min(used+len(p.Meta), cap(s.scratch))]
	return err
}

// queueStaged sends what was staged, or discards it if staging failed with stageErr.
func (s *Session) queueStaged(stageErr error) (sent <-chan error, err error) {
	if err = stageErr; err == nil {
		sent, err = s.channel.Queue(s.outgoing)
	}
	clear(s.outgoing)
	s.outgoing, s.scratch = s.outgoing[:0], s.scratch[:0]
	return sent, err
}

// stageRequest settles a request's ids and stages it with its controls.
func (s *Session) stageRequest(r *Request) (id uint64, frame uint32, err error) {
	if id, frame, err = s.settleIDs(r); err != nil {
		return 0, 0, err
	}
	header := gen.Header{FrameID: frame, TraceID: r.TraceID}
	if r.Trace != nil && r.TraceID == 0 {
		header.TraceID = r.Trace.Metadata.TraceID
	}
	control := func(t gen.MessageType, m gen.Metadata, tail []byte) error {
		if named := m.Operation(); named != 0 && named != id {
			return fmt.Errorf("%w: the request is operation %d, and its %v names %d", ErrInvalidID, id, t, named)
		}
		header := header
		header.Type = t
		return s.stage(header, id, m, tail, nil)
	}
	if deadline, ok := s.takeDeadline(r, id); ok {
		if !deadlineOf(deadline).After(time.Now()) {
			return 0, 0, ErrExpired
		}
		err = control(gen.MessageDeadline, deadline, nil)
	}
	if err == nil && s.controlsAhead {
		err = r.eachControl(control)
	}
	if err == nil {
		submit := header
		submit.Type, submit.Flags, submit.ViewID, submit.RouteID = gen.MessageFrameSubmit, r.Flags, r.ViewID, r.RouteID
		err = stageMessage(s, submit, id, r.Metadata, r.Body, nil)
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
	case s.byID[id] != nil || s.usedIDs.Has(id):
		return 0, 0, fmt.Errorf("%w: operation id %d was used before", ErrInvalidID, id)
	}
	s.reserveID(id)
	return id, frame, nil
}

// takeDeadline returns the request's deadline, or else the one that was held for it.
func (s *Session) takeDeadline(r *Request, id uint64) (gen.SchedulingMetadata, bool) {
	held, ok := s.deadlines[id]
	if ok {
		delete(s.deadlines, id)
	}
	if r.Deadline.IsZero() {
		return held, ok
	}
	return gen.SchedulingMetadata{
		DeadlineUnixMs: uint64(max(r.Deadline.UnixMilli(), 1)),
		Flags:          gen.SchedulingDiscardStale | gen.SchedulingEmitDropReason,
	}, true
}
