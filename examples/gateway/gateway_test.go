package main

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

var hello = nnrp.TokenRequest("hello")

func takesASecond(context.Context, *nnrp.Operation) error {
	time.Sleep(time.Second)
	return nil
}

func callInBackground(ctx context.Context, client nnrp.Caller, request nnrp.Request) <-chan error {
	done := make(chan error, 1)
	go func() {
		_, err := nnrp.Call(ctx, client, request)
		done <- err
	}()
	synctest.Wait()
	return done
}

func dropReason(t *testing.T, err error) gen.DropReason {
	t.Helper()
	var drop *nnrp.DropError
	require.ErrorAs(t, err, &drop)
	return drop.Reason
}

func TestOnlyTenantsGetIn(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		for client, want := range map[*nnrp.Pool]gen.SessionErrorCode{
			w.client("guess"):          gen.SessionErrorAuthFailed,
			w.newPool([]string{front}): gen.SessionErrorAuthFailed,
			w.client(acmeToken, nnrp.WithProfile(gen.ProfileTensor)): gen.SessionErrorProfileUnsupported,
		} {
			var refusal *nnrp.RefusedError
			require.ErrorAs(t, client.Ready(t.Context()), &refusal)
			assert.Equal(t, want, refusal.Code)
		}
	})
}

func TestBadTenantsAreReported(t *testing.T) {
	for file, want := range map[string]string{
		`[{"name": "a", "concurrency": 1}]`: "tenant 1 needs",
		`[{"name": "a", "token": "t"}]`:     "tenant 1 needs",
		`[{"name": "a", "max_token": 5}]`:   `unknown field "max_token"`,
		`[{"name": "a", "token": "t", "concurrency": 1}, {"name": "b", "token": "t", "concurrency": 1}]`: "tenant 2 needs",
	} {
		_, err := readTenants(strings.NewReader(file))
		assert.ErrorContains(t, err, want)
	}
}

func TestEachTenantHasItsOwnLimit(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.onlyWorker(takesASecond)
		ctx := t.Context()
		first, second := callInBackground(ctx, w.client(trialToken), hello), callInBackground(ctx, w.client(trialToken), hello)
		assert.Equal(t, gen.DropBackpressure, dropReason(t, <-callInBackground(ctx, w.client(trialToken), hello)))
		w.requireMetric(`gateway_worker_in_flight{worker="nnrp://worker-0:4433"} 2`)
		require.NoError(t, <-callInBackground(ctx, w.client(acmeToken), hello))
		require.NoError(t, <-first)
		require.NoError(t, <-second)
		require.NoError(t, <-callInBackground(ctx, w.client(trialToken), hello))
		w.requireMetric(`gateway_request_seconds_count{outcome="backpressure",tenant="trial"} 1`)
		w.requireMetric(`gateway_request_seconds_count{outcome="success",tenant="trial"} 3`)
	})
}

func TestARequestIsHeldToItsTenantsTokens(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.onlyWorker(func(ctx context.Context, op *nnrp.Operation) error {
			assert.EqualValues(t, 256, op.Request().Budget.TokenBudget)
			for op.Partial(ctx, []byte("more")) == nil {
				time.Sleep(time.Millisecond)
			}
			return nil
		})
		greedy := hello
		greedy.Budget = &gen.BudgetMetadata{TokenBudget: 1000, Flags: gen.BudgetReplace}
		assert.Equal(t, gen.DropBudgetExceeded, dropReason(t, <-callInBackground(t.Context(), w.client(trialToken), greedy)))
		w.requireMetric(`gateway_tokens_total{tenant="trial"} 256`)
		assert.Zero(t, w.pool.Stats().InFlight)
		time.Sleep(time.Millisecond) // for the worker to notice
	})
}

func TestControlsAndEventsPassThrough(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		ended := make(chan error, 1)
		w.onlyWorker(func(ctx context.Context, op *nnrp.Operation) error {
			assert.EqualValues(t, 77, op.Request().TraceID)
			for {
				control, err := op.NextControl(ctx)
				if err != nil {
					ended <- err
					return nil
				}
				if m, ok := control.Metadata().(gen.SchedulingMetadata); ok {
					assert.NoError(t, op.SendProgress(ctx, gen.ProgressMetadata{PercentX100: uint16(m.PriorityDelta)}, []byte("heard")))
				}
			}
		})
		var session *nnrp.Session
		var id uint64
		request := hello
		request.OperationID, request.TraceID = 41, 77 // the worker will know it by another id
		request.Started = func(s *nnrp.Session, operationID uint64) {
			session, id = s, operationID
			time.Sleep(time.Second)
			assert.NoError(t, s.UpdatePriority(t.Context(), gen.SchedulingMetadata{OperationID: id, PriorityDelta: 5}))
		}
		var heard []string
		for event, err := range w.client(acmeToken).Stream(t.Context(), request) {
			require.NoError(t, err)
			if message, ok := event.Runtime(); ok {
				progress := message.Metadata().(gen.ProgressMetadata)
				assert.Equal(t, []uint64{41, 5}, []uint64{progress.OperationID, uint64(progress.PercentX100)})
				heard = append(heard, string(message.Body))
				require.NoError(t, session.Abort(t.Context(), gen.ControlRequestMetadata{OperationID: id}, nil))
			}
		}
		assert.Equal(t, []string{"heard"}, heard)
		assert.ErrorIs(t, <-ended, nnrp.ErrAborted)
	})
}

func TestTheWorkerLearnsWhyItsClientLeft(t *testing.T) {
	for name, c := range map[string]struct {
		leave func(*world, context.CancelFunc)
		want  error
	}{
		"cancel":    {func(_ *world, cancel context.CancelFunc) { cancel() }, nnrp.ErrCancelled},
		"lost link": {func(w *world, _ context.CancelFunc) { w.Cut(front) }, nnrp.ErrCancelled},
		"deadline":  {func(*world, context.CancelFunc) {}, nnrp.ErrExpired},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				cause := make(chan error, 1)
				w.onlyWorker(func(ctx context.Context, _ *nnrp.Operation) error {
					<-ctx.Done()
					cause <- context.Cause(ctx)
					return nil
				})
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				call := callInBackground(ctx, w.client(acmeToken), hello)
				c.leave(w, cancel)
				require.Error(t, <-call)
				require.ErrorIs(t, <-cause, c.want)
			})
		})
	}
}

func TestWithNoWorker(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		ctx, cancel := context.WithCancel(t.Context())
		callInBackground(ctx, w.client(acmeToken), hello)
		w.requireMetric("gateway_waiting 1")
		cancel()
		w.requireMetric("gateway_waiting 0")
		assert.Equal(t, gen.DropTransportClosed, dropReason(t, <-callInBackground(t.Context(), w.client(acmeToken), hello)))
	})
}

func TestReadinessAndShutdown(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		status, why := w.get("/ready")
		assert.Equal(t, http.StatusServiceUnavailable, status)
		assert.Contains(t, why, "no address")

		w.onlyWorker(takesASecond)
		status, _ = w.get("/ready")
		assert.Equal(t, http.StatusOK, status)

		call, stopped := callInBackground(t.Context(), w.client(acmeToken), hello), make(chan error)
		go func() { stopped <- w.shutdown(t.Context()) }()
		status, _ = w.get("/ready")
		assert.Equal(t, http.StatusServiceUnavailable, status)
		require.NoError(t, <-call)
		require.NoError(t, <-stopped)
	})
}
