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

// recycled holds bodies given back by Recycle, in eight size classes per doubling.
var recycled [33 * 8]sync.Pool

// sizeClass rounds n, which is above MaxSmallBody, up by at most an eighth.
func sizeClass(n int) (class, size int) {
	shift := bits.Len(uint(n-1)) - 4
	steps := (n-1)>>shift + 1
	return shift*8 + steps - 9, steps << shift
}

// A body in use has a mark past the end of its size class, which Recycle removes. So a second
// Recycle, or one of a view or of memory that never was a body, does nothing. A view may end in
// bytes that a peer chose, so the mark is a secret, and differs from one body to the next.
const markSize = 8

var markSeed = maphash.MakeSeed()

func markOf(body []byte) uint64 {
	return maphash.Comparable(markSeed, [...]uintptr{uintptr(unsafe.Pointer(unsafe.SliceData(body))), uintptr(len(body)), uintptr(cap(body))})
}

// NewBody returns n bytes, more than MaxSmallBody, that the caller must overwrite whole.
func NewBody(n int) []byte {
	class, size := sizeClass(n)
	var body []byte
	if used, ok := recycled[class].Get().(*[]byte); ok {
		body = *used
	} else {
		body = make([]byte, size+markSize)
	}
	binary.LittleEndian.PutUint64(body[size:], markOf(body[:n]))
	return body[:n]
}

// CloneBody returns a NewBody with the same bytes.
func CloneBody(body []byte) []byte { return append(NewBody(len(body))[:0], body...) }

// Recycle offers a body's memory to a later NewBody.
func Recycle(body []byte) {
	size := cap(body) - markSize
	if size <= MaxSmallBody || binary.LittleEndian.Uint64(body[size:cap(body)]) != markOf(body) {
		return
	}
	whole := body[:cap(body)]
	clear(whole[size:])
	class, _ := sizeClass(size)
	recycled[class].Put(&whole)
}
