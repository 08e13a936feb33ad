package wire

import "runtime"

// worthAWrite is the size from which a batch gains nothing by waiting for more.
const worthAWrite = 24 << 10

// Flush starts writing what is queued, and never blocks. alone says that no other packet is expected soon.
//
// If nobody is writing and there is nothing to wait for, the sender writes by itself, which spares a
// goroutine switch. Otherwise one goroutine writes. Whatever is queued during one write leaves with the
// next, so batches form under load and need no timer.
func (w *Writer) Flush(alone bool) {
	if !alone && w.covered.Load() {
		return
	}
	w.mu.Lock()
	switch {
	case w.writing || w.pending == nil:
	case alone || w.pending.size >= worthAWrite:
		b := w.take()
		w.mu.Unlock()
		w.writeAsSender(b)
		return
	case !w.scheduled:
		w.setState(false, true)
		go w.writeSoon()
	}
	w.mu.Unlock()
}

// Covered tells whether a write is under way or about to be, which will take what is queued.
func (w *Writer) Covered() bool { return w.covered.Load() }

// setState is called under the lock, and whenever the pending batch has grown.
func (w *Writer) setState(writing, scheduled bool) {
	w.writing, w.scheduled = writing, scheduled
	if covered := writing || w.leftToScheduled(); covered != w.covered.Load() {
		w.covered.Store(covered)
	}
}

// leftToScheduled tells whether the pending batch should wait for the goroutine that is on its way.
func (w *Writer) leftToScheduled() bool {
	return w.scheduled && (w.pending == nil || w.pending.size < worthAWrite)
}

// take makes the caller the one who writes, and gives it the pending batch.
func (w *Writer) take() *batch {
	b := w.pending
	w.pending = nil
	w.setState(true, w.scheduled)
	return b
}

// next takes the batch that follows a write, or else ends the writing and returns nil.
func (w *Writer) next() *batch {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pending == nil || w.leftToScheduled() {
		w.setState(false, w.scheduled)
		return nil
	}
	return w.take()
}

// writeAsSender writes what the connection takes at once, and leaves the rest to a goroutine.
func (w *Writer) writeAsSender(b *batch) {
	if w.write(b, false) {
		b = w.next()
	}
	if b != nil {
		go w.writeAll(b)
	}
}

func (w *Writer) yieldAndWrite() {
	runtime.Gosched() // senders that are ready to run join this batch
	var b *batch
	w.mu.Lock()
	w.setState(w.writing, false)
	if !w.writing && w.pending != nil {
		b = w.take()
	}
	w.mu.Unlock()
	w.writeAll(b)
}

func (w *Writer) writeAll(b *batch) {
	for ; b != nil; b = w.next() {
		w.write(b, true)
	}
}

// Drained returns a Loan that ends once all that is queued has been written, or has failed.
func (w *Writer) Drained() *Loan {
	w.mu.Lock()
	loan := w.open().borrow(nil, &w.loans)
	w.mu.Unlock()
	w.Flush(true)
	return loan
}
