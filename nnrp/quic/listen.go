package quic

import (
	"context"
	"crypto/tls"
	"math"
	"net"
	"net/url"
	"sync"
	"sync/atomic"

	"github.com/quic-go/quic-go"
)

// Listen implements [nnrp.ServerCarrier]. The port stays bound until the listener and all of its
// connections are closed.
func (c Carrier) Listen(locator *url.URL, config *tls.Config) (net.Listener, error) {
	if config == nil {
		return nil, errNoTLS
	}
	settings, err := c.config(1)
	if err != nil {
		return nil, err
	}
	udp, err := net.ListenPacket("udp", locator.Host)
	if err != nil {
		return nil, err
	}
	socket := newSocket(udp.(*net.UDPConn))
	return listenOn(socket, &socket.reads, config, settings)
}

// listenOn takes socket over.
func listenOn(socket net.PacketConn, reads *coalescer, config *tls.Config, settings *quic.Config) (_ net.Listener, err error) {
	windows := &windowBudget{free: sharedWindows * min(settings.MaxConnectionReceiveWindow, math.MaxUint64/sharedWindows)}
	settings.AllowConnectionWindowIncrease = windows.allow
	l := &listener{reads: reads, transport: &quic.Transport{Conn: socket, StatelessResetKey: resetKey(config, socket.LocalAddr())}}
	l.queue, err = l.transport.Listen(withOptionalALPN(config), settings)
	if err != nil {
		closeTransport(l.transport)
		return nil, err
	}
	l.users.Store(1)
	return l, nil
}

// listener is a net.Listener on one UDP socket, which it shares with the connections that it has accepted.
// The server calls Accept and Close. Accept holds accepting for reading, so that Close cannot
// release the socket before a connection that was just accepted is counted.
type listener struct {
	transport *quic.Transport
	queue     *quic.Listener
	reads     *coalescer
	users     atomic.Int64 // of the socket: the listener and each connection
	accepting sync.RWMutex
	closeOnce sync.Once
}

func (l *listener) Addr() net.Addr { return l.queue.Addr() }

// Accept does not wait for the client's stream, so a silent client holds up nobody.
func (l *listener) Accept() (net.Conn, error) {
	l.accepting.RLock()
	defer l.accepting.RUnlock()
	link, err := l.queue.Accept(context.Background())
	if err != nil {
		return nil, err
	}
	l.users.Add(1)
	return newConn(link, link.AcceptStream, l.reads, l.release), nil
}

func (l *listener) Close() (err error) {
	l.closeOnce.Do(func() {
		err = l.queue.Close()
		l.accepting.Lock()
		defer l.accepting.Unlock()
		defer l.release()
		for {
			unaccepted, err := l.queue.Accept(context.Background())
			if err != nil {
				return
			}
			_ = unaccepted.CloseWithError(noError, "")
		}
	})
	return err
}

func (l *listener) release() {
	if l.users.Add(-1) == 0 {
		closeTransport(l.transport)
	}
}
