package nnrp

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

type schemaVersion struct{ id, version uint32 }

type serverConfig struct {
	sharedConfig
	log      *slog.Logger
	carriers []ServerCarrier
	profiles []gen.ProfileID
	schemas  []schemaVersion
	accept   func(context.Context, *ServerSession) error
	onEvent  func(context.Context, *ServerSession, RuntimeEvent)
	cache    *CacheLimits
	err      error
}

type serverOption func(*serverConfig)

func (o serverOption) applyToServer(c *serverConfig) { o(c) }

func newServerConfig(options []ServerOption) serverConfig {
	c := serverConfig{
		carriers: []ServerCarrier{tcpCarrier{}, ipcCarrier{}},
		profiles: []gen.ProfileID{gen.ProfileTensor, gen.ProfileToken},
		schemas:  []schemaVersion{{gen.TokenDeltaSchemaID, gen.TokenDeltaSchemaVersion}},
	}
	for _, option := range options {
		option.applyToServer(&c)
	}
	if c.log == nil {
		c.log = slog.Default()
	}
	c.err = errors.Join(c.err, c.limits.settle())
	return c
}

// WithLogger sets where a server reports failed handlers and bad peers. The default is [slog.Default].
func WithLogger(log *slog.Logger) ServerOption {
	return serverOption(func(c *serverConfig) { c.log = log })
}

// WithCarriers lets [Server.Listen] bind more kinds of address, such as those of nnrp/quic and nnrp/websocket.
func WithCarriers(carriers ...ServerCarrier) ServerOption {
	return serverOption(func(c *serverConfig) { c.carriers = slices.Concat(carriers, c.carriers) })
}

// WithServedProfiles serves these profiles beside token and tensor.
func WithServedProfiles(profiles ...gen.ProfileID) ServerOption {
	return serverOption(func(c *serverConfig) { c.profiles = append(c.profiles, profiles...) })
}

// WithServedSchema serves this payload schema beside the standard one. It may be given several times.
func WithServedSchema(id, version uint32) ServerOption {
	return serverOption(func(c *serverConfig) { c.schemas = append(c.schemas, schemaVersion{id, version}) })
}

// WithAccept has accept decide on each open and resume, knowing [ServerSession.Credentials],
// [ServerSession.Peer] and [ServerSession.Open]. What it learns reaches handlers through [ServerSession.SetValue].
// An error refuses the session: a [*RefusedError] as it says, and any other as
// [gen.SessionErrorAuthFailed] with none of its text. A connection's opens are decided one by one,
// while its other sessions go on. The session has no id yet and cannot send.
func WithAccept(accept func(ctx context.Context, session *ServerSession) error) ServerOption {
	return serverOption(func(c *serverConfig) { c.accept = accept })
}

// WithEventHandler shows handle every control, object and cache message that is not part of a [Request],
// and every session patch and migration, one at a time for each session and in the order they came.
// An operation starts only after the messages before it have been
// handled; a cancel takes effect at once. The context has the session's values, and ends
// when the session leaves its connection; see [ServerSession.Context] for one that outlasts a resume.
func WithEventHandler(handle func(ctx context.Context, session *ServerSession, event RuntimeEvent)) ServerOption {
	return serverOption(func(c *serverConfig) { c.onEvent = handle })
}

// WithCache gives each session a store for its objects, and for what [Session.PutCache] uploads; see
// [Operation.Object] and [Operation.Cached].
func WithCache(limits CacheLimits) ServerOption {
	return serverOption(func(c *serverConfig) {
		limits := limits
		c.err = errors.Join(c.err, limits.settle())
		c.cache = &limits
	})
}

// refusal says why the server does not serve such a session, if it does not.
func (c *serverConfig) refusal(open gen.SessionOpenMetadata) *RefusedError {
	if !slices.Contains(c.profiles, open.ProfileID) {
		return &RefusedError{gen.SessionErrorProfileUnsupported, fmt.Sprintf("profile %v is not served, only %v", open.ProfileID, c.profiles)}
	}
	if !slices.Contains(c.schemas, schemaVersion{open.SchemaID, open.SchemaVersion}) {
		return &RefusedError{gen.SessionErrorSchemaUnsupported, fmt.Sprintf("schema %#x version %d is not served", open.SchemaID, open.SchemaVersion)}
	}
	return nil
}
