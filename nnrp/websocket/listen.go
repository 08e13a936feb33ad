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

func (p *pendingConn) Read(b []byte) (int, error)  { return p.use((*conn).Read, b) }
func (p *pendingConn) Write(b []byte) (int, error) { return p.use((*conn).Write, b) }

func (p *pendingConn) use(call func(*conn, []byte) (int, error), b []byte) (int, error) {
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

func handshake(tcp net.Conn, origins []string) (*conn, error) {
	reader := bufio.NewReader(io.LimitReader(tcp, maxHandshakeBytes))
	start, err := reader.Peek(len(gen.Magic))
	if record, ok := errors.AsType[tls.RecordHeaderError](err); ok && record.Conn != nil {
		return nil, refuse(record.Conn, "This port takes WebSocket over TLS. Use a wss:// address.", mixUp(record.RecordHeader[:]))
	} else if err != nil {
		return nil, err
	}
	const advice = "This port takes NNRP over WebSocket. Use a ws:// or wss:// address."
	if !wire.LooksLikeHTTP(start) {
		return nil, refuse(tcp, advice, mixUp(start))
	}
	request, err := http.ReadRequest(reader)
	if err != nil {
		return nil, refuse(tcp, advice, unreadable("upgrade request", err))
	}
	// This port serves no page, so one that claims its name has only pointed that name here.
	request.Host = tcp.LocalAddr().String()
	if secured, ok := tcp.(*tls.Conn); ok {
		request.TLS = new(secured.ConnectionState())
	}
	w := &errorPage{tcp, http.Header{}}
	conn, err := accept(w, request, origins, func() (net.Conn, *bufio.ReadWriter, error) {
		return tcp, &bufio.ReadWriter{Reader: reader}, nil
	})
	if err != nil {
		w.finish()
	}
	return conn, err
}

func refuse(tcp net.Conn, advice string, cause error) error {
	w := &errorPage{tcp, http.Header{}}
	http.Error(w, advice, http.StatusBadRequest)
	w.finish()
	return cause
}

// errorPage is the one HTTP response of a connection that is not upgraded.
type errorPage struct {
	net.Conn
	header http.Header
}

func (p *errorPage) Header() http.Header { return p.header }

func (p *errorPage) WriteHeader(status int) {
	p.header.Set("Connection", "close")
	_, _ = p.Write(responseHead(status, p.header))
}

// finish reads what the client still sends: closing on unread input would reset the connection, and lose the page.
func (p *errorPage) finish() {
	defer limitClose(p.Conn)()
	if wire.CloseWrite(p.Conn) {
		_, _ = io.Copy(io.Discard, p.Conn)
	}
}
