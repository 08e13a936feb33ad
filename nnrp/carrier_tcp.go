package nnrp

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// tcpKeepAlive finds a silent peer dead after half a minute.
var tcpKeepAlive = net.KeepAliveConfig{Enable: true, Idle: 15 * time.Second, Interval: 5 * time.Second, Count: 3}

type tcpCarrier struct{}

func (tcpCarrier) Transport() gen.TransportID { return gen.TransportTCP }

func (tcpCarrier) Dial(ctx context.Context, locator *url.URL, config *tls.Config) (net.Conn, error) {
	conn, err := (&net.Dialer{KeepAliveConfig: tcpKeepAlive}).DialContext(ctx, "tcp", locator.Host)
	if err != nil || config == nil {
		return conn, err
	}
	secured := tls.Client(conn, config)
	if err := secured.HandshakeContext(ctx); err != nil {
		conn.Close()
		return nil, explainHandshake(err)
	}
	return secured, nil
}

func (tcpCarrier) Listen(locator *url.URL, config *tls.Config) (net.Listener, error) {
	listener, err := (&net.ListenConfig{KeepAliveConfig: tcpKeepAlive}).Listen(context.Background(), "tcp", locator.Host)
	if err != nil || config == nil {
		return listener, err
	}
	return tls.NewListener(listener, config), nil
}

var errPlainPeer = errors.New("the peer speaks NNRP without TLS and this end uses it: use nnrps:// on both ends or on neither")

// explainHandshake names the likely mix-up behind a failed TLS handshake.
func explainHandshake(err error) error {
	var record tls.RecordHeaderError
	switch isRecord := errors.As(err, &record); {
	case isRecord && wire.HasMagic(record.RecordHeader[:]):
		return fmt.Errorf("%w: %w", ErrProtocol, errPlainPeer)
	case isRecord && wire.LooksLikeHTTP(record.RecordHeader[:]):
		return fmt.Errorf("%w: %w", ErrProtocol, wire.ErrHTTP)
	case errors.Is(err, io.EOF):
		return fmt.Errorf("the peer hung up on the TLS handshake, as one without TLS would: %w", err)
	}
	return err
}
