package nnrp

import (
	"fmt"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/cachestore"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// operationObjects is the objects that an operation refers to, under its lock.
type operationObjects struct {
	byID     map[uint64]*objectUse
	embedded []*objectUse
	awaited  int           // how many the handler cannot start without, and the client was asked for
	arrived  chan struct{} // made by whoever waits for a reference, and closed by the next
	hold     hold          // what came, or was made, after the submit
	released bool
}

// objectUse is one object as a reference found it.
type objectUse struct {
	id      uint64
	data    []byte
	stored  *cachestore.Entry // which keeps data from changing; or else:
	carrier []byte            // the body of the reference that data came in
	err     error
	awaited bool
	at      uint64 // in the body, if it is embedded
}

// referenceWait is how long Object waits for a reference. Other SDKs can send one only after its submit.
const referenceWait = 2 * time.Second

// Object returns the version and the region of an object that the request referred to, whatever changes have
// come since. [Request.Objects] lists the references that came with the request. The bytes are the store's own: they
// must not be changed, and are valid until the handler returns.
//
// The error is a [*DropError] that names the object and the cause, so a handler can return it. If the request has no
// reference to the object yet, Object first waits up to two seconds for one.
func (op *Operation) Object(id uint64) ([]byte, error) {
	var timeout <-chan time.Time
	for {
		use, arrived := op.findObject(id)
		if use != nil {
			return use.data, use.err
		}
		if timeout == nil {
			timeout = time.After(referenceWait)
		}
		select {
		case <-arrived:
		case <-op.done():
			return nil, op.stoppedBy()
		case <-timeout:
			return nil, &DropError{Reason: gen.DropObjectInvalidated, Diagnostic: fmt.Sprintf("object %d: the request does not refer to it", id)}
		}
	}
}

// findObject returns an object, or else what closes when the next reference has come.
func (op *Operation) findObject(id uint64) (*objectUse, <-chan struct{}) {
	objects := &op.extras().objects
	op.mu.Lock()
	defer op.mu.Unlock()
	switch use := objects.byID[id]; {
	case use != nil:
		return use, nil
	case op.session.cache == nil:
		return &objectUse{err: objectDrop(id, errNoStore)}, nil
	}
	return nil, objects.nextArrival()
}

func objectDrop(id uint64, cause error) *DropError {
	return &DropError{Reason: gen.DropObjectInvalidated, Diagnostic: fmt.Sprintf("object %d: %v", id, cause)}
}

func (o *operationObjects) nextArrival() <-chan struct{} {
	if o.arrived == nil {
		o.arrived = make(chan struct{})
	}
	return o.arrived
}

func (o *operationObjects) announce() {
	if o.arrived != nil {
		close(o.arrived)
		o.arrived = nil
	}
}

// lookUp takes the bytes that a reference means from the store.
func (s *ServerSession) lookUp(m gen.ObjectReferenceMetadata) objectUse {
	use, err := objectUse{id: m.ObjectID}, errNoStore
	if s.cache != nil {
		use.stored, use.data, err = s.cache.Refer(m)
	}
	if err != nil {
		use.err = objectDrop(m.ObjectID, err)
	}
	return use
}

func (use *objectUse) release() {
	if use.stored != nil {
		use.stored.Release()
	}
}

// addObject keeps an object for the operation, and reports whether it did. The first reference to an id is the one that counts.
func (op *Operation) addObject(use *objectUse, held hold) bool {
	objects := &op.extras().objects
	op.mu.Lock()
	defer op.mu.Unlock()
	if objects.released || objects.byID[use.id] != nil {
		use.release()
		return false
	}
	if objects.byID == nil {
		objects.byID = map[uint64]*objectUse{}
	}
	objects.byID[use.id] = use
	objects.hold.add(held)
	objects.announce()
	return true
}

// refer resolves a reference that came with the request.
func (op *Operation) refer(m gen.ObjectReferenceMetadata) {
	op.addObject(new(op.session.lookUp(m)), hold{})
}

// referLate resolves a reference that came after the submit.
func (op *Operation) referLate(m gen.ObjectReferenceMetadata) {
	c, held := op.session.conn, hold{small: eventCost}
	if !c.load.Take(held.small) {
		op.stop(dropFor(errNoOperationBudget), 0)
		return
	}
	if !op.addObject(new(op.session.lookUp(m)), held) {
		c.release(held)
	}
}

// releaseObjects lets go of all that the operation has of objects, once its handler has returned.
func (op *Operation) releaseObjects(objects *operationObjects) {
	op.mu.Lock()
	uses, held := objects.byID, objects.hold
	*objects = operationObjects{released: true}
	op.mu.Unlock()
	for _, use := range uses {
		use.release()
		if op.is(opRecycles) {
			wire.Recycle(use.carrier)
		}
	}
	op.session.conn.release(held)
}
