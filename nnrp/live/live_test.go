package live_test

import (
	"context"
	"encoding/binary"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/live"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
	"github.com/nnrpgo/nnrp-go/nnrp/tensor"
)

// Every test runs in a bubble of package synctest, which fails if a goroutine is left in it.

// collect reads a stream to its end.
func collect(ctx context.Context, stream *live.Stream) (answers []live.Answer, ended error) {
	for answer, err := range stream.Answers(ctx) {
		if err == nil {
			answers = append(answers, answer)
		}
		ended = errors.Join(ended, err)
	}
	return answers, ended
}

// answersTo offers all the requests before the stream runs.
func answersTo(ctx context.Context, caller nnrp.Caller, requests ...nnrp.Request) ([]live.Answer, error) {
	stream := live.New(caller)
	for _, request := range requests {
		if _, err := stream.Offer(request); err != nil {
			return nil, err
		}
	}
	stream.Close()
	return collect(ctx, stream)
}

var echo = nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error { return op.Reply(ctx, op.Request().Body) })

func numberOf(op *nnrp.Operation) uint64 { return binary.BigEndian.Uint64(op.Request().Body) }

func TestTheNewestFrameWins(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		session := nnrptest.NewSession(t, echo)
		answers, err := answersTo(t.Context(), session, nnrp.RawRequest([]byte("a")), nnrp.RawRequest([]byte("b")), nnrp.RawRequest([]byte("c")))
		require.NoError(t, err)
		require.Len(t, answers, 1)
		assert.Equal(t, live.Answer{Frame: 2, Offered: time.Now(), Skipped: 2, Result: answers[0].Result}, answers[0])
		assert.Equal(t, "c", string(answers[0].Result.Body()))

		answers, err = answersTo(t.Context(), session)
		assert.NoError(t, err)
		assert.Empty(t, answers)
	})
}

func TestAFrameIsAsItWasWhenOffered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var got nnrp.Request
		session := nnrptest.NewSession(t, nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
			got = op.Request()
			return op.Reply(ctx, nil)
		}))
		memory, started := []byte("headtailspan"), 0
		request := nnrp.RawRequest(memory[:4])
		request.BodyParts = [][]byte{memory[4:8]}
		request.Trace = &nnrp.TraceContext{Metadata: gen.TraceContextMetadata{TraceID: 1, SpanID: 1}, Attributes: memory[8:]}
		request.Budget = &gen.BudgetMetadata{TokenBudget: 7, Flags: gen.BudgetReplace}
		request.Priority = &gen.SchedulingMetadata{PriorityClass: 1}
		request.Started = func(*nnrp.Session, uint64) { started++ }

		stream := live.New(session)
		_, err := stream.Offer(request)
		require.NoError(t, err)
		clear(memory)
		request.Budget.TokenBudget, request.Priority.PriorityClass = 8, 2
		stream.Close()
		answers, err := collect(t.Context(), stream)
		require.NoError(t, errors.Join(err, answers[0].Err))
		assert.Equal(t, "headtail", string(got.Body))
		assert.Equal(t, "span", string(got.Trace.Attributes))
		assert.EqualValues(t, 7, got.Budget.TokenBudget)
		assert.EqualValues(t, 1, got.Priority.PriorityClass)
		assert.Equal(t, 1, started)
	})
}

func TestAFramesErrorIsItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		engine := engines(1, always(50*ms))
		session := nnrptest.NewSession(t, nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
			if numberOf(op)%10 == 0 {
				return &nnrp.DropError{Reason: gen.DropCapabilityMismatch}
			}
			engine()
			return op.Reply(ctx, op.Request().Body[:8])
		}))
		all := small.record(t, session)
		for _, s := range all {
			_, dropped := errors.AsType[*nnrp.DropError](s.Err)
			assert.Equal(t, s.Frame%10 == 0, dropped, "frame %d", s.Frame)
		}
		b := bench{camera: small, engines: 1}
		b.judge(t, all, path{model: 50 * ms}, 0, small.length(), 0.9)
	})
}

