package simulation_test

import (
	"errors"
	"math"
	"net"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
)

const forever = 1000 * time.Hour

// link is an nnrptest link whose faults the seed chooses, and which audits what it carries.
// The world's lock guards its books.
type link struct {
	*world
	pipe               *nnrptest.Link
	toServer, toClient flow
	broken             bool  // it was cut, or has stalled for good
	exited             bool  // it was cut because the server had shut down, which excuses no loss
	serverErr          error // why the server ended it
	audits             map[uint32]*sessionAudit
}

// flow is one direction of a link.
type flow struct {
	*nnrptest.Flow
	link           *link
	dice           dice
	delay, stall   time.Duration
	fragment       int
	stallAt, cutAt int

	written, read int
	unblockedAt   time.Time // when a write that had to wait last went on
	writeBegan    time.Time // of the write that is under way
	unparsed      []byte    // what Write was given, from the offset parsed on
	parsed        int
	calls         []writeCall // from the one that began the packet that is being parsed
	audit         func(nnrp.Packet)
	hooks         []readHook
}

// writeCall is where in the flow a call of Write began, and when. Its bytes cannot be taken back.
type writeCall struct {
	offset int
	at     time.Time
}

func (w *world) newLink(d dice) *link {
	l := &link{world: w, pipe: nnrptest.NewLink(), audits: map[uint32]*sessionAudit{}}
	l.toServer, l.toClient = l.newFlow(d, l.pipe.ToServer, l.auditClient), l.newFlow(d, l.pipe.ToClient, l.auditServer)
	w.locked(func() { w.links = append(w.links, l) })
	return l
}

func (l *link) newFlow(d dice, pipe *nnrptest.Flow, audit func(nnrp.Packet)) flow {
	f := flow{
		Flow: pipe, link: l, audit: audit, dice: d.split(), delay: pick(d, 0, 0, 300*time.Microsecond, 3*time.Millisecond, 20*time.Millisecond),
		fragment: pick(d, 30, 300, math.MaxInt, math.MaxInt), stallAt: d.offset(), stall: d.span(300 * time.Millisecond), cutAt: math.MaxInt,
	}
	f.Buffer(pick(d, 8<<10, 256<<10))
	if l.narrow {
		f.Rate(pick(d, slowest, 50_000, 1_000_000))
		f.Buffer(pick(d, 8<<10, 256<<10, 4<<20))
	}
	if d.chance(0.15) {
		f.cutAt = d.offset()
		f.CutAfter(f.cutAt)
	} else if d.chance(0.05) {
		f.stall = forever
	}
	return f
}

func (l *link) ends() (client, server net.Conn) {
	near := &end{Conn: l.pipe.Client, in: &l.toClient, out: &l.toServer}
	far := &end{Conn: l.pipe.Server, in: &l.toServer, out: &l.toClient}
	return asSocket(near, l.socket), asSocket(far, l.socket)
}

func (l *link) sever() {
	l.broken = true
	l.pipe.Cut()
}

func (l *link) noteCut(err error) {
	l.broken = l.broken || errors.Is(err, nnrptest.ErrCut) && !l.exited
}

// settle waits until only keepalives have been on the link for longer than any handler or consumer takes.
func (l *link) settle() {
	moved := func() (n int) {
		l.locked(func() { n = l.toServer.read + l.toClient.read })
		return n
	}
	for before := -1 << 10; moved()-before >= 1<<10; time.Sleep(25 * time.Second) {
		before = moved()
	}
}

// end chooses a fault for each read and write of a link's end, and keeps the books on them.
type end struct {
	net.Conn
	in, out *flow
}

// socket turns on the paths in which callers read and readers run handlers.
type socket struct {
	halfCloser
	wire.Resumable
}

type halfCloser interface {
	net.Conn
	CloseWrite() error
}

// asSocket makes conn look like a socket, or else like a plain stream of a carrier of the user's own.
func asSocket(conn net.Conn, wanted bool) net.Conn {
	switch {
	case wanted == wire.Interruptible(conn):
		return conn
	case wanted:
		return socket{halfCloser: conn.(halfCloser)}
	}
	return struct{ halfCloser }{conn.(halfCloser)}
}

func (e *end) CloseWrite() error { return e.Conn.(halfCloser).CloseWrite() }

func (e *end) Read(b []byte) (int, error) {
	f, l := e.in, e.in.link
	waiting, unread := f.Backlog()
	l.locked(func() {
		if waiting < 4<<10 { // large bodies in tiny pieces only cost time
			b = b[:min(len(b), 1+f.dice.IntN(f.fragment))]
		} else {
			b = b[:min(len(b), 1+f.dice.IntN(waiting*2))]
		}
	})
	n, err := e.Conn.Read(b)
	l.locked(func() {
		l.check(n == 0 || unread <= promptly, "8: bytes lay unread for %v", unread)
		f.read += n
		l.broken = l.broken || f.read == f.cutAt
		l.noteCut(err)
		f.parse(f.read) // the writer may not have returned yet
		f.runHooks()
	})
	return n, err
}

func (e *end) Write(b []byte) (n int, err error) {
	f, l := e.out, e.out.link
	l.locked(func() { f.calls = append(f.calls, writeCall{f.written, time.Now()}) })
	for n < len(b) && err == nil {
		var piece []byte
		l.locked(func() { piece = f.offer(b[n:]) })
		var taken int
		taken, err = e.Conn.Write(piece)
		n += taken
		l.locked(func() {
			f.unblockedAt, f.writeBegan = f.lastBlocked(), time.Time{}
			l.noteCut(err)
			f.unparsed = f.unparsed[:len(f.unparsed)-(len(piece)-taken)]
			f.written += taken
			f.parse(f.written)
		})
	}
	return n, err
}

// lastBlocked is the latest time at which the link held its writer back.
func (f *flow) lastBlocked() time.Time {
	if now := time.Now(); !f.writeBegan.IsZero() && now.After(f.writeBegan) {
		return now
	}
	return f.unblockedAt
}

// offer returns the next piece of b to write, having set its delay. Pieces are small, so that a packet
// is audited when the link takes it.
func (f *flow) offer(b []byte) []byte {
	b = b[:min(len(b), 8<<10)]
	delay := f.dice.span(f.delay)
	if f.written < f.stallAt {
		b = b[:min(len(b), f.stallAt-f.written)]
	} else if f.written == f.stallAt {
		delay += f.stall
		f.link.broken = f.link.broken || f.stall == forever
	}
	f.Delay(delay)
	f.unparsed, f.writeBegan = append(f.unparsed, b...), time.Now()
	return b
}
