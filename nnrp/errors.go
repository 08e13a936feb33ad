package nnrp

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Errors to test for with [errors.Is].
var (
	// ErrNotSent is in every error from a submit or control that the peer cannot have seen, so that
	// it is safe to send again. Without it, the peer may have acted on the request.
	ErrNotSent = errors.New("not sent")

	// ErrClosed reports a session, client or server that was closed. It matches [net.ErrClosed].
	ErrClosed = driver.ErrClosed
	// ErrLinkLost reports a dead connection, along with the cause. It matches [net.ErrClosed].
	ErrLinkLost = driver.ErrLinkLost
	// ErrProtocol reports a peer that broke the protocol.
	ErrProtocol = wire.ErrProtocol
	// ErrTooLarge reports a packet above [Limits.MaxPacketBytes] or above the peer's limit.
	ErrTooLarge = wire.ErrTooLarge
	// ErrStalled reports a peer that stopped reading, or stopped sending in mid-packet.
	ErrStalled = wire.ErrStalled
	// ErrLimit reports a count or queue that reached its bound.
	ErrLimit = driver.ErrLimit
	// ErrBusy reports a submit that would have had to wait, on a session opened [WithFailFast].
	ErrBusy = errors.New("the session is full or paused")
	// ErrSlowConsumer reports events left unread while others waited; see [Limits.QueueBytes].
	ErrSlowConsumer = driver.ErrSlowConsumer
	// ErrEventsShed is returned by [Session.NextEvent] or [Operation.NextControl] in the place of events that were
	// discarded because nobody was reading them. Nothing else is harmed, and the next call goes on.
	ErrEventsShed = errors.New("unread events were shed")

	// ErrInvalidID reports an operation id that was used before, or a frame id that does not rise.
	ErrInvalidID = errors.New("invalid id")
	// ErrUnknownOperation reports a control for an operation that was never submitted.
	ErrUnknownOperation = errors.New("unknown operation")
	// ErrOperationEnded reports a send for an operation that has ended.
	ErrOperationEnded = errors.New("operation has ended")

	// ErrCancelled is why a cancelled operation ended.
	ErrCancelled = errors.New("operation cancelled")
	// ErrAborted is why an aborted operation ended.
	ErrAborted = errors.New("operation aborted")
	// ErrSuperseded is why a superseded operation ended.
	ErrSuperseded = errors.New("operation superseded")
	// ErrExpired reports an operation whose deadline passed. It matches [context.DeadlineExceeded].
	ErrExpired = fmt.Errorf("operation expired: %w", context.DeadlineExceeded)
	// ErrStale is why an operation ends, on both sides, at the time of an EXPIRE_AT, after which the client
	// has no use for a result. It matches [ErrExpired].
	ErrStale = fmt.Errorf("the result is stale: %w", ErrExpired)
)

// DropError is a server's refusal to finish an operation. [Result.Err] returns one, and a
// [Handler] may return one to choose what the client is told. The client makes one itself when
// [Request.Deadline] passes; the result's event is then a lifecycle event.
type DropError struct {
	// Reason is [gen.DropNone] if the server gave none, as when its handler failed.
	Reason gen.DropReason
	// Retryable says that the server invites the same request again.
	Retryable  bool
	Diagnostic string
}

func (e *DropError) Error() string {
	switch e.Reason {
	case gen.DropNone:
		return "the server dropped the operation" + cmp.Or(message.Quoted(e.Diagnostic), " and gave no reason")
	case gen.DropDeadlineExpired: // either side may be the first to see that
		return "the operation ran out of time: " + e.Reason.String() + message.Quoted(e.Diagnostic)
	}
	return "the server dropped the operation: " + e.Reason.String() + message.Quoted(e.Diagnostic)
}

// Is makes a drop match the error that its reason names: [ErrExpired], [ErrSuperseded] or [ErrCancelled].
func (e *DropError) Is(target error) bool {
	switch e.Reason {
	case gen.DropDeadlineExpired:
		return errors.Is(ErrExpired, target)
	case gen.DropSuperseded:
		return target == ErrSuperseded
	case gen.DropPeerCancelled:
		return target == ErrCancelled
	}
	return false
}

// staleError is how a client ends an operation at the time of its EXPIRE_AT, with the drop that its server would send.
type staleError struct{ drop *DropError }

func (staleError) Error() string     { return ErrStale.Error() }
func (e staleError) Unwrap() []error { return []error{ErrStale, e.drop} }

// RefusedError is a server's refusal to open or resume a session. The function given to
// [WithAccept] may return one to choose what the client is told.
type RefusedError struct {
	Code       gen.SessionErrorCode
	Diagnostic string
}

func (e *RefusedError) Error() string {
	return "the server refused the session: " + e.Code.String() + message.Quoted(e.Diagnostic)
}

// PeerError is an ERROR message with which the peer ended an operation, a session or a connection,
// or its refusal of one message.
type PeerError struct {
	Code       gen.ErrorCode
	Diagnostic string
}

func (e *PeerError) Error() string {
	return "the peer reported " + e.Code.String() + message.Quoted(e.Diagnostic)
}

// Is makes the code unsupported_capability match [errors.ErrUnsupported].
func (e *PeerError) Is(target error) bool {
	return e.Code == gen.ErrorUnsupportedCapability && target == errors.ErrUnsupported
}

func notSent(err error) error { return fmt.Errorf("%w: %w", ErrNotSent, err) }

// endCause is why a message that ends an operation did so.
func endCause(state gen.OperationState) error {
	switch state {
	case gen.OperationSuperseded:
		return ErrSuperseded
	case gen.OperationFailed:
		return ErrAborted
	default:
		return ErrCancelled
	}
}

// peerError reads an ERROR message.
func peerError(p *wire.Packet) error {
	return &PeerError{Code: message.ReadUnchecked(gen.MsgError, p).ErrorCode, Diagnostic: string(p.Body)}
}
