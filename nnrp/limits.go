package nnrp

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Limits bounds what a client or a server spends. A field left zero takes its value from
// [DefaultLimits]. Pass it with [WithLimits].
type Limits struct {
	// MaxPacketBytes bounds one packet, header included, in both directions.
	MaxPacketBytes int
	// QueueBytes bounds the unread events of one stream or session. A Go server is asked to pause
	// the operation at an eighth of it. With any other, a full queue stops the reading of the connection.
	QueueBytes int
	// SlowConsumerTimeout is how long a full queue may hold up others without half of it being
	// read. Then its operation or session fails with [ErrSlowConsumer].
	SlowConsumerTimeout time.Duration
	// HandshakeTimeout bounds a connection's set-up and a session's open.
	HandshakeTimeout time.Duration
	// StallTimeout is how long a packet under way may get no byte, or bytes may wait to leave while
	// the peer gives no sign of life. A link that moves, however slowly, never reaches it.
	StallTimeout time.Duration
	// CloseTimeout bounds the wait for the peer to acknowledge a close.
	CloseTimeout time.Duration

	// ProbeTimeout bounds the probing of a client's routes.
	ProbeTimeout time.Duration
	// KeepAlive is how long a client's link may be silent before it is probed. After three such
	// spans it counts as lost.
	KeepAlive time.Duration

	// MaxConnections bounds a server's connections. One that has no session, or whose sessions have
	// been idle for StallTimeout, gives way to a new one.
	MaxConnections int
	// MaxSessions bounds a server's open sessions. Its last quarter, like that of
	// MaxResumableSessions, is kept for connections that have fewer than eight.
	MaxSessions int
	// MaxSessionsPerConnection bounds the open sessions of one connection.
	MaxSessionsPerConnection int
	// MaxResumableSessions bounds the sessions that hold a ticket, attached or not.
	MaxResumableSessions int
	// ResumeWindow is how long a server keeps a resumable session after its connection is lost.
	ResumeWindow time.Duration
	// MaxInFlight bounds the operations in flight on one of a server's sessions.
	MaxInFlight int
	// OperationBudget bounds the bytes that a server's connections share for running handlers and unhandled
	// events, counting 16 KiB for each handler and leaving out large bodies. Past it, submits are dropped
	// with [gen.DropBackpressure]. Each connection may have 13 handlers whatever the others do.
	OperationBudget int
	// BodyBudget bounds the bytes that they share for bodies above 60 KiB, until their handlers return.
	// A Go client keeps a body until there is memory for it. Another client's waits for a third of
	// StallTimeout, and is then dropped with [gen.DropBackpressure].
	BodyBudget int
}

// DefaultLimits returns the limits that apply where none are given.
func DefaultLimits() Limits {
	return Limits{
		MaxPacketBytes:           gen.MaxPacketSize,
		QueueBytes:               16 << 20,
		SlowConsumerTimeout:      2 * time.Second,
		HandshakeTimeout:         30 * time.Second,
		StallTimeout:             30 * time.Second,
		CloseTimeout:             5 * time.Second,
		ProbeTimeout:             5 * time.Second,
		KeepAlive:                10 * time.Second,
		MaxConnections:           16384,
		MaxSessions:              65536,
		MaxSessionsPerConnection: 4096,
		MaxResumableSessions:     65536,
		ResumeWindow:             2 * time.Minute,
		MaxInFlight:              256,
		OperationBudget:          256 << 20,
		BodyBudget:               256 << 20,
	}
}

// minPacketBytes allows for every handshake packet and for a route's probes.
const minPacketBytes = 64 << 10

// settle fills in the defaults and checks the rest.
func (l *Limits) settle() error {
	const forever = time.Duration(math.MaxUint32) * time.Millisecond
	d := DefaultLimits()
	return errors.Join(
		settle("Limits.MaxPacketBytes", &l.MaxPacketBytes, d.MaxPacketBytes, minPacketBytes, math.MaxInt32),
		settle("Limits.QueueBytes", &l.QueueBytes, d.QueueBytes, 1, math.MaxInt),
		settle("Limits.SlowConsumerTimeout", &l.SlowConsumerTimeout, d.SlowConsumerTimeout, time.Millisecond, forever),
		settle("Limits.HandshakeTimeout", &l.HandshakeTimeout, d.HandshakeTimeout, time.Millisecond, forever),
		settle("Limits.StallTimeout", &l.StallTimeout, d.StallTimeout, time.Millisecond, forever),
		settle("Limits.CloseTimeout", &l.CloseTimeout, d.CloseTimeout, time.Millisecond, forever),
		settle("Limits.ProbeTimeout", &l.ProbeTimeout, d.ProbeTimeout, time.Millisecond, forever),
		settle("Limits.KeepAlive", &l.KeepAlive, d.KeepAlive, time.Millisecond, forever),
		settle("Limits.MaxConnections", &l.MaxConnections, d.MaxConnections, 1, math.MaxInt),
		settle("Limits.MaxSessions", &l.MaxSessions, d.MaxSessions, 1, math.MaxInt32/2),
		settle("Limits.MaxSessionsPerConnection", &l.MaxSessionsPerConnection, d.MaxSessionsPerConnection, 1, math.MaxInt),
		settle("Limits.MaxResumableSessions", &l.MaxResumableSessions, d.MaxResumableSessions, 1, math.MaxInt32/2),
		settle("Limits.ResumeWindow", &l.ResumeWindow, d.ResumeWindow, time.Millisecond, forever),
		settle("Limits.MaxInFlight", &l.MaxInFlight, d.MaxInFlight, 1, math.MaxUint16),
		settle("Limits.OperationBudget", &l.OperationBudget, d.OperationBudget, 1<<20, math.MaxInt),
		settle("Limits.BodyBudget", &l.BodyBudget, d.BodyBudget, 1, math.MaxInt),
	)
}

func settle[T int | time.Duration](name string, value *T, fallback, least, most T) error {
	if *value == 0 {
		*value = fallback
	}
	if *value < least || *value > most {
		return fmt.Errorf("nnrp: %s is %v, outside %v to %v", name, *value, least, most)
	}
	return nil
}

// linkCloseTimeout is the part of CloseTimeout in which a closing client's last bytes may leave.
func (l *Limits) linkCloseTimeout() time.Duration { return min(wire.CloseGrace, l.CloseTimeout/5) }
