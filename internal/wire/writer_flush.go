package wire

import (
	"time"
)

// Flush starts writing what is queued, and never blocks. With alone set, no other sender is
// expected soon. Then, or when a batch has reached flushBytes, the caller writes by itself if it can: that spares
// a goroutine switch, and the peer can work on the batch while the caller fills the next.
func (w *Writer) Flush(alone bool) {
	if w.writing.Load() {
		return
	}
	if !alone && !w.worthWriting.Load() {
		w.schedule()
		return
	}
	b := w.begin()
	if b != nil && w.write(b, false) {
		b = w.next()
	}
	if b != nil {
		go w.drain(b)
	}
}

// begin makes the caller the one who writes, unless another is or there is nothing to write.
func (w *Writer) begin() *batch {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pending == nil || w.writing.Swap(true) {
		return nil
	}
	return w.take()
}

// Drained returns a Loan that ends once all that is queued has been written, or has failed.
func (w *Writer) Drained() *Loan {
	w.mu.Lock()
	loan := w.lend(w.open(), nil, 0)
	w.mu.Unlock()
	w.Flush(true)
	return loan
}

func (w *Writer) take() *batch {
	b := w.pending
	w.pending = nil
	if w.worthWriting.Load() {
		w.worthWriting.Store(false)
		w.halfFull.Store(false)
		w.full.Store(false)
	}
	w.wakeSenders()
	return b
}

// next takes the pending batch. It ends the flush when there is none, or a short one that another will write.
func (w *Writer) next() *batch {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pending == nil || w.scheduled.Load() && !w.worthWriting.Load() {
		w.writing.Store(false)
		return nil
	}
	return w.take()
}

func (w *Writer) drain(b *batch) {
	for ; b != nil; b = w.next() {
		w.write(b, true)
	}
}

// FlushSparse is Flush for a connection's only sender, which may have more to send at once. If its
// last packet was a while ago, as a model's last token is, there is nothing to wait for.
func (w *Writer) FlushSparse() {
	const aWhile = time.Millisecond
	alone := false
	if w.idle() {
		now := Now()
		alone = now-time.Duration(w.sparseAt.Swap(int64(now))) > aWhile
	}
	w.Flush(alone)
}

// FlushBehind is Flush for one of many streams. A model's step wakes all their senders at once, so the
// write takes its place behind the goroutines that are ready to run, and carries their packets too.
func (w *Writer) FlushBehind() {
	if w.worthWriting.Load() {
		w.Flush(true)
	} else if w.schedule() {
		go func() {}() // the newest goroutine runs first, and sends the one before it to the back of the queue
	}
}

// schedule has a goroutine write what is queued, and reports whether it had to start one.
func (w *Writer) schedule() bool {
	if w.scheduled.Load() || w.scheduled.Swap(true) {
		return false
	}
	go w.drainSoon()
	return true
}
