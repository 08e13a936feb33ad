package wire

import (
	"net"
	"os"
	"sync"
	"syscall"
)

// writeStep is the most that one blocking write takes, so that progress shows on the slowest link.
const writeStep = 64 << 10

// output is the part of a Writer that belongs to the goroutine that is writing.
type output struct {
	socket   syscall.RawConn  // nil unless the connection is a bare socket
	tryWrite func([]byte) int // else what writes without blocking, if the carrier can
	widened  bool             // by the first large body
	torn     error            // of the write that failed; what followed it would be read as the rest of its packet
	pieces   [][]byte

	// The arguments and the result of toSocket, which is bound once so that a write allocates nothing.
	toSocket func(fd uintptr) bool
	batch    *batch
	mayBlock bool
	wrote    int
	err      error
}

func (w *Writer) initOutput() {
	o := &w.out
	o.socket = bareSocket(w.conn)
	if stream, ok := w.conn.(tryWriter); ok {
		o.tryWrite = stream.TryWrite
	} else if o.socket == nil {
		o.tryWrite = shortWrite(w.conn)
	}
	o.toSocket = func(fd uintptr) bool {
		w.loans.Lock()
		o.pieces = o.batch.pieces(o.pieces[:0])
		o.wrote, o.err = writeSocket(fd, o.pieces)
		w.loans.Unlock()
		clear(o.pieces)
		return o.wrote > 0 || o.err != nil || !o.mayBlock
	}
}

// write sends b, or as much as the connection takes at once, and reports whether it is done with it.
func (w *Writer) write(b *batch, mayBlock bool) bool {
	if b.size > 4*writeStep && !w.out.widened {
		w.out.widened = true
		WidenSendBuffer(w.conn)
	}
	if mayBlock && w.out.socket == nil && b.size > maxCopied {
		cork(w.conn, true)
		defer cork(w.conn, false)
	}
	w.finishLoans(b, 0)
	for !b.empty() && w.out.torn == nil {
		n, err := w.writeSome(b, mayBlock)
		if n == 0 && !mayBlock {
			return false // the blocking write meets any error again
		}
		if err != nil {
			w.out.torn = w.fail(err)
			break
		}
		w.written.Add(uint64(n))
		w.dequeue(b, n)
		w.finishLoans(b, n)
	}
	if w.out.torn != nil {
		w.dequeue(b, b.size)
		for _, loan := range b.loans[b.next:] {
			loan.Finish(w.out.torn)
		}
	}
	if b.counted > 0 {
		w.config.Backlog.Add(-int64(b.counted))
	}
	b.recycle()
	return true
}

// dequeue takes n bytes of b out of the window.
func (w *Writer) dequeue(b *batch, n int) {
	b.size -= n
	w.mu.Lock()
	defer w.mu.Unlock()
	if n > shortBody { // a link with only short writes needs no wider window, and the clock is dear
		w.rate.add(n)
	}
	w.window.Shrink(n)
}

// finishLoans passes over n written bytes of b, and ends the loans that they complete.
func (w *Writer) finishLoans(b *batch, n int) {
	first := b.next
	if first == len(b.loans) {
		b.from += n
		return
	}
	w.loans.Lock()
	b.advance(n)
	w.loans.Unlock()
	for _, loan := range b.loans[first:b.next] {
		loan.Finish(w.out.torn)
	}
}

func (w *Writer) writeSome(b *batch, mayBlock bool) (int, error) {
	o := &w.out
	w.begun.Add(1)
	if mayBlock {
		w.blocked.start()
		defer w.blocked.stop()
	}
	switch {
	case o.socket != nil:
		o.batch, o.mayBlock, o.wrote, o.err = b, mayBlock, 0, nil
		err := o.socket.Write(o.toSocket)
		o.batch = nil
		if o.err != nil {
			err = &net.OpError{Op: "write", Net: w.conn.LocalAddr().Network(), Addr: w.conn.RemoteAddr(), Err: os.NewSyscallError("write", o.err)}
		}
		return o.wrote, err
	case !mayBlock && (o.tryWrite == nil || len(b.loans) > 0):
		return 0, nil
	case !mayBlock:
		return o.tryWrite(b.buf[b.from:]), nil
	case b.next == len(b.loans):
		return w.conn.Write(b.buf[b.from:min(len(b.buf), b.from+writeStep)])
	}
	// A blocked Write cannot be made to let go of its bytes, so it never gets a sender's.
	step := steps.Get().(*[writeStep]byte)
	defer steps.Put(step)
	n := 0
	w.loans.Lock()
	o.pieces = b.pieces(o.pieces[:0])
	for i := 0; i < len(o.pieces) && n < writeStep; i++ {
		n += copy(step[n:], o.pieces[i])
	}
	w.loans.Unlock()
	clear(o.pieces)
	return w.conn.Write(step[:n])
}

var steps = sync.Pool{New: func() any { return new([writeStep]byte) }}
