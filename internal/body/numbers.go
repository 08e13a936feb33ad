package body

import (
	"encoding/binary"
	"slices"
	"unsafe"
)

// Numbers are little-endian on the wire. On most machines that is their form in memory too, so they
// are sent and read where they lie. T is a type of number in all of this file.

var bigEndian = binary.NativeEndian.Uint16([]byte{0, 1}) == 1

// SizeOf is how many bytes a T has.
func SizeOf[T any]() int { return int(unsafe.Sizeof(*new(T))) }

// Bytes returns the memory of numbers.
func Bytes[T any](numbers []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(numbers))), len(numbers)*SizeOf[T]())
}

// Numbers returns the numbers that memory holds, in the machine's byte order. They are that memory,
// unless it is not aligned for them.
func Numbers[T any](memory []byte) []T {
	size := SizeOf[T]()
	if len(memory) < size {
		return []T{}
	}
	if !aligned(memory, size) {
		memory = Copy(nil, memory, size)
	}
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(memory))), len(memory)/size)
}

// Convert turns numbers of size bytes each from the wire's byte order to the machine's, or back.
// The result is aligned for them, and is a copy only where it must be.
func Convert(data []byte, size int) []byte {
	if size == 1 || len(data) == 0 {
		return data
	}
	if !bigEndian && aligned(data, size) {
		return data
	}
	data = Copy(nil, data, size)
	if bigEndian {
		for number := range slices.Chunk(data, size) {
			slices.Reverse(number)
		}
	}
	return data
}

// Copy copies numbers of size bytes each into the memory of reuse, or into new memory if that is too
// small or not aligned for them.
func Copy(reuse, data []byte, size int) []byte {
	if cap(reuse) < len(data) || !aligned(reuse, size) {
		reuse = nil // append rounds up to a size class, and each is aligned for any number
	}
	return append(reuse[:0], data...)
}

func aligned(memory []byte, size int) bool {
	return uintptr(unsafe.Pointer(unsafe.SliceData(memory)))&uintptr(size-1) == 0
}