func TestAFrameThatCannotBeSentIsAnsweredWithTheReason(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		session, _ := nnrptest.NewServer(t, echo).Session(nnrp.WithLimits(nnrp.Limits{MaxPacketBytes: 1 << 20}))
		answers, err := answersTo(t.Context(), session, nnrp.RawRequest(make([]byte, 2<<20)))
		require.NoError(t, err)
		assert.ErrorIs(t, answers[0].Err, nnrp.ErrTooLarge)
	})
}

func TestAHandlerThatHangsIsPassedAndThenCancelled(t *testing.T) {
	for name, takes := range map[string]time.Duration{"quick model": 10 * ms, "one frame at a time": 300 * ms} {
		inBubble(t, name, func(t *testing.T) {
			var frames atomic.Int64
			var hung atomic.Int64
			engine := engines(1, always(takes))
			session := nnrptest.NewSession(t, nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
				if frames.Add(1) == 20 {
					start := time.Now()
					<-ctx.Done()
					hung.Store(int64(time.Since(start)))
					return ctx.Err()
				}
				engine()
				return op.Reply(ctx, op.Request().Body[:8])
			}))
			all := small.record(t, session)
			assert.LessOrEqual(t, all.longestFreeze(), 150*ms+3*takes)
			assert.Less(t, time.Duration(hung.Load()), 3*time.Second)
		})
	}
}

func TestAHandlerThatHangsAloneIsPassedToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		session := nnrptest.NewSession(t, nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
			if numberOf(op) == 0 {
				<-ctx.Done()
			}
			return op.Reply(ctx, op.Request().Body[:8])
		}))
		all := camera{frames: 10, fps: 1, size: 8}.record(t, session)
		assert.LessOrEqual(t, all.skipped(), 2)
	})
}

func TestASessionWaitsOutAStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, usual, path{model: 10 * ms}, 1, 64)
		time.AfterFunc(2*time.Second, func() { b.link.ToServer.StallAfter(0) })
		var backlog atomic.Int64
		time.AfterFunc(12*time.Second, func() {
			size, _ := b.link.ToServer.Backlog()
			backlog.Store(int64(size))
			b.link.ToServer.Resume()
		})
		all := usual.record(t, b.session)
		assert.Less(t, int(backlog.Load()), 5*usual.size)
		assert.Equal(t, all, all.results(0, time.Hour))
		assert.Zero(t, all.results(13*time.Second, time.Hour).skipped())
	})
}

func TestNoFrameAgesInAPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		session := nnrptest.NewSession(t, nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
			if numberOf(op) == 30 {
				pause := gen.PressureMetadata{PressureLevel: gen.PressurePaused, RetryAfterMs: 3000}
				assert.NoError(t, op.Session().SendBackpressure(ctx, pause))
			}
			return op.Reply(ctx, op.Request().Body[:8])
		}))
		all := small.record(t, session)
		assert.InDelta(t, 90, all.skipped(), 2)
		assert.LessOrEqual(t, all.age(1), small.frameTime())
	})
}

