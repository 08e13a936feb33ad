package nnrp

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"

	"github.com/nnrpgo/nnrp-go/internal/paged"
)

// Object is bytes that many requests use and that change a little between them, such as a scene or the start
// of a prompt. A server made [WithCache] keeps a copy for each session, and is sent only what that copy lacks.
// If it has lost the copy, or has no room for one, it gets the bytes again, and the request goes on.
//
// A request has the bytes as they were when the Object was put in it. So an Object may be written to at
// any time, from any goroutine, and used on any number of sessions and pools.
type Object struct {
	id   uint64
	size int
	key  string

	mu     sync.Mutex
	bytes  *paged.Buffer
	copies map[*Session]*remoteCopy
}

// NewObject returns an Object with a copy of data. Its size never changes.
func NewObject(data []byte) *Object {
	id := rand.Uint64() | 1<<63 // clear of the ids that a program counts up by itself
	return &Object{id: id, size: len(data), key: strconv.FormatUint(id, 10), bytes: paged.New(data), copies: map[*Session]*remoteCopy{}}
}

// ID is the object's id on the wire, which [Operation.Object] takes.
func (o *Object) ID() uint64 { return o.id }

// Size is the number of bytes.
func (o *Object) Size() int { return o.size }

// WriteAt overwrites the region at offset with a copy of data. A region that is out of bounds is an error,
// and nothing is written.
func (o *Object) WriteAt(data []byte, offset int64) (int, error) {
	if offset < 0 || offset > int64(o.size-len(data)) {
		return 0, fmt.Errorf("nnrp: %d bytes at offset %d are out of the bounds of an object of %d", len(data), offset, o.size)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.bytes.Write(data, int(offset))
	return len(data), nil
}

// Release frees the servers' copies now, and not when their leases end. Requests that are under way
// keep their bytes, and a later one sends the object again.
func (o *Object) Release() {
	o.mu.Lock()
	copies := maps.Clone(o.copies)
	o.mu.Unlock()
	for session, remote := range copies {
		session.releaseCopy(o.id, remote)
	}
}

// copyOn returns what is known of the copy that a session's server has.
func (o *Object) copyOn(s *Session) *remoteCopy {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.copies[s] == nil {
		maps.DeleteFunc(o.copies, func(other *Session, _ *remoteCopy) bool { return other.Err() != nil })
		o.copies[s] = new(remoteCopy)
	}
	return o.copies[s]
}

// objectVersion is an Object as a request has it. Copies of a request share these, so they never change.
type objectVersion struct {
	object   *Object
	bytes    *paged.Snapshot
	embedded bool
	earlier  *objectVersion // in the same request
}

func (r *Request) addObject(o *Object, embedded bool) *paged.Snapshot {
	o.mu.Lock()
	bytes := o.bytes.Snapshot()
	o.mu.Unlock()
	r.lastObject = &objectVersion{o, bytes, embedded, r.lastObject}
	r.Key = cmp.Or(r.Key, o.key)
	return bytes
}

// objectVersions lists the request's objects in the order in which they were added.
func (r *Request) objectVersions() (all []*objectVersion) {
	for v := r.lastObject; v != nil; v = v.earlier {
		all = append(all, v)
	}
	slices.Reverse(all)
	return all
}

// Attach sends the object, as it is now, beside the body. The handler reads it with [Operation.Object], which copies
// nothing. Attaching it again replaces the earlier version. If the request has no Key it takes one from the
// object, so that a [Pool] keeps to one server.
//
// That takes this release's Go runtime at both ends; with any other, sending fails with [errors.ErrUnsupported].
func (r *Request) Attach(o *Object) { r.addObject(o, false) }

// Embed adds the object's bytes, as they are now, to the end of BodyParts, where they must not be changed. The handler
// gets the whole body, in memory of its own, and need not know of objects. A server that stores none is sent
// the body whole, so this works with any. It sets Key as Attach does.
func (r *Request) Embed(o *Object) {
	r.BodyParts = slices.Concat(r.BodyParts, r.addObject(o, true).Pages())
}
