package ffi

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

// Each test here meets a fault of the Rust runtime that the binding works around.

func TestOpenCloseOpen(t *testing.T) {
	t.Parallel()
	r := newRig(t, rustpeer.IPC)
	session := r.Session
	for range 5 {
		require.NoError(t, session.Close())
		session = openSession(t, r.client)
		requireEcho(t, session)
	}
	_, err := r.client.OpenSession(bounded(t), nnrp.WithSessionID(r.ID()))
	assert.ErrorIs(t, err, nnrp.ErrInvalidID)
	requireEcho(t, session)
}

func TestARefusedOpenKeepsTheClient(t *testing.T) {
	t.Parallel()
	r := newRig(t, rustpeer.IPC)
	_, err := r.client.OpenSession(bounded(t), nnrp.WithMaxInFlight(5))
	var refused *nnrp.RefusedError
	require.ErrorAs(t, err, &refused)
	assert.Equal(t, gen.SessionErrorLimitReached, refused.Code)
	requireEcho(t, openSession(t, r.client, nnrp.WithMaxInFlight(0)))
}

func TestADeadlineThatPassesOnTheWayDoesNotWedgeTheSession(t *testing.T) {
	t.Parallel()
	r := newRig(t, rustpeer.IPC)
	request := script("ping")
	request.Deadline = time.Now().Add(20 * time.Millisecond)
	r.lib.beforeSubmit = func() { time.Sleep(time.Until(request.Deadline) + 2*time.Millisecond) }
	if _, err := r.Submit(bounded(t), request); err != nil {
		require.ErrorIs(t, err, nnrp.ErrExpired)
	}
	requireEcho(t, r.Session)
}

func TestADistantDeadlineLeavesAheadOfItsSubmit(t *testing.T) {
	t.Parallel()
	var sent []gen.MessageType
	r := newRig(t, rustpeer.IPC, observeSent(func(t gen.MessageType) { sent = append(sent, t) }))
	request := script("ping")
	request.Deadline = time.Now().Add(time.Hour)
	_, err := r.Submit(bounded(t), request)
	require.NoError(t, err)
	assert.Equal(t, []gen.MessageType{gen.MessageDeadline, gen.MessageFrameSubmit}, sent)
}

func TestControlsThatRaceTheResultFailNothing(t *testing.T) {
	t.Parallel()
	ctx, r := bounded(t), newRig(t, rustpeer.IPC)
	controls := []func(id uint64) error{
		func(id uint64) error { return r.Cancel(ctx, gen.ControlRequestMetadata{OperationID: id}, nil) },
		func(id uint64) error { return r.UpdatePriority(ctx, gen.SchedulingMetadata{OperationID: id}) },
		func(id uint64) error { return r.UpdateBudget(ctx, gen.BudgetMetadata{OperationID: id}) },
	}
	for _, control := range controls {
		// Rust has finished with the operation, and the session does not know yet.
		answered, proceed := make(chan struct{}), make(chan struct{})
		r.lib.onEvent.Store(new(sync.OnceFunc(func() { close(answered); <-proceed })))
		id, err := r.SubmitNoWait(ctx, script("ping"))
		require.NoError(t, err)
		<-answered
		time.AfterFunc(50*time.Millisecond, func() { close(proceed) })
		if err := control(id); err != nil {
			require.ErrorIs(t, err, nnrp.ErrOperationEnded, "the only error, should the control come after all")
		}
		_, err = r.NextResult(ctx)
		require.NoError(t, err)
	}
	requireEcho(t, r.Session)
}

func TestARejectedPacketIsNotTakenForALostLink(t *testing.T) {
	t.Parallel()
	r := newRig(t, rustpeer.IPC)
	for _, err := range r.Stream(bounded(t), script("deaf 300ms")) {
		require.NoError(t, err)
		break // the partial that follows the cancel is rejected
	}
	require.Eventually(t, func() bool { return r.lib.count("rejection") > 0 }, patience, time.Millisecond)
	requireEcho(t, r.Session)
	assert.Empty(t, r.server.Events(rustpeer.PollFailed))
}

func TestTheLinkTestRepeatsTheSessionsTrace(t *testing.T) {
	t.Parallel()
	r := newRig(t, rustpeer.QUIC, nnrp.WithLimits(nnrp.Limits{KeepAlive: 50 * time.Millisecond}))
	require.NoError(t, r.SendTraceContext(bounded(t), gen.TraceContextMetadata{TraceID: 77, SpanID: 8}, []byte("mine"), 0))
	var mine rustpeer.Event
	for mine.Fields["trace_id"] != 77 {
		mine = r.server.Await(t, rustpeer.Received, "TraceContext")
	}
	assert.Equal(t, mine, r.server.Await(t, rustpeer.Received, "TraceContext"), "an idle QUIC link is kept alive")
}

