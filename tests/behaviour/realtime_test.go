package behaviour_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
	"github.com/nnrpgo/nnrp-go/nnrp/tensor"
)

// worker takes a minute for each request, unless its context ends first.
type worker struct {
	started atomic.Int32
	cause   atomic.Pointer[error]
}

func (w *worker) ServeNNRP(ctx context.Context, _ *nnrp.Operation) error {
	w.started.Add(1)
	select {
	case <-time.After(time.Minute):
	case <-ctx.Done():
		w.cause.Store(new(context.Cause(ctx)))
	}
	return nil
}

func submitNoWait(t *testing.T, session *nnrp.Session, request nnrp.Request) uint64 {
	t.Helper()
	id, err := session.SubmitNoWait(t.Context(), request)
	require.NoError(t, err)
	return id
}

// calls are the two ways to send a request and wait for its end.
var calls = map[string]func(context.Context, *nnrp.Session, nnrp.Request) (nnrp.Result, error){
	"Submit": func(ctx context.Context, s *nnrp.Session, r nnrp.Request) (nnrp.Result, error) {
		return s.Submit(ctx, r)
	},
	"Stream": func(ctx context.Context, s *nnrp.Session, r nnrp.Request) (result nnrp.Result, err error) {
		for event, failure := range s.Stream(ctx, r) {
			result, _ = event.Result()
			err = failure
		}
		return result, err
	},
}

func TestAControlEndsARequestWhereverItWaits(t *testing.T) {
	const size = 700 << 10
	for place, c := range map[string]struct {
		limits   nnrp.Limits
		inFlight int
		slowLink bool
		ahead    int // requests before it
	}{
		"a slot":          {inFlight: 1, ahead: 1},
		"credit":          {limits: nnrp.Limits{BodyBudget: 1 << 20}, inFlight: 4, ahead: 1},
		"the write queue": {inFlight: 4, slowLink: true, ahead: 1},
		"its own upload":  {inFlight: 4, slowLink: true},
	} {
		for control, ending := range endings {
			for name, call := range calls {
				onFakeClock(t, fmt.Sprint(control, " of a ", name, " that waits for ", place), func(t *testing.T) {
					w := new(worker)
					session, link := nnrptest.NewServer(t, w, nnrp.WithLimits(c.limits)).Session(nnrp.WithSessionDefaults(nnrp.WithMaxInFlight(c.inFlight)))
					if c.slowLink {
						link.ToServer.Rate(50_000)
					}
					request := nnrp.RawRequest(make([]byte, size))
					for range c.ahead {
						go session.Submit(t.Context(), request) //nolint:errcheck // it is only in the way
					}
					time.Sleep(time.Second)
					named := request
					named.OperationID = session.NewOperationID()
					r := &rig{T: t, ctx: t.Context()}
					time.AfterFunc(time.Second, func() { assert.NoError(t, ending.send(r, session, named.OperationID)) })

					start := time.Now()
					result, err := call(t.Context(), session, named)
					require.NoError(t, err)
					assert.Equal(t, time.Second, time.Since(start))
					requireLifecycle(t, result.Event, named.OperationID, ending.state, ending.terminal, ending.cause)
					assert.Equal(t, c.ahead > 0, errors.Is(result.Err(), nnrp.ErrNotSent))
					assert.ErrorIs(t, ending.send(r, session, named.OperationID), nnrp.ErrOperationEnded)

					time.Sleep(time.Hour)
					if c.ahead > 0 {
						assert.EqualValues(t, c.ahead, w.started.Load())
					}
					assert.Equal(t, nnrp.SessionStats{Limit: c.inFlight}, session.Stats())
					answer(t, session, request)
				})
			}
		}
	}
}

func TestAWaitingSubmitNoWaitIsEndedOnlyByAValidControl(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		session := nnrptest.NewSession(t, new(worker), nnrp.WithMaxInFlight(1))
		submitNoWait(t, session, text("running"))
		request := text("waiting")
		request.Metadata.OperationID = 70
		time.AfterFunc(time.Second, func() {
			assert.Error(t, session.Cancel(t.Context(), gen.ControlRequestMetadata{OperationID: 70, DiagnosticBytes: 5}, nil))
			assert.NoError(t, session.Supersede(t.Context(), gen.SupersedeMetadata{OldOperationID: 70, NewOperationID: 71}, nil))
		})
		id, err := session.SubmitNoWait(t.Context(), request)
		assert.Zero(t, id, "no terminal will come")
		assert.ErrorIs(t, err, nnrp.ErrSuperseded)
		assert.ErrorIs(t, err, nnrp.ErrNotSent)
		assert.Greater(t, session.NewOperationID(), uint64(71))
	})
}

