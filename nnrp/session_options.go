package nnrp

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// SessionOption configures [Client.OpenSession] and [Client.ResumeSession]. Given as a [ClientOption],
// it applies to every session of the client.
type SessionOption func(*sessionConfig)

func (o SessionOption) applyToClient(c *clientConfig) { o(&c.session) }

type sessionConfig struct {
	open           gen.SessionOpenMetadata
	tokenCapacity  uint32
	cacheHints     []gen.CacheObjectKind
	inFlightChosen bool // by the user, whose word then counts above a foreign server's credit
	failFast       bool
	expected       []gen.MessageType
	deadline       time.Duration // of a call that has none, if the user set it
	credentials    func(context.Context) ([]byte, error)
	plaintextOK    bool // for the credentials
	err            error

	// For a Pool.
	discardEvents bool   // nobody will call NextEvent
	onChange      func() // called under the session's lock when the server's signals may have changed its Stats
}

const defaultLeaseTTL = 30 * time.Second

func defaultSessionConfig() sessionConfig {
	return sessionConfig{open: gen.SessionOpenMetadata{
		ProfileID:             gen.ProfileToken,
		SchemaID:              gen.TokenDeltaSchemaID,
		SchemaVersion:         gen.TokenDeltaSchemaVersion,
		PriorityClass:         gen.PriorityBalanced,
		DefaultDeadlineMs:     500,
		MaxInFlightOperations: 4,
		LeaseTTLHintMs:        uint32(defaultLeaseTTL.Milliseconds()),
	}}
}

func (c sessionConfig) with(options []SessionOption) sessionConfig {
	for _, option := range options {
		option(&c)
	}
	return c
}

func (c sessionConfig) check() error {
	err := errors.Join(c.err, c.open.Validate())
	for _, kind := range c.cacheHints {
		err = errors.Join(err, gen.CachePutMetadata{ObjectKind: kind}.Validate())
	}
	for _, t := range c.expected {
		if info := t.Info(); info == nil || !info.FromClient {
			err = errors.Join(err, fmt.Errorf("WithServerExpects(%v): a client sends no such message", t))
		}
	}
	if err != nil {
		return fmt.Errorf("nnrp: session options: %w", err)
	}
	return nil
}

// milliseconds rounds up, so that a short span does not turn into none.
func (c *sessionConfig) milliseconds(option string, d time.Duration) uint32 {
	if d < 0 || d > math.MaxUint32*time.Millisecond {
		c.err = errors.Join(c.err, fmt.Errorf("%s(%v) is outside 0 to 49 days", option, d))
	}
	return uint32((d + time.Millisecond - 1).Milliseconds())
}

// WithSessionID asks for a session id. The default, 0, lets the server choose. A Go server grants one
// only below 1<<31, and only to a client that it knows no identity of; see [ServerSession.ID].
func WithSessionID(id uint32) SessionOption {
	return func(c *sessionConfig) { c.open.RequestedSessionID = id }
}

// WithProfile sets the profile. The default is [gen.ProfileToken].
func WithProfile(profile gen.ProfileID) SessionOption {
	return func(c *sessionConfig) { c.open.ProfileID = profile }
}

// WithSchema sets the payload schema and its version. The default is the standard token delta
// schema, which servers accept with the tensor profile too.
func WithSchema(id, version uint32) SessionOption {
	return func(c *sessionConfig) { c.open.SchemaID, c.open.SchemaVersion = id, version }
}

// WithPriority sets the scheduling class. The default is [gen.PriorityBalanced].
func WithPriority(class gen.SessionPriorityClass) SessionOption {
	return func(c *sessionConfig) { c.open.PriorityClass = class }
}

// WithDefaultDeadline ends an operation after d if neither its context nor its [Request] has a deadline.
// Without it there is none, and the server is advised of the contract's 500 ms.
func WithDefaultDeadline(d time.Duration) SessionOption {
	return func(c *sessionConfig) {
		c.deadline, c.open.DefaultDeadlineMs = d, c.milliseconds("WithDefaultDeadline", d)
	}
}

// WithCredentials sends what get returns, up to 32 KiB, with each open and resume, for the server's
// [WithAccept] to judge. It is called each time, so credentials can rotate. They need TLS, IPC or
// loopback, and the Go runtime on both ends: a Rust server drops the connection.
func WithCredentials(get func(ctx context.Context) ([]byte, error)) SessionOption {
	return func(c *sessionConfig) { c.credentials = get }
}

// WithPlaintextCredentials lets [WithCredentials] cross a network without TLS, where anybody on the way can read them.
func WithPlaintextCredentials() SessionOption {
	return func(c *sessionConfig) { c.plaintextOK = true }
}

// WithMaxInFlight asks how many operations may run at once; further submits wait. The default
// is 4, above which a default Rust server refuses the session. With 0 the server's limit applies.
func WithMaxInFlight(operations int) SessionOption {
	return func(c *sessionConfig) {
		c.inFlightChosen = true
		if operations < 0 || operations > math.MaxUint16 {
			c.err = errors.Join(c.err, fmt.Errorf("WithMaxInFlight(%d) is outside 0 to %d", operations, math.MaxUint16))
		}
		c.open.MaxInFlightOperations = uint16(operations)
	}
}

// WithFailFast makes a submit fail with [ErrBusy] and [ErrNotSent] where it would wait for a slot, for
// the end of a pause or for a Go server's memory, so that the caller can shed it or send it elsewhere.
func WithFailFast() SessionOption {
	return func(c *sessionConfig) { c.failFast = true }
}

// WithServerExpects says that a server of another SDK copes with these messages, as a Go one does.
// Otherwise [Session.Patch], [Session.Migrate] and [Session.PutCache] are refused, since they block a
// session on the authors' runtime unless its application waits for them. With [gen.MessageDeadline], every
// [Request.Deadline] goes ahead of its submit, though on that runtime one that passes on the way does the same.
func WithServerExpects(messages ...gen.MessageType) SessionOption {
	return func(c *sessionConfig) { c.expected = slices.Clone(messages) }
}

// WithLeaseTTL asks how long the server should keep an object or a cache entry after its last use. The default is 30 s.
// A Go server grants what is asked, and takes 0 as no limit.
func WithLeaseTTL(d time.Duration) SessionOption {
	return func(c *sessionConfig) { c.open.LeaseTTLHintMs = c.milliseconds("WithLeaseTTL", d) }
}

// WithResume sets whether to ask for a [Ticket]. The default is not to.
func WithResume(allow bool) SessionOption {
	return func(c *sessionConfig) {
		c.open.SessionFlags &^= gen.SessionAllowResume
		if allow {
			c.open.SessionFlags |= gen.SessionAllowResume
		}
	}
}

// WithResumeTokenBytes makes an open fail if the server's resume token is longer than capacity.
// The default, 0, takes any length.
func WithResumeTokenBytes(capacity uint32) SessionOption {
	return func(c *sessionConfig) { c.tokenCapacity = capacity }
}

// WithCacheHints names the kinds of cache object that will be used. They travel in the
// connection's hello, so they belong in [WithSessionDefaults]; a session may only repeat them.
func WithCacheHints(kinds ...gen.CacheObjectKind) SessionOption {
	return func(c *sessionConfig) { c.cacheHints = slices.Clone(kinds) }
}
