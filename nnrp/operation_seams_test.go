package nnrp_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
)

// tagging is middleware that appends tag to the request, and to all that the handler sends.
func tagging(tag string, next nnrp.Handler) nnrp.Handler {
	return nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
		request := op.Request()
		request.BodyParts = [][]byte{[]byte(tag)}
		op.SetRequest(request)
		op.Intercept(func(ctx context.Context, m nnrp.Message, send nnrp.SendFunc) error {
			m.Body = append(m.Body, []byte(tag))
			return send(ctx, m)
		})
		return next.ServeNNRP(ctx, op)
	})
}

func TestMiddlewareChangesTheRequestAndWhatIsSent(t *testing.T) {
	session := nnrptest.NewSession(t, tagging("a", tagging("b", nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
		return errors.Join(op.Partial(ctx, []byte("-")), op.Reply(ctx, op.Body()))
	}))))
	var bodies []string
	for event, err := range session.Stream(t.Context(), rawText("x")) {
		require.NoError(t, err)
		m, _ := event.Runtime()
		bodies = append(bodies, string(m.Body))
	}
	assert.Equal(t, []string{"-ba", "xabba"}, bodies)
}

func TestAHandlerGetsEachLaterControlOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var published, got []gen.MessageType
		done := make(chan error)
		session, _ := nnrptest.NewServer(t, nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
			assert.EqualValues(t, 1, op.Request().Priority.PriorityDelta)
			time.Sleep(time.Second) // they wait for it
			for {
				control, err := op.NextControl(ctx)
				if err != nil {
					done <- err
					return nil
				}
				got = append(got, control.Header.Type)
			}
		}), nnrp.WithEventHandler(func(_ context.Context, _ *nnrp.ServerSession, e nnrp.RuntimeEvent) {
			published = append(published, e.Header.Type)
		})).Session()
		request := rawText("x")
		request.Priority, request.Budget = &gen.SchedulingMetadata{PriorityDelta: 1}, &gen.BudgetMetadata{TokenBudget: 1}
		id, err := session.SubmitNoWait(t.Context(), request)
		require.NoError(t, err)
		synctest.Wait() // an operation that is cancelled before its turn gets no handler
		require.NoError(t, session.UpdatePriority(t.Context(), gen.SchedulingMetadata{OperationID: id, PriorityDelta: 2}))
		require.NoError(t, session.CancelOperation(t.Context(), id))
		assert.ErrorIs(t, <-done, nnrp.ErrCancelled)
		synctest.Wait()
		assert.Equal(t, []gen.MessageType{gen.MessagePriorityUpdate, gen.MessageCancel}, got)
		assert.Equal(t, got, published)
	})
}

func TestControlsThatAHandlerLeavesUnreadAreShedAndReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		session := nnrptest.NewSession(t, nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) (err error) {
			time.Sleep(time.Second)
			for err == nil {
				_, err = op.NextControl(ctx)
			}
			assert.ErrorIs(t, err, nnrp.ErrEventsShed)
			return nil
		}))
		id, err := session.SubmitNoWait(t.Context(), rawText("x"))
		require.NoError(t, err)
		for range 1000 {
			require.NoError(t, session.UpdatePriority(t.Context(), gen.SchedulingMetadata{OperationID: id}))
		}
		result, err := session.NextResult(t.Context())
		require.NoError(t, cmp.Or(err, result.Err()))
	})
}

func TestEventsAreForwardedWithTheirIDsPutRight(t *testing.T) {
	made := func(kind gen.MessageType, m gen.Metadata, tail string) nnrp.Event {
		event, err := nnrp.NewEvent(99, kind, m, []byte(tail))
		require.NoError(t, err)
		return event
	}
	lost := nnrp.NewLifecycleEvent(nnrp.LifecycleEvent{OperationID: 99, State: gen.OperationFailed, Cause: fmt.Errorf("%w: secret", nnrp.ErrNotSent)})
	for terminal, want := range map[*nnrp.Event]error{
		new(made(gen.MessageResultPush, gen.ResultPushMetadata{StatusCode: 201, PayloadKindBitmap: gen.PayloadOpaqueBytes}, "done")): nil,
		new(made(gen.MessageResultDropReason, gen.ResultDropReasonMetadata{DropReasonCode: gen.DropBudgetExceeded}, "spent")):        &nnrp.DropError{Reason: gen.DropBudgetExceeded, Diagnostic: "spent"},
		new(made(gen.MessageResultDrop, nil, "")): &nnrp.DropError{},
		&lost: &nnrp.DropError{Reason: gen.DropTransportClosed, Retryable: true},
	} {
		events := []nnrp.Event{
			made(gen.MessageProgress, gen.ProgressMetadata{PercentX100: 50}, "half"), made(gen.MessagePartialResult, gen.PartialResultMetadata{}, "token"), *terminal,
		}
		session := nnrptest.NewSession(t, nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) (err error) {
			for _, event := range events {
				err = errors.Join(err, op.Forward(ctx, event))
			}
			return err
		}))
		i := 0
		for event, err := range session.Stream(t.Context(), rawText("x")) {
			require.NoError(t, err)
			assert.EqualValues(t, 1, event.OperationID())
			got, _ := event.Runtime()
			if sent, ok := events[i].Runtime(); ok {
				assert.Equal(t, sent.Header.Type, got.Header.Type)
				assert.Equal(t, sent.Body, got.Body)
			}
			if result, ok := event.Result(); ok {
				assert.Equal(t, want, result.Err())
			}
			i++
		}
		assert.Equal(t, len(events), i)
	}
}

// A DEADLINE that passes too soon wedges a Rust server's session, so it gets only those that somebody asked for.
func TestAProxyTellsAnotherSDKOnlyOfADeadlineThatWasAskedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upstream, worker := nnrptest.ScriptServer(t)
		session := nnrptest.NewSession(t, nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
			assert.False(t, op.Request().Deadline.IsZero())
			_, err := upstream.Submit(ctx, op.Request())
			return err
		}))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		request := nnrp.RawRequest([]byte("x"))
		go session.Submit(ctx, request) //nolint:errcheck // the wire shows what it did
		submit := worker.Expect(gen.MessageFrameSubmit)
		assert.Zero(t, gen.MsgFrameSubmit.Read(submit.Meta).LatencyBudgetMs)
		worker.Result(submit, nil)

		request.Deadline = time.Now().Add(time.Second)
		go session.Submit(t.Context(), request) //nolint:errcheck // likewise
		assert.EqualValues(t, 1000, gen.MsgFrameSubmit.Read(worker.Expect(gen.MessageFrameSubmit).Meta).LatencyBudgetMs)
	})
}
