package nnrp

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/paged"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// A session sends an Object in one of two ways. Either it brings the server's copy up to date and refers to that,
// or it sends the bytes whole, with the request. The changes and the reference are queued together with
// the submit, so nothing can come between them.

// remoteCopy is what a session knows of its server's copy of an Object, under the session's lock.
type remoteCopy struct {
	has      paged.Marks // nil if there is no copy
	sequence uint64      // of the last change; it also rises when the copy is lost
	declared uint64      // the sequence before the changes that made this copy
	lastUsed paged.Marks // by the last request, however that was sent
	refusals int         // how many more requests send it whole, since the server had no room
}

func (c *remoteCopy) forget() {
	c.has = nil
	c.sequence++
}

// objectSend is how one operation sends one object, under the session's lock.
type objectSend struct {
	*objectVersion
	remote    *remoteCopy
	firstPart int    // among BodyParts, if it is embedded
	offset    uint64 // in the body, likewise
	asked     bool   // the server has asked for it
	supplying bool   // and the answer is not queued yet
	notKept   bool   // the server did not keep what this operation sent it

	// The plan. Unless it is whole, it holds for as long as remote.sequence is from.
	whole    bool
	declares bool
	changes  []paged.Change
	from     uint64
}

type objectSends []objectSend

var errCannotAttach = fmt.Errorf("an attached object takes this release's Go runtime at both ends; embed it in the body for any other: %w", errors.ErrUnsupported)

// objectsOf lists the objects of a request that need more than its body.
func (s *Session) objectsOf(r *Request) (sends objectSends, err error) {
	if r.lastObject == nil {
		return nil, nil
	}
	versions, listed := r.objectVersions(), map[*Object]int{}
	for _, v := range versions {
		switch i, isListed := listed[v.object]; {
		case v.embedded:
		case !s.answersCapabilities:
			return nil, errCannotAttach
		case isListed:
			sends[i].objectVersion = v
		default:
			listed[v.object] = len(sends)
			sends = append(sends, objectSend{objectVersion: v, remote: v.object.copyOn(s)})
		}
	}
	part, offset := 0, uint64(len(r.Body))
	for _, v := range versions {
		// A session has one copy of an object, so a second use of it stays in the body.
		if _, isListed := listed[v.object]; isListed || !s.storesObjects {
			continue
		}
		skipped := indexOfPages(r.BodyParts[part:], v.bytes.Pages())
		if skipped < 0 {
			continue // the body was replaced
		}
		offset += uint64(wire.Size(r.BodyParts[part : part+skipped]))
		part += skipped
		listed[v.object] = len(sends)
		sends = append(sends, objectSend{objectVersion: v, remote: v.object.copyOn(s), firstPart: part, offset: offset})
	}
	return sends, nil
}

// indexOfPages finds the very memory of pages among parts, or returns -1.
func indexOfPages(parts, pages [][]byte) int {
	if len(pages) == 0 {
		return -1
	}
	same := func(part, page []byte) bool { return len(part) == len(page) && &part[0] == &page[0] }
	first := slices.IndexFunc(parts, func(part []byte) bool { return same(part, pages[0]) })
	if first < 0 || len(parts)-first < len(pages) || !slices.EqualFunc(parts[first:first+len(pages)], pages, same) {
		return -1
	}
	return first
}

// plan chooses how to send each object now.
func (s *Session) plan(sends objectSends, allWhole bool) {
	maxChange := s.client.link.MaxPacket() - gen.HeaderSize - gen.ObjectDeltaMetadataSize
	for i := range sends {
		send, remote := &sends[i], sends[i].remote
		fitsPacket := send.embedded || s.checkSize(gen.MessageObjectRef, gen.ObjectPlaceSize+send.bytes.Size()) == nil
		ratherWhole := allWhole || remote.refusals > 0 || send.isMostlyNew()
		cannotStore := !s.storesObjects || send.notKept || send.bytes.Size() == 0
		send.whole = cannotStore || ratherWhole && fitsPacket
		send.from, send.declares, send.changes = remote.sequence, false, nil
		if !send.whole {
			send.declares, send.changes = remote.has == nil, send.bytes.Changes(remote.has, maxChange)
		}
	}
}

// isMostlyNew tells whether the object changes so much between requests that to store it would cost a copy, and save little.
func (send *objectSend) isMostlyNew() bool {
	remote, half := send.remote, send.bytes.Size()/2
	return remote.lastUsed != nil && send.bytes.Distance(remote.lastUsed) > half && send.bytes.Distance(remote.has) > half
}

// holds tells whether no other request has changed a copy since the plan was made.
func (sends objectSends) holds() bool {
	return !slices.ContainsFunc(sends, func(send objectSend) bool { return !send.whole && send.from != send.remote.sequence })
}

// staysInBody tells whether the submit itself has the object's bytes.
func (send *objectSend) staysInBody() bool { return send.embedded && send.whole && !send.asked }

// version is that of the server's copy after the plan's changes.
func (send *objectSend) version() uint64 { return send.from + uint64(len(send.changes)) }

// commit records that the plan has been queued.
func (sends objectSends) commit() {
	for i := range sends {
		send, remote := &sends[i], sends[i].remote
		remote.lastUsed = send.bytes.Marks()
		if send.whole {
			remote.refusals = max(remote.refusals-1, 0)
			continue
		}
		if send.declares {
			remote.declared = send.from
		}
		remote.has, remote.sequence = send.bytes.Marks(), send.version()
	}
}

// maxPlans is how often a request that waits lets others change a copy under it, before it sends its objects whole.
const maxPlans = 3

// planAndEnter plans how to send objects, and waits until they may be queued, with the request unless that is nil.
// It is called with the lock held, and lets go of it while it waits. beforeWait gives the terms of that wait.
func (s *Session) planAndEnter(sends objectSends, request *Request, beforeWait func() (ctx context.Context, leaves func() bool)) (wire.Room, error) {
	for plans := 1; ; plans++ {
		s.plan(sends, plans > maxPlans)
		var bodies driver.Bodies
		leftOut := sends.addBodies(&bodies)
		if request != nil {
			request.addBodies(&bodies, leftOut)
		}
		if room, entered := s.channel.TryEnter(bodies); entered {
			return room, nil
		}
		ctx, leaves := beforeWait()
		s.mu.Unlock()
		room, err := s.channel.Enter(ctx, s.done, bodies, leaves)
		s.mu.Lock()
		if err != nil || s.err != nil || sends.holds() {
			return room, err
		}
		room.Leave(false)
	}
}

// releaseCopy frees the server's copy of an Object, if it has one.
func (s *Session) releaseCopy(id uint64, remote *remoteCopy) {
	s.mu.Lock()
	defer s.unlockAndFlush()
	if s.err == nil && remote.has != nil {
		remote.forget()
		s.queueUnasked(gen.Header{}, 0, gen.MsgObjectRelease.With(gen.ObjectReleaseMetadata{ObjectID: id, Flags: gen.ReleaseFinal}))
	}
}
