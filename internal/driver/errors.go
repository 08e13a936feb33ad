package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/nnrpgo/nnrp-go/internal/wire"
)

// Closed returns a sentinel error that also matches net.ErrClosed.
func Closed(text string) error { return &closedError{text} }

type closedError struct{ text string }

func (e *closedError) Error() string { return e.text }
func (e *closedError) Unwrap() error { return net.ErrClosed }

// ErrLinkLost is in every error that reports a dead connection.
var ErrLinkLost = Closed("link lost")

// ErrSecurity is in an error from Dialer.Check that rules a route out for its TLS settings.
var ErrSecurity = errors.New("unusable TLS settings")

// Errors that both sides of the seam return. Package nnrp documents them.
var (
	ErrClosed       = Closed("closed")
	ErrLimit        = errors.New("limit reached")
	ErrSlowConsumer = errors.New("events were read too slowly")
)

// LinkLost is the error of a connection that cause has ended.
func LinkLost(cause error) error {
	if errors.Is(cause, io.EOF) {
		return fmt.Errorf("%w: the peer closed the connection: %w", ErrLinkLost, cause)
	}
	return fmt.Errorf("%w: %w", ErrLinkLost, cause)
}

// SendError marks a failed write as the loss of the link, which it is about to be.
func SendError(err error) error {
	if _, failedWrite := errors.AsType[*wire.WriteError](err); failedWrite {
		return LinkLost(err)
	}
	return err
}

// ContextError is ctx's error, with its cause where that says more. It is for a context whose cause is about
// the work at hand, as a handler's is for its sends. A client's calls use nnrp's contextError.
func ContextError(ctx context.Context) error {
	err := ctx.Err()
	if err == nil {
		return nil
	}
	cause := context.Cause(ctx)
	if cause == nil || errors.Is(cause, err) {
		return cmp.Or(cause, err)
	}
	return fmt.Errorf("%w: %w", err, cause)
}

// ErrDrained is in the error of a link that a Go server closed after answering all that it had accepted.
var ErrDrained = errors.New("the server shut down")

// ErrNoBodyBudget reports a large body for which a Go server has no memory.
var ErrNoBodyBudget = fmt.Errorf("%w: the server's budget for large bodies is spent, or is less than this one", ErrLimit)
