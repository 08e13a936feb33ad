package behaviour_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

func TestASlotFreesWhenItsOperationEndsReadOrNot(t *testing.T) {
	everywhere(t, func(r *rig) {
		session := r.open(nnrp.WithMaxInFlight(1))
		id := r.hold(session, "hold")
		ctx, cancel := context.WithTimeout(r.ctx, 10*time.Millisecond)
		defer cancel()
		_, err := session.Submit(ctx, text("waits"))
		require.ErrorIs(r, err, context.DeadlineExceeded)
		require.ErrorIs(r, err, nnrp.ErrNotSent)
		require.Equal(r, nnrp.SessionStats{Limit: 1, InFlight: 1}, session.Stats())

		require.NoError(r, session.Cancel(r.ctx, gen.ControlRequestMetadata{OperationID: id}, nil))
		for range 10 { // more than the Rust server's credit of 2, which it never renews
			_, err := session.SubmitNoWait(r.ctx, text("unread"))
			require.NoError(r, err)
		}
	})
}

func TestAPauseHoldsSubmitsUntilItIsLifted(t *testing.T) {
	type lift func(context.Context, *nnrp.ServerSession) error
	for name, c := range map[string]struct {
		retryAfterMs uint32
		lift         lift
	}{
		"lower level": {lift: func(ctx context.Context, s *nnrp.ServerSession) error {
			return s.SendBackpressure(ctx, gen.PressureMetadata{PressureLevel: gen.PressureSoft})
		}},
		"credit": {lift: func(ctx context.Context, s *nnrp.ServerSession) error {
			return s.SendCreditUpdate(ctx, gen.PressureMetadata{CreditWindow: 1})
		}},
		"flow update": {lift: func(ctx context.Context, s *nnrp.ServerSession) error {
			return s.SendFlowUpdate(ctx, gen.FlowUpdateMetadata{ScopeKind: gen.FlowScopeSession, UpdateReason: gen.FlowReasonResume})
		}},
		"retry time": {retryAfterMs: 150},
	} {
		t.Run(name, func(t *testing.T) {
			onRuntimes(t, func(r *rig) {
				sessions := make(chan *nnrp.ServerSession, 1)
				r.serveGo(nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
					if string(op.Body()) == "pause" {
						sessions <- op.Session()
						return op.Session().SendBackpressure(ctx, gen.PressureMetadata{PressureLevel: gen.PressurePaused, RetryAfterMs: c.retryAfterMs})
					}
					return op.Reply(ctx, op.Body())
				}))
				session := r.open()
				start := time.Now()
				_, err := session.Submit(r.ctx, text("pause"))
				require.NoError(r, err)
				answered := make(chan error, 1)
				go func() {
					_, err := session.Submit(r.ctx, text("after"))
					answered <- err
				}()
				if c.lift != nil {
					r.eventually(func() bool { return session.Stats() == nnrp.SessionStats{Limit: 4, Waiting: 1, Paused: true} })
					require.NoError(r, c.lift(r.ctx, <-sessions))
				}
				require.NoError(r, <-answered)
				require.GreaterOrEqual(r, time.Since(start).Milliseconds(), int64(c.retryAfterMs))
			})
		})
	}
}

func TestUnaskedEventsAreShedButTerminalsNever(t *testing.T) {
	everywhere(t, func(r *rig) {
		session := r.openOn(r.dial(nnrp.WithLimits(nnrp.Limits{QueueBytes: 8 << 10})))
		id, err := session.SubmitNoWait(r.ctx, text("first"))
		require.NoError(r, err)
		r.eventually(func() bool { return session.Stats().InFlight == 0 })
		_, err = session.Submit(r.ctx, text("stream 250 100"))
		require.NoError(r, err)

		result, _ := r.next(session).Result()
		require.Equal(r, id, result.OperationID, "it came before the gap")
		_, err = session.NextEvent(r.ctx)
		require.ErrorIs(r, err, nnrp.ErrEventsShed)
		partial, _ := r.next(session).Partial()
		require.ErrorContains(r, err, fmt.Sprintf(": %d of them", partial[0]-1))
		require.Greater(r, partial[0], byte(200), "the newest are the ones kept")
		for want := partial[0] + 1; want <= 250; want++ {
			partial, _ = r.next(session).Partial()
			require.Equal(r, want, partial[0])
		}
		r.drained(session)
	})
}

func TestAStuckStreamIsPausedOrElseFailsAloneAndKeepsWhatItHad(t *testing.T) {
	everywhere(t, func(r *rig) {
		session := r.openOn(r.dial(nnrp.WithLimits(nnrp.Limits{QueueBytes: 8 << 10, SlowConsumerTimeout: 50 * time.Millisecond})))
		count := 0
		var last error
		for event, err := range session.Stream(r.ctx, text("stream 2000 100")) {
			if partial, ok := event.Partial(); ok {
				count++
				require.Equal(r, byte(count), partial[0])
			}
			if count == 1 && r.betweenGoPeers() {
				time.Sleep(200 * time.Millisecond)
				r.works(session)
			}
			for count == 1 && !r.betweenGoPeers() && session.Stats().InFlight > 0 {
				r.works(session)
			}
			last = err
		}
		if r.betweenGoPeers() {
			require.NoError(r, last)
			require.Equal(r, 2000, count)
		} else {
			require.ErrorIs(r, last, nnrp.ErrSlowConsumer)
		}
		require.Greater(r, count, 30)
		r.works(session)
	})
}
