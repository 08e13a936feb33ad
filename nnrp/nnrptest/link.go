package nnrptest

import (
	"fmt"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// ErrCut is what both ends of a cut link get. It matches [syscall.ECONNRESET].
var ErrCut = fmt.Errorf("nnrptest: the link was cut: %w", syscall.ECONNRESET)

// Link is a connection in memory. Like a socket it buffers: each direction holds 256 KiB,
// unless [Flow.Buffer] says otherwise.
type Link struct {
	// Client and Server are the two ends. They have deadlines and a CloseWrite method.
	Client, Server net.Conn
	// ToServer and ToClient are the two directions, which take the faults.
	ToServer, ToClient *Flow

	mu      sync.Mutex // guards both flows too
	changed sync.Cond
	cut     bool
}

// NewLink returns a link without faults.
func NewLink() *Link { return newLink("server") }

func newLink(server address) *Link {
	l := &Link{}
	l.changed.L = &l.mu
	l.ToServer, l.ToClient = newFlow(l), newFlow(l)
	l.ToServer.reverse, l.ToClient.reverse = l.ToClient, l.ToServer
	l.Client = &end{in: l.ToClient, out: l.ToServer, local: "client", remote: server}
	l.Server = &end{in: l.ToServer, out: l.ToClient, local: server, remote: "client"}
	return l
}

// Cut breaks the link at once. Bytes on their way are lost.
func (l *Link) Cut() { l.change(func() { l.cut = true }) }

// ended tells whether the link was cut, or both its ends are closed.
func (l *Link) ended() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.cut || l.ToServer.readerGone && l.ToClient.readerGone
}

func (l *Link) change(apply func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	apply()
	l.changed.Broadcast()
}

// wait sleeps until the link changes or one of the times that are set has come.
func (l *Link) wait(times ...time.Time) {
	for _, at := range times {
		if !at.IsZero() {
			defer time.AfterFunc(time.Until(at), func() { l.change(func() {}) }).Stop()
		}
	}
	l.changed.Wait()
}

func passed(at time.Time) bool { return !at.IsZero() && !time.Now().Before(at) }

// end is one end of a link. The SDK treats it as it does a socket: callers read their own replies,
// quick handlers run on the reader, and a lone sender writes by itself.
type end struct {
	wire.Resumable
	in, out       *Flow
	local, remote address
}

func (e *end) Read(b []byte) (int, error)  { return e.in.read(b) }
func (e *end) Write(b []byte) (int, error) { return e.out.write(b) }
func (e *end) TryWrite(b []byte) int       { return e.out.tryWrite(b) }
func (e *end) LocalAddr() net.Addr         { return e.local }
func (e *end) RemoteAddr() net.Addr        { return e.remote }
func (e *end) Transport() gen.TransportID  { return gen.TransportTCP }

func (e *end) set(apply func()) error {
	e.in.link.change(apply)
	return nil
}

func (e *end) Close() error {
	return e.set(func() {
		e.in.readerGone = true
		e.out.closeWrite()
	})
}

func (e *end) CloseWrite() error { return e.set(e.out.closeWrite) }

func (e *end) SetDeadline(t time.Time) error {
	return e.set(func() { e.in.readBy, e.out.writeBy = t, t })
}

func (e *end) SetReadDeadline(t time.Time) error  { return e.set(func() { e.in.readBy = t }) }
func (e *end) SetWriteDeadline(t time.Time) error { return e.set(func() { e.out.writeBy = t }) }

type address string

func (address) Network() string  { return "nnrptest" }
func (a address) String() string { return string(a) }
