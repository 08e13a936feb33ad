package nnrp

import (
	"context"
	"errors"
	"fmt"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Forward sends an event of another session on, as this operation's own: a partial result, a control
// or a terminal, with the ids put right. It is all that a proxy does with what [Caller.Stream] yields.
// A lifecycle event has no message, so it becomes a drop that says whether to try again. If the handler's context
// has ended, the drop gives the reason for that.
func (op *Operation) Forward(ctx context.Context, event Event) error {
	m, ok := event.Runtime()
	if !ok {
		ended, _ := event.Lifecycle()
		if ended.Cause == nil {
			return notSent(errors.New("the zero Event cannot be forwarded"))
		}
		drop := dropUpstream(ended.Cause)
		if op.is(opStopped) { // the call upstream was only called off because of that
			drop = op.dropForCause()
		}
		reason, diagnostic := drop.message()
		return op.SendDropReason(ctx, reason, diagnostic)
	}
	metadata, body := m.Header.Type.Readdress(m.meta, m.Body, op.ID())
	send := SendFunc(op.sendMessage)
	if x := op.more.Load(); x != nil && x.send.Load() != nil {
		send = *x.send.Load()
	}
	return send(ctx, Message{m.Header.Type, metadata, body})
}

// dropUpstream tells a client of an operation that ended between a proxy and its server, with none of the cause's text.
func dropUpstream(cause error) *DropError {
	switch {
	case errors.Is(cause, ErrExpired):
		return &DropError{Reason: gen.DropDeadlineExpired}
	case errors.Is(cause, ErrSuperseded):
		return &DropError{Reason: gen.DropSuperseded}
	case errors.Is(cause, ErrCancelled), errors.Is(cause, ErrAborted), errors.Is(cause, context.Canceled):
		return &DropError{Reason: gen.DropPeerCancelled}
	case errors.Is(cause, errTakesNoInput):
		return &DropError{Reason: gen.DropCapabilityMismatch, Diagnostic: "the server behind this proxy takes no input for a running request"}
	}
	return &DropError{Reason: gen.DropTransportClosed, Retryable: errors.Is(cause, ErrNotSent)}
}

// Forward sends a message that a server has received on, such as one from [Operation.NextControl], as
// being about the operation with this id, or about the session if that is 0.
func (s *Session) Forward(ctx context.Context, operationID uint64, event RuntimeEvent) error {
	t := event.Header.Type
	if info := t.Info(); info == nil || !info.FromClient || info.Family == gen.FamilyConnection || t == gen.MessageFrameSubmit {
		return notSent(fmt.Errorf("%v is not a message that a session forwards", t))
	}
	m, body := t.Readdress(event.meta, event.Body, operationID)
	return s.send(ctx, t, operationID, m, body...)
}
