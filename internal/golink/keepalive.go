package golink

import (
	"fmt"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// probes is the state of a link's keepalive, under the link's lock.
type probes struct {
	id     uint32
	sentAt time.Time
	// transit is how long the bytes sent since the server was last heard would take on the slowest link.
	transit time.Duration
}

const (
	silentSpansWhenLost = 3
	// A server that is not a Go one says nothing while an upload is on its way, and a proxy may
	// hide that it moves. So its silence is allowed for as long as the bytes could take.
	slowestByte = time.Second / 4000
	maxTransit  = time.Minute
)

// keepAlive probes a link on which either side has been quiet, and ends one that stays silent.
func (l *link) keepAlive(seen wire.Activity) {
	span := l.config.KeepAlive
	l.mu.Lock()
	if seen.Heard || l.goServer.Load() {
		l.probes.transit = 0
	}
	if !l.goServer.Load() && seen.Delivered > maxProbeTraffic {
		l.probes.transit = min(l.probes.transit+time.Duration(min(seen.Delivered, 1<<30))*slowestByte, seen.Silence+maxTransit)
	}
	silence := seen.Silence - l.probes.transit
	l.mu.Unlock()

	// Reports come a little early or late, so that the links of a process share their wake-ups.
	switch slack := span / 8; {
	case silence >= silentSpansWhenLost*span:
		l.fail(fmt.Errorf("%w: it was silent for %v", wire.ErrStalled, silentSpansWhenLost*span))
	case seen.Idle >= span-slack || seen.Silence >= span+slack:
		l.probe()
		l.writer.Flush(true)
	}
}

// maxProbeTraffic is more than the handshake and the probes send in one span.
const maxProbeTraffic = 1 << 10

// probe queues the one keepalive that a Rust server answers. Unlike TCP's own it passes through proxies.
func (l *link) probe() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.probes.id++
	l.probes.sentAt = time.Now()
	m := gen.TransportProbeMetadata{ProbeID: l.probes.id, ClientSendTsUs: uint64(l.probes.sentAt.UnixMicro())}
	_ = message.Queue(l.writer, gen.Header{}, gen.MsgTransportProbe.With(m)) // a failed writer ends the link
}

func (l *link) probeAcked(ack gen.TransportProbeAckMetadata) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if ack.ProbeID == l.probes.id {
		l.config.Clock.Observe(l.probes.sentAt, ack.ServerRecvTsUs)
	}
}
