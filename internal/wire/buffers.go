package wire

import (
	"math/bits"
	"sync"
)

// recycled holds bodies given back by Recycle, in eight size classes per doubling.
var recycled [33 * 8]sync.Pool

// sizeClass rounds n, which is above MaxBorrowed, up by at most an eighth.
func sizeClass(n int) (class, size int) {
	shift := bits.Len(uint(n-1)) - 4
	steps := (n-1)>>shift + 1
	return shift*8 + steps - 9, steps << shift
}

// NewBody returns n bytes, more than MaxBorrowed, that the caller must overwrite whole.
func NewBody(n int) []byte {
	class, size := sizeClass(n)
	if body, ok := recycled[class].Get().(*[]byte); ok {
		return (*body)[:n]
	}
	return make([]byte, n, size)
}

// Recycle offers a body's memory to a later NewBody.
func Recycle(body []byte) {
	if cap(body) <= MaxBorrowed {
		return
	}
	if class, size := sizeClass(cap(body)); size == cap(body) && class < len(recycled) {
		recycled[class].Put(&body)
	}
}
