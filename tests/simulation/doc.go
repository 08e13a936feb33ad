// Package simulation holds a seeded test of the session's guarantees: random operations from many
// goroutines, over links that delay, fragment, stall, cut and crawl, on a fake clock. Beside those schedules
// are trials, each of which sets up one situation to judge one promise about slow or shared links.
//
// A seed fixes what each goroutine and link does. It does not fix how goroutines that run at the same
// instant interleave, so replay a failure with -count.
package simulation
