package wire

import (
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"sync"
	"unsafe"
)

// MaxSmallBody is the longest body that is not worth recycling.
const MaxSmallBody = 8 << 10

// bodyPool holds unused bodies, in eight size classes per doubling.
type bodyPool [33 * 8]sync.Pool

var recycled, staging bodyPool

// take returns n bytes, or nil.
func (p *bodyPool) take(n int) []byte {
	class, _ := sizeClass(n)
	if used, ok := p[class].Get().(*[]byte); ok {
		return (*used)[:n]
	}
	return nil
}

func (p *bodyPool) put(body []byte) {
	class, _ := sizeClass(cap(body) - lookAhead - markSize)
	p[class].Put(new(body))
}

// sizeClass rounds n, which is above MaxSmallBody, up by at most an eighth.
func sizeClass(n int) (class, size int) {
	shift := bits.Len(uint(n-1)) - 4
	steps := (n-1)>>shift + 1
	return shift*8 + steps - 9, steps << shift
}

// lookAhead is the room past a body's size class, into which its last read also takes the next packet's head.
const lookAhead = 248

// A body in use has a mark past that room, which Recycle removes. So a second
// Recycle, or one of a view or of memory that never was a body, does nothing. A view may end in
// bytes that a peer chose, so the mark is a secret, and differs from one body to the next.
const markSize = 8

var markSeed = maphash.MakeSeed()

func markOf(body []byte) uint64 {
	return maphash.Comparable(markSeed, [...]uintptr{uintptr(unsafe.Pointer(unsafe.SliceData(body))), uintptr(len(body)), uintptr(cap(body))})
}

func mark(body []byte, m uint64) []byte {
	binary.LittleEndian.PutUint64(body[cap(body)-markSize:cap(body)], m)
	return body
}

// unmark reports whether body had the mark m, and if so takes it off.
func unmark(body []byte, m uint64) bool {
	size := cap(body) - markSize
	if size <= MaxSmallBody+lookAhead || binary.LittleEndian.Uint64(body[size:cap(body)]) != m {
		return false
	}
	mark(body, 0)
	return true
}

// NewBody returns n bytes, more than MaxSmallBody, that the caller must overwrite whole.
func NewBody(n int) []byte {
	body := recycled.take(n)
	if body == nil {
		body = allocate(n)
	}
	return mark(body, markOf(body))
}

func allocate(n int) []byte {
	_, size := sizeClass(n)
	return make([]byte, n, size+lookAhead+markSize)
}

// CloneBody returns a NewBody with the same bytes.
func CloneBody(body []byte) []byte { return append(NewBody(len(body))[:0], body...) }

// Recycle offers a body's memory to a later NewBody.
func Recycle(body []byte) {
	if unmark(body, markOf(body)) {
		recycled.put(body)
	}
}

// maxStaged is the longest body that stageBody helps. A longer one no longer fits the processor's cache.
const maxStaged = 2 << 20

// stageBody is NewBody for a body that is read from the network, which must then go through Unstage.
// New memory is zeroed and faulted in before a read can fill it, and the connection waits for that. So
// unless a recycled body is at hand, the read goes to memory that is used again, and is copied from there.
func stageBody(n int) []byte {
	if n > maxStaged {
		return NewBody(n)
	}
	if body := recycled.take(n); body != nil {
		return mark(body, markOf(body))
	}
	body := staging.take(n)
	if body == nil {
		body = allocate(n)
	}
	return mark(body, ^markOf(body))
}

// Unstage returns a copy of a staged body, of which nothing may keep a view, and any other slice as it is.
func Unstage(body []byte) []byte {
	if len(body) <= MaxBorrowed || !unmark(body, ^markOf(body)) {
		return body
	}
	own := append([]byte(nil), body[:cap(body)]...)[:len(body):cap(body)] // unlike make, this does not zero first
	staging.put(body)
	clear(own[len(own):cap(own)]) // it may have held another client's body
	return mark(own, markOf(own))
}
