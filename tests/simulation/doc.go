// Package simulation holds a seeded test of the session's guarantees: random operations from many
// goroutines, over links that delay, fragment, stall, cut and crawl, on a fake clock. Beside those schedules
// are trials, each of which sets up one situation to judge one promise about slow or shared links, and crowds,
// in which clients compete for a server's small budgets. A crowd is judged on flow control: every wait is bounded,
// every drop has a reason that docs/limits.md allows, and at rest every counter is zero.
//
// A seed fixes what each goroutine and link does. It does not fix how goroutines that run at the same
// instant interleave, so replay a failure with -count.
package simulation
