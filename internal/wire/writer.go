package wire

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// QueueBytes is how much may wait to be written before senders wait too.
	QueueBytes = 128 << 10
	flushBytes = 24 << 10
	maxCopied  = 32 << 10  // a longer body is written from the sender's memory, unless it fits the queue
	writeStep  = 256 << 10 // each step must be taken within the stall timeout

	// Once a server's full queues hold this much, each of its writers makes do with less.
	pressureBacklog = 16 << 20
	pressureQueue   = 8 << 10
	pressureCopied  = 1 << 10
)

// WriterConfig sets a Writer's limits and hooks.
type WriterConfig struct {
	StallTimeout time.Duration
	// Failed is called once, when a write fails or stalls.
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
type Writer struct {
	conn     net.Conn
	config   WriterConfig
	tryWrite func([]byte) int // writes what fits without blocking; nil where the carrier cannot
	stall    stallWatch
	widened  bool  // by the first large body
	torn     error // of the write that failed; what followed it would be read as the rest of its packet

	drainSoon func() // bound once, so that starting a goroutine allocates nothing

	scheduled    atomic.Bool // drainSoon is on its way
	writing      atomic.Bool
	worthWriting atomic.Bool // pending is worth a write of its own
	full         atomic.Bool
	bulkSteps    atomic.Uint32

	mu      sync.Mutex
	pending *batch
	room    chan struct{} // closed when pending is taken
	err     error
}

type batch struct {
	buf     []byte
	bodies  []lentBody
	lent    int
	counted int // in the backlog
}

// lentBody is the sender's memory, to be written at an offset of the batch's buffer.
type lentBody struct {
	at      int
	data    []byte
	written chan error
}

var batches = sync.Pool{New: func() any { return new(batch) }}

func (w *Writer) recycle(b *batch) {
	if b.counted > 0 {
		w.config.Backlog.Add(-int64(b.counted))
	}
	if cap(b.buf) <= 4*QueueBytes {
		clear(b.bodies)
		*b = batch{buf: b.buf[:0], bodies: b.bodies[:0]}
		batches.Put(b)
	}
}

// NewWriter returns a Writer to conn. It runs a goroutine only while there is something to write.
func NewWriter(conn net.Conn, config WriterConfig) *Writer {
	w := &Writer{conn: conn, config: config, tryWrite: nonBlockingWrite(conn)}
	if stream, ok := conn.(tryWriter); ok {
		w.tryWrite = stream.TryWrite
	}
	w.config.Backlog = cmp.Or(config.Backlog, new(atomic.Int64))
	w.stall.limit = config.StallTimeout
	w.stall.expire = func() { _ = w.fail(fmt.Errorf("%w: it read nothing for %v", ErrStalled, config.StallTimeout)) }
	w.drainSoon = func() {
		runtime.Gosched() // senders that are ready to run join this batch
		w.scheduled.Store(false)
		w.drain(w.begin())
	}
	return w
}

// Full tells whether a sender should call WaitRoom first.
func (w *Writer) Full() bool { return w.full.Load() }

// StalledFor is how long the write under way has taken.
func (w *Writer) StalledFor() time.Duration { return w.stall.wait.elapsed() }

// Excuse records that the peer has said it holds back on purpose. A blocked write then counts as
// stalled only from now.
func (w *Writer) Excuse() { w.stall.excuse.start() }

// ExcusedFor is how much longer the last excuse holds, or 0.
func (w *Writer) ExcusedFor() time.Duration { return w.stall.excusedFor() }

// BulkSteps counts the steps of large bodies that the peer has taken.
func (w *Writer) BulkSteps() uint32 { return w.bulkSteps.Load() }

// WaitRoom waits until the full queue is taken, or done closes. It admits every waiter then,
// so that a busy sender cannot starve the others.
func (w *Writer) WaitRoom(ctx context.Context, done <-chan struct{}) error {
	w.mu.Lock()
	if !w.full.Load() {
		w.mu.Unlock()
		return nil
	}
	if w.room == nil {
		w.room = make(chan struct{})
	}
	room := w.room
	w.mu.Unlock()
	w.Flush(false)
	select {
	case <-room:
	case <-done:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return nil
}

// Queue adds packets, all or none, and never blocks; Flush sends them. If written is not nil,
// a body is still being read from, until written yields.
func (w *Writer) Queue(packets ...Outgoing) (written <-chan error, err error) {
	if _, err := w.Lock(); err != nil {
		return nil, err
	}
	defer w.Unlock()
	for _, p := range packets {
		written = cmp.Or(w.Add(append(w.pending.buf, p.Head...), p.Body), written)
	}
	return written, nil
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
func (w *Writer) Add(withHead, body []byte) (written <-chan error) {
	b := w.pending
	if w.config.Tap != nil {
		w.config.Tap(true, Outgoing{withHead[len(b.buf):], body}.Packet())
	}
	if w.lends(len(body), len(withHead)) {
		b.buf = withHead
		written = b.lend(body)
	} else {
		b.buf = append(withHead, body...)
	}
	if size := len(b.buf) + b.lent; size >= pressureQueue {
		w.grown(b, size)
	}
	return written
}

func (w *Writer) grown(b *batch, size int) {
	full := size >= QueueBytes || w.underPressure(size)
	if (full || size >= flushBytes) && !w.worthWriting.Load() {
		w.worthWriting.Store(true)
	}
	if full {
		w.full.Store(true)
		w.config.Backlog.Add(int64(cap(b.buf) - b.counted))
		b.counted = cap(b.buf)
	}
}

// lends tells whether a body is written from the sender's memory, given what the batch holds.
// Lending makes the sender wait, which costs more than a copy of what fits the queue.
func (w *Writer) lends(body, queued int) bool {
	return body > maxCopied && (queued+body > QueueBytes || w.underPressure(body)) || body > pressureCopied && w.underPressure(queued)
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

func (b *batch) lend(data []byte) chan error {
	written := make(chan error, 1)
	b.bodies = append(b.bodies, lentBody{len(b.buf), data, written})
	b.lent += len(data)
	return written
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
