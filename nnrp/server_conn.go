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
	"github.com/nnrpgo/nnrp-go/internal/credit"
	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/flow"
	"github.com/nnrpgo/nnrp-go/internal/idset"
	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/serial"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/internal/workers"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Peer is the client's end of a connection.
type Peer struct {
	Transport gen.TransportID
	Addr      net.Addr
	// TLS is nil on a plaintext connection. Its VerifiedChains hold a client's certificate.
	TLS *tls.ConnectionState
}

// serverConn is the server's side of one connection. Its reader, its handlers and its timers all call it.
type serverConn struct {
	server     *Server
	config     *serverConfig
	number     uint64 // in the order of arrival
	conn       net.Conn
	peer       Peer
	values     context.Context // the carrier's
	tap        wire.Tap
	writer     *wire.Writer
	baton      *wire.Baton
	watchdog   wire.Watchdog
	ctx        context.Context // ends when the sessions do; its cause is why
	cancel     context.CancelCauseFunc
	closed     chan struct{} // closed when the socket is
	closeOnce  sync.Once
	closeCause error // why, once it is closed
	handshake  *time.Timer

	answersCapabilities bool        // the client does; set by its hello
	spoke               atomic.Bool // it has sent a hello or a probe

	// Owned by whoever holds the baton.
	reader   *wire.Reader
	refusals message.RefusalQuota
	greeted  bool
	recent   *ServerSession // of the last packet in this read
	ready    []*Operation   // submitted, and not yet started
	started  int            // how many of ready have been
	submits  uint64         // how many operations it has had
	arriving atomic.Int64   // the body budget taken for the packet being read; others may look

	fill gen.Fill // for its operations, under the writer's lock

	workers      workers.Pool
	inlinePolicy inlinePolicy
	inline       atomic.Pointer[Operation] // the operation that runs on the reader, which flushes its terminal
	running      atomic.Int32
	unthrottled  atomic.Int64 // bytes queued without waiting for room
	faultsLogged atomic.Int32
	keepAlive    atomic.Int64 // a Go client's, and 0 for any other
	gate         flow.Gate
	load         *budget.Share
	bodies       *budget.Share
	credit       *credit.Granter
	usedAt       atomic.Int64 // when it last had an open or a packet for a session, or a handler returned
	tokenAt      atomic.Int64 // when a lone handler last sent output to an idle link
	opens        serial.Queue

	refusing  atomic.Bool   // it takes no more submits
	quiet     chan struct{} // signalled when the last handler returns while refusing
	served    atomic.Bool   // it has had an operation
	delivered atomic.Bool   // the client has read all that it wanted

	mu       sync.Mutex
	sessions map[uint32]*ServerSession
	usedIDs  idset.Set // of sessions
	draining bool
	up       bool
}

func newServerConn(s *Server, conn net.Conn) *serverConn {
	c := &serverConn{
		server: s, config: &s.config, conn: conn, tap: s.config.observer.tap(), values: context.Background(),
		closed: make(chan struct{}), quiet: make(chan struct{}, 1), sessions: map[uint32]*ServerSession{},
	}
	if carried, ok := conn.(interface{ BaseContext() context.Context }); ok {
		c.values = context.WithoutCancel(carried.BaseContext())
	}
	c.fill.Sender = gen.RoleServer
	limits := &s.config.limits
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	c.inlinePolicy.enabled = wire.Interruptible(conn)
	c.baton = wire.NewBaton(conn, c.takeOver)
	c.writer = wire.NewWriter(conn, wire.WriterConfig{Failed: c.writeFailed, Tap: c.tap, Backlog: &s.backlog})
	c.reader = wire.NewReader(conn, wire.ReaderConfig{
		Writer: c.writer, MaxPacket: limits.MaxPacketBytes, PassesUnknown: true,
		Admit: c.admitBody, Abandoned: c.releaseArriving, StagedSubmits: true,
	})
	c.joinBudgets()
	c.handshake = time.AfterFunc(time.Hour, c.missHello)
	c.handshake.Reset(limits.HandshakeTimeout)
	c.watchdog.Start(c.reader, c.writer, wire.WatchdogConfig{
		Period: limits.StallTimeout / 3, Report: c.keepGoClientAlive, StallTimeout: limits.StallTimeout, Stalled: c.fail,
	})
	return c
}

// noteSpoke ends the wait for a hello.
func (c *serverConn) noteSpoke() {
	c.spoke.Store(true)
	c.handshake.Stop()
}

// missHello ends a connection that has sent neither a hello nor a probe in time. If the process was
// paused meanwhile, they may only be unread.
func (c *serverConn) missHello() {
	limit := c.config.limits.HandshakeTimeout
	if left := limit - c.watchdog.Awake(); left > limit/8 {
		c.handshake.Reset(left)
		return
	}
	if c.spoke.Load() {
		return
	}
	c.close(driver.LinkLost(fmt.Errorf("%w: no hello within %v", ErrStalled, limit)))
}

