package nnrp_test

import (
	"context"
	"crypto/tls"
	"errors"
	"math"
	"math/rand/v2"
	"net"
	"net/url"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/tests/script"
)

// untiring never gives up, so that a test which ends did not end by the time limit.
var untiring = nnrp.PoolLimits{UnreachableTimeout: time.Hour, MaxBackoff: 20 * time.Millisecond}

func TestPoolLeavesADrainingServer(t *testing.T) {
	leavesNoGoroutine(t)
	gate, old, address := startTurnstile(t)
	pool := startPool(t, []string{address}, untiring)
	ctx := loopbackContext(t)
	accepted := poolSubmit(ctx, pool, "hold")
	running := arrival(t, gate)
	drained := make(chan error, 1)
	go func() { drained <- old.Shutdown(ctx) }()
	comesTrue(t, func() bool { return pool.Stats().Endpoints[0].Paused == 1 })

	next := poolSubmit(ctx, pool, "next")
	comesTrue(t, func() bool { return pool.Stats().Endpoints[0].Err != nil })
	loopbackServer(t, address, script.Handler)
	require.NoError(t, arrival(t, next), "while the old server still drains")
	close(running.let)
	require.NoError(t, arrival(t, accepted))
	require.NoError(t, arrival(t, drained))
	comesTrue(t, func() bool { return pool.Stats().Sessions == 1 })
	assert.NoError(t, pool.Stats().Endpoints[0].Err)
}

func TestPoolNeverRepeatsWhatWasSent(t *testing.T) {
	leavesNoGoroutine(t)
	gate, crashing, address := startTurnstile(t)
	pool := startPool(t, []string{address}, untiring)
	ctx := loopbackContext(t)
	sent := poolSubmit(ctx, pool, "hold")
	arrival(t, gate)
	crashing.Close()
	loopbackServer(t, address, gate)

	err := arrival(t, sent)
	require.ErrorIs(t, err, nnrp.ErrLinkLost)
	require.NotErrorIs(t, err, nnrp.ErrNotSent)
	require.NoError(t, arrival(t, poolSubmit(ctx, pool, "after the restart")))
	assert.Empty(t, gate)
}

func TestPoolDoesNotRetryABadRequest(t *testing.T) {
	leavesNoGoroutine(t)
	_, _, address := startTurnstile(t)
	pool := startPool(t, []string{address}, untiring, nnrp.WithLimits(nnrp.Limits{MaxPacketBytes: 64 << 10}))
	expired := rawText("late")
	expired.Deadline = time.Unix(1, 0)
	for want, request := range map[error]nnrp.Request{nnrp.ErrExpired: expired, nnrp.ErrTooLarge: nnrp.RawRequest(make([]byte, 65<<10))} {
		_, err := pool.Submit(loopbackContext(t), request)
		require.ErrorIs(t, err, want)
		require.ErrorIs(t, err, nnrp.ErrNotSent)
	}
	stats := pool.Stats()
	assert.Zero(t, stats.Retries)
	assert.Zero(t, stats.InFlight)
	assert.Equal(t, 1, stats.Sessions)
}

// Each case spoils the session between the pool's choice of it and the send, in the SlotWait hook.
func TestPoolRetryIsOneObservedOperation(t *testing.T) {
	for name, spoil := range map[string]func(*testing.T, *nnrp.Session, *heldOperation){
		"drained": func(t *testing.T, session *nnrp.Session, on *heldOperation) {
			require.NoError(t, on.Session().SendFlowUpdate(t.Context(), gen.FlowUpdateMetadata{
				ScopeKind: gen.FlowScopeSession, UpdateReason: gen.FlowReasonPause, FlowFlags: gen.FlowDrainInFlightOnly,
			}))
			comesTrue(t, func() bool { return session.Stats().Draining })
		},
		"closed": func(t *testing.T, session *nnrp.Session, _ *heldOperation) { require.NoError(t, session.Close()) },
		"out of frame ids": func(t *testing.T, session *nnrp.Session, _ *heldOperation) {
			last := rawText("last")
			last.FrameID = math.MaxUint32
			_, err := session.Submit(t.Context(), last)
			require.NoError(t, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			leavesNoGoroutine(t)
			gate, _, address := startTurnstile(t)
			var starts, ends atomic.Int32
			var afterWait atomic.Pointer[func()]
			pool := startPool(t, []string{address}, nnrp.PoolLimits{MaxSessions: 1}, oneSlotEach, nnrp.WithObserver(nnrp.Observer{
				OperationStart: func(ctx context.Context, request *nnrp.Request) context.Context {
					if request.FrameID != 0 { // not a call on the pool
						ends.Add(-1)
					} else {
						starts.Add(1)
					}
					return ctx
				},
				SlotWait: func(context.Context, time.Duration) {
					if do := afterWait.Swap(nil); do != nil {
						(*do)()
					}
				},
				OperationEnd: func(_ context.Context, summary nnrp.OperationSummary) {
					ends.Add(1)
					assert.NoError(t, summary.Err)
					assert.NotZero(t, summary.SessionID)
				},
			}))
			ctx := loopbackContext(t)
			sessions := make(chan *nnrp.Session, 2)
			request := rawText("hold")
			request.Started = func(session *nnrp.Session, _ uint64) { sessions <- session }
			var background sync.WaitGroup
			background.Go(func() { _, _ = pool.Submit(ctx, request) })
			running, first := arrival(t, gate), arrival(t, sessions)
			afterWait.Store(new(func() { spoil(t, first, running) }))
			background.Go(func() {
				assert.Eventually(t, func() bool { return pool.Stats().Waiting == 1 }, loopbackPatience, time.Millisecond)
				close(running.let)
			})

			moved := rawText("moved")
			moved.Started = request.Started
			events := 0
			for _, err := range pool.Stream(ctx, moved) {
				require.NoError(t, err)
				events++
			}
			background.Wait()
			assert.Equal(t, 1, events)
			assert.NotSame(t, first, arrival(t, sessions))
			assert.EqualValues(t, 1, pool.Stats().Retries)
			assert.EqualValues(t, 2, starts.Load())
			comesTrue(t, func() bool { return ends.Load() == 2 })
		})
	}
}

