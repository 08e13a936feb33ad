package ffi

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nnrpgo/nnrp-go/ffi/internal/abi"
	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// handleIDs numbers the handles of clients and sessions, which share one table in a library.
var handleIDs atomic.Uint64

// provider is one library on one carrier. A handle never leaves the library that it came from.
// Package nnrp calls it as a driver.Dialer, from any goroutine. It never changes, so it has no lock.
type provider struct {
	lib       abi.Library
	transport gen.TransportID
}

func (p provider) Name() string               { return "rust/" + p.transport.String() }
func (p provider) Transport() gen.TransportID { return p.transport }

func (p provider) Check(route driver.Route) error {
	if route.Locator.Scheme == "npipe" {
		return errors.New("named pipes exist only on Windows")
	}
	if p.transport == gen.TransportWebSocket && strings.Contains(route.Locator.Hostname(), "%") {
		return errors.New("the Rust runtime takes no IPv6 zone in a WebSocket address")
	}
	if route.TLS == nil {
		return nil
	}
	if route.Root == nil {
		return fmt.Errorf("%w: the Rust runtime trusts one root certificate and reads neither RootCAs nor the system's; "+
			"give it with WithRootCertificate or Route.Root", driver.ErrSecurity)
	}
	if ignored := p.ignoredSettings(route); len(ignored) > 0 {
		return fmt.Errorf("%w: the Rust runtime cannot honour the TLS setting %s; leave it out, or use the Go runtime",
			driver.ErrSecurity, strings.Join(ignored, ", "))
	}
	return nil
}

// ignoredSettings names those that bear on safety. The ABI takes a server name and a root, no more.
func (p provider) ignoredSettings(route driver.Route) (names []string) {
	c := route.TLS
	note := func(name string, set bool) {
		if set {
			names = append(names, name)
		}
	}
	note("Certificates", len(c.Certificates) > 0)
	note("GetClientCertificate", c.GetClientCertificate != nil)
	note("VerifyPeerCertificate", c.VerifyPeerCertificate != nil)
	note("VerifyConnection", c.VerifyConnection != nil)
	note("InsecureSkipVerify", c.InsecureSkipVerify)
	note("MinVersion", c.MinVersion > tls.VersionTLS12 && p.transport != gen.TransportQUIC)
	note("CipherSuites", c.CipherSuites != nil && p.transport != gen.TransportQUIC)
	note("CurvePreferences", c.CurvePreferences != nil)
	note("EncryptedClientHelloConfigList", c.EncryptedClientHelloConfigList != nil)
	note("Time", c.Time != nil)
	note("ServerName, unless it is the URL's host", p.transport == gen.TransportWebSocket && c.ServerName != route.Locator.Hostname())
	return names
}

func (p provider) Probe(ctx context.Context, route driver.Route) ([]time.Duration, error) {
	return interruptible(ctx, func() ([]time.Duration, error) {
		carrier, times, err := p.dialAndProbe(ctx, route, driver.Config{}, driver.ProbeCount)
		if err == nil {
			p.lib.TransportClose(carrier)
		}
		return times, err
	}, func([]time.Duration) {})
}

// Connect proves the peer with a probe, because the hello leaves only with the first open.
func (p provider) Connect(ctx context.Context, route driver.Route, config driver.Config) (driver.Link, error) {
	connection, err := interruptible(ctx, func() (connection abi.Handle, err error) {
		carrier, _, err := p.dialAndProbe(ctx, route, config, 1)
		if err != nil {
			return connection, err
		}
		request := abi.ClientConnectRequest{ConnectionID: handleIDs.Add(1), Generation: 1, TransportConnection: carrier}
		if err = p.lib.ClientConnect(request, &connection).Err(); err != nil {
			p.lib.TransportClose(carrier)
		}
		return connection, err
	}, func(connection abi.Handle) { p.lib.ClientCloseConnection(connection) })
	if err != nil {
		return nil, err
	}
	return newLink(p, connection, config), nil
}

// interruptible runs native calls, which cannot be interrupted, so that the caller can leave when ctx
// ends. What they then yield goes to discard.
func interruptible[T any](ctx context.Context, work func() (T, error), discard func(T)) (T, error) {
	type outcome struct {
		value T
		err   error
	}
	finished := make(chan outcome)
	go func() {
		value, err := work()
		select {
		case finished <- outcome{value, err}:
		case <-ctx.Done():
			if err == nil {
				discard(value)
			}
		}
	}()
	select {
	case o := <-finished:
		return o.value, o.err
	case <-ctx.Done():
		return *new(T), ctx.Err()
	}
}
