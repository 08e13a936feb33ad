package wire

import "sync"

// batch is the packets of one write: bytes that were copied to buf, with lent bodies between them.
type batch struct {
	buf     []byte
	loans   []*Loan
	lent    int // bytes
	counted int // in the backlog

	from, next int // how much of buf and of loans has been written
}

var batches = sync.Pool{New: func() any { return new(batch) }}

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
