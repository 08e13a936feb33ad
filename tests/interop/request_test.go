package interop

import (
	"context"
	"fmt"
	"math"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

// requestWithControls has every control, each marked with n.
func requestWithControls(body []byte, n uint64) nnrp.Request {
	request := nnrp.RawRequest(body)
	request.TraceID = n
	request.Deadline = time.UnixMilli(time.Now().Add(patience / 2).UnixMilli())
	request.Trace = &nnrp.TraceContext{Metadata: gen.TraceContextMetadata{TraceID: n, SpanID: n + 1}, Attributes: []byte("k=v")}
	request.Objects = []nnrp.ObjectReference{
		{Metadata: gen.ObjectReferenceMetadata{ObjectID: n, Length: 8}, Body: []byte("first")},
		{Metadata: gen.ObjectReferenceMetadata{ObjectID: n + 1, Length: 8}, Body: []byte("second")},
	}
	request.Priority = &gen.SchedulingMetadata{PriorityClass: 2, PriorityDelta: -3}
	request.Budget = &gen.BudgetMetadata{TokenBudget: uint32(n), Flags: gen.BudgetReplace}
	return request
}

func TestRustServerTakesARequestsControls(t *testing.T) {
	server := rustpeer.StartServer(t, rustpeer.TCP, rustpeer.Report)
	session := dialSession(t, server.Locator)
	request := requestWithControls([]byte("hold"), 77)
	id, err := session.SubmitNoWait(bounded(t), request)
	require.NoError(t, err)
	server.Await(t, rustpeer.Received, "BudgetUpdate")

	var order []string
	got := map[string]rustpeer.Event{}
	for _, event := range server.Events(rustpeer.Received) {
		order, got[event.Message] = append(order, event.Message), event
		assert.EqualValues(t, 1, event.Header["frame_id"], event.Message)
		assert.EqualValues(t, 77, event.Header["trace_id"], event.Message)
		if event.Message != "TraceContext" {
			assert.Equal(t, id, event.Fields["operation_id"], event.Message)
		}
	}
	assert.Equal(t, []string{"Deadline", "FrameSubmit", "TraceContext", "ObjectRef", "ObjectRef", "PriorityUpdate", "BudgetUpdate"}, order)
	assert.EqualValues(t, request.Deadline.UnixMilli(), got["Deadline"].Fields["deadline_unix_ms"])
	assert.EqualValues(t, 78, got["TraceContext"].Fields["span_id"])
	assert.Equal(t, "k=v", string(got["TraceContext"].Tail))
	assert.Equal(t, "second", string(got["ObjectRef"].Tail))
	assert.EqualValues(t, -3, int64(got["PriorityUpdate"].Fields["priority_delta"]))
	assert.EqualValues(t, 77, got["BudgetUpdate"].Fields["token_budget"])
	assert.Empty(t, server.Events(rustpeer.PollFailed))
}

// Controls follow the submit, so a Rust application that answers at once finds them late.
func TestRustSessionOutlivesControlsThatCameLate(t *testing.T) {
	session := dialSession(t, rustpeer.StartServer(t, rustpeer.TCP).Locator)
	for n := range uint64(20) {
		result, err := session.Submit(bounded(t), requestWithControls([]byte("echo"), n+1))
		require.NoError(t, err)
		require.Equal(t, "echo", string(result.Body()))
	}
}

func TestQuickHandlerSeesARequestsControls(t *testing.T) {
	for size, count := range map[int]uint64{4: 300, 100 << 10: 20, 4 << 20: 4} {
		t.Run(fmt.Sprint(size, " bytes"), func(t *testing.T) {
			var seen sync.Map
			server, _ := startGo(t, rustpeer.TCP, nnrp.HandlerFunc(func(_ context.Context, op *nnrp.Operation) error {
				request := op.Request()
				seen.Store(request.TraceID, request)
				return nil
			}))
			session, ctx, body := dialSession(t, server.locator), bounded(t), make([]byte, size)
			var callers sync.WaitGroup
			for n := range count {
				callers.Go(func() {
					sent := requestWithControls(body, n+1)
					_, err := session.Submit(ctx, sent)
					assert.NoError(t, err)
					got, _ := seen.Load(n + 1)
					assert.Equal(t, sent, got)
				})
			}
			callers.Wait()
		})
	}
}

func TestBadControlSendsNothing(t *testing.T) {
	server := rustpeer.StartServer(t, rustpeer.TCP, rustpeer.Report)
	session, ctx := dialSession(t, server.Locator), bounded(t)
	for cause, spoil := range map[string]func(*nnrp.Request){
		"names 999": func(r *nnrp.Request) { r.Budget.OperationID = 999 },
		"span_id":   func(r *nnrp.Request) { r.Trace.Metadata.SpanID = 0 },
		"flags":     func(r *nnrp.Request) { r.Priority.Flags = 1 << 30 },
	} {
		request := requestWithControls([]byte("bad"), 5)
		spoil(&request)
		_, err := session.Submit(ctx, request)
		require.ErrorIs(t, err, nnrp.ErrNotSent, cause)
		require.ErrorContains(t, err, cause)
	}
	_, err := session.Submit(ctx, command("good"))
	require.NoError(t, err)
	assert.Equal(t, "good", string(server.Await(t, rustpeer.Received, "").Tail))
}

func TestStartedGivesWhatLaterControlsNeed(t *testing.T) {
	server := rustpeer.StartServer(t, rustpeer.TCP, rustpeer.Report)
	pool, err := nnrp.NewPool([]string{server.Locator})
	require.NoError(t, err)
	defer pool.Close()
	ctx := bounded(t)
	var session *nnrp.Session
	var id uint64
	request := command("hold")
	request.Started = func(s *nnrp.Session, operationID uint64) { session, id = s, operationID }
	var ended error
	for event, err := range pool.Stream(ctx, request) {
		require.NoError(t, err)
		require.Equal(t, id, event.OperationID())
		if result, terminal := event.Result(); terminal {
			ended = result.Err()
			continue
		}
		require.NoError(t, session.UpdatePriority(ctx, gen.SchedulingMetadata{OperationID: id, PriorityDelta: 1}))
		require.NoError(t, session.Abort(ctx, gen.ControlRequestMetadata{OperationID: id}, nil))
	}
	require.ErrorIs(t, ended, nnrp.ErrAborted)
	assert.Equal(t, id, server.Await(t, rustpeer.Received, "PriorityUpdate").Fields["operation_id"])

	request.Deadline = time.Unix(1, 0)
	request.Started = func(*nnrp.Session, uint64) { t.Error("an unsent request did not start") }
	_, err = pool.Submit(ctx, request)
	require.ErrorIs(t, err, nnrp.ErrExpired)
}

// An observer may change the request, which must not move an unobserved one to the heap.
func TestUnobservedRequestStaysOffTheHeap(t *testing.T) {
	session, request := dialSession(t, rustpeer.StartServer(t, rustpeer.TCP, "--nodelay").Locator), command("echo")
	// The race detector empties pools at random, so the fewest of many counts is the true one.
	fewest := math.Inf(1)
	for range 200 {
		fewest = min(fewest, testing.AllocsPerRun(1, func() { _, _ = session.Submit(context.Background(), request) }))
	}
	assert.Equal(t, 2.0, fewest, "both for the result")
}

func dialSession(t *testing.T, locator string) *nnrp.Session {
	t.Helper()
	return open(t, target{locator: locator}.connect(t))
}