// muteAddress accepts connections and never answers.
func muteAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	return "nnrp://" + listener.Addr().String()
}

var waitsOutAnyHandshake = nnrp.WithLimits(nnrp.Limits{HandshakeTimeout: time.Hour})

func TestPoolFailsWithTheCauseWhenNothingAnswers(t *testing.T) {
	leavesNoGoroutine(t)
	down, mute := unservedAddress(t), muteAddress(t)
	pool := startPool(t, []string{down, mute}, nnrp.PoolLimits{UnreachableTimeout: 50 * time.Millisecond}, waitsOutAnyHandshake)
	ctx := loopbackContext(t)
	require.Error(t, <-poolSubmit(ctx, pool, "starts the dials"))
	comesTrue(t, func() bool { return pool.Stats().Endpoints[0].Err != nil })

	err := arrival(t, poolSubmit(ctx, pool, "anyone?"))
	require.ErrorIs(t, err, nnrp.ErrUnreachable)
	require.ErrorIs(t, err, nnrp.ErrNotSent)
	require.ErrorAs(t, err, new(*net.OpError))
	require.ErrorContains(t, err, "no route to "+down)
	require.ErrorContains(t, err, mute+": no answer yet")
}

func TestPoolUsesTheOneServerThatWorks(t *testing.T) {
	leavesNoGoroutine(t)
	_, _, refusing := startTurnstile(t, nnrp.WithAccept(func(context.Context, *nnrp.ServerSession) error { return errors.New("no") }))
	_, _, good := startTurnstile(t)
	limits := untiring
	limits.MaxSessions = 1
	pool := startPool(t, []string{muteAddress(t), unservedAddress(t), refusing, good}, limits, waitsOutAnyHandshake)
	for range 20 {
		require.NoError(t, arrival(t, poolSubmit(loopbackContext(t), pool, "hello")))
	}
}

func TestPoolReturnsALastingRefusalAtOnce(t *testing.T) {
	leavesNoGoroutine(t)
	var admitted atomic.Bool
	_, _, address := startTurnstile(t, nnrp.WithAccept(func(context.Context, *nnrp.ServerSession) error {
		if admitted.Load() {
			return nil
		}
		return errors.New("unknown client")
	}))
	ctx := loopbackContext(t)
	pools := map[gen.SessionErrorCode]*nnrp.Pool{}
	for code, option := range map[gen.SessionErrorCode]nnrp.SessionOption{
		gen.SessionErrorProfileUnsupported: nnrp.WithProfile(9),
		gen.SessionErrorSchemaUnsupported:  nnrp.WithSchema(7, 7),
		gen.SessionErrorAuthFailed:         nnrp.WithProfile(gen.ProfileToken),
	} {
		pools[code] = startPool(t, []string{address}, untiring, nnrp.WithSessionDefaults(option))
		err := arrival(t, poolSubmit(ctx, pools[code], "hello"))
		var refusal *nnrp.RefusedError
		require.ErrorAs(t, err, &refusal)
		assert.Equal(t, code, refusal.Code)
		require.ErrorIs(t, err, nnrp.ErrNotSent)
	}
	admitted.Store(true)
	comesTrue(t, func() bool { return <-poolSubmit(ctx, pools[gen.SessionErrorAuthFailed], "hello") == nil })

	noCarrier := startPool(t, []string{"ws://127.0.0.1:1/nnrp"}, untiring)
	require.ErrorContains(t, arrival(t, poolSubmit(ctx, noCarrier, "hello")), "see WithProviders")
}

