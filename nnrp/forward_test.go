package nnrp_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
)

// silentProxy passes requests to a worker that never answers. A detached call has a context of its own, which is
// cancelled when the handler's ends, as in a proxy that relays controls.
func silentProxy(t *testing.T, detached bool) *nnrptest.Server {
	upstream, _ := nnrptest.ScriptServer(t)
	return nnrptest.NewServer(t, nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
		call := ctx
		if detached {
			own, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
			context.AfterFunc(ctx, func() { cancel(context.Cause(ctx)) })
			call = own
		}
		for event, err := range upstream.Stream(call, op.Request()) {
			if err != nil {
				event = nnrp.NewLifecycleEvent(nnrp.LifecycleEvent{State: gen.OperationFailed, Cause: err})
			}
			assert.NoError(t, op.Forward(ctx, event))
		}
		return nil
	}))
}

func TestAProxyDropsAStoppedOperationForTheReasonThatStoppedIt(t *testing.T) {
	inASecond := func() gen.Metadata {
		return gen.SchedulingMetadata{OperationID: 1, Flags: gen.SchedulingDiscardStale, DeadlineUnixMs: uint64(time.Now().Add(time.Second).UnixMilli())}
	}
	for _, test := range []struct {
		control  gen.MessageType
		metadata func() gen.Metadata
		want     gen.DropReason
	}{
		{gen.MessageDeadline, inASecond, gen.DropDeadlineExpired},
		{gen.MessageExpireAt, inASecond, gen.DropSuperseded},
		{gen.MessageSupersede, func() gen.Metadata { return gen.SupersedeMetadata{OldOperationID: 1, NewOperationID: 2} }, gen.DropSuperseded},
		{gen.MessageCancel, func() gen.Metadata { return gen.ControlRequestMetadata{OperationID: 1} }, gen.DropPeerCancelled},
	} {
		for _, detached := range []bool{false, true} {
			t.Run(fmt.Sprintf("%v/detached=%v", test.control, detached), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					client := silentProxy(t, detached).ScriptClient()
					client.Submit(1, []byte("x"))
					synctest.Wait()
					client.Send(gen.Header{Type: test.control, FrameID: 1}, test.metadata())
					drop := gen.MsgResultDropReason.Read(client.Expect(gen.MessageResultDropReason).Meta)
					assert.Equal(t, test.want, drop.DropReasonCode)
				})
			})
		}
	}
}

func TestAWorkerLearnsOfTheDeadlineThatEndedADetachedCall(t *testing.T) {
	for cause, want := range map[error]error{nnrp.ErrExpired: nnrp.ErrExpired, nnrp.ErrLinkLost: nnrp.ErrCancelled} {
		synctest.Test(t, func(t *testing.T) {
			call, cancel := context.WithCancelCause(t.Context())
			learnt := make(chan error, 1)
			worker := nnrptest.NewSession(t, nnrp.HandlerFunc(func(ctx context.Context, _ *nnrp.Operation) error {
				cancel(cause)
				<-ctx.Done()
				learnt <- context.Cause(ctx)
				return nil
			}))
			_, err := worker.Submit(call, nnrp.RawRequest(nil))
			assert.ErrorIs(t, err, context.Canceled)
			assert.NotErrorIs(t, err, cause, "the caller's own call was only cancelled")
			assert.ErrorIs(t, <-learnt, want)
		})
	}
}