func TestMoreUnansweredCancelsThanRustTakes(t *testing.T) {
	t.Parallel()
	var sent [256]atomic.Int32
	server := rustpeer.StartServer(t, rustpeer.IPC, "--max-in-flight", "1100")
	r := rigOn(t, server, nnrp.WithSessionDefaults(nnrp.WithMaxInFlight(1100)), observeSent(func(t gen.MessageType) {
		sent[t].Add(1)
	}))
	ctx := bounded(t)
	// Twice the limit, since Rust also refuses a FRAME_CANCEL once 1024 lifecycle events are unread.
	for range 2 {
		var cancelling sync.WaitGroup
		for range 1100 {
			id, err := r.SubmitNoWait(ctx, script("hold"))
			require.NoError(t, err)
			cancelling.Go(func() { assert.NoError(t, r.Cancel(ctx, gen.ControlRequestMetadata{OperationID: id}, nil)) })
		}
		cancelling.Wait()
	}
	assert.EqualValues(t, 1024, sent[gen.MessageCancel].Load())
	assert.EqualValues(t, 2200-1024, sent[gen.MessageFrameCancel].Load())
	requireEcho(t, r.Session)
}

func TestCloseWithUnreadEvents(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"stream 5000 16", "deaf 100ms", "hold"} {
		r := rigOn(t, rustpeer.StartServer(t, rustpeer.IPC), nnrp.WithLimits(nnrp.Limits{CloseTimeout: patience}))
		sibling := openSession(t, r.client)
		_, err := r.SubmitNoWait(bounded(t), script(command))
		require.NoError(t, err)
		_, err = r.NextEvent(bounded(t))
		require.NoError(t, err)
		require.NoError(t, r.Close(), command)
		requireEcho(t, sibling)
	}
}

func TestAnOversizePacketFailsOnlyItself(t *testing.T) {
	t.Parallel()
	for carrier, limit := range map[rustpeer.Carrier]int{rustpeer.IPC: 1 << 20, rustpeer.WS: 0} {
		r := newRig(t, carrier, nnrp.WithLimits(nnrp.Limits{MaxPacketBytes: limit}))
		_, err := r.Submit(bounded(t), nnrp.RawRequest(make([]byte, maxWebSocketPacket)))
		assert.ErrorIs(t, err, nnrp.ErrTooLarge)
		assert.ErrorIs(t, err, nnrp.ErrNotSent)
		requireEcho(t, r.Session)
	}
}

func TestWhatRustCannotSendFailsOnlyItself(t *testing.T) {
	t.Parallel()
	r := newRig(t, rustpeer.IPC)
	_, err := r.PutCache(bounded(t), gen.CachePutMetadata{ObjectKind: gen.CacheCameraBlock}, []byte("x"))
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	r.lib.refuse.Store(true)
	assert.ErrorContains(t, r.UpdateBudget(bounded(t), gen.BudgetMetadata{}), "BUDGET_UPDATE was refused")
	requireEcho(t, r.Session)
}

func TestARefusedSubmitEndsItsSessionAlone(t *testing.T) {
	t.Parallel()
	r := newRig(t, rustpeer.IPC)
	r.lib.refuse.Store(true)
	_, err := r.Submit(bounded(t), script("ping"))
	assert.ErrorContains(t, err, "FRAME_SUBMIT was refused")
	requireDone(t, r.Done())
	requireEcho(t, openSession(t, r.client))
}

func TestManySessionsShareALinkWithAGoServer(t *testing.T) {
	t.Parallel()
	const sessions = maxCalls + 20
	var arrived sync.WaitGroup
	arrived.Add(sessions)
	server := nnrp.NewServer(nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
		arrived.Done()
		arrived.Wait()
		return op.Reply(ctx, op.Body())
	}))
	_, rust := audit(t)
	addresses, err := server.Listen("nnrp://127.0.0.1:0")
	require.NoError(t, err)
	defer server.Close()
	client := dial(t, addresses[0], rust)
	var submits sync.WaitGroup
	for range sessions {
		session := openSession(t, client)
		submits.Go(func() {
			result, err := session.Submit(bounded(t), script("ping"))
			assert.NoError(t, err)
			assert.Equal(t, "ping", string(result.Body()))
		})
	}
	submits.Wait()
	assert.NoError(t, client.Close())
}

