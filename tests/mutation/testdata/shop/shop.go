// Package shop is code to mutate, with tests that have known gaps.
package shop

import "os"

// Fits is tested, but not at its limit and not with large numbers.
func Fits(a, b uint8) bool { return uint64(a)+uint64(b) <= 100 }

// Mask is not tested.
func Mask(n int) (mask uint64) {
	for i := range n {
		mask |= 1 << i
	}
	return mask
}

// Setting is decoded only into fresh values.
type Setting struct {
	On   bool
	Mode os.FileMode
}

// Decode fills in s.
func (s *Setting) Decode(b byte) {
	s.On = b != 0
	s.Mode = 0o600
}
