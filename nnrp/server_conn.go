package nnrp

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/budget"
	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/idset"
	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/serial"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Peer is the client's end of a connection.
type Peer struct {
	Transport gen.TransportID
	Addr      net.Addr
	// TLS is nil on a plaintext connection. Its VerifiedChains hold a client's certificate.
	TLS *tls.ConnectionState
}

// serverConn is the server's side of one connection.
type serverConn struct {
	server    *Server
	config    *serverConfig
	conn      net.Conn
	peer      Peer
	tap       wire.Tap
	writer    *wire.Writer
	baton     *wire.Baton
	ctx       context.Context // ends when the sessions do; its cause is why
	cancel    context.CancelCauseFunc
	closed    chan struct{} // closed when the socket is
	closeOnce sync.Once
	handshake *time.Timer

	// Owned by whoever holds the baton.
	reader   *wire.Reader
	greeted  bool
	recent   *ServerSession // of the last packet in this read
	ready    []*Operation   // submitted, and not yet started
	started  int            // how many of ready have been
	reserved int            // the body budget taken for the packet being read

	fill gen.Fill // for its operations, under the writer's lock

	inlinePolicy inlinePolicy
	inline       atomic.Pointer[Operation] // the reader flushes this operation's terminal
	running      atomic.Int32
	unthrottled  atomic.Int64 // bytes queued without waiting for room
	faultsLogged atomic.Int32
	load         budget.Share
	earlyBytes   atomic.Int64 // held for controls that came ahead of their submits
	earlySince   atomic.Int64 // when that last became much
	opens        serial.Queue
	refusing     atomic.Bool
	quiet        chan struct{} // signalled when the last handler returns while refusing

	mu       sync.Mutex
	sessions map[uint32]*ServerSession
	askedIDs idset.Set // session ids that the client chose, which the server must not hand out again
	draining bool
	up       bool
}

func newServerConn(s *Server, conn net.Conn) *serverConn {
	c := &serverConn{
		server: s, config: &s.config, conn: conn, tap: s.config.observer.tap(), load: budget.Share{Of: s.load},
		closed: make(chan struct{}), quiet: make(chan struct{}, 1), sessions: map[uint32]*ServerSession{},
	}
	c.fill.Sender = gen.RoleServer
	limits := &s.config.limits
	lost := func(err error) { c.close(driver.LinkLost(err)) }
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	c.inlinePolicy.enabled = wire.Interruptible(conn)
	c.baton = wire.NewBaton(conn, c.takeOver)
	c.writer = wire.NewWriter(conn, wire.WriterConfig{StallTimeout: limits.StallTimeout, Failed: lost, Tap: c.tap, Backlog: &s.backlog})
	c.reader = wire.NewReader(conn, wire.ReaderConfig{MaxPacket: limits.MaxPacketBytes, StallTimeout: limits.StallTimeout, Stalled: c.fail, Admit: c.admitBody})
	c.handshake = time.AfterFunc(time.Hour, func() {
		lost(fmt.Errorf("%w: no hello within %v", ErrStalled, limits.HandshakeTimeout))
	})
	c.handshake.Reset(limits.HandshakeTimeout)
	return c
}

func (c *serverConn) start() {
	if secured, ok := c.conn.(*tls.Conn); ok {
		if err := secured.Handshake(); err != nil {
			c.failHandshake(secured, err)
			return
		}
	}
	c.peer = peerOf(c.conn)
	c.read()
}

// failHandshake answers a client that sent plaintext to a TLS port, in its own protocol.
func (c *serverConn) failHandshake(secured *tls.Conn, err error) {
	err = explainHandshake(err)
	if errors.Is(err, errPlainPeer) {
		refuseConn(secured.NetConn(), message.Violation("this port takes TLS: use nnrps://"))
	} else if errors.Is(err, wire.ErrHTTP) {
		refuseConn(secured.NetConn(), err)
	}
	c.close(driver.LinkLost(err))
}

func peerOf(conn net.Conn) Peer {
	peer := Peer{Transport: gen.TransportIPC, Addr: conn.RemoteAddr()}
	if carried, ok := conn.(interface{ Transport() gen.TransportID }); ok {
		peer.Transport = carried.Transport()
	} else if _, ok := peer.Addr.(*net.TCPAddr); ok {
		peer.Transport = gen.TransportTCP
	}
	if secured, ok := conn.(interface{ ConnectionState() tls.ConnectionState }); ok {
		if state := secured.ConnectionState(); state.HandshakeComplete {
			peer.TLS = &state
		}
	}
	return peer
}

func (c *serverConn) linkInfo() LinkInfo {
	return LinkInfo{Transport: c.peer.Transport, Peer: fmt.Sprint(c.peer.Addr)}
}

// reply queues a message of the server's own, which never waits for room. The reader makes up for
// that: it stops reading from a peer that lets such replies pile up.
func (c *serverConn) reply(header gen.Header, m gen.Metadata, body []byte) {
	c.countUnthrottled(len(body))
	_ = message.Queue(c.writer, header, m, body) // a failed writer closes the connection
	c.writer.Flush(false)
}

func (c *serverConn) countUnthrottled(bodyBytes int) {
	const typicalHead = 128
	c.unthrottled.Add(int64(typicalHead + bodyBytes))
}

