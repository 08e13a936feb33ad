package wire

import (
	"cmp"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
)

const (
	// QueueBytes is how much may wait to be written before senders wait too.
	QueueBytes = 128 << 10
	flushBytes = 24 << 10
	maxCopied  = 32 << 10 // a longer body is written from the sender's memory
	maxLent    = 2 << 20  // the most that large bodies may hold together, on the fastest link

	// Once a server's full queues hold this much, each of its writers makes do with less.
	pressureBacklog = 16 << 20
	pressureQueue   = 8 << 10
	pressureCopied  = 1 << 10
)

// WriterConfig sets a Writer's limits and hooks.
type WriterConfig struct {
	// Failed is called once, when a write fails.
	Failed func(error)
	// Tap, if set, sees each packet as it is queued.
	Tap Tap
	// Backlog, if set, counts the memory of full queues until they are written, for all writers that share it.
	Backlog *atomic.Int64
}

// WriteError is what senders get once a write has failed.
type WriteError struct{ Err error }

func (e *WriteError) Error() string { return e.Err.Error() }
func (e *WriteError) Unwrap() error { return e.Err }

// Writer queues packets from many goroutines and writes them in order. Whatever is queued
// during one write leaves with the next, so batches form under load and need no timer.
// Senders may hold their own locks when they queue; mu is the last that anybody takes.
type Writer struct {
	conn      net.Conn
	config    WriterConfig
	turn      Turn
	drainSoon func() // bound once, so that starting a goroutine allocates nothing

	scheduled    atomic.Bool // drainSoon is on its way
	writing      atomic.Bool // a goroutine owns out
	worthWriting atomic.Bool // pending is worth a write of its own
	full         atomic.Bool
	halfFull     atomic.Bool   // large bodies wait from here on, so that little is sent for callers who have left
	lentLarge    atomic.Int64  // bytes of large bodies, until they are written
	rate         rateMeter     // of lent bodies
	written      atomic.Uint64 // bytes
	blocked      stopwatch
	sparseAt     atomic.Int64 // when FlushSparse last found the writer idle
	out          output
	loans        sync.Mutex // guards the memory that senders have lent

	mu      sync.Mutex
	pending *batch
	room    chan struct{} // closed when pending is taken, or a large loan ends
	err     error
}

func (w *Writer) recycle(b *batch) {
	if b.counted > 0 {
		w.config.Backlog.Add(-int64(b.counted))
	}
	if cap(b.buf) <= 4*QueueBytes {
		clear(b.loans)
		*b = batch{buf: b.buf[:0], loans: b.loans[:0]}
		batches.Put(b)
	}
}

// NewWriter returns a Writer to conn. It runs a goroutine only while there is something to write.
func NewWriter(conn net.Conn, config WriterConfig) *Writer {
	w := &Writer{conn: conn, config: config, turn: NewTurn()}
	w.config.Backlog = cmp.Or(config.Backlog, new(atomic.Int64))
	w.rate.began.Store(int64(Now()))
	w.initOutput()
	w.drainSoon = func() {
		runtime.Gosched() // senders that are ready to run join this batch
		w.scheduled.Store(false)
		w.drain(w.begin())
	}
	return w
}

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
	if w.config.Tap != nil {
		w.config.Tap(true, packetOf(withHead[len(b.buf):], body))
	}
	b.buf = withHead
	if size := Size(body); w.lends(size, len(withHead)) {
		loan = w.lend(b, body, size)
	} else {
		for _, part := range body {
			b.buf = append(b.buf, part...)
		}
	}
	if size := len(b.buf) + b.lent; size >= pressureQueue {
		w.grown(b, size)
	}
	return loan
}

func (w *Writer) lend(b *batch, body [][]byte, size int) *Loan {
	loan := &Loan{mu: &w.loans, parts: make([][]byte, 0, len(body)), at: len(b.buf), done: make(chan struct{})}
	for _, part := range body {
		if len(part) > 0 {
			loan.parts = append(loan.parts, part)
		}
	}
	if size > TurnBytes {
		loan.large = size
		w.lentLarge.Add(int64(size))
	}
	b.loans, b.lent = append(b.loans, loan), b.lent+size
	return loan
}

func (w *Writer) grown(b *batch, size int) {
	full := size >= QueueBytes || w.underPressure(size)
	if (full || size >= flushBytes) && !w.worthWriting.Load() {
		w.worthWriting.Store(true)
	}
	if full || size >= QueueBytes/2 {
		w.halfFull.Store(true)
	}
	if full {
		w.full.Store(true)
		w.config.Backlog.Add(int64(cap(b.buf) - b.counted))
		b.counted = cap(b.buf)
	}
}

// lends tells whether a body is written from the sender's memory, given what the batch holds.
func (w *Writer) lends(body, queued int) bool {
	return body > maxCopied || body > pressureCopied && w.underPressure(queued)
}

// underPressure tells whether a batch of this size is as much as the server can spare.
func (w *Writer) underPressure(size int) bool {
	return size >= pressureQueue && w.config.Backlog.Load() > pressureBacklog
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
