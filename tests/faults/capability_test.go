package faults_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
)

func listOf(t *testing.T, tokens ...string) []byte {
	entries, err := nnrp.EncodeCapabilities(tokens...)
	assert.NoError(t, err)
	return entries
}

// answering is an event handler that answers every offer with these capabilities.
func answering(t *testing.T, tokens ...string) nnrp.ServerOption {
	return nnrp.WithEventHandler(func(ctx context.Context, s *nnrp.ServerSession, e nnrp.RuntimeEvent) {
		if e.Header.Type == gen.MessageCapabilityNegotiation {
			assert.NoError(t, s.SendCapabilityNegotiation(ctx, gen.CapabilityMetadata{}, listOf(t, tokens...)))
		}
	})
}

// counting is a client option that counts the packets that leave, other than probes.
func counting(sent *atomic.Int32) nnrp.ClientOption {
	return nnrp.WithObserver(nnrp.Observer{Frame: func(leaves bool, p nnrp.Packet) {
		if leaves && p.Header.Type != gen.MessageTransportProbe {
			sent.Add(1)
		}
	}})
}

func supports(t *testing.T, session *nnrp.Session, capability string) bool {
	t.Helper()
	has, err := session.Supports(t.Context(), capability)
	assert.NoError(t, err)
	return has
}

func assertLacks(t *testing.T, err error, capability string) {
	t.Helper()
	assert.ErrorIs(t, err, nnrp.ErrNotSent)
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	assert.ErrorContains(t, err, capability)
}

func TestAServerAnswersFromItsTablesOnce(t *testing.T) {
	silent := nnrp.WithEventHandler(func(context.Context, *nnrp.ServerSession, nnrp.RuntimeEvent) {})
	for _, option := range []nnrp.ServerOption{unlogged, silent} {
		bubble(t, func(t *testing.T) {
			var sent atomic.Int32
			session, _ := scripted(t, option).Session(counting(&sent))
			before := sent.Load()
			for _, token := range gen.CapabilityTokens() {
				assert.True(t, supports(t, session, token), token)
			}
			assert.Equal(t, before+1, sent.Load())
			_, err := session.Supports(t.Context(), "control.canel_abort")
			assert.ErrorContains(t, err, "not a registered capability")
		})
	}
}

func TestASendThatTheServerLacksFailsWithNothingSent(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var sent atomic.Int32
		session, _ := scripted(t, answering(t, gen.CapabilityObjectLifecycle)).Session(counting(&sent))
		var callers sync.WaitGroup
		for range 3 {
			callers.Go(func() { assert.False(t, supports(t, session, gen.CapabilityObjectCost)) })
		}
		callers.Wait()
		before := sent.Load()
		object := gen.ObjectDescriptorMetadata{ObjectID: 1, ComputeCostUnits: 1}
		assertLacks(t, session.DeclareObject(t.Context(), object, nil), gen.CapabilityObjectCost)
		assertLacks(t, session.SendRouteHint(t.Context(), gen.RouteHintMetadata{}, nil), gen.CapabilityControlRouteExecutionHint)
		_, err := session.Submit(t.Context(), traced())
		assertLacks(t, err, gen.CapabilityControlTraceContext)
		synctest.Wait()
		assert.Equal(t, before, sent.Load())

		object.ComputeCostUnits = 0
		assert.NoError(t, session.DeclareObject(t.Context(), object, nil))
		// What the session sends of its own accord goes on.
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err = session.Submit(ctx, say("hold"))
		assert.ErrorIs(t, err, nnrp.ErrExpired)
		requireEcho(t, session, 1)
	})
}

func traced() nnrp.Request {
	request := say(".")
	request.Trace = &nnrp.TraceContext{Metadata: gen.TraceContextMetadata{TraceID: 1, SpanID: 1}}
	return request
}

func TestAPoolBlamesNoServerForWhatItLacks(t *testing.T) {
	bubble(t, func(t *testing.T) {
		servers, dials := []*nnrptest.Server{scripted(t, answering(t)), scripted(t)}, new(atomic.Int32)
		provider := nnrptest.Provider(func(link *nnrptest.Link) { servers[dials.Add(1)%2].Accept(link) })
		pool, err := nnrp.NewPool([]string{"nnrp://127.0.0.1:1", "nnrp://127.0.0.1:2"}, nnrp.WithClientOptions(nnrp.WithProviders(provider)))
		require.NoError(t, err)
		defer pool.Close()
		request := traced()
		request.Started = func(s *nnrp.Session, _ uint64) { supports(t, s, gen.CapabilityControlTraceContext) }
		lacked := 0
		for range 200 {
			synctest.Wait()
			if _, err = pool.Submit(t.Context(), request); err != nil {
				assertLacks(t, err, gen.CapabilityControlTraceContext)
				lacked++
			}
			for _, endpoint := range pool.Stats().Endpoints {
				require.False(t, endpoint.Ejected)
			}
		}
		assert.InDelta(t, 100, lacked, 60)
		assert.Zero(t, pool.Stats().Retries)
	})
}

