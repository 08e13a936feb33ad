package nnrp

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/nnrpgo/nnrp-go/internal/driver"
)

// contextError is the error of a call whose context has ended, or nil.
func contextError(ctx context.Context) error { return withCause(ctx, ctx.Err()) }

// callError is contextError for an operation. A deadline makes it match [ErrExpired].
func callError(ctx context.Context) error {
	err := ctx.Err()
	switch err {
	case context.DeadlineExceeded:
		err = ErrExpired
	case context.Canceled:
		cause := context.Cause(ctx)
		if cause == errHeldDeadline { //nolint:errorlint // it is never wrapped
			return ErrExpired
		}
		if withdrawn, ok := cause.(*withdrawal); ok { //nolint:errorlint // a cause that wraps one is another call's
			return fmt.Errorf("%w", withdrawn) // so that no caller can make it the cause of another context
		}
	}
	return withCause(ctx, err)
}

func withCause(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	cause := context.Cause(ctx)
	if cause == nil || errors.Is(err, cause) {
		return err
	}
	return &causedError{err, cause}
}

// causedError is the error of a call whose context ended with a cause. That may be the error of another
// call, as in an errgroup, or why a handler was stopped. The caller can find its own errors in it, but
// nothing by which this SDK says what became of a call: ErrNotSent there would have a request sent twice.
type causedError struct{ err, cause error }

func (e *causedError) Error() string {
	return e.err.Error() + " (the context's cause: " + e.cause.Error() + ")"
}

func (e *causedError) Unwrap() error { return e.err }

func (e *causedError) Is(target error) bool {
	return !driver.IsVerdict(target) && errors.Is(e.cause, target)
}

func (e *causedError) As(target any) bool {
	into := reflect.ValueOf(target).Elem()
	found := reflect.New(into.Type())
	if !errors.As(e.cause, found.Interface()) || hasOwnType(found.Elem().Interface()) {
		return false
	}
	into.Set(found.Elem())
	return true
}

// comesOfADeadline tells whether a call ended for its own deadline, or was cancelled for another's, as a proxy's is for its client's.
func comesOfADeadline(err error) bool {
	caused, hasCause := errors.AsType[*causedError](err)
	return errors.Is(err, ErrExpired) || hasCause && errors.Is(caused.cause, ErrExpired)
}

func init() {
	driver.AddVerdicts(
		ErrNotSent, ErrClosed, ErrServerClosed, ErrLinkLost, ErrProtocol, ErrTooLarge, ErrStalled, ErrLimit, ErrBusy, ErrUnreachable,
		ErrSlowConsumer, ErrEventsShed, ErrInvalidID, ErrUnknownOperation, ErrOperationEnded,
		ErrCancelled, ErrAborted, ErrSuperseded, ErrExpired, ErrStale,
		ErrPatchRejected, ErrCacheRejected, ErrMigrateRejected,
		ErrBareBody, ErrInvalidBody, ErrNotInBody, ErrUnknownExtension, ErrShape, ErrSizeMismatch, ErrDTypeMismatch,
	)
}

// hasOwnType tells whether the type of err is declared in this package or one below it.
func hasOwnType(err any) bool {
	t := reflect.TypeOf(err)
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return strings.HasPrefix(t.PkgPath()+"/", reflect.TypeFor[causedError]().PkgPath()+"/")
}
