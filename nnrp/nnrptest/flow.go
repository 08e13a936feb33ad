package nnrptest

import (
	"bytes"
	"io"
	"math"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/wire"
)

const (
	flowBuffer = 256 << 10
	never      = math.MaxInt64
)

// Flow is one direction of a [Link]. Its faults can be combined, and set at any time from any goroutine.
type Flow struct {
	link *Link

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
	fragment             int
	stallAt, cutAt       int64
	doubled              bool
}

type chunk struct {
	data []byte
	due  time.Time
}

func newFlow(link *Link) *Flow { return &Flow{link: link, stallAt: never, cutAt: never} }

// Delay makes the bytes written from now on arrive d later, still in order.
func (f *Flow) Delay(d time.Duration) { f.link.change(func() { f.delay = d }) }

// Fragment makes each read bring at most size bytes. Zero ends that.
func (f *Flow) Fragment(size int) { f.link.change(func() { f.fragment = size }) }

// StallAfter lets n more bytes arrive, and then nothing, not even the end of the stream, until Resume.
func (f *Flow) StallAfter(n int) { f.link.change(func() { f.stallAt = f.arrived + int64(n) }) }

// Resume ends a stall. No byte is lost.
func (f *Flow) Resume() { f.link.change(func() { f.stallAt = never }) }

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
		switch {
		case f.readerGone:
			return 0, net.ErrClosed
		case f.link.cut:
			return 0, ErrCut
		case passed(f.readBy):
			return 0, os.ErrDeadlineExceeded
		case f.arrived >= f.stallAt:
			f.link.wait(f.readBy)
		case passed(due(f.queue)):
			return f.deliver(b), nil
		case f.writerGone && len(f.queue)+len(f.late) == 0:
			return 0, io.EOF
		case len(f.queue) > 0:
			f.link.wait(f.readBy, due(f.queue))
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

func (f *Flow) deliver(b []byte) (n int) {
	b = b[:min(int64(len(b)), min(f.stallAt, f.cutAt)-f.arrived)]
	if f.fragment > 0 {
		b = b[:min(len(b), f.fragment)]
	}
	for n < len(b) && passed(due(f.queue)) {
		first := &f.queue[0]
		copied := copy(b[n:], first.data)
		n += copied
		if first.data = first.data[copied:]; len(first.data) == 0 {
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
		switch {
		case f.writerGone:
			return n, net.ErrClosed
		case f.link.cut:
			return n, ErrCut
		case f.readerGone:
			return n, syscall.EPIPE
		case passed(f.writeBy):
			return n, os.ErrDeadlineExceeded
		case n == len(b):
			return n, nil
		case f.queued < flowBuffer:
			n += f.accept(b[n:min(len(b), n+flowBuffer-f.queued)])
			f.link.changed.Broadcast()
		default:
			f.link.wait(f.writeBy)
		}
	}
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
