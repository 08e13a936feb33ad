package main

import (
	"context"
	"sync/atomic"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// proxy passes each request and its later controls to workers, and every event back.
func proxy(workers nnrp.Caller) nnrp.HandlerFunc {
	type target struct {
		session *nnrp.Session
		id      uint64
	}
	return func(ctx context.Context, op *nnrp.Operation) error {
		// The call outlives ctx by a moment, so that the worker gets the client's own cancel or abort.
		call, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
		leave := func() { cancel(context.Cause(ctx)) }
		defer leave()
		stopLeaving := context.AfterFunc(ctx, leave) // until there is a worker to tell

		var to atomic.Pointer[target]
		relay := func() {
			defer leave()
			for {
				control, err := op.NextControl(call)
				if t := to.Load(); err == nil {
					_ = t.session.Forward(call, t.id, control) // it may have ended there
				} else if ctx.Err() != nil || call.Err() != nil {
					return
				}
			}
		}
		request := op.Request()
		request.Started = func(session *nnrp.Session, id uint64) {
			if first := to.Swap(&target{session, id}) == nil; first && stopLeaving() {
				go relay()
			}
		}
		for event, err := range workers.Stream(call, request) {
			if err != nil {
				event = nnrp.NewLifecycleEvent(nnrp.LifecycleEvent{State: gen.OperationFailed, Cause: err})
			}
			if err := op.Forward(ctx, event); err != nil && ctx.Err() == nil {
				return err
			}
		}
		return nil
	}
}
