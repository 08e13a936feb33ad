package driver

import (
	"context"
	"errors"
	"net"
	"slices"
)

// verdicts are the errors that callers, and the SDK itself, test for to learn what became of a call.
var verdicts = []error{context.Canceled, context.DeadlineExceeded, errors.ErrUnsupported, net.ErrClosed, ErrDrained, ErrNoBodyBudget}

// AddVerdicts is called from the init of each package that exports such errors.
func AddVerdicts(errs ...error) { verdicts = append(verdicts, errs...) }

// IsVerdict tells whether err is one of them. A call's error must not match one for its context's cause.
func IsVerdict(err error) bool { return slices.Contains(verdicts, err) }
