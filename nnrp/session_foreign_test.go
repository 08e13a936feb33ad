package nnrp_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
)

func TestHowAnotherSDKLearnsOfADeadline(t *testing.T) {
	for name, c := range map[string]struct {
		left          time.Duration
		bodyBytes     int
		givenBudget   uint16
		backlog       bool
		expected      []gen.MessageType
		wantsDeadline bool
		wantsBudget   uint16
	}{
		"near":                {left: time.Second, wantsBudget: 1000},
		"far":                 {left: time.Minute, wantsDeadline: true, wantsBudget: 60_000},
		"beyond any budget":   {left: time.Hour, wantsDeadline: true},
		"behind a large body": {left: time.Minute, bodyBytes: 20_000, wantsBudget: 60_000},
		"behind other work":   {left: time.Minute, backlog: true, wantsBudget: 60_000},
		"with a budget given": {left: time.Second, givenBudget: 7, wantsBudget: 7},
		"said to be expected": {left: time.Second, backlog: true, expected: []gen.MessageType{gen.MessageDeadline}, wantsDeadline: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				session, server := nnrptest.ScriptServer(t, nnrp.WithServerExpects(c.expected...))
				_, err := session.SubmitNoWait(t.Context(), rawText("earlier"))
				require.NoError(t, err)
				earlier := server.Expect(gen.MessageFrameSubmit)
				if !c.backlog {
					server.Result(earlier, nil)
				}
				synctest.Wait()

				request := nnrp.RawRequest(make([]byte, c.bodyBytes))
				request.Deadline, request.Metadata.LatencyBudgetMs = time.Now().Add(c.left), c.givenBudget
				_, err = session.SubmitNoWait(t.Context(), request)
				require.NoError(t, err)
				if c.wantsDeadline {
					assert.EqualValues(t, request.Deadline.UnixMilli(), gen.MsgDeadline.Read(server.Expect(gen.MessageDeadline).Meta).DeadlineUnixMs)
				}
				assert.Equal(t, c.wantsBudget, gen.MsgFrameSubmit.Read(server.Expect(gen.MessageFrameSubmit).Meta).LatencyBudgetMs)
				time.Sleep(c.left)
				server.Expect(gen.MessageFrameCancel)
			})
		})
	}
}

func TestAStaleOperationEndsThoughAnotherSDKSaysNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		session, _ := nnrptest.ScriptServer(t)
		id, err := session.SubmitNoWait(t.Context(), rawText("work"))
		require.NoError(t, err)
		stale := time.Now().Add(time.Second)
		at := func(t time.Time) gen.SchedulingMetadata {
			return gen.SchedulingMetadata{OperationID: id, DeadlineUnixMs: uint64(t.UnixMilli()), Flags: gen.SchedulingDiscardStale}
		}
		require.NoError(t, session.ExpireAt(t.Context(), at(stale)))
		require.NoError(t, session.UpdateDeadline(t.Context(), at(stale.Add(time.Hour))))
		result, err := session.NextResult(t.Context())
		require.NoError(t, err)
		assert.ErrorIs(t, result.Err(), nnrp.ErrExpired)
		assert.Equal(t, stale, time.Now())
	})
}

func TestAServerThatIsSaidToExpectAMessageGetsThatOneAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		session, server := nnrptest.ScriptServer(t, nnrp.WithServerExpects(gen.MessageSessionPatch))
		_, err := session.PutCache(t.Context(), gen.CachePutMetadata{ObjectKind: gen.CacheCameraBlock}, []byte("x"))
		assert.ErrorIs(t, err, errors.ErrUnsupported)
		assert.ErrorContains(t, err, "WithServerExpects")

		var patchErr error
		go func() { _, _, patchErr = session.Patch(t.Context(), gen.SessionPatchMetadata{}, nil) }()
		patch := server.Expect(gen.MessageSessionPatch)
		server.Send(gen.Header{Type: gen.MessageSessionPatchAck, SessionID: patch.Header.SessionID}, gen.SessionPatchAckMetadata{})
		synctest.Wait()
		assert.NoError(t, patchErr)
		assert.NoError(t, session.Err())
	})
}

func TestOnlyAClientsMessageCanBeExpected(t *testing.T) {
	client, _ := nnrptest.NewServer(t, worksFor(0)).Connect()
	_, err := client.OpenSession(t.Context(), nnrp.WithServerExpects(gen.MessageResultPush))
	assert.ErrorContains(t, err, "WithServerExpects(RESULT_PUSH)")
}

func TestPingTakesARoundTripAndEndsWithItsContextOrSession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, link := nnrptest.NewServer(t, worksFor(0)).Connect()
		session, err := client.OpenSession(t.Context())
		require.NoError(t, err)
		link.ToClient.Delay(time.Second)
		start := time.Now()
		require.NoError(t, session.Ping(t.Context()))
		assert.Equal(t, time.Second, time.Since(start))

		ctx, cancel := context.WithTimeout(t.Context(), time.Second/2)
		defer cancel()
		assert.ErrorIs(t, session.Ping(ctx), context.DeadlineExceeded)
		start = time.Now()
		require.NoError(t, session.Ping(t.Context()))
		assert.Equal(t, time.Second, time.Since(start), "the ack of the one before is not its own")

		time.AfterFunc(time.Second/2, link.Cut)
		assert.ErrorIs(t, session.Ping(t.Context()), nnrp.ErrLinkLost)
		assert.ErrorIs(t, session.Ping(t.Context()), nnrp.ErrNotSent)
	})
}

func TestAfterAControlThatMayHaveComeLateAWaitingSessionMakesItselfHeard(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		session, server := nnrptest.ScriptServer(t)
		first := rawText("first")
		first.Priority = &gen.SchedulingMetadata{}
		var submits []nnrp.Packet
		for i, request := range []nnrp.Request{first, rawText("second"), rawText("third")} {
			_, err := session.SubmitNoWait(t.Context(), request)
			require.NoError(t, err)
			submits = append(submits, server.Expect(gen.MessageFrameSubmit))
			if i == 0 {
				server.Expect(gen.MessagePriorityUpdate)
			}
		}
		server.Result(submits[0], nil)
		time.Sleep(10 * time.Second)
		assert.Equal(t, submits[0].Header.FrameID, server.Expect(gen.MessageFrameCancel).Header.FrameID)

		server.Result(submits[1], nil) // so it has polled past the control
		time.Sleep(time.Minute)
		_, err := session.SubmitNoWait(t.Context(), rawText("nothing came between"))
		require.NoError(t, err)
		server.Expect(gen.MessageFrameSubmit)
	})
}