// logPeerFault logs a peer's fault, up to a number that keeps one connection from flooding the log.
func (c *serverConn) logPeerFault(what string, err error) {
	const maxWarnings = 10
	level := slog.LevelWarn
	if c.faultsLogged.Load() >= maxWarnings {
		level = slog.LevelDebug
	} else {
		c.faultsLogged.Add(1)
	}
	c.config.log.Log(context.Background(), level, "nnrp: "+what, "peer", fmt.Sprint(c.conn.RemoteAddr()), "error", err)
}

// endSessions is the first half of closing: nothing more is sent for any session.
func (c *serverConn) endSessions(cause error) {
	c.mu.Lock()
	first, up := c.ctx.Err() == nil, c.up
	c.cancel(cause)
	sessions := slices.Collect(maps.Values(c.sessions))
	c.mu.Unlock()
	for _, s := range sessions {
		s.end(cause, true)
	}
	if !first {
		return
	}
	if _, reported := errors.AsType[*PeerError](cause); reported || message.IsPeerFault(cause) {
		c.logPeerFault("closing a connection", cause)
	}
	if up {
		c.config.observer.linkDown(c.linkInfo(), cause)
	}
}

func (c *serverConn) close(cause error) {
	c.closeOnce.Do(func() {
		c.writer.Stop(cause)
		c.endSessions(cause)
		c.handshake.Stop()
		wire.Close(c.conn, c.reader, c.writer)
		c.baton.Resume() // the reader gives back what it holds
		c.server.forget(c)
		close(c.closed)
	})
}

// fail ends the connection for what was read, or failed to come. It tells a peer that is at fault why.
func (c *serverConn) fail(err error) {
	cause := driver.LinkLost(err)
	if message.IsPeerFault(err) {
		c.endSessions(cause)
		c.writer.Stop(cause)
		select {
		case <-c.writer.Drained(): //nolint:errcheck // the connection ends either way
			refuseConn(c.conn, err)
		case <-time.After(wire.CloseGrace):
		}
	}
	c.close(cause)
}

// refuseConn tells a peer why it is not served, and closes the connection.
func refuseConn(conn net.Conn, cause error) {
	defer conn.Close()
	defer time.AfterFunc(wire.CloseGrace, func() { conn.Close() }).Stop()
	if errors.Is(cause, wire.ErrHTTP) {
		_, _ = io.WriteString(conn, "HTTP/1.1 400 Bad Request\r\nConnection: close\r\nContent-Type: text/plain\r\n\r\n"+
			"This port speaks NNRP, not HTTP or WebSocket. Use an nnrp:// or nnrps:// address.\n")
	} else if p, err := NewPacket(gen.Header{Type: gen.MessageError}, message.FatalError(cause, 0), []byte(cause.Error())); err == nil {
		_, _ = p.WriteTo(conn)
	}
	// Closing with unread input would reset the connection, and lose those words.
	if wire.CloseWrite(conn) {
		_, _ = io.Copy(io.Discard, conn)
	}
}

// drainGrace is how long a draining connection still serves submits, which may have left before
// the client heard of the pause.
const drainGrace = 250 * time.Millisecond

// drain closes the connection once its operations have ended.
func (c *serverConn) drain() {
	c.mu.Lock()
	first := !c.draining
	c.draining = true
	sessions := slices.Collect(maps.Values(c.sessions))
	c.mu.Unlock()
	if !first {
		return
	}
	for _, s := range sessions {
		s.reply(gen.Header{Type: gen.MessageFlowUpdate}, gen.FlowUpdateMetadata{
			ScopeKind: gen.FlowScopeSession, UpdateReason: gen.FlowReasonPause,
			BackpressureLevel: gen.BackpressurePaused, FlowFlags: gen.FlowDrainInFlightOnly,
		}, nil)
	}
	if len(sessions) > 0 {
		c.linger(drainGrace)
	}
	c.refusing.Store(true)
	for c.running.Load() > 0 && !isClosed(c.closed) {
		select {
		case <-c.quiet:
		case <-c.closed:
		}
	}
	c.endSessions(ErrServerClosed)
	c.awaitHangUp()
	c.close(ErrServerClosed)
}

// awaitHangUp waits until the client has read it all and hung up. One that is far behind learns of the end
// from a CLOSE, since a carrier's own closing handshake need not wait for it.
func (c *serverConn) awaitHangUp() {
	if c.writer.ExcusedFor() > 0 {
		c.reply(gen.Header{Type: gen.MessageClose}, gen.NoMetadata{}, nil)
	}
	c.writer.Stop(ErrServerClosed)
	if <-c.writer.Drained() != nil {
		return
	}
	c.lingerWhileExcused()
	if !isClosed(c.closed) && wire.CloseWrite(c.conn) {
		c.linger(c.config.limits.CloseTimeout)
		c.lingerWhileExcused()
	}
}

func (c *serverConn) lingerWhileExcused() {
	for c.writer.ExcusedFor() > 0 && !isClosed(c.closed) {
		c.linger(c.writer.ExcusedFor())
	}
}

func (c *serverConn) linger(limit time.Duration) {
	select {
	case <-time.After(limit):
	case <-c.closed:
	}
}