func TestAnUpdatedDeadlineHoldsWhileItsRequestWaits(t *testing.T) {
	for name, c := range map[string]struct{ before, during, want time.Duration }{
		"given before":      {before: 3 * time.Second, want: 3 * time.Second},
		"given in the wait": {during: 3 * time.Second, want: 4 * time.Second},
		"postponed":         {before: 2 * time.Second, during: 5 * time.Second, want: 6 * time.Second},
		"past the wait":     {before: 90 * time.Second, want: 90 * time.Second},
	} {
		onFakeClock(t, name, func(t *testing.T) {
			session := nnrptest.NewSession(t, new(worker), nnrp.WithMaxInFlight(1))
			submitNoWait(t, session, text("running"))
			start, request := time.Now(), text("waiting")
			request.OperationID = session.NewOperationID()
			update := func(left time.Duration) {
				if left != 0 {
					assert.NoError(t, session.UpdateDeadline(t.Context(), timeIn(request.OperationID, left, 0)))
				}
			}
			update(c.before)
			time.AfterFunc(time.Second, func() { update(c.during) })
			_, err := nnrp.Call(t.Context(), session, request)
			assert.ErrorIs(t, err, nnrp.ErrExpired)
			assert.Equal(t, c.want, time.Since(start))
			assert.Equal(t, c.want < time.Minute, errors.Is(err, nnrp.ErrNotSent))
		})
	}
}

func TestNoHandlerStartsForARequestThatEndedInTheServersQueue(t *testing.T) {
	for name, end := range map[string]func(*rig, *nnrp.Session, uint64) error{
		"cancel": endings["cancel"].send, "supersede": endings["supersede"].send,
		"deadline": func(r *rig, s *nnrp.Session, id uint64) error {
			return s.UpdateDeadline(r.ctx, timeIn(id, time.Second, 0))
		},
		"close": func(_ *rig, s *nnrp.Session, _ uint64) error { return s.Close() },
	} {
		onFakeClock(t, name, func(t *testing.T) {
			w := new(worker)
			slowEvents := nnrp.WithEventHandler(func(context.Context, *nnrp.ServerSession, nnrp.RuntimeEvent) { time.Sleep(time.Minute) })
			session, _ := nnrptest.NewServer(t, w, slowEvents).Session()
			require.NoError(t, session.UpdateBudget(t.Context(), gen.BudgetMetadata{TokenBudget: 1}))
			id := submitNoWait(t, session, text("behind that"))
			synctest.Wait()
			require.NoError(t, end(&rig{T: t, ctx: t.Context()}, session, id))
			time.Sleep(time.Hour)
			assert.Zero(t, w.started.Load())
		})
	}
}

func TestNoHandlerStartsForARequestThatArrivesExpired(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := new(worker)
		peer := nnrptest.NewServer(t, w).ScriptClient()
		peer.Send(gen.Header{Type: gen.MessageDeadline, FrameID: 1}, timeIn(1, time.Second, 0))
		time.Sleep(time.Second)
		peer.Submit(1, nil)
		drop := gen.MsgResultDropReason.Read(peer.Expect(gen.MessageResultDropReason).Meta)
		assert.Equal(t, gen.DropDeadlineExpired, drop.DropReasonCode)
		assert.Zero(t, w.started.Load())
	})
}

func TestADropMatchesTheErrorThatItsReasonNamesAndNoOther(t *testing.T) {
	named := map[gen.DropReason]error{
		gen.DropDeadlineExpired: nnrp.ErrExpired, gen.DropSuperseded: nnrp.ErrSuperseded, gen.DropPeerCancelled: nnrp.ErrCancelled,
	}
	session := nnrptest.NewSession(t, nnrp.HandlerFunc(func(_ context.Context, op *nnrp.Operation) error {
		return &nnrp.DropError{Reason: gen.DropReason(op.Body()[0])}
	}))
	for reason := range gen.DropConformanceInjection + 1 {
		_, err := nnrp.Call(t.Context(), session, nnrp.RawRequest([]byte{byte(reason)}))
		require.Error(t, err)
		for of, target := range named {
			assert.Equal(t, of == reason, errors.Is(err, target), "%v and %v", reason, target)
		}
	}
}

func timeIn(id uint64, d time.Duration, flags gen.SchedulingFlags) gen.SchedulingMetadata {
	return gen.SchedulingMetadata{OperationID: id, DeadlineUnixMs: uint64(time.Now().Add(d).UnixMilli()), Flags: flags}
}

