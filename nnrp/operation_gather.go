package nnrp

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// A request with a Go client's Objects starts only when the server has them all. For one that the store has
// lost, the server asks, and the operation waits. So the request is never sent twice, and keeps its id and its controls.

// require resolves a reference that the handler cannot start without. The reader calls it before the operation starts.
func (op *Operation) require(m gen.ObjectReferenceMetadata, place gen.ObjectPlace, body []byte) {
	use := new(op.session.lookUpPlaced(m, body))
	use.awaited, use.at = use.err != nil, place.BodyOffset
	if !op.addObject(use, hold{}) {
		op.stop(dropFor(message.Violation("object %d is referred to twice", use.id)), 0)
		return
	}
	objects := &op.extras().objects
	if place.Use == gen.ObjectUseEmbedded {
		objects.embedded = append(objects.embedded, use)
	}
	if use.awaited {
		objects.awaited++
		op.session.askForObject(op, use.id)
	}
}

// lookUpPlaced is lookUp for a reference whose body starts with a place.
func (s *ServerSession) lookUpPlaced(m gen.ObjectReferenceMetadata, body []byte) objectUse {
	if carriesObject(m) {
		return objectUse{id: m.ObjectID, data: body[gen.ObjectPlaceSize:], carrier: body}
	}
	return s.lookUp(m)
}

// supply takes a client's answer to askForObject, and reports whether the operation keeps what is held for it.
func (op *Operation) supply(m gen.ObjectReferenceMetadata, body []byte, held hold) bool {
	found, objects := op.session.lookUpPlaced(m, body), &op.extras().objects
	op.mu.Lock()
	use := objects.byID[m.ObjectID]
	wanted := use != nil && use.awaited
	if wanted && found.err == nil {
		found.at = use.at
		*use = found
		objects.awaited--
		objects.hold.add(held)
		objects.announce()
	}
	op.mu.Unlock()
	switch {
	case !wanted:
		found.release()
	case found.err != nil:
		op.session.askForObject(op, m.ObjectID)
	}
	return wanted && found.err == nil
}

// gatherObjects waits for the objects that the handler needs, and puts those that are embedded into the body.
// If it cannot, it stops the operation.
func (op *Operation) gatherObjects(objects *operationObjects) (ready bool) {
	err := op.awaitObjects(objects)
	if err == nil && len(objects.embedded) > 0 {
		err = op.fillGaps(objects)
	}
	if err != nil {
		op.body = nil
		op.stop(dropFor(err), 0)
	}
	return err == nil
}

func (op *Operation) awaitObjects(objects *operationObjects) error {
	for {
		op.mu.Lock()
		if objects.awaited == 0 {
			op.mu.Unlock()
			return nil
		}
		arrived := objects.nextArrival()
		op.mu.Unlock()
		if err := op.waitToStart(arrived); err != nil {
			return err
		}
	}
}

// waitToStart waits for something that needs the body budget, of which the operation may hold a part already.
// That lasts as long as it takes, unless those that wait in this way hold so much that they may be waiting for one another.
func (op *Operation) waitToStart(event <-chan struct{}) error {
	c, held := op.session.conn, int64(op.held().large)
	limits := &c.config.limits
	c.server.heldByWaiters.Add(held)
	defer c.server.heldByWaiters.Add(-held)
	for {
		select {
		case <-event:
			return nil
		case <-op.done():
			return op.stoppedBy()
		case <-time.After(limits.StallTimeout):
		}
		leavesRoom := c.server.heldByWaiters.Load() <= int64(limits.BodyBudget-limits.MaxPacketBytes)
		isComing := c.arriving.Load() > 0
		if held > 0 && !leavesRoom && !isComing {
			return driver.ErrNoBodyBudget
		}
	}
}

// fillGaps makes the body that the client would have sent whole. It is a copy, so a handler may change it
// or keep it, and the stored objects are free to change while the handler runs.
func (op *Operation) fillGaps(objects *operationObjects) error {
	slices.SortFunc(objects.embedded, func(a, b *objectUse) int { return cmp.Compare(a.at, b.at) })
	parts, rest := make([][]byte, 0, 2*len(objects.embedded)+1), op.body
	var filled, fromStore uint64
	for _, use := range objects.embedded {
		if use.at < filled || use.at-filled > uint64(len(rest)) {
			return message.Violation("object %d is to be at offset %d, where the body has no gap", use.id, use.at)
		}
		before := use.at - filled
		parts, rest = append(parts, rest[:before], use.data), rest[before:]
		filled = use.at + uint64(len(use.data))
		if use.stored != nil {
			fromStore += uint64(len(use.data))
		}
	}
	limits := &op.session.conn.config.limits
	if size := filled + uint64(len(rest)); size > uint64(limits.MaxPacketBytes) {
		return fmt.Errorf("%w: with its objects the body has %d bytes, and the limit is %d", ErrTooLarge, size, limits.MaxPacketBytes)
	}
	held, err := op.takeMemory(int(fromStore)) // the rest is counted already
	if err != nil {
		return err
	}
	sent := op.body
	op.body = wire.JoinBody(append(parts, rest))
	wire.Recycle(sent)

	op.mu.Lock()
	objects.hold.add(held)
	for _, use := range objects.embedded {
		delete(objects.byID, use.id)
	}
	op.mu.Unlock()
	for _, use := range objects.embedded {
		use.release()
	}
	objects.embedded = nil
	op.unwrapBareBody()
	return nil
}

// takeMemory counts bytes that join the body as if they had come over the wire.
func (op *Operation) takeMemory(size int) (hold, error) {
	c := op.session.conn
	if size <= wire.MaxBorrowed {
		if !c.load.Take(size) {
			return hold{}, errNoOperationBudget
		}
		return hold{small: size}, nil
	}
	if size > c.config.limits.BodyBudget {
		return hold{}, driver.ErrNoBodyBudget
	}
	claim := c.bodies.TakeOrWait(size)
	if claim == nil {
		return hold{large: size}, nil
	}
	err := op.waitToStart(claim.Settled())
	if claim.Withdraw() {
		return hold{}, err
	}
	return hold{large: size}, nil
}
