package wire

import (
	"cmp"
	"context"
	"net"
	"sync"
	"sync/atomic"
)

// A Writer's window is what its link takes in a millisecond, from QueueBytes to maxWindow. While the
// writers of a server hold more than maxBacklog together, it is minWindow.
const (
	// QueueBytes is how much may wait to be written on a link that is not known to be fast.
	QueueBytes = 128 << 10
	maxWindow  = 2 << 20
	minWindow  = 8 << 10
	maxBacklog = 16 << 20
)

// maxCopied is the longest body that is copied into the queue. A longer one is a Loan.
const maxCopied = 32 << 10

// WriterConfig sets a Writer's limits and hooks.
type WriterConfig struct {
	// Failed is called once, when a write fails.
	Failed func(error)
	// Tap, if set, sees each packet as it is queued.
	Tap Tap
	// Backlog, if set, counts the bytes that wait in the queues of all writers that share it.
	Backlog *atomic.Int64
}

// WriteError is what senders get once a write has failed.
type WriteError struct{ Err error }

func (e *WriteError) Error() string { return e.Err.Error() }
func (e *WriteError) Unwrap() error { return e.Err }

// Writer queues packets from many goroutines and writes them in order. A sender calls Enter, Queue and
// Flush. The Window is the rule for who may enter, and Flush has the rule for when to write. What must
// not wait, such as a cancel, is queued without entering.
//
// Senders may hold their own locks when they queue; mu is the last that anybody takes.
type Writer struct {
	conn      net.Conn
	config    WriterConfig
	window    *Window
	writeSoon func() // bound once, so that starting a goroutine allocates nothing

	written atomic.Uint64 // bytes
	begun   atomic.Uint64 // writes
	blocked stopwatch
	out     output
	loans   sync.Mutex  // guards the memory that senders have lent
	covered atomic.Bool // what is queued will be written with no help from its sender; see setState

	mu        sync.Mutex
	pending   *batch // what the next write takes
	writing   bool   // a goroutine owns out
	scheduled bool   // writeSoon is on its way
	rate      rateMeter
	err       error
}

// NewWriter returns a Writer to conn. It runs a goroutine only while there is something to write.
func NewWriter(conn net.Conn, config WriterConfig) *Writer {
	w := &Writer{conn: conn, config: config, rate: rateMeter{began: Now()}}
	w.config.Backlog = cmp.Or(config.Backlog, new(atomic.Int64))
	w.window = NewWindow(&w.mu, w.fitsWindow)
	w.writeSoon = w.yieldAndWrite
	w.initOutput()
	return w
}

func (w *Writer) fitsWindow(bytes int) bool {
	switch {
	case bytes <= minWindow:
		return true
	case w.config.Backlog.Load() > maxBacklog:
		return false
	case bytes <= QueueBytes:
		return true
	default:
		return bytes <= maxWindow && w.rate.takesInAMilli(bytes)
	}
}

// TryEnter is [Window.TryEnter].
func (w *Writer) TryEnter(body int) (Room, bool) { return w.window.TryEnter(body) }

// Enter is [Window.Enter].
func (w *Writer) Enter(ctx context.Context, stop <-chan struct{}, body int) (Room, error) {
	if room, ok := w.window.TryEnter(body); ok {
		return room, nil
	}
	w.Flush(false) // this very sender may have put that off
	return w.window.Enter(ctx, stop, body)
}

// Full tells whether a whole window waits behind the write that is under way.
func (w *Writer) Full() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.pending != nil && !w.fitsWindow(w.pending.size)
}

// Held is [Window.Held].
func (w *Writer) Held() int { return w.window.Held() }

// Queue adds packets, all or none, and never blocks; Flush sends them. The Loan is nil if every
// body was copied.
func (w *Writer) Queue(packets ...Outgoing) (last *Loan, err error) {
	if _, err := w.Lock(); err != nil {
		return nil, err
	}
	defer w.Unlock()
	for _, p := range packets {
		if loan := w.Add(append(w.pending.buf, p.Head...), p.Body); loan != nil {
			loan.earlier, last = last, loan
		}
	}
	return last, nil
}

// Lock returns the queue's buffer, so that a packet's head can be encoded where it will be written
// from. Unless it fails, Unlock must follow.
func (w *Writer) Lock() ([]byte, error) {
	w.mu.Lock()
	if err := w.err; err != nil {
		w.mu.Unlock()
		return nil, err
	}
	return w.open().buf, nil
}

// Unlock follows Lock.
func (w *Writer) Unlock() { w.mu.Unlock() }

// Add is Queue for one packet, whose head has been appended to the buffer from Lock.
func (w *Writer) Add(withHead []byte, body [][]byte) (loan *Loan) {
	b := w.pending
	head, bodySize := withHead[len(b.buf):], Size(body)
	if w.config.Tap != nil {
		w.config.Tap(true, packetOf(head, body))
	}
	b.buf = withHead
	if bodySize > maxCopied {
		loan = b.borrow(body, &w.loans)
	} else {
		for _, part := range body {
			b.buf = append(b.buf, part...)
		}
	}
	b.size += len(head) + bodySize
	// The backlog is counted in steps, since all of a server's writers share it.
	if uncounted := len(b.buf) - b.counted; uncounted >= minWindow/2 {
		w.config.Backlog.Add(int64(uncounted))
		b.counted = len(b.buf)
	}
	w.window.Grow(len(head) + bodySize)
	w.setState(w.writing, w.scheduled)
	return loan
}

func (w *Writer) open() *batch {
	if w.pending == nil {
		w.pending = batches.Get().(*batch)
	}
	return w.pending
}

func (w *Writer) fail(err error) error {
	if w.Stop(&WriteError{err}) {
		w.config.Failed(err)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.err
}

// Stop makes Queue fail with err from now on, and reports whether it was the first to.
// What is queued still leaves, unless the connection is closed.
func (w *Writer) Stop(err error) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	first := w.err == nil
	if first {
		w.err = err
	}
	return first
}

// Stopped tells whether Queue fails.
func (w *Writer) Stopped() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.err != nil
}