// writeFailed lets the reader finish first during a shutdown: the client may have said goodbye before it left.
func (c *serverConn) writeFailed(err error) {
	if cause := driver.LinkLost(err); isClosed(c.server.stopping) {
		time.AfterFunc(wire.CloseGrace, func() { c.close(cause) })
	} else {
		c.close(cause)
	}
}

// meetGoClient takes note of a client that has the extension between Go peers.
func (c *serverConn) meetGoClient(keepAlive time.Duration) {
	keepAlive = max(keepAlive, 10*time.Millisecond)
	c.keepAlive.Store(int64(keepAlive))
	c.watchdog.Quicken(keepAlive)
	c.reader.DelayAcks()
}

func (c *serverConn) goClient() bool { return c.keepAlive.Load() != 0 }

// keepGoClientAlive speaks up for a server whose acks wait behind a slow upload, and ends the work of
// a client that has stopped probing. A Rust client neither probes nor tolerates a message for no session.
func (c *serverConn) keepGoClientAlive(seen wire.Activity) {
	span := time.Duration(c.keepAlive.Load())
	switch limit := max(c.config.limits.StallTimeout, 3*span); {
	case span == 0:
	case seen.Silence >= limit && (c.running.Load() > 0 || c.refusing.Load()):
		c.close(driver.LinkLost(fmt.Errorf("%w: it was silent for %v", ErrStalled, limit)))
	case seen.Idle >= span-span/8 && seen.Silence < seen.Idle && !c.writer.Full():
		c.reply(gen.Header{}, gen.MsgPong.With(gen.NoMetadata{}))
	}
}

func (c *serverConn) start() {
	wire.TuneAccepted(c.conn)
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
	} else {
		hangUp(secured.NetConn(), nil) // the handshake has sent its alert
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
func (c *serverConn) reply(header gen.Header, m gen.TypedMetadata, body ...[]byte) {
	c.countUnthrottled(wire.Size(body))
	message.QueueOwn(c.writer, c.closeUnsendable, header, m, body...)
	c.writer.Flush(false)
}

// closeUnsendable ends the connection for a message of the server's own that is invalid, and that the client may wait for.
func (c *serverConn) closeUnsendable(err error) {
	c.config.log.Error("nnrp: closing a connection", "peer", fmt.Sprint(c.conn.RemoteAddr()), "error", err)
	c.closeWithReason(err)
}

func (c *serverConn) allSessions() []*ServerSession {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.sessions))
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
		c.closeCause = cause
		c.writer.Stop(cause)
		c.endSessions(cause)
		c.handshake.Stop()
		c.watchdog.Stop()
		c.gate.Close()
		c.credit.Close()
		wire.Close(c.conn, wire.CloseGrace)
		c.baton.Resume() // the reader gives back what it holds
		c.server.forget(c)
		close(c.closed)
	})
}

// fail ends the connection for what was read, or failed to come. It tells a peer that is at fault why.
func (c *serverConn) fail(err error) {
	if message.IsPeerFault(err) {
		c.closeWithReason(err)
	} else {
		c.close(driver.LinkLost(err))
	}
}

func (c *serverConn) closeWithReason(reason error) {
	cause := driver.LinkLost(reason)
	c.endSessions(cause)
	c.writer.Stop(cause)
	select {
	case <-c.writer.Drained().Done():
		refuseConn(c.conn, reason)
	case <-time.After(wire.CloseGrace):
	}
	c.close(cause)
}

// refuseConn tells a peer why it is not served, and closes the connection.
func refuseConn(conn net.Conn, cause error) {
	var words []byte
	if errors.Is(cause, wire.ErrHTTP) {
		words = []byte("HTTP/1.1 400 Bad Request\r\nConnection: close\r\nContent-Type: text/plain\r\n\r\n" +
			"This port speaks NNRP, not HTTP or WebSocket. Use an nnrp:// or nnrps:// address.\n")
	} else if p, err := message.Encode(message.FatalError(cause, 0), gen.Fill{}, [][]byte{[]byte(cause.Error())}, gen.MaxPacketSize); err == nil {
		words = append(p.Head, p.Body[0]...)
	}
	hangUp(conn, words)
}

// hangUp sends its last words, if it has any, and closes the connection so that all that was sent arrives.
func hangUp(conn net.Conn, words []byte) {
	defer conn.Close()
	defer time.AfterFunc(wire.CloseGrace, func() { conn.Close() }).Stop()
	if len(words) > 0 {
		_, _ = conn.Write(words)
	}
	// Closing with unread input would reset the connection, and lose those words.
	if wire.CloseWrite(conn) {
		_, _ = io.Copy(io.Discard, conn)
	}
}
