package balance

import "context"

type probeKey struct{}

// AsProbe marks a pool's call as a question of the SDK's own about one address, and none of a user's.
// Its outcome does not count for or against the server, which may answer it and fail all else. No
// observer sees it, a full queue does not refuse it, and a pool that shuts down does not wait for it.
func AsProbe(ctx context.Context) context.Context { return context.WithValue(ctx, probeKey{}, true) }

// IsProbe tells whether ctx comes from [AsProbe].
func IsProbe(ctx context.Context) bool { return ctx.Value(probeKey{}) != nil }
