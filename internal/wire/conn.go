package wire

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"time"
)

// tcpKeepAlive finds a silent peer dead after half a minute.
var tcpKeepAlive = net.KeepAliveConfig{Enable: true, Idle: 15 * time.Second, Interval: 5 * time.Second, Count: 3}

// DialTCP connects to address, with TLS unless config is nil.
func DialTCP(ctx context.Context, address string, config *tls.Config) (net.Conn, error) {
	conn, err := (&net.Dialer{KeepAliveConfig: tcpKeepAlive, Control: UnpaceLoopback}).DialContext(ctx, "tcp", address)
	if err != nil || config == nil {
		return conn, err
	}
	secured := tls.Client(conn, config)
	if err := secured.HandshakeContext(ctx); err != nil {
		conn.Close()
		return nil, err
	}
	return secured, nil
}

// ListenTCP binds address, with TLS unless config is nil.
func ListenTCP(address string, config *tls.Config) (net.Listener, error) {
	listener, err := (&net.ListenConfig{Control: UnpaceLoopback}).Listen(context.Background(), "tcp", address)
	if err != nil || config == nil {
		return listener, err
	}
	return tls.NewListener(listener, config), nil
}

// WidenSendBuffer readies a Unix socket for large bodies. Its buffer does not grow by itself as TCP's
// does, and at the default size the two ends mostly wait for each other.
func WidenSendBuffer(conn net.Conn) {
	if socket, ok := conn.(*net.UnixConn); ok {
		_ = socket.SetWriteBuffer(1 << 20) // the system may grant less
	}
}

// CloseWrite ends the sending half of conn, and reports whether it could.
func CloseWrite(conn net.Conn) bool {
	half, ok := conn.(interface{ CloseWrite() error })
	return ok && half.CloseWrite() == nil
}

// Framed is a carrier's connection that only frames what it writes to the one under it.
// A read survives a deadline if one of that connection does.
type Framed interface{ FramedConn() net.Conn }

// onNetwork tells whether conn is known to run on a real socket, and so in real time.
func onNetwork(conn net.Conn) bool {
	switch underLayers(conn).(type) {
	case *net.TCPConn, *net.UnixConn, udpStream:
		return true
	}
	return false
}

// udpStream runs on a UDP socket, and does what a stream socket can: a read survives its deadline.
type udpStream interface{ overUDP() }

// tryWriter is a connection of our own that can write without blocking. TryWrite counts the bytes that it
// took, and leaves any error for the next Write.
type tryWriter interface {
	resumable()
	TryWrite(b []byte) int
}

// OverUDP is embedded by a carrier's connection that is a udpStream.
type OverUDP struct{ Resumable }

func (OverUDP) overUDP() {}

// UnderTLS returns the connection that conn secures, or else conn. Through a proxy, TLS may run within TLS.
func UnderTLS(conn net.Conn) net.Conn {
	if secured, ok := conn.(*tls.Conn); ok {
		return UnderTLS(secured.NetConn())
	}
	return conn
}

func underLayers(conn net.Conn) net.Conn {
	if framed, ok := conn.(Framed); ok {
		conn = framed.FramedConn()
	}
	return UnderTLS(conn)
}

// Close closes conn, and waits at most limit for a layer on it, such as TLS, to say goodbye.
func Close(conn net.Conn, limit time.Duration) {
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		conn.Close()
	}()
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case <-closed:
	case <-timer.C:
		go underLayers(conn).Close()
	}
}

// TuneAccepted gives a TCP connection the options of a dialled one, whoever accepted it.
func TuneAccepted(conn net.Conn) {
	if socket, ok := underLayers(conn).(*net.TCPConn); ok {
		_ = socket.SetKeepAliveConfig(tcpKeepAlive)
		if raw, err := socket.SyscallConn(); err == nil {
			_ = UnpaceLoopback("tcp", fmt.Sprint(socket.RemoteAddr()), raw)
		}
	}
}

// CloseGrace bounds the wait for bytes that explain, or precede, the end of a connection.
const CloseGrace = time.Second