func TestAKilledPeerEndsEverySessionUnasked(t *testing.T) {
	for _, carrier := range []rustpeer.Carrier{rustpeer.TCP, rustpeer.TLS, rustpeer.IPC, rustpeer.WS, rustpeer.WSS} {
		t.Run(string(carrier), func(t *testing.T) {
			t.Parallel()
			r, idle := newRig(t, carrier), newRig(t, carrier)
			sibling := openSession(t, r.client)
			var last error
			for _, last = range r.Stream(bounded(t), script("hold")) {
				r.server.Kill()
			}
			assert.ErrorIs(t, last, nnrp.ErrLinkLost)
			requireDone(t, sibling.Done())

			idle.server.Kill()
			requireDone(t, idle.Done())
			requireDone(t, idle.client.Done())
			assert.ErrorIs(t, idle.Err(), nnrp.ErrLinkLost)

			r.server.Restart(t)
			result, err := rigOn(t, r.server).Submit(bounded(t), script("again"))
			require.NoError(t, err)
			assert.NoError(t, result.Err())
		})
	}
}

func TestASlowReaderCanStillSend(t *testing.T) {
	t.Parallel()
	limits := nnrp.Limits{QueueBytes: 64 << 10, SlowConsumerTimeout: patience}
	ctx, r := bounded(t), rigOn(t, rustpeer.StartServer(t, rustpeer.IPC), nnrp.WithLimits(limits))
	partials := 0
	for event, err := range r.Stream(ctx, script("stream 300 4096")) {
		require.NoError(t, err)
		if _, ok := event.Partial(); ok {
			partials++
			require.NoError(t, r.SendTraceContext(ctx, gen.TraceContextMetadata{TraceID: 1, SpanID: 1}, nil, 0))
		}
		if partials == 1 {
			time.Sleep(100 * time.Millisecond) // being slow is the point
		}
	}
	assert.Equal(t, 300, partials)
}

func TestABlockedNativeCallHoldsNoCaller(t *testing.T) {
	t.Parallel()
	r := newRig(t, rustpeer.IPC, nnrp.WithLimits(nnrp.Limits{CloseTimeout: 50 * time.Millisecond}))
	release := make(chan struct{})
	defer close(release)
	r.lib.beforeSubmit = func() { <-release }
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := r.Submit(ctx, script("ping"))
	assert.ErrorIs(t, err, context.DeadlineExceeded)

	// The queue behind the blocked call is bounded: senders come to wait.
	filler, queued := make([]byte, 32<<10), 0
	for ; queued < 10*maxQueued; queued += len(filler) {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Millisecond)
		_, err = r.Submit(ctx, nnrp.RawRequest(filler))
		cancel()
		if errors.Is(err, nnrp.ErrNotSent) {
			break
		}
	}
	assert.LessOrEqual(t, queued, maxQueued)
	assert.ErrorIs(t, r.client.Close(), context.DeadlineExceeded)
}

func TestAnOpenThatOutlivesItsContextIsClosed(t *testing.T) {
	t.Parallel()
	r := newRig(t, rustpeer.IPC)
	ctx, cancel := context.WithCancel(t.Context())
	left := make(chan struct{})
	r.lib.beforeOpen = func() { cancel(); <-left }
	_, err := r.client.OpenSession(ctx)
	close(left)
	require.ErrorIs(t, err, context.Canceled)
	r.server.Await(t, rustpeer.Received, "SessionClose")
	requireEcho(t, r.Session)
}

func TestACallerNeverWritesToAPeerThatHasStoppedReading(t *testing.T) {
	t.Parallel()
	r := newRig(t, rustpeer.IPC, nnrp.WithLimits(nnrp.Limits{CloseTimeout: 50 * time.Millisecond}))
	sibling := openSession(t, r.client)
	release := make(chan struct{})
	defer close(release)
	var stuck atomic.Bool
	r.lib.beforeSubmit = func() {
		if stuck.Load() {
			<-release
		}
	}
	requireEcho(t, r.Session) // its pump now lends out its turn
	require.NoError(t, sibling.UpdateBudget(bounded(t), gen.BudgetMetadata{}))
	stuck.Store(true)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := r.Submit(ctx, script("ping"))
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestMixedCallersOnOneLink(t *testing.T) {
	t.Parallel()
	ctx, r := bounded(t), rigOn(t, rustpeer.StartServer(t, rustpeer.IPC))
	var callers sync.WaitGroup
	for seed, session := range []*nnrp.Session{r.Session, r.Session, openSession(t, r.client)} {
		callers.Go(func() {
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			for range 200 {
				want, got := random.IntN(8), 0 // from 5 on, the stream is read to its end
				for _, err := range session.Stream(ctx, script("stream 4 8")) {
					assert.NoError(t, err)
					got++
					if got > want {
						break
					}
				}
				assert.Equal(t, min(want+1, 5), got)
				result, err := session.Submit(ctx, script("ping"))
				assert.NoError(t, err)
				assert.Equal(t, "ping", string(result.Body()))
			}
		})
	}
	callers.Wait()
	assert.NoError(t, r.client.Close())
}
