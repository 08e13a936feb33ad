package wire

import "net"

// Flush starts writing what is queued, and never blocks. With alone set, no other sender is
// expected soon. Then, or when a batch has reached flushBytes, the caller writes by itself if it can: that spares
// a goroutine switch, and the peer can work on the batch while the caller fills the next.
func (w *Writer) Flush(alone bool) {
	if w.writing.Load() {
		return
	}
	if !alone && !w.worthWriting.Load() {
		if !w.scheduled.Load() && !w.scheduled.Swap(true) {
			go w.drainSoon()
		}
		return
	}
	b := w.begin()
	if b != nil && w.tryWrite != nil && len(b.bodies) == 0 {
		if n := w.tryWrite(b.buf); n < len(b.buf) {
			b.buf = b.buf[:copy(b.buf, b.buf[n:])]
		} else {
			w.recycle(b)
			b = w.next()
		}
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

// Drained yields once all that is queued has been written, or has failed.
func (w *Writer) Drained() <-chan error {
	w.mu.Lock()
	written := w.open().lend(nil)
	w.mu.Unlock()
	w.Flush(true)
	return written
}

func (w *Writer) take() *batch {
	b := w.pending
	w.pending = nil
	if w.worthWriting.Load() {
		w.worthWriting.Store(false)
		w.full.Store(false)
	}
	if w.room != nil {
		close(w.room)
		w.room = nil
	}
	return b
}

// next takes the pending batch, or ends the flush when there is none.
func (w *Writer) next() *batch {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pending == nil {
		w.writing.Store(false)
		return nil
	}
	return w.take()
}

func (w *Writer) drain(b *batch) {
	for ; b != nil; b = w.next() {
		from := 0
		for _, body := range b.bodies {
			body.written <- w.write(b.buf[from:body.at], body.data)
			from = body.at
		}
		_ = w.write(nil, b.buf[from:]) // a failure has gone to Failed
		w.recycle(b)
	}
}

// write sends head and then data, a step at a time.
func (w *Writer) write(head, data []byte) error {
	defer w.stall.end()
	if len(data) > writeStep && !w.widened {
		w.widened = true
		WidenSendBuffer(w.conn)
	}
	for w.torn == nil && len(head)+len(data) > 0 {
		if len(head) == 0 && len(data) > writeStep && w.tryWrite != nil {
			// Steps are for telling a slow peer from a stalled one. A fast one takes far more at once.
			if n := w.tryWrite(data); n > 0 {
				data = data[n:]
				w.bulkSteps.Add(1)
				continue
			}
		}
		step := data[:min(len(data), writeStep)]
		w.stall.begin()
		var err error
		switch {
		case len(head) == 0:
			_, err = w.conn.Write(step)
		case len(step) == 0:
			_, err = w.conn.Write(head)
		default:
			_, err = (&net.Buffers{head, step}).WriteTo(w.conn)
		}
		if err != nil {
			w.torn = w.fail(err)
		} else if len(step) == writeStep {
			w.bulkSteps.Add(1)
		}
		head, data = nil, data[len(step):]
	}
	return w.torn
}
