package main

import (
	"context"
	"net"

	"github.com/gobwas/ws/wsutil"

	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

type dialFunc = func(context.Context) (net.Conn, error)

// rawDialer lets the SDK choose a route and try it, and returns a way to open bare connections on that route.
func (f *clientFlags) rawDialer(ctx context.Context, address string) (dial dialFunc, err error) {
	if f.native != "" {
		return nil, usagef("--native cannot be used here: the Rust runtime does not send a bad packet")
	}
	providers, err := f.providers()
	if err != nil {
		return nil, err
	}
	for i, provider := range providers {
		providers[i] = routeKeeper{provider, &dial}
	}
	client, err := f.dial(ctx, address, nnrp.WithProviders(providers...))
	if err != nil {
		return nil, err
	}
	_ = client.Close() // it has no session
	return dial, nil
}

// routeKeeper keeps the route of the latest connection, which is the one that the SDK chose.
type routeKeeper struct {
	nnrp.Provider
	dial *dialFunc
}

func (k routeKeeper) Connect(ctx context.Context, route driver.Route, config driver.Config) (driver.Link, error) {
	streams := k.Provider.(interface {
		DialStream(context.Context, driver.Route) (net.Conn, error)
	})
	*k.dial = func(ctx context.Context) (net.Conn, error) {
		conn, err := streams.DialStream(ctx, route)
		if framed, ok := conn.(wire.Framed); ok && k.Transport() == gen.TransportWebSocket {
			conn = lenientWebSocket{conn, framed.FramedConn()}
		}
		return conn, err
	}
	return k.Provider.Connect(ctx, route, config)
}

// lenientWebSocket sends a packet with a bad header as one message, where the carrier would refuse to.
type lenientWebSocket struct {
	net.Conn
	socket net.Conn
}

func (c lenientWebSocket) Write(data []byte) (int, error) {
	if size, err := rawpacket.Packet(data).Size(); err == nil && size <= len(data) && new(gen.Header).UnmarshalBinary(data[:gen.HeaderSize]) == nil {
		return c.Conn.Write(data)
	}
	return len(data), wsutil.WriteClientBinary(c.socket, data)
}
