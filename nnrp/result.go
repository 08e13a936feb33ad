package nnrp

import (
	"errors"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Result is how an operation ended. One that was dropped or cancelled has a Result too: see Err.
type Result struct {
	OperationID uint64
	// State follows from the kind of terminal alone, never from a result's status code.
	State gen.ResultTerminalState
	// Event is the message or the lifecycle event that ended the operation.
	Event Event

	known []uint16 // the critical extensions that its views accept
}

var errNoResult = errors.New("nnrp: the operation did not start")

// Err is nil on success. Otherwise it is a [*DropError], or the cause of the lifecycle event.
func (r Result) Err() error {
	switch head := r.Event.about(); {
	case head.kind == KindLifecycle:
		return head.cause
	case head.kind != KindRuntime:
		return errNoResult
	case r.State == gen.TerminalSuccess:
		return nil
	}
	drop, _ := r.Event.Runtime()
	m, _ := gen.MsgResultDropReason.Match(drop.Header.Type, drop.meta)
	return dropError(m, drop.Body)
}

func dropError(m gen.ResultDropReasonMetadata, diagnostic []byte) *DropError {
	if m.DropReasonCode == gen.DropUnnamed {
		m.DropReasonCode = gen.DropNone
	}
	return &DropError{Reason: m.DropReasonCode, Retryable: m.Flags&gen.DropRetryable != 0, Diagnostic: string(diagnostic)}
}

// Body is the raw body of a successful result, and nil for any other.
func (r Result) Body() []byte {
	if r.State != gen.TerminalSuccess || r.Event.Kind() != KindRuntime {
		return nil
	}
	return r.Event.body()
}

// Metadata is the metadata of a successful result, and zero for any other.
func (r Result) Metadata() (m gen.ResultPushMetadata) {
	if r.Event.is(gen.MessageResultPush) {
		m = gen.MsgResultPush.Read(r.Event.meta())
	}
	return m
}
