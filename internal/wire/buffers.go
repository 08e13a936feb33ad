package wire

import (
	"bytes"
	"hash/maphash"
	"math/bits"
	"sync"
	"sync/atomic"
	"unsafe"
)

// A body that can be recycled is a slice with spare capacity, laid out as
//
//	its bytes | the rest of its size class | unused marks | its mark
//
// The mark says that this very slice is a body in use. Recycle erases it, and cuts it off the capacity
// before the memory serves again. So no two uses share a mark, and a slice from an earlier use finds
// its own still erased, whoever has the memory by then. Memory with no marks left goes to the collector.
const (
	// MaxSmallBody is the longest body that is not worth recycling.
	MaxSmallBody = 8 << 10

	markSize = 8
	// bytesPerMark gives memory one more use for each so many of its bytes. That is then all that a use allocates, on average.
	bytesPerMark = 512

	classesPerDoubling = 16
)

// bodyPool holds unused memory, by size class.
type bodyPool [33 * classesPerDoubling]sync.Pool

var recycled, staging bodyPool

// take returns n bytes, or nil.
func (p *bodyPool) take(n int) []byte {
	class, _ := sizeClass(n)
	if used, ok := p[class].Get().(*[]byte); ok {
		return (*used)[:n]
	}
	return nil
}

// put keeps the memory, unless its capacity has no place left for a mark.
func (p *bodyPool) put(body []byte) {
	class, size := sizeClass(len(body))
	if cap(body) >= size+markSize {
		p[class].Put(new(body))
	}
}

// sizeClass rounds n, which is above MaxSmallBody, up by at most a sixteenth.
func sizeClass(n int) (class, size int) {
	shift := bits.Len(uint(n-1)) - bits.Len(classesPerDoubling)
	steps := (n-1)>>shift + 1
	return (shift-1)*classesPerDoubling + steps - 1, steps << shift
}

var markSeed = maphash.MakeSeed()

// markOf is the mark of a body in use. A view may end in bytes that a peer chose, so the mark is a
// secret, and differs from one slice to the next.
func markOf(body []byte) uint64 {
	return maphash.Comparable(markSeed, [...]uintptr{uintptr(unsafe.Pointer(unsafe.SliceData(body))), uintptr(len(body)), uintptr(cap(body))})
}

// markPlace is where the slice would have its mark, or nil if it cannot be a body.
func markPlace(body []byte) *atomic.Uint64 {
	if len(body) <= MaxSmallBody {
		return nil
	}
	place := unsafe.Pointer(&body[:cap(body)][cap(body)-markSize])
	if uintptr(place)%markSize != 0 {
		return nil
	}
	return (*atomic.Uint64)(place)
}

func mark(body []byte, m uint64) []byte {
	markPlace(body).Store(m)
	return body
}

// unmark reports whether body had the mark m, and if so erases it. Of several callers, one succeeds.
func unmark(body []byte, m uint64) bool {
	place := markPlace(body)
	// The load comes first, since even a failed swap faults on memory that is mapped read-only.
	return place != nil && place.Load() == m && place.CompareAndSwap(m, 0)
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
	return make([]byte, n, size+size/bytesPerMark*markSize)
}

// CloneBody returns a NewBody with the same bytes.
func CloneBody(body []byte) []byte { return append(NewBody(len(body))[:0], body...) }

// JoinBody returns the parts as one body, in a NewBody if it is long enough for that.
func JoinBody(parts [][]byte) []byte {
	size := Size(parts)
	if size <= MaxSmallBody {
		return bytes.Join(parts, nil)
	}
	body := NewBody(size)[:0]
	for _, part := range parts {
		body = append(body, part...)
	}
	return body
}

// Recycle offers a body's memory to a later NewBody. It does nothing with a body that was recycled
// before, a view of one, or any other slice.
func Recycle(body []byte) {
	if unmark(body, markOf(body)) {
		recycled.put(body[: len(body) : cap(body)-markSize])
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
