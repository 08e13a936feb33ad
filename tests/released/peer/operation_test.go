//go:build released

package peer

import (
	"bytes"
	"context"
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

func TestASlowReaderHoldsUpOnlyItself(t *testing.T) {
	const count, size = 4000, 16 * kib // more than the client's queue and the sockets hold
	r := start(t, settings{})
	session := r.session()
	seen, ended := 0, false
	for event, err := range session.Stream(r.ctx, order{Do: stream, Count: count, Size: size}.request()) {
		require.NoError(t, err)
		if result, ok := event.Result(); ok {
			require.NoError(t, result.Err())
			ended = true
			continue
		}
		body, _ := event.Partial()
		require.True(t, bytes.Equal(bytes.Repeat([]byte{byte(seen)}, size), body), "partial %d is not its own", seen)
		seen++
		if seen == 1 {
			assert.Less(t, r.awaitPause(session), count, "the handler was never held back")
		}
	}
	assert.True(t, ended)
	assert.Equal(t, count, seen)
}

// awaitPause returns how many partials the server has sent, once it sends no more.
func (r *remote) awaitPause(session *nnrp.Session) int {
	before := -1
	return r.await(session, func(now tally) bool {
		paused := now.Partials == before
		before = now.Partials
		time.Sleep(200 * time.Millisecond)
		return paused
	}).Partials
}

func (r *remote) controlsSeen(ctx context.Context, caller nnrp.Caller, request nnrp.Request) (seen controls) {
	result, err := nnrp.Call(ctx, caller, request)
	require.NoError(r.t, err)
	require.NoError(r.t, json.Unmarshal(result.Body(), &seen))
	return seen
}

func TestAHandlerThatAnswersAtOnceSeesItsControls(t *testing.T) {
	r := start(t, settings{})
	for _, caller := range []nnrp.Caller{r.session(), r.pool()} {
		for _, size := range []int{0, 100 * kib, 9 * mib} {
			request := order{Do: describe}.request(payload(size))
			request.Deadline = time.Now().Add(patience / 2)
			request.Priority = &gen.SchedulingMetadata{PriorityClass: 1}
			request.Budget = &gen.BudgetMetadata{TokenBudget: 256, Flags: gen.BudgetReplace}
			request.Trace = &nnrp.TraceContext{Metadata: gen.TraceContextMetadata{TraceID: 7, SpanID: 8}, Attributes: []byte("a=b")}
			require.NoError(t, request.SetLabel("tenant", "acme"))

			seen := r.controlsSeen(r.ctx, caller, request)
			require.True(t, seen.Priority != nil && seen.Budget != nil && seen.Trace != nil, "with %d bytes: %+v", size, seen)
			assert.InDelta(t, request.Deadline.UnixMilli(), seen.DeadlineUnixMs, 1)
			assert.EqualValues(t, 1, seen.Priority.PriorityClass)
			assert.EqualValues(t, 256, seen.Budget.TokenBudget)
			assert.EqualValues(t, 8, seen.Trace.Metadata.SpanID)
			assert.Equal(t, "a=b", string(seen.Trace.Attributes))
			assert.Equal(t, nnrp.Labels{"tenant": "acme"}, seen.Labels)
		}
	}
}

func TestALaterControlReachesTheHandler(t *testing.T) {
	r := start(t, settings{})
	session := r.session()
	id, err := session.SubmitNoWait(r.ctx, order{Do: nextControl}.request())
	require.NoError(t, err)
	r.await(session, running(1))
	require.NoError(t, session.UpdatePriority(r.ctx, gen.SchedulingMetadata{OperationID: id, PriorityClass: 1}))
	result, err := session.NextResult(r.ctx)
	require.NoError(t, err)
	assert.Equal(t, gen.MessagePriorityUpdate.String(), string(result.Body()))
}

func TestAContextsDeadlineReachesTheHandler(t *testing.T) {
	t.Parallel()
	r := start(t, settings{})
	session := r.session()
	deadline, _ := r.ctx.Deadline()
	assert.InDelta(t, deadline.UnixMilli(), r.controlsSeen(r.ctx, session, order{Do: describe}.request()).DeadlineUnixMs, 1)
	assert.Zero(t, r.controlsSeen(t.Context(), session, order{Do: describe}.request()).DeadlineUnixMs)

	ctx, cancel := context.WithTimeout(r.ctx, 2*time.Second)
	defer cancel()
	_, err := nnrp.Call(ctx, session, order{Do: hold}.request())
	require.ErrorIs(t, err, context.DeadlineExceeded)
	assert.Equal(t, map[string]int{"expired": 1}, r.await(session, running(0)).Causes)
}

func TestAHandlerLearnsWhyItWasStopped(t *testing.T) {
	r := start(t, settings{})
	session := r.session(nnrp.WithMaxInFlight(8))
	var ids [3]uint64
	for i := range ids {
		var err error
		ids[i], err = session.SubmitNoWait(r.ctx, order{Do: hold}.request())
		require.NoError(t, err)
	}
	leave := r.background(session, 1, order{Do: hold}.request())
	r.await(session, running(4))
	require.NoError(t, session.Cancel(r.ctx, gen.ControlRequestMetadata{OperationID: ids[0]}, []byte("the user left")))
	require.NoError(t, session.Abort(r.ctx, gen.ControlRequestMetadata{OperationID: ids[1]}, nil))
	require.NoError(t, session.Supersede(r.ctx, gen.SupersedeMetadata{OldOperationID: ids[2], NewOperationID: session.NewOperationID()}, nil))
	leave()
	assert.Equal(t, map[string]int{"cancelled": 2, "aborted": 1, "superseded": 1}, r.await(session, running(0)).Causes)
}

func TestADropArrivesWhole(t *testing.T) {
	r := start(t, settings{})
	_, err := nnrp.Call(r.ctx, r.session(), order{Do: refuse}.request())
	var drop *nnrp.DropError
	require.ErrorAs(t, err, &drop)
	assert.Equal(t, gen.DropBudgetExceeded, drop.Reason)
	assert.True(t, drop.Retryable)
	assert.Equal(t, "not today", drop.Diagnostic)
}
