package tensor

import (
	"errors"
	"strings"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// inputErrors are what can be wrong with a request. The protocol has one drop reason for them all, so a
// refusal's diagnostic starts with the text of its error, and the client knows it by that.
var inputErrors = []error{
	nnrp.ErrInvalidBody, nnrp.ErrBareBody, nnrp.ErrNotInBody, nnrp.ErrUnknownExtension,
	nnrp.ErrDTypeMismatch, nnrp.ErrShape, nnrp.ErrSizeMismatch,
}

// refusal turns an error about the inputs into a drop that tells the client of it. What the handler
// put before that error's own text stays on the server.
func refusal(err error) error {
	if _, chosen := errors.AsType[*nnrp.DropError](err); chosen {
		return err
	}
	for _, cause := range inputErrors {
		if errors.Is(err, cause) {
			_, detail, _ := strings.Cut(err.Error(), cause.Error())
			return &nnrp.DropError{Reason: gen.DropCapabilityMismatch, Diagnostic: cause.Error() + detail}
		}
	}
	return err
}

// withRefusalCause is the client's inverse of refusal.
func withRefusalCause(err error) error {
	if drop, dropped := errors.AsType[*nnrp.DropError](err); dropped && drop.Reason == gen.DropCapabilityMismatch {
		for _, cause := range inputErrors {
			if strings.HasPrefix(drop.Diagnostic, cause.Error()) {
				return refusedError{err, cause}
			}
		}
	}
	return err
}

// refusedError reads as the drop, and also matches the error that the server met.
type refusedError struct{ drop, cause error }

func (e refusedError) Error() string   { return e.drop.Error() }
func (e refusedError) Unwrap() []error { return []error{e.drop, e.cause} }
