package golink

import (
	"context"
	"fmt"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// probes is the state of a link's keepalive, under the link's lock.
type probes struct {
	sent, acked uint32        // the last ids; a server answers in order
	sentAt      time.Time     // of the last one
	nextAck     chan struct{} // closed by the next ack, if a Ping waits for that
	// One probe at a time is timed, to read the server's clock from its ack.
	timed   uint32
	timedAt time.Time
	// transit is how long the bytes sent since the server was last heard would take on the slowest link.
	transit time.Duration
}

const (
	silentSpansWhenLost = 3
	// A server that is not a Go one says nothing while an upload is on its way, and a proxy may
	// hide that it moves. So its silence is allowed for as long as the bytes could take.
	maxTransit = time.Minute
)

// keepAlive probes the link once in each span, and ends one that stays silent. A busy link needs
// the probes too, since only their acks show a step of either side's clock.
func (l *link) keepAlive(seen wire.Activity) {
	span := l.config.KeepAlive
	l.mu.Lock()
	if seen.Heard || l.goServer.Load() {
		l.probes.transit = 0
	}
	if !l.goServer.Load() && seen.Delivered > maxProbeTraffic {
		l.probes.transit = min(l.probes.transit+wire.Transit(seen.Delivered), seen.Silence+maxTransit)
	}
	silence := seen.Silence - l.probes.transit
	sinceProbe := time.Since(l.probes.sentAt)
	l.mu.Unlock()

	// Reports come a little early or late, so that the links of a process share their wake-ups.
	switch slack := span / 8; {
	case silence >= silentSpansWhenLost*span:
		l.fail(fmt.Errorf("%w: it was silent for %v", wire.ErrStalled, silentSpansWhenLost*span))
	case sinceProbe >= span-slack:
		l.probe()
		l.writer.Flush(true)
	}
}

// maxProbeTraffic is more than the handshake and the probes send in one span.
const maxProbeTraffic = 1 << 10

// probe queues the one keepalive that a Rust server answers. Unlike TCP's own it passes through proxies.
func (l *link) probe() (id uint32) {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := &l.probes
	p.sent++
	p.sentAt = time.Now()
	if p.hasAck(p.timed) {
		p.timed, p.timedAt = p.sent, p.sentAt
	}
	m := gen.TransportProbeMetadata{ProbeID: p.sent, ClientSendTsUs: uint64(p.sentAt.UnixMicro())}
	message.QueueOwn(l.writer, l.fail, gen.Header{}, gen.MsgTransportProbe.With(m))
	return p.sent
}

// hasAck tells whether that probe or a later one was answered. Ids may wrap around.
func (p *probes) hasAck(id uint32) bool { return int32(p.acked-id) >= 0 }

func (l *link) probeAcked(ack gen.TransportProbeAckMetadata) {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := &l.probes
	neverSent := int32(ack.ProbeID-p.sent) > 0
	if neverSent || p.hasAck(ack.ProbeID) {
		return
	}
	p.acked = ack.ProbeID
	if ack.ProbeID == p.timed {
		l.config.Clock.Observe(p.timedAt, ack.ServerRecvTsUs)
	}
	if p.nextAck != nil {
		close(p.nextAck)
		p.nextAck = nil
	}
}

// Ping implements driver.Pinger.
func (l *link) Ping(ctx context.Context, stop <-chan struct{}) (answered bool) {
	room, err := l.writer.Enter(ctx, stop, 0)
	if err != nil {
		return false
	}
	room.Leave(true)
	id := l.probe()
	l.writer.Flush(true)
	l.baton.Resume()
	for ack := l.awaitedAck(id); ack != nil; ack = l.awaitedAck(id) {
		select {
		case <-ack:
		case <-ctx.Done():
			return false
		case <-stop:
			return false
		}
	}
	return true
}

// awaitedAck returns what the next ack closes, or nil once the probe with this id has had its own.
func (l *link) awaitedAck(id uint32) <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.probes.hasAck(id) {
		return nil
	}
	if l.probes.nextAck == nil {
		l.probes.nextAck = make(chan struct{})
	}
	return l.probes.nextAck
}
