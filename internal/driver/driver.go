// Package driver is the seam between a session and the runtime under it, Go's or Rust's.
// A runtime dials, opens sessions and moves packets. Everything else is written once, above it.
package driver

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/credit"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Route is a resolved way to the server.
type Route struct {
	// Locator has the scheme tcp, quic, unix, npipe, ws or wss; for tcp and quic it has a port.
	Locator *url.URL
	// TLS is nil for plaintext. Otherwise it has ServerName set, and trusts Root if there is one.
	TLS  *tls.Config
	Root *x509.Certificate
}

// Config is what a client asks of its link.
type Config struct {
	CacheHints   []gen.CacheObjectKind // for the hello
	MaxPacket    int
	StallTimeout time.Duration
	CloseTimeout time.Duration // bounds Link.Close
	KeepAlive    time.Duration
	// Awaited counts the operations and acks that the client expects on the link.
	Awaited *atomic.Int32
	// Clock is told the server's time whenever a probe is answered.
	Clock *Clock
	// Signal is shown each valid message for the whole connection, before every session is.
	Signal func(*wire.Packet)
	// Tap, if not nil, is shown each packet.
	Tap wire.Tap
	// Down is called at most once, with an ErrLinkLost. The client then fails its sessions and
	// calls Link.Close.
	Down func(error)
}

// Dialer is a runtime on one carrier.
type Dialer interface {
	// Check says, without dialling, why the route cannot be used.
	Check(Route) error
	// Probe times a few probes on a connection of its own; see RunProbes.
	Probe(context.Context, Route) ([]time.Duration, error)
	// Connect returns a link to a peer that is known to speak NNRP.
	Connect(context.Context, Route, Config) (Link, error)
}

// Link is one connection.
type Link interface {
	// Open asks for a session, resuming one if token is given. It calls sink.Opened, then returns.
	// For the Go runtime alone, open.AuthBytes of credentials may follow the token.
	// A refusal is a *Refusal. If ctx ends first, a session granted later is closed.
	Open(ctx context.Context, open gen.SessionOpenMetadata, token []byte, sink Sink) error
	// MaxPacket is the longest packet that both ends take.
	MaxPacket() int
	// Close drops the connection without closing its sessions, so that their tickets stay valid.
	// It may be called again, and from Config.Down.
	Close() error
}

// Pinger is a Link that can probe its own connection.
type Pinger interface {
	// Ping sends a probe, and reports whether it was answered before ctx ended or stop closed.
	// stop must close when the link ends.
	Ping(ctx context.Context, stop <-chan struct{}) (answered bool)
}

// Refusal is a server's answer to an open that it did not grant.
type Refusal struct {
	Code       gen.SessionErrorCode
	Diagnostic []byte
}

func (r *Refusal) Error() string { return "session refused: " + r.Code.String() }

// Bodies is the size of the bodies that are queued together.
type Bodies struct {
	Bytes int
	Large int // the bytes of those among them that need credit
}

// Add counts one more body.
func (b *Bodies) Add(size int) {
	b.Bytes += size
	if credit.IsLarge(size) {
		b.Large += size
	}
}

// Channel is one open session's side of a link.
type Channel interface {
	// Enter waits until packets with these bodies may be queued, or stop closes. That takes space in
	// the queue and, for a large body, a Go server's credit. The caller leaves the Room after Queue.
	// The error is ctx's, ErrNoBodyBudget or credit.ErrServerFull; see credit.Spender.Wait for leaves.
	Enter(ctx context.Context, stop <-chan struct{}, bodies Bodies, leaves func() bool) (wire.Room, error)
	// TryEnter is Enter if that need not wait. It may be called under the session's lock.
	TryEnter(Bodies) (wire.Room, bool)
	// Queue takes valid packets, all or none, to leave in order. It is called under the session's
	// lock, so it never blocks or calls the sink. It keeps neither the slice nor any Head.
	// If sent is not nil, the caller must wait on it, and until then the bodies may be read from.
	// An error from Queue itself means that nothing leaves; errors.ErrUnsupported marks a type
	// that the runtime cannot send.
	Queue(packets []wire.Outgoing) (sent *wire.Loan, err error)
	// Flush follows each Queue, outside the lock, and never blocks.
	Flush()
	// Await waits for a value from wake or the end of ctx. The runtime may read meanwhile.
	Await(ctx context.Context, wake <-chan struct{}) error
	// Close sends what is queued and then SESSION_CLOSE, and waits for the ack or the end of ctx.
	// It is called at most once, and nothing is queued after it.
	Close(ctx context.Context, m gen.SessionCloseMetadata) error
}

// Sink is a session's side of its channel. One goroutine at a time calls it.
type Sink interface {
	// Opened comes first. The token is the sink's to keep. A limit that is not known is 0.
	Opened(channel Channel, ack gen.SessionOpenAckMetadata, token []byte)
	// Receive takes packets in order and never blocks. It copies what it keeps, except a body for
	// which Packet.OwnsBody holds. If full is set, AwaitConsumers must come before the next Receive.
	Receive(packets []wire.Packet) (full bool)
	// AwaitConsumers returns once the full queues have been read from, or have failed for being slow.
	// A runtime that cannot hold its peer back says so, and the wait is then always bounded.
	AwaitConsumers(holdsPeerBack bool)
	// Fail ends the session while its link lives. Channel.Close follows.
	Fail(error)
}

// Wait is Channel.Await for a runtime that has nothing to do meanwhile.
func Wait(ctx context.Context, wake <-chan struct{}) error {
	select {
	case <-wake: // so a lone call, which has read its own reply, does not make ctx allocate a channel
		return nil
	default:
	}
	done := ctx.Done()
	if done == nil {
		<-wake
		return nil
	}
	select {
	case <-wake:
		return nil
	case <-done:
		return ctx.Err()
	}
}