func TestAHandlerAsksItsClient(t *testing.T) {
	// An earlier revision of the client, whose list has no partial results.
	earlier := func(p rawpacket.Packet) rawpacket.Packet {
		tokens := slices.DeleteFunc(gen.CapabilityTokens(), func(token string) bool { return token == gen.CapabilityControlProgressPartial })
		shorter := packet(t, p.Header(), gen.CapabilityMetadata{}, listOf(t, tokens...))
		return p.With(shorter.Meta, shorter.Body)
	}
	for _, clientAsksFirst := range []bool{false, true} {
		bubble(t, func(t *testing.T) {
			server := serve(t, func(ctx context.Context, op *nnrp.Operation) error {
				for token, want := range map[string]bool{gen.CapabilityControlProgressPartial: false, gen.CapabilityObjectDelta: true} {
					has, err := op.Session().Supports(ctx, token)
					assert.NoError(t, err)
					assert.Equal(t, want, has, token)
				}
				assertLacks(t, op.Partial(ctx, filler(1)), gen.CapabilityControlProgressPartial)
				return op.Reply(ctx, op.Body())
			})
			session := open(t, connectRevised(t, server, gen.RoleClient, gen.MessageCapabilityNegotiation, earlier))
			if clientAsksFirst {
				supports(t, session, gen.CapabilityObjectDelta)
			}
			requireEcho(t, session, 1)
			require.NoError(t, session.Close())
			_, err := session.NextEvent(t.Context())
			assert.ErrorIs(t, err, nnrp.ErrClosed, "the program sees nothing of it")
		})
	}
}

func TestAPeerOfAnotherSDKIsNotAsked(t *testing.T) {
	bubble(t, func(t *testing.T) {
		session, server := nnrptest.ScriptServer(t)
		_, err := session.Supports(t.Context(), gen.CapabilityObjectDelta)
		assertLacks(t, err, "does not say")
		start(t, session, say(""))
		server.Expect(gen.MessageFrameSubmit)

		requirePeerEcho(t, serve(t, func(ctx context.Context, op *nnrp.Operation) error {
			_, err := op.Session().Supports(ctx, gen.CapabilityObjectDelta)
			assertLacks(t, err, "does not say")
			return op.Reply(ctx, op.Body())
		}).ScriptClient(), 1)
	})
}

func TestAnOfferByHandIsAnsweredAndForbidsNothing(t *testing.T) {
	bubble(t, func(t *testing.T) {
		session, _ := scripted(t).Session()
		offer := listOf(t, gen.CapabilityObjectDelta)
		require.NoError(t, session.NegotiateCapabilities(t.Context(), gen.CapabilityMetadata{}, offer))
		assert.True(t, supports(t, session, gen.CapabilityControlTraceContext), "the other answer is not taken for this one")
		assert.Equal(t, offer, nextMessage(t, session).Body)

		session, _ = scripted(t, answering(t)).Session()
		require.NoError(t, session.NegotiateCapabilities(t.Context(), gen.CapabilityMetadata{}, offer))
		assert.Empty(t, nextMessage(t, session).Body)
		assert.NoError(t, submit(t, session, traced()).Err())
	})
}

func TestAClientOfAnotherSDKIsAnsweredUnlessItMayBeWaitingForAResult(t *testing.T) {
	bubble(t, func(t *testing.T) {
		peer := scripted(t).ScriptClient()
		offer := gen.Header{Type: gen.MessageCapabilityNegotiation}
		peer.Send(offer, gen.CapabilityMetadata{})
		peer.Expect(gen.MessageCapabilityNegotiation)
		peer.Submit(1, []byte("hold"))
		peer.Expect(gen.MessagePartialResult)
		peer.Send(offer, gen.CapabilityMetadata{})
		requirePeerEcho(t, peer, 2)
	})
}

func TestAProgramThatAnswersEveryOfferComesToAnEnd(t *testing.T) {
	bubble(t, func(t *testing.T) {
		session, _ := scripted(t).Session()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		var err error
		for offers := 0; err == nil; offers++ {
			require.Less(t, offers, 100)
			require.NoError(t, session.NegotiateCapabilities(ctx, gen.CapabilityMetadata{}, nil))
			_, err = session.NextEvent(ctx)
		}
		requireEcho(t, session, 1)
	})
}
