package wire

import "sync/atomic"

// acks sees to it that all that was read has been acknowledged before the Reader waits for more. A peer that
// leaves Nagle's algorithm on, as the authors' runtime does, would otherwise hold its next small packet back for 40 ms.
type acks struct {
	send     func()  // nil where the system has no way to
	writer   *Writer // may be nil
	unneeded atomic.Bool

	owed         bool
	writesAtRead uint64
}

func (a *acks) afterRead() {
	a.owed = a.send != nil && !a.unneeded.Load()
	if a.owed {
		a.writesAtRead = a.writes()
	}
}

func (a *acks) beforeRead() {
	// A write carries the acknowledgement, and spares a system call and a segment.
	if a.owed && a.writes() == a.writesAtRead {
		a.send()
	}
	a.owed = false
}

func (a *acks) writes() uint64 {
	if a.writer == nil {
		return 0
	}
	return a.writer.begun.Load()
}
