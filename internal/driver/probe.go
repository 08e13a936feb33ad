package driver

import (
	"fmt"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

const (
	// ProbeCount is how many probes time a route.
	ProbeCount = 3
	probeBytes = 32 << 10
)

func probePacket(id uint32) (wire.Packet, error) {
	meta, err := gen.TransportProbeMetadata{
		ProbeID:           id,
		ProbePayloadBytes: probeBytes,
		ClientSendTsUs:    uint64(time.Now().UnixMicro()),
	}.MarshalBinary()
	return wire.Packet{Header: gen.Header{Type: gen.MessageTransportProbe}, Meta: meta, Body: make([]byte, probeBytes)}, err
}

// RunProbes times count probes. exchange writes one encoded packet and reads the next.
func RunProbes(count int, exchange func(request []byte) (wire.Packet, error)) ([]time.Duration, error) {
	var times []time.Duration
	for id := uint32(1); int(id) <= count; id++ {
		probe, err := probePacket(id)
		if err != nil {
			return nil, err
		}
		head, err := probe.AppendHead(nil)
		if err != nil {
			return nil, err
		}
		start := time.Now()
		reply, err := exchange(append(head, probe.Body...))
		if err != nil {
			return nil, err
		}
		times = append(times, time.Since(start))
		_, err = gen.CheckMessage(&reply.Header, reply.Meta, reply.Body)
		if err != nil || reply.Header.Type != gen.MessageTransportProbeAck || gen.MsgTransportProbeAck.Read(reply.Meta).ProbeID != id {
			return nil, fmt.Errorf("%w: probe %d was answered by a %v that is not its ack", wire.ErrProtocol, id, reply.Header.Type)
		}
	}
	return times, nil
}
