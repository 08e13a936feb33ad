package message

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// ErrPeerClosed is why a session or a connection ends on a CLOSE.
var ErrPeerClosed = errors.New("the peer sent CLOSE")

// FatalError describes why a session ends or, with session 0, a connection.
func FatalError(cause error, session uint32) gen.TypedMetadata {
	m := gen.ErrorMetadata{ErrorCode: ErrorCode(cause), IsFatal: true, RelatedSessionID: session}
	if session != 0 {
		m.ErrorScope = gen.ErrorScopeSession
	}
	return gen.MsgError.With(m)
}

// IsBadInput tells whether err blames what the peer sent.
func IsBadInput(err error) bool {
	return errors.Is(err, wire.ErrProtocol) || errors.Is(err, wire.ErrTooLarge)
}

// IsPeerFault tells whether err blames what the peer sent, or failed to.
func IsPeerFault(err error) bool { return IsBadInput(err) || errors.Is(err, wire.ErrStalled) }

// ErrorCode is the wire code that comes closest to cause.
func ErrorCode(cause error) gen.ErrorCode {
	if coded, ok := errors.AsType[*Coded](cause); ok {
		return coded.Code
	}
	switch {
	case errors.Is(cause, wire.ErrTooLarge), errors.Is(cause, driver.ErrLimit), errors.Is(cause, driver.ErrSlowConsumer):
		return gen.ErrorLimitExceeded
	case errors.Is(cause, wire.ErrProtocol):
		return gen.ErrorMalformedBody
	default:
		return gen.ErrorInvalidState
	}
}

// Violation returns an error that matches wire.ErrProtocol.
func Violation(format string, args ...any) error {
	return fmt.Errorf("%w: %w", wire.ErrProtocol, fmt.Errorf(format, args...))
}

// maxQuoted is how much of a peer's text goes into an error's message.
const maxQuoted = 256

// Quoted makes a peer's text safe for a log or a terminal.
func Quoted(text string) string {
	switch {
	case text == "":
		return ""
	case len(text) > maxQuoted:
		return ": " + strconv.Quote(text[:maxQuoted]) + "..."
	}
	return ": " + strconv.Quote(text)
}

// Clip bounds a diagnostic that is sent without waiting for room.
func Clip(text string) []byte {
	const maxDiagnostic = 16 << 10
	return []byte(text[:min(len(text), maxDiagnostic)])
}

// Coded is a cause that has its own wire code.
type Coded struct {
	Code gen.ErrorCode
	Text string
	Kind error // what it matches, if anything
}

func (c *Coded) Error() string { return c.Text }
func (c *Coded) Unwrap() error { return c.Kind }
