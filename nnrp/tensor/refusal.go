package tensor

import (
	"errors"
	"strings"

	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// inputFaults are what can be wrong with a request, each with the drop reason that tells a client of it.
// A diagnostic is for people, and decides nothing.
var inputFaults = []struct {
	cause  error
	reason gen.DropReason
}{
	{nnrp.ErrInvalidBody, gen.DropInvalidBody},
	{nnrp.ErrBareBody, gen.DropBareBody},
	{nnrp.ErrNotInBody, gen.DropNotInBody},
	{nnrp.ErrUnknownExtension, gen.DropUnknownExtension},
	{nnrp.ErrDTypeMismatch, gen.DropDTypeMismatch},
	{nnrp.ErrShape, gen.DropShape},
	{nnrp.ErrSizeMismatch, gen.DropSizeMismatch},
}

// unreadable is the drop for a request whose body gave no inputs. Its text is all the SDK's, so the client is told it whole.
func unreadable(err error) error {
	drop := &nnrp.DropError{Reason: gen.DropCapabilityMismatch, Diagnostic: err.Error()}
	if named, ok := errors.AsType[*nnrp.DropError](refusal(err)); ok {
		drop.Reason = named.Reason
	}
	return drop
}

// refusal turns a handler's error about the inputs into a drop that tells the client of it. What the
// handler put before that error's own text stays on the server.
func refusal(err error) error {
	if _, chosen := errors.AsType[*nnrp.DropError](err); chosen {
		return err
	}
	for _, fault := range inputFaults {
		if errors.Is(err, fault.cause) {
			_, detail, _ := strings.Cut(err.Error(), fault.cause.Error())
			return &nnrp.DropError{Reason: fault.reason, Diagnostic: fault.cause.Error() + detail}
		}
	}
	return err
}

// withRefusalCause is the client's inverse of refusal.
func withRefusalCause(err error) error {
	drop, dropped := errors.AsType[*nnrp.DropError](err)
	if !dropped {
		return err
	}
	for _, fault := range inputFaults {
		if drop.Reason == fault.reason {
			return refusedError{drop: err, cause: fault.cause, diagnostic: drop.Diagnostic}
		}
	}
	return err
}

// refusedError is a drop that also matches the error that the server met.
type refusedError struct {
	drop, cause error
	diagnostic  string
}

func (e refusedError) Error() string {
	if e.diagnostic == "" {
		return "the server refused the inputs: " + e.cause.Error()
	}
	return "the server refused the inputs" + message.Quoted(e.diagnostic)
}

func (e refusedError) Unwrap() []error { return []error{e.drop, e.cause} }
