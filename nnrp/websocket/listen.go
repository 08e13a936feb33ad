package websocket

import (
	"bufio"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"

	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Listen implements [nnrp.ServerCarrier]. It serves every path.
func (c Carrier) Listen(locator *url.URL, config *tls.Config) (net.Listener, error) {
	tcp, err := wire.ListenTCP(tcpAddress(locator, config))
	if err != nil {
		return nil, err
	}
	return listener{tcp, c.Origins}, nil
}

// listener accepts TCP or TLS connections that have yet to be upgraded. It has no state of its own.
type listener struct {
	net.Listener
	origins []string
}

func (l listener) Accept() (net.Conn, error) {
	tcp, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	p := &pendingConn{Conn: tcp}
	p.upgrade = sync.OnceValues(func() (*conn, error) {
		conn, err := handshake(tcp, l.origins)
		p.upgraded.Store(conn)
		return conn, err
	})
	return p, nil
}

// pendingConn does its handshakes on first use, as a tls.Conn does. So a silent client holds up
// nobody, and counts against the server's limits on connections and on handshake time.
// It takes no lock: a Read or Write waits in upgrade, and Close looks at upgraded, which never waits.
type pendingConn struct {
	net.Conn
	upgrade  func() (*conn, error)
	upgraded atomic.Pointer[conn]
}

func (p *pendingConn) Transport() gen.TransportID { return gen.TransportWebSocket }
func (p *pendingConn) FramedConn() net.Conn       { return p.Conn }

func (p *pendingConn) ConnectionState() tls.ConnectionState {
	conn, err := p.upgrade()
	if err != nil {
		return tls.ConnectionState{} // the first read reports it
	}
	return conn.tls
}

func (p *pendingConn) Read(b []byte) (int, error)  { return p.afterUpgrade((*conn).Read, b) }
func (p *pendingConn) Write(b []byte) (int, error) { return p.afterUpgrade((*conn).Write, b) }

func (p *pendingConn) afterUpgrade(call func(*conn, []byte) (int, error), b []byte) (int, error) {
	conn, err := p.upgrade()
	if err != nil {
		return 0, err
	}
	return call(conn, b)
}

func (p *pendingConn) CloseWrite() error {
	if conn := p.upgraded.Load(); conn != nil {
		return conn.CloseWrite()
	}
	return errors.New("the connection is not a WebSocket yet")
}

func (p *pendingConn) Close() error {
	if conn := p.upgraded.Load(); conn != nil {
		return conn.Close()
	}
	return p.Conn.Close()
}

// handshake does the server's side of the upgrade on a connection of our own listener.
func handshake(tcp net.Conn, origins []string) (*conn, error) {
	answer := http.Header{}
	reader := bufio.NewReader(io.LimitReader(tcp, maxHandshakeBytes))
	start, err := reader.Peek(len(gen.Magic))
	if record, ok := errors.AsType[tls.RecordHeaderError](err); ok && record.Conn != nil {
		refuse(record.Conn, http.StatusBadRequest, answer, "This port takes WebSocket over TLS. Use a wss:// address.")
		return nil, wrongProtocol(record.RecordHeader[:])
	} else if err != nil {
		return nil, err
	}
	const advice = "This port takes NNRP over WebSocket. Use a ws:// or wss:// address."
	if !wire.LooksLikeHTTP(start) {
		refuse(tcp, http.StatusBadRequest, answer, advice)
		return nil, wrongProtocol(start)
	}
	request, err := http.ReadRequest(reader)
	if err != nil {
		refuse(tcp, http.StatusBadRequest, answer, advice)
		return nil, unreadable("upgrade request", err)
	}
	// This port serves no page, so one that claims its name has only pointed that name here.
	request.Host = tcp.LocalAddr().String()
	if secured, ok := tcp.(*tls.Conn); ok {
		request.TLS = new(secured.ConnectionState())
	}
	if status, err := checkRequest(request, origins, answer); err != nil {
		refuse(tcp, status, answer, err.Error())
		return nil, err
	}
	return accept(tcp, reader, request, answer), nil
}

// refuse sends the one HTTP response of a connection that is not upgraded. It then reads what the
// client still sends: closing on unread input would reset the connection, and lose the response.
func refuse(tcp net.Conn, status int, header http.Header, text string) {
	defer breakAfter(tcp, wire.CloseGrace)()
	header.Add("Connection", "close")
	header.Set("Content-Type", "text/plain; charset=utf-8")
	header.Set("X-Content-Type-Options", "nosniff")
	_, _ = tcp.Write(append(responseHead(status, header), text+"\n"...))
	if wire.CloseWrite(tcp) {
		_, _ = io.Copy(io.Discard, tcp)
	}
}
