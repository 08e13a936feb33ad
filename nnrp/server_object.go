package nnrp

import (
	"errors"
	"slices"

	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// The reader applies object messages and resolves references in the order of the wire. That order alone
// decides which version a request gets, however late its handler runs.

// maxNextReferences bounds the references for the session that wait for its next submit.
const maxNextReferences = 4096

// applyToObjects acts on a message of the object family. op is the operation that it names, if that is running.
func (s *ServerSession) applyToObjects(p *wire.Packet, op *Operation) {
	switch t := p.Header.Type; t {
	case gen.MessageObjectDeclare:
		s.cache.Declare(gen.MsgObjectDeclare.Read(p.Meta))
	case gen.MessageObjectPatch:
		s.changeObject(gen.MsgObjectPatch.Read(p.Meta), p)
	case gen.MessageObjectDelta:
		s.changeObject(gen.MsgObjectDelta.Read(p.Meta), p)
	case gen.MessageObjectRelease:
		s.cache.Free(gen.MsgObjectRelease.Read(p.Meta).ObjectID)
	case gen.MessageObjectRef:
		switch m := gen.MsgObjectRef.Read(p.Meta); {
		case op != nil:
			op.referLate(m)
		case m.OperationID == 0 && len(s.nextReferences) < maxNextReferences:
			s.nextReferences = append(s.nextReferences, m)
		}
	default:
	}
}

func (s *ServerSession) changeObject(m gen.ObjectDeltaMetadata, p *wire.Packet) {
	unshared := p.OwnsBody() && s.conn.config.onEvent == nil // with the reader, or with the application
	kept := s.cache.Change(m, p.Body[m.MetadataBytes:], unshared && m.MetadataBytes == 0)
	if unshared && !kept {
		wire.Recycle(p.Body)
	}
}

// loseObject gives up the object that a refused message would have made or changed.
func (s *ServerSession) loseObject(p *wire.Packet, cause error) {
	if s.cache == nil {
		return
	}
	switch p.Header.Type {
	case gen.MessageObjectDeclare:
		s.cache.Lose(message.ReadUnchecked(gen.MsgObjectDeclare, p).ObjectID, cause)
	case gen.MessageObjectPatch:
		s.cache.Lose(message.ReadUnchecked(gen.MsgObjectPatch, p).ObjectID, cause)
	case gen.MessageObjectDelta:
		s.cache.Lose(message.ReadUnchecked(gen.MsgObjectDelta, p).ObjectID, cause)
	default:
	}
}

// resolveObjects finds the objects that a new operation refers to. It reports whether its body has parts left out.
func (s *ServerSession) resolveObjects(op *Operation) (hasGaps bool) {
	if x := op.more.Load(); x != nil && x.request != nil && len(x.request.Objects) > 0 {
		shown := x.request.Objects[:0]
		for _, reference := range x.request.Objects {
			place, isPlaced := s.readPlace(reference.Body)
			if !isPlaced {
				op.refer(reference.Metadata)
				shown = append(shown, reference)
				continue
			}
			op.require(reference.Metadata, place, reference.Body)
			if place.Use == gen.ObjectUseEmbedded {
				hasGaps = true // the handler gets the whole body, so there is nothing to show it
				continue
			}
			if !carriesObject(reference.Metadata) {
				reference.Body = nil // a proxy's server must not ask the proxy for it
			}
			shown = append(shown, reference)
		}
		x.request.Objects = slices.Clip(shown)
	}
	for _, m := range s.nextReferences {
		op.refer(m)
	}
	s.nextReferences = nil
	return hasGaps
}

// readPlace reads what a Go client's [Object] puts at the start of a reference's body.
func (s *ServerSession) readPlace(body []byte) (place gen.ObjectPlace, isPlaced bool) {
	if !s.conn.answersCapabilities || len(body) < gen.ObjectPlaceSize {
		return place, false
	}
	err := place.UnmarshalBinary(body[:gen.ObjectPlaceSize])
	return place, err == nil
}

// carriesObject tells whether the object's bytes follow the place of such a reference.
func carriesObject(m gen.ObjectReferenceMetadata) bool { return m.ObjectVersion == 0 }

// takeSupply takes an OBJECT_REF that a Go client sends because it was asked for an object, and reports whether p is one.
func (s *ServerSession) takeSupply(p *wire.Packet) (bool, error) {
	_, isPlaced := s.readPlace(p.Body)
	if !isPlaced || p.Header.FrameID > s.lastFrame {
		return false, nil
	}
	op := s.operation(p.Header.FrameID)
	if op == nil {
		return true, nil
	}
	held, err := s.conn.holdFor(p, eventCost)
	if err != nil {
		return true, err
	}
	if !op.supply(gen.MsgObjectRef.Read(p.Meta), p.KeepBody(), held) {
		s.conn.release(held)
	}
	return true, nil
}

var errNoStore = errors.New("the server stores none, since it was not made WithCache")

// askForObject tells a Go client that op cannot start until it has sent an object.
func (s *ServerSession) askForObject(op *Operation, id uint64) {
	header := gen.Header{FrameID: op.header.FrameID, ViewID: gen.GoAsksForObject}
	m := gen.ObjectReleaseMetadata{ObjectID: id, OperationID: op.ID(), ReleaseReason: gen.ReleaseInvalidated, SourceRole: gen.RoleServer}
	s.reply(header, gen.MsgObjectRelease.With(m))
}
