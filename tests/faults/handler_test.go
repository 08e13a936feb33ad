package faults_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
	"github.com/nnrpgo/nnrp-go/tests/script"
)

const secret = "password of the database"

func TestHoweverAHandlerEndsTheClientGetsOneTerminalAndNoInternalText(t *testing.T) {
	chosen := &nnrp.DropError{Reason: gen.DropBudgetExceeded, Diagnostic: "over budget"}
	for name, c := range map[string]struct {
		handler nnrp.HandlerFunc
		want    gen.MessageType
		body    string
		logged  bool
	}{
		"nothing": {func(context.Context, *nnrp.Operation) error { return nil }, gen.MessageResultPush, "", false},
		"error":   {func(context.Context, *nnrp.Operation) error { return errors.New(secret) }, gen.MessageResultDrop, "", true},
		"panic":   {func(context.Context, *nnrp.Operation) error { panic(secret) }, gen.MessageResultDrop, "", true},
		"Goexit":  {func(context.Context, *nnrp.Operation) error { runtime.Goexit(); return nil }, gen.MessageResultDrop, "", false},
		"chosen drop": {func(context.Context, *nnrp.Operation) error {
			return fmt.Errorf("%s: %w", secret, chosen)
		}, gen.MessageResultDropReason, "over budget", false},
		"error of a link of its own": {func(context.Context, *nnrp.Operation) error {
			return fmt.Errorf("%s: %w", secret, nnrp.ErrLinkLost)
		}, gen.MessageResultDrop, "", true},
		"result too large": {func(ctx context.Context, op *nnrp.Operation) error {
			return errors.Join(errors.New(secret), op.Reply(ctx, filler(1<<20)))
		}, gen.MessageResultDrop, "", true},
		"panic after the result": {func(ctx context.Context, op *nnrp.Operation) error {
			_ = op.Reply(ctx, []byte("first"))
			panic(secret)
		}, gen.MessageResultPush, "first", true},
		"three terminals": {func(ctx context.Context, op *nnrp.Operation) error {
			_ = op.Reply(ctx, []byte("first"))
			assert.ErrorIs(t, op.Reply(ctx, []byte("second")), nnrp.ErrOperationEnded)
			assert.ErrorIs(t, op.SendDrop(ctx), nnrp.ErrOperationEnded)
			return chosen
		}, gen.MessageResultPush, "first", false},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				var log record
				peer := serve(t, c.handler, log.option(), nnrp.WithLimits(nnrp.Limits{MaxInFlight: 1, MaxPacketBytes: 1 << 20})).ScriptClient()
				for id := range uint32(3) {
					peer.Submit(id+1, nil)
					terminal := peer.Expect(c.want)
					assert.Equal(t, id+1, terminal.Header.FrameID)
					assert.Equal(t, c.body, string(terminal.Body))
				}
				_, err := peer.Next()
				assert.ErrorContains(t, err, "no packet came")
				if c.logged {
					assert.Contains(t, log.String(), secret)
				}
			})
		})
	}
}

func TestTheContextEndsWithItsCauseAndADropCanFollow(t *testing.T) {
	control := func(kind gen.MessageType, m gen.Metadata) func(*nnrptest.Server, *nnrptest.Peer) {
		return func(_ *nnrptest.Server, peer *nnrptest.Peer) { peer.Send(gen.Header{Type: kind, FrameID: 1}, m) }
	}
	soon := gen.SchedulingMetadata{
		OperationID: 1, DeadlineUnixMs: uint64(time.Date(2000, 1, 1, 0, 0, 5, 0, time.UTC).UnixMilli()), Flags: gen.SchedulingDiscardStale,
	}
	for name, c := range map[string]struct {
		end   func(*nnrptest.Server, *nnrptest.Peer)
		cause error
		drop  gen.DropReason // none where nobody is left to tell
	}{
		"cancel":       {control(gen.MessageCancel, cancelOf(1)), nnrp.ErrCancelled, gen.DropPeerCancelled},
		"frame cancel": {control(gen.MessageFrameCancel, gen.NoMetadata{}), nnrp.ErrCancelled, gen.DropPeerCancelled},
		"abort":        {control(gen.MessageAbort, cancelOf(1)), nnrp.ErrAborted, gen.DropPeerCancelled},
		"supersede":    {control(gen.MessageSupersede, gen.SupersedeMetadata{OldOperationID: 1, NewOperationID: 2}), nnrp.ErrSuperseded, gen.DropSuperseded},
		"deadline":     {control(gen.MessageDeadline, soon), nnrp.ErrExpired, gen.DropDeadlineExpired},
		"expiry":       {control(gen.MessageExpireAt, soon), nnrp.ErrStale, gen.DropSuperseded},
		"disconnect":   {func(_ *nnrptest.Server, peer *nnrptest.Peer) { peer.Link.Cut() }, nnrp.ErrLinkLost, gen.DropNone},
		"server close": {func(server *nnrptest.Server, _ *nnrptest.Peer) { server.Close() }, nnrp.ErrServerClosed, gen.DropNone},
		"session close": {func(_ *nnrptest.Server, peer *nnrptest.Peer) {
			peer.Send(gen.Header{Type: gen.MessageSessionClose, SessionID: peer.SessionID}, gen.SessionCloseMetadata{})
		}, nnrp.ErrClosed, gen.DropNone},
	} {
		for _, own := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", own drop ", own), func(t *testing.T) {
				bubble(t, func(t *testing.T) {
					causes := make(chan error, 1)
					server := serve(t, func(ctx context.Context, op *nnrp.Operation) error {
						derived, stop := context.WithTimeout(ctx, time.Hour)
						defer stop()
						<-derived.Done()
						assert.Equal(t, errors.Is(c.cause, nnrp.ErrExpired), errors.Is(derived.Err(), context.DeadlineExceeded))
						assert.ErrorIs(t, op.Partial(context.Background(), []byte("late")), c.cause)
						assert.ErrorIs(t, op.Reply(context.Background(), nil), c.cause)
						if own {
							err := op.SendDropReason(ctx, gen.ResultDropReasonMetadata{DropReasonCode: gen.DropBudgetExceeded}, nil)
							assert.Equal(t, c.drop == gen.DropNone, err != nil)
						}
						causes <- context.Cause(derived)
						return nil
					})
					peer := server.ScriptClient()
					peer.Submit(1, nil)
					synctest.Wait()
					c.end(server, peer)
					require.ErrorIs(t, <-causes, c.cause)
					if want := c.drop; want != gen.DropNone {
						if own {
							want = gen.DropBudgetExceeded
						}
						assert.Equal(t, want, metadata[gen.ResultDropReasonMetadata](t, peer.Expect(gen.MessageResultDropReason)).DropReasonCode)
					}
				})
			})
		}
	}
}

