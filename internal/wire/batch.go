package wire

import "sync"

// batch is the packets of one write: bytes that were copied to buf, with lent bodies between them.
type batch struct {
	buf     []byte
	loans   []*Loan
	size    int // the bytes that are still to be written
	counted int // the bytes of buf that are in the backlog

	from, next int // how much of buf and of loans has been written
}

var batches = sync.Pool{New: func() any { return new(batch) }}

// recycle offers the batch's memory to a later one, unless a burst has made it too large to keep.
func (b *batch) recycle() {
	if cap(b.buf) <= 4*QueueBytes {
		clear(b.loans)
		*b = batch{buf: b.buf[:0], loans: b.loans[:0]}
		batches.Put(b)
	}
}

// borrow adds a body that stays in its sender's memory, which mu then guards.
func (b *batch) borrow(body [][]byte, mu *sync.Mutex) *Loan {
	loan := &Loan{mu: mu, parts: make([][]byte, 0, len(body)), at: len(b.buf), done: make(chan struct{})}
	for _, part := range body {
		if len(part) > 0 {
			loan.parts = append(loan.parts, part)
		}
	}
	b.loans = append(b.loans, loan)
	return loan
}

func (b *batch) empty() bool { return b.from == len(b.buf) && b.next == len(b.loans) }

// maxPieces is how many buffers one system call takes.
const maxPieces = 1024

// pieces appends what is still to be written, in order. The caller holds the loans' lock.
func (b *batch) pieces(to [][]byte) [][]byte {
	from := b.from
	for _, loan := range b.loans[b.next:] {
		if from < loan.at {
			to, from = append(to, b.buf[from:loan.at]), loan.at
		}
		to = append(to, loan.parts...)
		if len(to) >= maxPieces {
			return to[:maxPieces]
		}
	}
	if from < len(b.buf) {
		to = append(to, b.buf[from:])
	}
	return to
}

// advance passes over n written bytes, and the loans that they complete. The caller holds the loans' lock.
func (b *batch) advance(n int) {
	for ; b.next < len(b.loans); b.next++ {
		loan := b.loans[b.next]
		copied := min(n, loan.at-b.from)
		b.from, n = b.from+copied, n-copied
		for len(loan.parts) > 0 && n >= len(loan.parts[0]) {
			n -= len(loan.parts[0])
			loan.parts[0], loan.parts = nil, loan.parts[1:]
		}
		if len(loan.parts) > 0 {
			loan.parts[0] = loan.parts[0][n:]
		}
		if len(loan.parts) > 0 || b.from < loan.at {
			return
		}
	}
	b.from += n
}
