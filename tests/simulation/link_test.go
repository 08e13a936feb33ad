package simulation_test

import (
	"errors"
	"io"
	"math"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/nnrpgo/nnrp-go/nnrp"
)

var errCut = errors.New("the link was cut")

const forever = 1000 * time.Hour

// link is a connection with seeded faults, which audits what it carries. The world's lock guards it.
type link struct {
	*world
	toServer, toClient flow
	cut                bool
	broken             bool  // it was cut, or has stalled for good
	serverErr          error // why the server ended it
	audits             map[uint32]*sessionAudit
}

type flow struct {
	link                   *link
	dice                   dice
	delay                  time.Duration
	fragment, capacity     int
	stallAt, cutAt         int
	stall                  time.Duration
	chunks                 []chunk
	written, read          int
	lastDue, readBy        time.Time
	unblockedAt            time.Time
	readerGone, writerGone bool
	readable, writable     chan struct{}

	unparsed []byte
	audit    func(nnrp.Packet)
	pauses   []pauseMark
}

type chunk struct {
	data []byte
	due  time.Time
}

func (w *world) newLink(d dice) *link {
	l := &link{world: w, audits: map[uint32]*sessionAudit{}}
	for _, f := range []*flow{&l.toServer, &l.toClient} {
		*f = flow{
			link: l, dice: d.split(), delay: pick(d, 0, 0, 300*time.Microsecond, 3*time.Millisecond, 20*time.Millisecond),
			fragment: pick(d, 30, 300, math.MaxInt, math.MaxInt), capacity: pick(d, 8<<10, 256<<10),
			stallAt: d.offset(), stall: d.span(300 * time.Millisecond), cutAt: math.MaxInt,
			readable: make(chan struct{}, 1), writable: make(chan struct{}, 1),
		}
		if d.chance(0.15) {
			f.cutAt = d.offset()
		} else if d.chance(0.05) {
			f.stall = forever
		}
	}
	l.toServer.audit, l.toClient.audit = l.auditClient, l.auditServer
	return l
}

func (l *link) ends() (client, server net.Conn) {
	near, far := &end{in: &l.toClient, out: &l.toServer}, &end{in: &l.toServer, out: &l.toClient}
	if l.socket {
		return socket{near}, socket{far}
	}
	return near, far
}

func (l *link) sever() {
	l.cut, l.broken = true, true
	l.wake()
}

func (l *link) wake() {
	for _, c := range []chan struct{}{l.toServer.readable, l.toServer.writable, l.toClient.readable, l.toClient.writable} {
		nudge(c)
	}
}

func nudge(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// wait lets go of the lock until c is nudged or the earliest of the times that are set.
func (f *flow) wait(c chan struct{}, times ...time.Time) {
	for _, at := range times {
		if !at.IsZero() {
			defer time.AfterFunc(time.Until(at), func() { nudge(c) }).Stop()
		}
	}
	f.link.mu.Unlock()
	<-c
	f.link.mu.Lock()
}

type end struct {
	net.Conn // for the methods that the SDK must not need
	in, out  *flow
}

// socket turns on the paths in which callers read and readers run handlers.
type socket struct{ *end }

func (socket) SyscallConn() (syscall.RawConn, error) { return nil, errors.ErrUnsupported }

func (e *end) RemoteAddr() net.Addr { return &net.TCPAddr{} }

func (e *end) change(apply func()) error {
	e.in.link.locked(func() { apply(); e.in.link.wake() })
	return nil
}

func (e *end) Close() error {
	return e.change(func() { e.in.readerGone, e.out.writerGone = true, true })
}

func (e *end) CloseWrite() error { return e.change(func() { e.out.writerGone = true }) }

func (e *end) SetReadDeadline(t time.Time) error { return e.change(func() { e.in.readBy = t }) }

func (e *end) Read(b []byte) (int, error) {
	f := e.in
	f.link.mu.Lock()
	defer f.link.mu.Unlock()
	defer nudge(f.readable) // for a second reader
	for {
		switch now := time.Now(); {
		case f.readerGone:
			return 0, net.ErrClosed
		case f.link.cut:
			return 0, errCut
		case !f.readBy.IsZero() && !now.Before(f.readBy):
			return 0, os.ErrDeadlineExceeded
		case len(f.chunks) == 0 && f.writerGone:
			return 0, io.EOF
		case len(f.chunks) == 0:
			f.wait(f.readable, f.readBy)
		case now.Before(f.chunks[0].due):
			f.wait(f.readable, f.readBy, f.chunks[0].due)
		default:
			return f.deliver(b, now), nil
		}
	}
}

func (f *flow) deliver(b []byte, now time.Time) (n int) {
	late := now.Sub(f.chunks[0].due)
	f.link.check(f.link.tight || late <= promptly, "8: bytes lay unread for %v", late)
	if size := len(f.chunks[0].data); size < 4<<10 { // large bodies in tiny pieces only cost time
		b = b[:min(len(b), 1+f.dice.IntN(f.fragment))]
	} else {
		b = b[:min(len(b), 1+f.dice.IntN(size*2))]
	}
	b = b[:min(len(b), f.cutAt-f.read)]
	for n < len(b) && len(f.chunks) > 0 && !now.Before(f.chunks[0].due) {
		copied := copy(b[n:], f.chunks[0].data)
		n += copied
		if f.chunks[0].data = f.chunks[0].data[copied:]; len(f.chunks[0].data) == 0 {
			f.chunks = f.chunks[1:]
		}
	}
	if f.read += n; f.read == f.cutAt {
		f.link.sever()
	}
	f.markPauses(now)
	nudge(f.writable)
	return n
}

func (e *end) Write(b []byte) (n int, err error) {
	f := e.out
	f.link.mu.Lock()
	defer f.link.mu.Unlock()
	for n < len(b) {
		room := f.capacity - (f.written - f.read)
		switch {
		case f.writerGone:
			return n, net.ErrClosed
		case f.link.cut:
			return n, errCut
		case f.readerGone:
			return n, syscall.EPIPE
		case room == 0:
			f.wait(f.writable)
			f.unblockedAt = time.Now()
		default:
			n += f.accept(b[n:min(len(b), n+room)])
		}
	}
	return n, nil
}

func (f *flow) accept(b []byte) int {
	due := time.Now().Add(f.dice.span(f.delay))
	if f.written < f.stallAt {
		b = b[:min(len(b), f.stallAt-f.written)]
	} else if f.written == f.stallAt {
		due = due.Add(f.stall)
		f.link.broken = f.link.broken || f.stall == forever
	}
	if due.After(f.lastDue) {
		f.lastDue = due
	}
	f.unparsed = append(f.unparsed, b...)
	f.chunks = append(f.chunks, chunk{f.unparsed[len(f.unparsed)-len(b):], f.lastDue})
	f.written += len(b)
	f.parse()
	nudge(f.readable)
	return len(b)
}
