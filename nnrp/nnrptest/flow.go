package nnrptest

import (
	"bytes"
	"cmp"
	"io"
	"math"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/wire"
)

const (
	defaultBuffer = 256 << 10
	segmentSize   = 1460 // what TCP carries in one Ethernet frame
	never         = math.MaxInt64
)

// Flow is one direction of a [Link]. Its faults can be combined, and set at any time from any goroutine.
type Flow struct {
	link    *Link
	reverse *Flow

	queue, late            []chunk
	queued                 int   // bytes in queue
	arrived                int64 // bytes that the reader has taken
	writing                bool  // one write at a time, so that two do not mix
	readerGone, writerGone bool
	readBy, writeBy        time.Time

	cutter  wire.Cutter
	garbled bool   // the stream is not NNRP, so it has no terminals
	whole   bool   // packets are queued whole, so that one can be slipped between them
	packet  []byte // as much of one as has been written

	delay, terminalDelay time.Duration
	fragment, buffer     int
	rate                 int       // bytes a second; 0 for no limit
	busyUntil            time.Time // when, at that rate, the last byte that was read had arrived
	stallAt, cutAt       int64
	doubled              bool
}

type chunk struct {
	data []byte
	due  time.Time
}

func newFlow(link *Link) *Flow {
	return &Flow{link: link, buffer: defaultBuffer, stallAt: never, cutAt: never}
}

// Rate makes bytes arrive at bytesPerSecond, those already on their way too. Zero ends that.
// They come as over TCP, 1,460 at a time, or a millisecond's worth if that is more.
func (f *Flow) Rate(bytesPerSecond int) {
	f.link.change(func() { f.rate, f.busyUntil = max(bytesPerSecond, 0), time.Now() })
}

// Buffer sets how many bytes can be written and not yet read before a write blocks. Zero restores
// the 256 KiB of a new link. Real sockets and proxies can hold megabytes.
func (f *Flow) Buffer(size int) {
	f.link.change(func() { f.buffer = cmp.Or(max(size, 0), defaultBuffer) })
}

// Backlog tells how many bytes are on their way, and for how long the first has been there to read.
func (f *Flow) Backlog() (size int, unread time.Duration) {
	f.link.mu.Lock()
	defer f.link.mu.Unlock()
	f.releaseLate()
	if _, at := f.nextSegment(); passed(at) && !f.stalled() {
		unread = time.Since(at)
	}
	return f.queued, unread
}

// Delay makes the bytes written from now on arrive d later, still in order.
func (f *Flow) Delay(d time.Duration) { f.link.change(func() { f.delay = d }) }

// Fragment makes each read bring at most size bytes. Zero ends that.
func (f *Flow) Fragment(size int) { f.link.change(func() { f.fragment = size }) }

// StallAfter lets n more bytes arrive, and then nothing, not even the end of the stream, until Resume.
func (f *Flow) StallAfter(n int) { f.link.change(func() { f.stallAt = f.arrived + int64(n) }) }

// Resume ends a stall. No byte is lost.
func (f *Flow) Resume() {
	f.link.change(func() {
		if f.stalled() {
			f.busyUntil = time.Now()
		}
		f.stallAt = never
	})
}

func (f *Flow) stalled() bool { return f.arrived >= f.stallAt }

// CutAfter lets n more bytes arrive, and then cuts the link.
func (f *Flow) CutAfter(n int) {
	f.link.change(func() {
		f.cutAt = f.arrived + int64(n)
		f.link.cut = f.link.cut || n <= 0
	})
}

// DelayTerminals holds each result or drop written from now on back for d, while other packets pass it.
func (f *Flow) DelayTerminals(d time.Duration) { f.link.change(func() { f.terminalDelay = d }) }

// DoubleTerminals sends each result or drop written from now on twice.
func (f *Flow) DoubleTerminals() { f.link.change(func() { f.doubled = true }) }

func (f *Flow) read(b []byte) (int, error) {
	f.link.mu.Lock()
	defer f.link.mu.Unlock()
	for {
		f.releaseLate()
		_, arrival := f.nextSegment()
		switch {
		case f.readerGone:
			return 0, net.ErrClosed
		case f.link.cut:
			return 0, ErrCut
		case passed(f.readBy):
			return 0, os.ErrDeadlineExceeded
		case f.stalled():
			f.link.wait(f.readBy)
		case passed(arrival):
			return f.deliver(b), nil
		case f.writerGone && len(f.queue)+len(f.late) == 0:
			return 0, io.EOF
		case len(f.queue) > 0:
			f.link.wait(f.readBy, arrival)
		default:
			f.link.wait(f.readBy, due(f.late))
		}
	}
}

func due(chunks []chunk) time.Time {
	if len(chunks) == 0 {
		return time.Time{}
	}
	return chunks[0].due
}

