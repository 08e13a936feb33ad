package faults_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/internal/budget"
	"github.com/nnrpgo/nnrp-go/internal/credit"
	"github.com/nnrpgo/nnrp-go/internal/inspect"
	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
)

// spendOperationBudget holds operations, until not even the smallest message has any left.
func spendOperationBudget(t *testing.T, session *nnrp.Session) {
	const budgetAndFloor, handler = smallBudget + 13*16<<10, 16 << 10
	for range budgetAndFloor/handler - 2 {
		start(t, session, nnrp.RawRequest(nil))
	}
	start(t, session, nnrp.RawRequest(filler(handler)))
	synctest.Wait()
}

func TestRunningOutCostsWhatAskedAndNeverTheSession(t *testing.T) {
	bubble(t, func(t *testing.T) {
		server := serve(t, waitForEnd, unlogged, nnrp.WithLimits(nnrp.Limits{OperationBudget: smallBudget}),
			nnrp.WithEventHandler(func(context.Context, *nnrp.ServerSession, nnrp.RuntimeEvent) {}))
		session, _ := server.Session(unlimited)
		spendOperationBudget(t, session)
		running := session.Stats().InFlight

		request := say("urgent")
		request.Priority = &gen.SchedulingMetadata{PriorityClass: 1}
		assert.True(t, requireDrop(t, submit(t, session, request), gen.DropBackpressure).Retryable)

		_, err := session.PutCache(t.Context(), gen.CachePutMetadata{ObjectKind: gen.CacheCameraBlock}, filler(10))
		assert.ErrorIs(t, err, nnrp.ErrCacheRejected)

		require.NoError(t, session.UpdateBudget(t.Context(), gen.BudgetMetadata{}))
		event, err := session.NextEvent(t.Context())
		require.NoError(t, err)
		told, _ := event.Runtime()
		assert.Equal(t, gen.ErrorLimitExceeded, told.Metadata().(gen.RecoverableErrorMetadata).ErrorCode)

		require.NoError(t, session.Err())
		assert.Equal(t, running, session.Stats().InFlight)
	})
}

func TestARequestWhoseControlWasGivenUpDoesNotRunWithoutIt(t *testing.T) {
	bubble(t, func(t *testing.T) {
		const size = 8 << 20
		server := scripted(t, unlogged, nnrp.WithLimits(nnrp.Limits{BodyBudget: size}))
		peer := server.ScriptClient()
		traceAhead(peer, size)
		session, _ := server.Session()
		requireEcho(t, session, size/4)
		peer.Submit(9, nil)
		assert.Contains(t, string(peer.Expect(gen.MessageResultDropReason).Body), "no memory for the controls")
		requirePeerEcho(t, peer, 10)
	})
}

func TestAPeerThatSitsOnCreditLosesIt(t *testing.T) {
	bubble(t, func(t *testing.T) {
		const size = 8 << 20
		server := scripted(t, nnrp.WithLimits(nnrp.Limits{BodyBudget: size}))
		peer := server.ScriptClient()
		inject(t, peer, encoded(t, openAsGoClient(t),
			packet(t, gen.Header{Type: gen.MessageBudgetUpdate}, credit.Counts{Until: size}.In(gen.BudgetMetadata{}))))
		synctest.Wait()
		require.ErrorContains(t, inspect.AtRest(server.Server), "body budget")

		session, _ := server.Session()
		waited := timed(func() { requireEcho(t, session, size) })
		assert.InDelta(t, budget.Patience, waited, float64(time.Second))
	})
}

func openAsGoClient(t *testing.T) nnrp.Packet {
	open := openPacket(t, 0)
	m := metadata[gen.SessionOpenMetadata](t, open)
	m.ClientSessionTag = message.ClientTag(time.Hour)
	return packet(t, open.Header, m)
}

func TestIdleSessionsYieldToANewcomer(t *testing.T) {
	for name, limits := range map[string]nnrp.Limits{"connections": {MaxConnections: 3}, "sessions": {MaxSessions: 3}} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				server := scripted(t, unlogged, nnrp.WithLimits(limits))
				newcomer := func() error {
					client, err := nnrp.Connect(t.Context(), nnrptest.Endpoint, nnrp.WithProviders(nnrptest.Provider(server.Accept)))
					if err != nil {
						return err
					}
					t.Cleanup(func() { _ = client.Detach() })
					_, err = client.OpenSession(t.Context())
					return err
				}
				working, _ := server.Session()
				start(t, working, say("hold"))
				recent, _ := server.Session()
				idle, _ := server.Session()
				require.ErrorContains(t, newcomer(), "the server has 3")

				time.Sleep(nnrp.DefaultLimits().StallTimeout)
				requireEcho(t, recent, 1)
				require.NoError(t, newcomer())
				synctest.Wait()
				assert.ErrorContains(t, idle.Err(), "for another client")
				assert.NoError(t, working.Err())
				assert.NoError(t, recent.Err())
				assert.ErrorContains(t, newcomer(), "the server has 3")
			})
		})
	}
}