func TestAHandlerThatPollsItsContextLearnsTheCause(t *testing.T) {
	causes := make(chan error)
	session := nnrptest.NewSession(t, nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
		_ = ctx.Done()
		_ = op.Partial(ctx, []byte("polling"))
		for spins := 0; ctx.Err() == nil; spins++ {
			if spins%1000 == 0 {
				runtime.Gosched()
			}
		}
		causes <- context.Cause(ctx)
		return nil
	}))
	for range 200 {
		leaveStream(t, session, "")
		require.ErrorIs(t, <-causes, nnrp.ErrCancelled)
	}
}

// On a real socket, a streak of quick handlers moves them onto the connection's reader.
func TestABlockedHandlerDelaysNothingEvenAfterAStreakOfQuickOnes(t *testing.T) {
	var gate sync.RWMutex
	entered, cancelled := make(chan struct{}), make(chan struct{})
	handler := nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
		switch string(op.Body()) {
		case "block":
			entered <- struct{}{}
			gate.RLock()
			defer gate.RUnlock()
		case "spin":
			entered <- struct{}{}
			for ctx.Err() == nil {
				runtime.Gosched()
			}
			cancelled <- struct{}{}
		case "exit":
			runtime.Goexit()
		}
		return script.Handler.ServeNNRP(ctx, op)
	})
	address := listen(t, handler, anyPort)
	for _, command := range []string{"block", "spin", "exit"} {
		session := open(t, dial(t, address))
		for range 3 {
			for range 100 {
				requireEcho(t, session, 1)
			}
			gate.Lock()
			id := start(t, session, say(command))
			if command != "exit" {
				<-entered
			}
			requireEcho(t, session, 1)
			if command == "spin" {
				require.NoError(t, session.Cancel(t.Context(), cancelOf(id), nil))
				<-cancelled
			}
			gate.Unlock()
			result, err := session.NextResult(t.Context())
			require.NoError(t, err)
			assert.Equal(t, command == "block", result.Err() == nil)
		}
	}
}

func TestEventsComeInOrderAndBeforeTheSubmitBehindThem(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var seen []uint32
		session, _ := serve(t, func(ctx context.Context, op *nnrp.Operation) error {
			return op.Reply(ctx, fmt.Append(nil, seen))
		}, nnrp.WithEventHandler(func(_ context.Context, _ *nnrp.ServerSession, event nnrp.RuntimeEvent) {
			m := event.Metadata().(gen.BudgetMetadata)
			time.Sleep(time.Duration(10-m.TokenBudget) * time.Millisecond)
			seen = append(seen, m.TokenBudget)
		})).Session()
		for i := range uint32(5) {
			require.NoError(t, session.UpdateBudget(t.Context(), gen.BudgetMetadata{TokenBudget: i}))
		}
		assert.Equal(t, "[0 1 2 3 4]", string(submit(t, session, say("")).Body()))
	})
}

func TestABlockedEventHandlerDelaysNoCancelAndFailsOnlyItsSession(t *testing.T) {
	bubble(t, func(t *testing.T) {
		client, _ := scripted(t, nnrp.WithLimits(nnrp.Limits{QueueBytes: 4 << 10}),
			nnrp.WithEventHandler(func(ctx context.Context, _ *nnrp.ServerSession, _ nnrp.RuntimeEvent) { <-ctx.Done() })).Connect()
		session, sibling := open(t, client), open(t, client)
		id := start(t, session, say("hold"))
		synctest.Wait()
		require.NoError(t, session.UpdateBudget(t.Context(), gen.BudgetMetadata{}))
		require.NoError(t, session.Cancel(t.Context(), cancelOf(id), nil))
		var last nnrp.Event
		assert.Zero(t, timed(func() {
			for range 3 {
				last, _ = session.NextEvent(t.Context())
			}
		}))
		assert.Contains(t, last.String(), gen.MessageResultDropReason.String())

		for range 20 {
			_ = session.UpdateBudget(t.Context(), gen.BudgetMetadata{})
		}
		<-session.Done()
		assert.ErrorContains(t, session.Err(), nnrp.ErrSlowConsumer.Error())
		requireEcho(t, sibling, 1)
	})
}