func TestExpireAtTakesEffectWithDiscardStale(t *testing.T) {
	const discard = gen.SchedulingDiscardStale
	for name, c := range map[string]struct {
		flags []gen.SchedulingFlags
		delay time.Duration
		stale bool
	}{
		"with it":              {[]gen.SchedulingFlags{discard}, 0, true},
		"with it, and far off": {[]gen.SchedulingFlags{discard}, 300 * time.Millisecond, true},
		"without it":           {[]gen.SchedulingFlags{0}, 0, false},
		"taken back":           {[]gen.SchedulingFlags{discard, gen.SchedulingEmitDropReason}, 0, false},
	} {
		onFakeClock(t, name, func(t *testing.T) {
			w := new(worker)
			session, link := nnrptest.NewServer(t, w).Session()
			link.ToServer.Delay(c.delay)
			start, id := time.Now(), submitNoWait(t, session, text("work"))
			for _, flags := range c.flags {
				require.NoError(t, session.ExpireAt(t.Context(), timeIn(id, time.Second, flags)))
			}
			result, err := session.NextResult(t.Context())
			require.NoError(t, err)
			if !c.stale {
				assert.NoError(t, result.Err())
				return
			}
			assert.Equal(t, time.Second, time.Since(start))
			assert.Equal(t, gen.TerminalDropped, result.State)
			assert.ErrorIs(t, result.Err(), nnrp.ErrStale)
			assert.ErrorIs(t, result.Err(), nnrp.ErrExpired)
			assert.ErrorAs(t, result.Err(), new(*nnrp.DropError))
			time.Sleep(time.Second)
			assert.ErrorIs(t, *w.cause.Load(), nnrp.ErrStale)
		})
	}
}

func TestEachGapInAHandlersControlsIsReportedAtItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const rounds, each = 3, 1000
		session, _ := nnrptest.NewServer(t, nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
			gaps := 0
			for next := 0; next < rounds*each; {
				time.Sleep(10 * time.Millisecond)
				control, err := op.NextControl(ctx)
				if errors.Is(err, nnrp.ErrEventsShed) {
					var shed int
					_, err = fmt.Sscanf(err.Error(), "unread events were shed: %d of them", &shed)
					next, gaps = next+shed, gaps+1
				} else if assert.EqualValues(t, next, control.Metadata().(gen.SchedulingMetadata).PriorityDelta) {
					next++
				}
				if err != nil || t.Failed() {
					return err
				}
			}
			return op.Reply(ctx, fmt.Append(nil, gaps))
		}), nnrp.WithLimits(nnrp.Limits{QueueBytes: 64 << 10})).Session()
		id := submitNoWait(t, session, text("work"))
		for i := range rounds * each {
			require.NoError(t, session.UpdatePriority(t.Context(), gen.SchedulingMetadata{OperationID: id, PriorityDelta: int16(i)}))
			if i%each == each-1 {
				time.Sleep(1003 * time.Millisecond) // the handler makes some room, and never during a burst
			}
		}
		result, err := session.NextResult(t.Context())
		require.NoError(t, err)
		assert.Equal(t, fmt.Sprint(rounds), string(result.Body()))
	})
}

func TestACallerLearnsThatAResultIsStaleOrDegraded(t *testing.T) {
	inputs := tensor.Map{"x": tensor.New([]float32{1}, 1)}
	for name, c := range map[string]struct {
		quality nnrp.Quality
		class   gen.ResultClass
	}{
		"fresh":    {nnrp.Quality{}, gen.ResultClassComplete},
		"stale":    {nnrp.Quality{ReusedFrameID: 700}, gen.ResultClassStaleReuse},
		"degraded": {nnrp.Quality{Degraded: true}, gen.ResultClassDegraded},
		"both":     {nnrp.Quality{ReusedFrameID: 700, Degraded: true}, gen.ResultClassDegraded},
	} {
		onFakeClock(t, name, func(t *testing.T) {
			var first atomic.Uint32
			session := nnrptest.NewSession(t, tensor.HandlerFunc(func(ctx context.Context, inputs tensor.Map) (tensor.Map, error) {
				op := tensor.OperationOf(ctx)
				first.CompareAndSwap(0, op.FrameID())
				op.SetQuality(nnrp.Quality{ReusedFrameID: 1, Degraded: true})
				op.SetQuality(c.quality)
				return inputs, nil
			}))
			request, err := inputs.Request()
			require.NoError(t, err)
			request.FrameID = 700
			result, err := nnrp.Call(t.Context(), session, request)
			require.NoError(t, err)
			assert.EqualValues(t, 700, first.Load())
			assert.Equal(t, c.class, result.Metadata().ResultClass)

			quality := nnrp.Quality{ReusedFrameID: 9}
			outputs, err := tensor.Call(t.Context(), tensor.WithQuality(session, &quality), inputs, nil)
			require.NoError(t, err)
			assert.Equal(t, inputs, outputs)
			assert.Equal(t, c.quality, quality)

			quality = nnrp.Quality{ReusedFrameID: 9}
			request.FrameID = 0
			for _, err := range tensor.WithQuality(session, &quality).Stream(t.Context(), request) {
				require.NoError(t, err)
			}
			assert.Equal(t, c.quality, quality)
		})
	}
	assert.Nil(t, tensor.OperationOf(t.Context()))
}
