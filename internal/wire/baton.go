package wire

import (
	"net"
	"sync/atomic"
	"time"
)

// BatonTick is how often an unheld baton is looked at. It is reclaimed within two ticks.
const BatonTick = time.Millisecond

const (
	held    int32 = iota // a goroutine that does nothing else is reading
	free                 // nobody is reading
	visited              // a caller is reading while it waits for its own reply
)

// Baton is the right to read a connection. A goroutine switch costs as much as a loopback round
// trip, so the reader may put the baton down to run a handler or to let a waiting caller read.
// If it is not picked up again promptly, a new goroutine takes it. It starts out held.
type Baton struct {
	read      func() // the read loop; entered holding the baton
	interrupt func() // makes a visitor's read return
	schedule  func() // has tick called

	state       atomic.Int32
	moves, seen atomic.Uint32
	armed       atomic.Bool
}

// NewBaton returns a baton for the read loop of conn.
func NewBaton(conn net.Conn, read func()) *Baton {
	b := &Baton{read: read, interrupt: func() { _ = conn.SetReadDeadline(time.Unix(1, 0)) }}
	b.schedule = tickSource(conn, b.tick)
	return b
}

func timerSource(tick func()) func() {
	timer := time.AfterFunc(time.Hour, tick)
	timer.Stop()
	return func() { timer.Reset(BatonTick) }
}

// Interruptible tells whether a read of conn is known to survive a deadline. Only then may its baton be
// visited. A type that embeds a socket may decode what it reads, and an interruption could break that.
func Interruptible(conn net.Conn) bool {
	_, marked := underLayers(conn).(interface{ resumable() })
	return marked || onNetwork(conn)
}

// Resumable is embedded by a connection of our own whose reads survive a deadline.
type Resumable struct{}

func (Resumable) resumable() {}

// Release puts the baton down.
func (b *Baton) Release() {
	b.moves.Add(1)
	b.state.Store(free)
	b.arm()
}

// Take picks the baton up for the read loop.
func (b *Baton) Take() bool { return b.state.CompareAndSwap(free, held) }

// Visit picks the baton up for a short while. A visitor that keeps it gets a read timeout.
func (b *Baton) Visit() bool {
	return b.state.Load() == free && b.state.CompareAndSwap(free, visited)
}

// Resume starts the read loop now, unless somebody is reading.
func (b *Baton) Resume() {
	if b.Take() {
		go b.read()
	}
}

func (b *Baton) arm() {
	if !b.armed.Load() && b.armed.CompareAndSwap(false, true) {
		b.seen.Store(b.moves.Load())
		b.schedule()
	}
}

func (b *Baton) tick() {
	moved := b.moves.Load() != b.seen.Load()
	b.armed.Store(false)
	if !moved && b.Take() {
		go b.read()
		return
	}
	state := b.state.Load()
	if !moved && state == visited {
		b.interrupt()
	}
	if moved || state != held {
		b.arm()
	}
}
