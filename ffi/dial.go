package ffi

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"runtime"
	"strconv"
	"time"

	"github.com/nnrpgo/nnrp-go/ffi/internal/abi"
	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// dialAndProbe returns a carrier connection whose peer has answered some probes, and their times.
// The last answer corrects config.Clock.
func (p provider) dialAndProbe(ctx context.Context, route driver.Route, config driver.Config, probes int) (abi.Handle, []time.Duration, error) {
	carrier, err := p.dial(ctx, route, config.MaxPacket)
	if err != nil {
		return carrier, nil, err
	}
	var sentAt time.Time
	var ack wire.Packet
	times, err := driver.RunProbes(probes, func(request []byte) (_ wire.Packet, err error) {
		sentAt = time.Now()
		if err = p.write(carrier, request); err == nil {
			ack, err = p.read(ctx, carrier)
		}
		return ack, err
	})
	if err != nil {
		p.lib.TransportClose(carrier)
		return carrier, nil, fmt.Errorf("the peer did not answer as an NNRP server: check the port, the scheme and whether it uses TLS: %w", err)
	}
	config.Clock.Observe(sentAt, gen.MsgTransportProbeAck.Read(ack.Meta).ServerRecvTsUs)
	return carrier, times, nil
}

func (p provider) dial(ctx context.Context, route driver.Route, maxPacket int) (carrier abi.Handle, err error) {
	endpoints, err := p.endpoints(ctx, route)
	if err != nil {
		return carrier, err
	}
	request := abi.TransportOpenRequest{TransportID: uint32(p.transport), MaxPacketBytes: uint64(maxPacket)}
	advice := "is the server listening there?"
	if route.TLS != nil {
		advice = fmt.Sprintf("is the server listening there, with a certificate for %q under the given root?", route.TLS.ServerName)
		request.Config, err = p.securityConfig(route)
		if err != nil {
			return carrier, err
		}
		defer p.lib.TransportClose(request.Config)
	}
	for _, endpoint := range endpoints {
		request.Endpoint = abi.View([]byte(endpoint))
		carrier, err = p.connect(ctx, request)
		if err == nil {
			return carrier, nil
		}
	}
	return carrier, fmt.Errorf("cannot connect (%s): %w", advice, err)
}

func (p provider) securityConfig(route driver.Route) (config abi.Handle, err error) {
	err = p.lib.TransportClientSecurityConfigCreate(abi.TransportClientSecurityConfigRequest{
		TransportID:           uint32(p.transport),
		ServerName:            abi.View([]byte(route.TLS.ServerName)),
		TrustedCertificateDER: abi.View(route.Root.Raw),
	}, &config).Err()
	return config, err
}

// connect tries a handshake again, because a Rust server drops an unfinished one whenever another
// connection opens a session, and the status does not tell that from any other failure.
func (p provider) connect(ctx context.Context, request abi.TransportOpenRequest) (carrier abi.Handle, err error) {
	defer blockSIGPIPE()() // the library starts its threads in its first connect
	attempts := 1
	if request.Config.Kind != abi.HandleKindInvalid || p.transport == gen.TransportWebSocket {
		attempts = 4
	}
	for attempt := range attempts {
		time.Sleep(time.Duration(attempt) * 10 * time.Millisecond)
		if ctx.Err() != nil {
			return carrier, ctx.Err()
		}
		if deadline, ok := ctx.Deadline(); ok {
			// A little longer, so that the caller hears from its own context.
			request.TimeoutMs = uint32(min(max(time.Until(deadline).Milliseconds(), 0)+50, math.MaxUint32))
		}
		status := p.lib.TransportConnect(request, &carrier)
		err = status.Err()
		if err == nil || status.TimedOut() {
			break
		}
	}
	return carrier, err
}

// endpoints spells the locator for Rust. Names are resolved here, because Rust does so on one of its
// two threads, and its QUIC takes the first address though it binds IPv4 only.
func (p provider) endpoints(ctx context.Context, route driver.Route) (endpoints []string, err error) {
	locator := route.Locator
	switch p.transport {
	case gen.TransportIPC:
		return []string{locator.Scheme + "://" + locator.Path}, nil
	case gen.TransportWebSocket:
		return []string{locator.String()}, nil
	}
	addresses, err := net.DefaultResolver.LookupIPAddr(ctx, locator.Hostname())
	for _, address := range addresses {
		if p.transport == gen.TransportQUIC && address.IP.To4() == nil {
			continue
		}
		if address.Zone != "" {
			if zone, err := net.InterfaceByName(address.Zone); err == nil {
				address.Zone = strconv.Itoa(zone.Index) // Rust reads only a number
			}
		}
		endpoints = append(endpoints, locator.Scheme+"://"+net.JoinHostPort(address.String(), locator.Port()))
	}
	if err == nil && len(endpoints) == 0 {
		err = fmt.Errorf("%s has no IPv4 address, which the Rust runtime needs for QUIC", locator.Hostname())
	}
	return endpoints, err
}

func (p provider) write(carrier abi.Handle, packet []byte) error {
	var pinned runtime.Pinner // the request points at a view, which points at the packet
	defer pinned.Unpin()
	view := abi.View(packet)
	pinned.Pin(view.Ptr)
	return p.lib.TransportWriteBatch(abi.TransportWriteBatchRequest{Connection: carrier, Frames: &view, FrameCount: 1}).Err()
}

// lengthPrefix is the size of the length that the library puts before each packet that it has read.
const lengthPrefix = 4

// read waits for one packet in short spans, between which it notices the end of ctx.
func (p provider) read(ctx context.Context, carrier abi.Handle) (wire.Packet, error) {
	const spanMs = 20
	for ctx.Err() == nil {
		var batch abi.TransportFrameBatch
		status := p.lib.TransportReadBatch(abi.TransportReadBatchRequest{Connection: carrier, MaxFrames: 1, TimeoutMs: spanMs}, &batch)
		if status.TimedOut() {
			continue
		} else if !status.OK() {
			return wire.Packet{}, status.Err()
		}
		encoded := copyAndRelease(p.lib, batch.PayloadOwner, batch.Payload)[lengthPrefix:]
		var packet wire.Packet
		if err := packet.Header.UnmarshalBinary(encoded[:gen.HeaderSize]); err != nil {
			return packet, errors.Join(wire.ErrProtocol, err)
		}
		packet.Meta = encoded[gen.HeaderSize:][:packet.Header.MetaLen]
		return packet, nil
	}
	return wire.Packet{}, ctx.Err()
}

// copyAndRelease moves the bytes of one of the library's buffers into Go's memory.
func copyAndRelease(lib abi.Library, owner abi.Handle, view abi.BufferView) []byte {
	defer lib.BufferRelease(owner)
	return bytes.Clone(view.Bytes())
}
