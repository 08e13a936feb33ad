package main

import (
	"cmp"
	"context"
	"errors"
	"net"

	"github.com/gobwas/ws/wsutil"

	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/fuzz"
	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// aim lets the SDK choose a route, and gives the target bare connections on that route, and the token.
func (f *clientFlags) aim(ctx context.Context, address string, target *fuzz.Target) error {
	if f.native != "" {
		return usagef("--native cannot be used here: the Rust runtime does not send a bad packet")
	}
	providers, providersErr := f.providers()
	token, tokenErr := f.token.load()
	if err := cmp.Or(providersErr, tokenErr); err != nil {
		return err
	}
	var chosen chosenRoute
	for i, provider := range providers {
		providers[i] = routeKeeper{provider, &chosen}
	}
	if _, err := f.dial(ctx, address, nnrp.WithProviders(providers...)); chosen.provider == nil {
		return err
	}
	target.Dial, target.Credentials = chosen.dial, []byte(token)
	target.WholePackets = chosen.provider.Transport() == gen.TransportWebSocket
	if token == "" {
		return nil
	}
	return f.tryToken(ctx, address, chosen.provider)
}

// tryToken has the SDK decide whether the route is fit for a token. A refusal is left for the fuzzer to meet.
func (f *clientFlags) tryToken(ctx context.Context, address string, provider nnrp.Provider) error {
	client, err := f.dial(ctx, address, nnrp.WithProviders(provider))
	if err != nil {
		return err
	}
	defer client.Close()
	_, err = client.OpenSession(ctx)
	if _, refused := errors.AsType[*nnrp.RefusedError](err); refused {
		return nil
	}
	return err
}

// routeKeeper keeps the first route that the SDK chooses and that can be reached. It stops the SDK there, since a
// server whose fault shows in the SDK's own handshake is to have a finding, and not to count as unreachable.
type routeKeeper struct {
	nnrp.Provider
	chosen *chosenRoute
}

var errRouteChosen = errors.New("the route is chosen")

func (k routeKeeper) Connect(ctx context.Context, route driver.Route, _ driver.Config) (driver.Link, error) {
	if k.chosen.provider != nil {
		return nil, errRouteChosen
	}
	candidate := chosenRoute{k.Provider, route}
	conn, err := candidate.dial(ctx)
	if err != nil {
		return nil, err
	}
	conn.Close()
	*k.chosen = candidate
	return nil, errRouteChosen
}

type chosenRoute struct {
	provider nnrp.Provider // on the Go runtime
	route    driver.Route
}

func (c chosenRoute) dial(ctx context.Context) (net.Conn, error) {
	conn, err := c.provider.(interface {
		DialStream(context.Context, driver.Route) (net.Conn, error)
	}).DialStream(ctx, c.route)
	if framed, ok := conn.(wire.Framed); ok && c.provider.Transport() == gen.TransportWebSocket {
		conn = lenientWebSocket{conn, framed.FramedConn()}
	}
	return conn, err
}

// lenientWebSocket sends a packet with a bad header as one message, where the carrier would refuse to.
type lenientWebSocket struct {
	net.Conn
	socket net.Conn
}

func (c lenientWebSocket) Write(data []byte) (int, error) {
	if isWellFramed(data) {
		return c.Conn.Write(data)
	}
	return len(data), wsutil.WriteClientBinary(c.socket, data)
}

func isWellFramed(data []byte) bool {
	if len(data) < gen.HeaderSize || new(gen.Header).UnmarshalBinary(data[:gen.HeaderSize]) != nil {
		return false
	}
	size, err := rawpacket.Packet(data).Size()
	return err == nil && size <= len(data)
}
