package quic

import (
	"context"
	"crypto/tls"
	"net"
	"net/url"
	"sync"
	"sync/atomic"

	"github.com/quic-go/quic-go"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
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
	l := &listener{transport: &quic.Transport{Conn: udp}}
	if l.queue, err = l.transport.Listen(withOptionalALPN(config), settings); err != nil {
		closeTransport(l.transport)
		return nil, err
	}
	l.users.Store(1)
	return l, nil
}

// withOptionalALPN asks for NNRP's ALPN only of a client that offers any. Rust's offers none.
func withOptionalALPN(base *tls.Config) *tls.Config {
	outer := base.Clone()
	outer.GetConfigForClient = func(hello *tls.ClientHelloInfo) (config *tls.Config, err error) {
		if base.GetConfigForClient != nil {
			if config, err = base.GetConfigForClient(hello); err != nil {
				return nil, err
			}
		}
		if config == nil {
			config = base
		}
		config = config.Clone()
		config.NextProtos = nil
		if len(hello.SupportedProtos) > 0 {
			config.NextProtos = []string{gen.ALPN}
		}
		return config, nil
	}
	return outer
}

type listener struct {
	transport *quic.Transport
	queue     *quic.Listener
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
	return newConn(link, link.AcceptStream, l.release), nil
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