// nextSegment tells how many bytes at the head of the queue arrive together, and when.
func (f *Flow) nextSegment() (size int, at time.Time) {
	if len(f.queue) == 0 {
		return 0, time.Time{}
	}
	size = len(f.queue[0].data)
	if f.rate > 0 {
		size = min(size, f.rate, max(segmentSize, f.rate/1000))
	}
	return size, f.arrivalOf(size)
}

// arrivalOf is when the next n bytes, all of one chunk, have arrived.
func (f *Flow) arrivalOf(n int) time.Time {
	at := f.queue[0].due
	if at.Before(f.busyUntil) {
		at = f.busyUntil
	}
	if f.rate == 0 {
		return at
	}
	return at.Add(time.Duration(n) * time.Second / time.Duration(f.rate))
}

func (f *Flow) deliver(b []byte) (n int) {
	b = b[:min(int64(len(b)), min(f.stallAt, f.cutAt)-f.arrived)]
	if f.fragment > 0 {
		b = b[:min(len(b), f.fragment)]
	}
	for n < len(b) {
		size, arrival := f.nextSegment()
		if !passed(arrival) {
			break
		}
		first := &f.queue[0]
		copied := copy(b[n:], first.data[:size])
		n, f.busyUntil = n+copied, f.arrivalOf(copied)
		first.data = first.data[copied:]
		if len(first.data) == 0 {
			first.data, f.queue = nil, f.queue[1:]
		}
	}
	f.queued -= n
	f.arrived += int64(n)
	f.link.cut = f.arrived >= f.cutAt
	f.link.changed.Broadcast()
	return n
}

func (f *Flow) write(b []byte) (n int, err error) {
	f.link.mu.Lock()
	defer f.link.mu.Unlock()
	for f.writing {
		f.link.wait()
	}
	f.writing = true
	defer f.link.changed.Broadcast()
	defer func() { f.writing = false }()
	for {
		switch err := f.writeError(); {
		case err != nil:
			return n, err
		case n == len(b):
			return n, nil
		case f.queued < f.buffer:
			n += f.fill(b[n:])
			f.link.changed.Broadcast()
		default:
			f.link.wait(f.writeBy)
		}
	}
}

func (f *Flow) writeError() error {
	switch {
	case f.writerGone:
		return net.ErrClosed
	case f.link.cut:
		return ErrCut
	case f.readerGone && !f.reverse.stalled(): // the news comes the other way
		return syscall.EPIPE
	case passed(f.writeBy):
		return os.ErrDeadlineExceeded
	default:
		return nil
	}
}

// tryWrite writes what the buffer takes at once. An error is left for write to meet.
func (f *Flow) tryWrite(b []byte) int {
	f.link.mu.Lock()
	defer f.link.mu.Unlock()
	if f.writing || f.writeError() != nil {
		return 0
	}
	defer f.link.changed.Broadcast()
	return f.fill(b)
}

// fill takes as much of b as the buffer has space for.
func (f *Flow) fill(b []byte) (n int) {
	for n < len(b) && f.queued < f.buffer {
		n += f.accept(b[n : n+min(len(b)-n, f.buffer-f.queued)])
	}
	return n
}

// accept takes the bytes at the start of b that belong to one packet, and counts them.
func (f *Flow) accept(b []byte) int {
	f.releaseLate()
	if f.cutter.Between() && (f.doubled || f.terminalDelay > 0) {
		f.whole = true
	}
	if !f.garbled {
		n, err := f.cutter.Take(b)
		b, f.garbled = b[:n], err != nil
	}
	f.packet = append(f.packet, b...)
	if f.garbled || !f.whole {
		f.enqueue(chunk{f.packet, time.Now().Add(f.delay)})
	} else if f.cutter.Between() {
		f.sendWhole()
	} else {
		return len(b)
	}
	f.packet = nil
	return len(b)
}

func (f *Flow) sendWhole() {
	packet := chunk{f.packet, time.Now().Add(f.delay)}
	_, terminal := f.cutter.Type().Terminal()
	if terminal && f.doubled {
		packet.data = bytes.Repeat(packet.data, 2)
	}
	if terminal && f.terminalDelay > 0 {
		packet.due = packet.due.Add(f.terminalDelay)
		f.late = append(f.late, packet)
		return
	}
	f.enqueue(packet)
}

// closeWrite ends the stream. A packet that was held back until whole goes as far as it was written.
func (f *Flow) closeWrite() {
	if len(f.packet) > 0 {
		f.releaseLate()
		torn := chunk{f.packet, time.Now().Add(f.delay)}
		f.late, f.packet = append(f.late, torn), nil // nothing may follow it
	}
	f.writerGone = true
}

func (f *Flow) enqueue(c chunk) {
	f.queue = append(f.queue, c)
	f.queued += len(c.data)
}

func (f *Flow) releaseLate() {
	for passed(due(f.late)) {
		f.enqueue(f.late[0])
		f.late[0], f.late = chunk{}, f.late[1:]
	}
}