func TestAnEarlyEndCancelsTheFramesUnderWay(t *testing.T) {
	type running struct {
		session *nnrp.Session
		link    *nnrptest.Link
		cancel  func()
	}
	for name, c := range map[string]struct {
		end  func(running)
		want error
	}{
		"the context ends":   {func(r running) { r.cancel() }, context.Canceled},
		"the session closes": {func(r running) { r.session.Close() }, nnrp.ErrClosed},
		"the link is cut":    {func(r running) { r.link.Cut() }, nnrp.ErrLinkLost},
	} {
		inBubble(t, name, func(t *testing.T) {
			var handlers sync.WaitGroup
			session, link := nnrptest.NewServer(t, nnrp.HandlerFunc(func(ctx context.Context, _ *nnrp.Operation) error {
				handlers.Add(1)
				defer handlers.Done()
				<-ctx.Done()
				return ctx.Err()
			})).Session()
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			time.AfterFunc(1010*ms, func() { c.end(running{session, link, cancel}) })
			stream := live.New(session)
			go small.film(stream)

			answers, err := collect(ctx, stream)
			assert.ErrorIs(t, err, c.want)
			assert.Empty(t, answers)
			assert.Equal(t, live.Stats{Offered: 31, Skipped: 31}, stream.Stats())
			_, err = stream.Offer(nnrp.RawRequest(nil))
			assert.ErrorIs(t, err, c.want)
			assert.ErrorIs(t, err, nnrp.ErrNotSent)
			time.Sleep(time.Second)
			handlers.Wait()
		})
	}
}

func TestASessionsShutdownFinishesTheFramesUnderWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		session := newBench(t, small, path{roundTrip: 100 * ms}, 1, 4).session
		time.AfterFunc(1010*ms, func() { assert.NoError(t, session.Shutdown(t.Context())) })
		stream := live.New(session)
		go small.film(stream)
		answers, err := collect(t.Context(), stream)
		assert.ErrorIs(t, err, nnrp.ErrClosed)
		assert.Len(t, answers, 31)
		time.Sleep(time.Second)
	})
}

func TestLeavingTheLoopEndsTheStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		session := newBench(t, small, path{roundTrip: 100 * ms}, 1, 4).session
		stream := live.New(session)
		go small.film(stream)
		for _, err := range stream.Answers(t.Context()) {
			require.NoError(t, err)
			assert.NotZero(t, session.Stats().InFlight)
			break
		}
		assert.Zero(t, session.Stats().InFlight)
		_, err := stream.Offer(nnrp.RawRequest(nil))
		assert.ErrorIs(t, err, nnrp.ErrClosed)
		_, err = collect(t.Context(), stream)
		assert.ErrorContains(t, err, "only once")
		time.Sleep(time.Second)
	})
}

// counting wraps a caller, as a program's middleware does.
type counting struct {
	nnrp.Caller
	calls atomic.Int64
}

func (c *counting) Submit(ctx context.Context, request nnrp.Request) (nnrp.Result, error) {
	c.calls.Add(1)
	return c.Caller.Submit(ctx, request)
}

func TestAWrappedSessionServesAndEndsAStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := path{model: 50 * ms, roundTrip: 20 * ms}
		b := newBench(t, small, p, 1, 4)
		wrapped := &counting{Caller: b.session}
		all := small.record(t, wrapped)
		b.judge(t, all, p, 0, small.length(), 0.95)
		assert.Len(t, all, int(wrapped.calls.Load()))

		time.AfterFunc(ms, b.link.Cut)
		_, err := answersTo(t.Context(), wrapped, nnrp.RawRequest(make([]byte, 8)))
		assert.ErrorIs(t, err, nnrp.ErrLinkLost)
		time.Sleep(time.Second)
	})
}

func TestNamedTensors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		session := nnrptest.NewSession(t, tensor.HandlerFunc(func(_ context.Context, in tensor.Map) (tensor.Map, error) {
			return tensor.Map{"mask": in["image"]}, nil
		}))
		pixels := []byte{1, 2, 3, 4}
		request, err := tensor.Map{"image": {DType: tensor.U8, Shape: []int{2, 2}, Data: pixels}}.Request()
		require.NoError(t, err)
		stream := live.New(session)
		_, err = stream.Offer(request)
		require.NoError(t, err)
		clear(pixels)
		stream.Close()

		answers, err := collect(t.Context(), stream)
		require.NoError(t, err)
		outputs, err := tensor.Read(answers[0].Result)
		require.NoError(t, err)
		assert.Equal(t, []byte{1, 2, 3, 4}, outputs["mask"].Data)
	})
}
