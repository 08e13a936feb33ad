package nnrp

import (
	"context"
	"iter"
)

// Caller sends requests. [*Session] and [*Pool] are Callers, and so is anything that wraps or fakes one.
type Caller interface {
	// Submit sends a request and waits for its end, as [Session.Submit] does.
	Submit(ctx context.Context, request Request) (Result, error)
	// Stream sends a request and yields its events, as [Session.Stream] does.
	Stream(ctx context.Context, request Request) iter.Seq2[Event, error]
}

// Call is Submit with a single error, which is nil only if the operation succeeded.
// A dropped operation gives a [*DropError].
func Call(ctx context.Context, caller Caller, request Request) (Result, error) {
	result, err := caller.Submit(ctx, request)
	if err == nil {
		err = result.Err()
	}
	return result, err
}
