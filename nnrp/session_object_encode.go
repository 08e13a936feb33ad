package nnrp

import (
	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// addBodies counts the bodies that the plan sends, and returns the bytes that it leaves out of the submit.
func (sends objectSends) addBodies(all *driver.Bodies) (leftOut int) {
	for i := range sends {
		send := &sends[i]
		if send.staysInBody() {
			continue
		}
		for _, change := range send.changes {
			all.Add(change.Size)
		}
		if send.whole {
			all.Add(gen.ObjectPlaceSize + send.bytes.Size())
		} else {
			all.Add(gen.ObjectPlaceSize)
		}
		if send.embedded {
			leftOut += send.bytes.Size()
		}
	}
	return leftOut
}

// withoutObjects returns the parts of a body that the plan leaves in the submit.
func (sends objectSends) withoutObjects(parts [][]byte) (rest [][]byte) {
	next := 0
	for i := range sends {
		if send := &sends[i]; send.embedded && !send.whole {
			rest = append(rest, parts[next:send.firstPart]...)
			next = send.firstPart + len(send.bytes.Pages())
		}
	}
	if next == 0 {
		return parts
	}
	return append(rest, parts[next:]...)
}

// stageObjects stages the plan for the operation with this header and id.
func (s *Session) stageObjects(sends objectSends, header gen.Header, id uint64) error {
	for i := range sends {
		if send := &sends[i]; !send.staysInBody() {
			if err := s.stageObject(send, header, id); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Session) stageObject(send *objectSend, header gen.Header, id uint64) error {
	object := send.object
	if send.declares {
		m := gen.ObjectDescriptorMetadata{
			ObjectID: object.id, ObjectKind: gen.ObjectOpaqueBytes, ByteSize: uint64(object.size),
			ProducerRole: gen.RoleClient, ConsumerRole: gen.RoleServer, SessionID: s.id, MemoryLocationHint: gen.LocationHostMemory,
		}
		if err := s.stage(gen.Header{}, 0, gen.MsgObjectDeclare.With(m)); err != nil {
			return err
		}
	}
	for i, change := range send.changes {
		m := gen.ObjectDeltaMetadata{
			ObjectID: object.id, DeltaSequence: send.from + uint64(i) + 1,
			RegionOffset: uint64(change.Offset), RegionBytes: uint32(change.Size), Flags: gen.DeltaReplacesRegion,
		}
		// The patch's own metadata, which is empty, is the first part of its tail.
		if err := s.stage(gen.Header{}, 0, gen.MsgObjectPatch.With(m), append([][]byte{nil}, change.Parts...)...); err != nil {
			return err
		}
	}
	place := gen.ObjectPlace{BodyOffset: send.offset}
	if send.embedded {
		place.Use = gen.ObjectUseEmbedded
	}
	placeBytes, err := place.MarshalBinary()
	if err != nil {
		return err
	}
	reference, body := gen.ObjectReferenceMetadata{ObjectID: object.id}, [][]byte{placeBytes}
	if send.whole {
		body = append(body, send.bytes.Pages()...)
	} else {
		reference.ObjectVersion = send.version()
	}
	return s.stage(header, id, gen.MsgObjectRef.With(reference), body...)
}