func TestPoolBacksOff(t *testing.T) {
	leavesNoGoroutine(t)
	opens := make(chan time.Time, 1000)
	_, _, address := startTurnstile(t, nnrp.WithAccept(func(context.Context, *nnrp.ServerSession) error {
		opens <- time.Now()
		return &nnrp.RefusedError{Code: gen.SessionErrorLimitReached}
	}))
	pool := startPool(t, []string{address}, nnrp.PoolLimits{UnreachableTimeout: time.Hour})
	poolSubmit(loopbackContext(t), pool, "hello")
	last := arrival(t, opens)
	for least := 10 * time.Millisecond; least <= 80*time.Millisecond; least *= 2 {
		next := arrival(t, opens)
		assert.GreaterOrEqual(t, next.Sub(last), least)
		last = next
	}
}

func TestPoolAddsConnectionsWhenOneIsFull(t *testing.T) {
	leavesNoGoroutine(t)
	gate, _, address := startTurnstile(t, nnrp.WithLimits(nnrp.Limits{MaxSessionsPerConnection: 2}))
	pool := startPool(t, []string{address}, untiring, oneSlotEach)
	for range 9 {
		poolSubmit(loopbackContext(t), pool, "hold")
	}
	comesTrue(t, func() bool { return len(gate) == 9 })
}

func TestPoolLosesNoSlotToCancelsPausesAndLostLinks(t *testing.T) {
	leavesNoGoroutine(t)
	const callers, calls, maxSessions = 24, 150, 3
	var ran sync.Map
	_, address := loopbackServer(t, anyLoopbackPort, nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
		_, twice := ran.LoadOrStore(op.Request().TraceID, true)
		assert.False(t, twice)
		if op.Request().TraceID%20 == 0 {
			_ = op.Session().SendBackpressure(ctx, gen.PressureMetadata{PressureLevel: gen.PressurePaused, RetryAfterMs: 2})
		}
		return script.Handler.ServeNNRP(ctx, op)
	}))
	cutter := new(cuttingCarrier)
	limits := untiring
	limits.MaxSessions = maxSessions
	pool := startPool(t, []string{address, address}, limits, nnrp.WithProviders(nnrp.NewProvider(cutter)))
	var unsent sync.Map
	var running sync.WaitGroup
	for caller := range uint64(callers) {
		running.Go(func() {
			dice := rand.New(rand.NewPCG(caller, 0))
			for call := range uint64(calls) {
				request := rawText("stream 2 1")
				request.TraceID = caller*calls + call
				if dice.IntN(200) == 0 {
					cutter.cut()
				}
				ctx, cancel := context.WithTimeout(t.Context(), []time.Duration{time.Millisecond, loopbackPatience}[dice.IntN(2)])
				for _, err := range pool.Stream(ctx, request) {
					if errors.Is(err, nnrp.ErrNotSent) {
						unsent.Store(request.TraceID, true)
						assert.ErrorIs(t, err, context.DeadlineExceeded, "any other cause is retried")
					}
				}
				cancel()
				assert.LessOrEqual(t, pool.Stats().Sessions, maxSessions)
			}
		})
	}
	running.Wait()
	assert.Zero(t, pool.Stats().InFlight)
	assert.Zero(t, pool.Stats().Waiting)
	for id := range unsent.Range {
		_, seen := ran.Load(id)
		assert.False(t, seen, "request %d was called unsent", id)
	}
}

// cuttingCarrier is TCP whose connections a test can cut.
type cuttingCarrier struct{ conns sync.Map }

func (*cuttingCarrier) Transport() gen.TransportID { return gen.TransportTCP }

func (c *cuttingCarrier) Dial(ctx context.Context, locator *url.URL, _ *tls.Config) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", locator.Host)
	if err == nil {
		c.conns.Store(conn, true)
	}
	return conn, err
}

func (c *cuttingCarrier) cut() {
	for conn := range c.conns.Range {
		conn.(net.Conn).Close()
	}
}

func TestPoolDiscardsASubmitsPartials(t *testing.T) {
	leavesNoGoroutine(t)
	_, address := loopbackServer(t, anyLoopbackPort, script.Handler)
	pool := startPool(t, []string{address}, nnrp.PoolLimits{MaxSessions: 1})
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := heap()
	require.NoError(t, <-poolSubmit(loopbackContext(t), pool, "stream 100 100000"))
	comesTrue(t, func() bool { return heap()-before < 5<<20 })
}
