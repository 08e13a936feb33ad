// Package simulation holds a seeded test of the session's guarantees: random operations from many
// goroutines, over links that delay, fragment, stall and cut, on a fake clock.
//
// A seed fixes what each goroutine and link does. It does not fix how goroutines that run at the same
// instant interleave, so replay a failure with -count.
package simulation
