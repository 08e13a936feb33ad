package faults_test

import (
	"context"
	"errors"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/internal/inspect"
	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
)

// These tests make one end look as if it had a later revision of the protocol, by changing what the other end reads.

type revision func(rawpacket.Packet) rawpacket.Packet

const laterType = 0xee

func newType(p rawpacket.Packet) rawpacket.Packet {
	rawpacket.Put(p, rawpacket.Field(rawpacket.HeaderLayout, "type"), laterType)
	return p
}

func newHeaderFlag(p rawpacket.Packet) rawpacket.Packet {
	rawpacket.Put(p, rawpacket.Field(rawpacket.HeaderLayout, "flags"), 1<<20)
	return p
}

func longerMetadata(p rawpacket.Packet) rawpacket.Packet {
	return p.With(append(p.Meta()[:len(p.Meta()):len(p.Meta())], 1, 2, 3, 4), p.Body())
}

// newField fills the message's first reserved range.
func newField(p rawpacket.Packet) rawpacket.Packet {
	rawpacket.Put(p.Meta(), p.Type().Info().Metadata.Fixed[0], 1)
	return p
}

func newValue(field string) revision {
	return func(p rawpacket.Packet) rawpacket.Packet {
		rawpacket.Put(p.Meta(), rawpacket.Field(p.Type().Info().Metadata, field), 0xf0)
		return p
	}
}

// revised is an end of a link that reads the packets of one type as a revision has it.
type revised struct {
	net.Conn
	packets *nnrp.PacketReader
	of      gen.MessageType
	revise  revision
	unread  []byte
}

func (r *revised) Read(b []byte) (int, error) {
	if len(r.unread) == 0 {
		p, err := r.packets.Read()
		if err != nil {
			return 0, err
		}
		r.unread = rawpacket.New(p.Header, p.Meta, p.Body)
		if p.Header.Type == r.of {
			r.unread = r.revise(r.unread)
		}
	}
	n := copy(b, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

// nth revises only the nth packet that it is given.
func nth(n int, revise revision) revision {
	return func(p rawpacket.Packet) rawpacket.Packet {
		n--
		if n == 0 {
			return revise(p)
		}
		return p
	}
}

// connectRevised connects a client to server. Messages of type of are revised on their way from sender.
func connectRevised(t *testing.T, server *nnrptest.Server, sender gen.RuntimeRole, of gen.MessageType, revise revision) *nnrp.Client {
	return dial(t, nnrptest.Endpoint, nnrp.WithProviders(nnrptest.Provider(func(link *nnrptest.Link) {
		reader := &link.Server
		if sender == gen.RoleServer {
			reader = &link.Client
		}
		*reader = &revised{Conn: *reader, packets: nnrp.NewPacketReader(*reader), of: of, revise: revise}
		server.Accept(link)
	})))
}

// revisionsOf are the ways in which a message may change, by a word of the error that each causes.
func revisionsOf(t gen.MessageType) map[string]revision {
	all := map[string]revision{"0xee": newType, "HeaderFlags": newHeaderFlag, "rule size": longerMetadata}
	if len(t.Info().Metadata.Fixed) > 0 {
		all["reserved"] = newField
	}
	return all
}

func eachRevision(t *testing.T, revisions map[string]revision, test func(t *testing.T, says string, revise revision)) {
	for says, revise := range revisions {
		t.Run(says, func(t *testing.T) { bubble(t, func(t *testing.T) { test(t, says, revise) }) })
	}
}

func requireDropFor(t *testing.T, result nnrp.Result, says string) {
	t.Helper()
	assert.Contains(t, requireDrop(t, result, gen.DropCapabilityMismatch).Diagnostic, says)
}

func readRefusal(t *testing.T, event nnrp.RuntimeEvent, says string) gen.RecoverableErrorMetadata {
	t.Helper()
	require.Equal(t, gen.MessageErrorRecoverable, event.Header.Type)
	assert.Contains(t, string(event.Body), says)
	return event.Metadata().(gen.RecoverableErrorMetadata)
}

func nextMessage(t *testing.T, session *nnrp.Session) nnrp.RuntimeEvent {
	t.Helper()
	event, err := session.NextEvent(t.Context())
	require.NoError(t, err)
	m, _ := event.Runtime()
	return m
}

func TestALaterSubmitIsDroppedWithItsReason(t *testing.T) {
	revisions := revisionsOf(gen.MessageFrameSubmit)
	delete(revisions, "0xee") // that is no submit
	revisions["submit_mode"] = newValue("submit_mode")
	eachRevision(t, revisions, func(t *testing.T, says string, revise revision) {
		for _, size := range []int{1, 1 << 20} {
			server := scripted(t)
			session := open(t, connectRevised(t, server, gen.RoleClient, gen.MessageFrameSubmit, nth(1, revise)))
			requireDropFor(t, submit(t, session, nnrp.RawRequest(filler(size))), says)
			requireEcho(t, session, size)
		}
	})
}

func TestALaterControlCostsItsOperation(t *testing.T) {
	eachRevision(t, revisionsOf(gen.MessageRouteHint), func(t *testing.T, says string, revise revision) {
		ahead := open(t, connectRevised(t, scripted(t), gen.RoleClient, gen.MessageDeadline, nth(1, revise)))
		request := say("x")
		request.Deadline = time.Now().Add(time.Hour)
		requireDropFor(t, submit(t, ahead, request), says)
		requireEcho(t, ahead, 1)

		behind := open(t, connectRevised(t, scripted(t), gen.RoleClient, gen.MessageRouteHint, nth(1, revise)))
		id := start(t, behind, say("hold"))
		require.NoError(t, behind.SendRouteHint(t.Context(), gen.RouteHintMetadata{OperationID: id}, nil))
		result, err := behind.NextResult(t.Context())
		require.NoError(t, err)
		requireDropFor(t, result, says)
		requireEcho(t, behind, 1)
	})
}

func TestALaterMessageForASessionCostsOnlyItselfAndItsCredit(t *testing.T) {
	eachRevision(t, revisionsOf(gen.MessageRouteHint), func(t *testing.T, says string, revise revision) {
		for _, size := range []int{0, 3 << 20} {
			server := scripted(t, nnrp.WithLimits(nnrp.Limits{BodyBudget: 4 << 20}), nnrp.WithEventHandler(func(_ context.Context, _ *nnrp.ServerSession, e nnrp.RuntimeEvent) {
				t.Errorf("a %v was delivered", e.Header.Type)
			}))
			client := connectRevised(t, server, gen.RoleClient, gen.MessageRouteHint, nth(1, revise))
			session := open(t, client)
			require.NoError(t, session.SendRouteHint(t.Context(), gen.RouteHintMetadata{}, filler(size)))
			refusal := readRefusal(t, nextMessage(t, session), says)
			assert.Equal(t, gen.ErrorScopeSession, refusal.ErrorScope)
			assert.Contains(t, []uint16{laterType, uint16(gen.MessageRouteHint)}, refusal.RecoveryAction-gen.GoRefusal)
			requireEcho(t, session, size+1)
			synctest.Wait()
			assert.NoError(t, inspect.AtRest(server.Server))
		}
	})
}

func TestALaterQuestionFailsAndItsNeighboursAreAnswered(t *testing.T) {
	revisions := revisionsOf(gen.MessageSessionPatch)
	delete(revisions, "0xee") // the refusal would name another type than the client sent
	eachRevision(t, revisions, func(t *testing.T, says string, revise revision) {
		// The first question is still with the event handler when the second is refused.
		slow := nnrp.WithEventHandler(func(context.Context, *nnrp.ServerSession, nnrp.RuntimeEvent) { time.Sleep(time.Second) })
		session := open(t, connectRevised(t, scripted(t, slow), gen.RoleClient, gen.MessageSessionPatch, nth(2, revise)))
		first := make(chan error, 1)
		patch := func() error {
			_, _, err := session.Patch(t.Context(), gen.SessionPatchMetadata{}, nil)
			return err
		}
		go func() { first <- patch() }()
		synctest.Wait()
		err := patch()
		assert.ErrorAs(t, err, new(*nnrp.PeerError))
		assert.ErrorContains(t, err, says)
		assert.ErrorIs(t, <-first, nnrp.ErrPatchRejected)
		assert.ErrorIs(t, patch(), nnrp.ErrPatchRejected)
	})
}

func TestAQuestionOfAnUnknownTypeFails(t *testing.T) {
	bubble(t, func(t *testing.T) {
		// The server takes SESSION_PATCH for a type that it lacks, and the client gets the code back that it sent.
		server := scripted(t)
		session := open(t, dial(t, nnrptest.Endpoint, nnrp.WithProviders(nnrptest.Provider(func(link *nnrptest.Link) {
			link.Server = &revised{Conn: link.Server, packets: nnrp.NewPacketReader(link.Server), of: gen.MessageSessionPatch, revise: newType}
			link.Client = &revised{Conn: link.Client, packets: nnrp.NewPacketReader(link.Client), of: gen.MessageErrorRecoverable, revise: func(p rawpacket.Packet) rawpacket.Packet {
				action := rawpacket.Field(p.Type().Info().Metadata, "recovery_action")
				rawpacket.Put(p.Meta(), action, rawpacket.Get(p.Meta(), action)-laterType+uint64(gen.MessageSessionPatch))
				return p
			}}
			server.Accept(link)
		}))))
		_, _, err := session.Patch(t.Context(), gen.SessionPatchMetadata{}, nil)
		assert.ErrorIs(t, err, errors.ErrUnsupported)
		requireEcho(t, session, 1)
	})
}

func TestALaterAnswerFailsItsQuestion(t *testing.T) {
	revisions := revisionsOf(gen.MessageCacheAck)
	delete(revisions, "0xee")
	revisions["status"] = newValue("status")
	eachRevision(t, revisions, func(t *testing.T, says string, revise revision) {
		var log record
		server := scripted(t, log.option(), nnrp.WithCache(nnrp.CacheLimits{}))
		session := open(t, connectRevised(t, server, gen.RoleServer, gen.MessageCacheAck, nth(1, revise)))
		put := gen.CachePutMetadata{CacheNamespace: 1, CacheKeyLo: 2, ObjectKind: gen.NamedValues[gen.CacheObjectKind]()[0]}
		_, err := session.PutCache(t.Context(), put, filler(1))
		assert.ErrorIs(t, err, nnrp.ErrProtocol)
		assert.ErrorContains(t, err, says)
		_, err = session.PutCache(t.Context(), put, filler(1))
		assert.NoError(t, err)
		assert.Contains(t, log.String(), "the client refused a CACHE_ACK")
	})
}

func TestLaterOutputCostsItsOperationAndTheHandlerLearnsWhy(t *testing.T) {
	eachRevision(t, revisionsOf(gen.MessagePartialResult), func(t *testing.T, says string, revise revision) {
		causes := make(chan error, 1)
		server := serve(t, func(ctx context.Context, op *nnrp.Operation) error {
			if len(op.Body()) > 0 {
				return op.Reply(ctx, op.Body())
			}
			_ = op.Partial(ctx, filler(1<<20))
			<-ctx.Done()
			causes <- context.Cause(ctx)
			return nil
		})
		session := open(t, connectRevised(t, server, gen.RoleServer, gen.MessagePartialResult, revise))
		_, err := session.Submit(t.Context(), say(""))
		assert.ErrorIs(t, err, nnrp.ErrProtocol)
		assert.ErrorContains(t, err, says)
		cause := <-causes
		assert.ErrorIs(t, cause, nnrp.ErrCancelled)
		assert.ErrorContains(t, cause, says)
		requireEcho(t, session, 1)
	})
}

func TestALaterTerminalEndsItsCall(t *testing.T) {
	eachRevision(t, revisionsOf(gen.MessageResultPush), func(t *testing.T, says string, revise revision) {
		events := make(chan nnrp.RuntimeEvent, 2)
		server := scripted(t, nnrp.WithEventHandler(func(_ context.Context, _ *nnrp.ServerSession, e nnrp.RuntimeEvent) { events <- e }))
		session := open(t, connectRevised(t, server, gen.RoleServer, gen.MessageResultPush, nth(1, revise)), nnrp.WithMaxInFlight(1))
		_, err := session.Submit(t.Context(), say("."))
		assert.ErrorContains(t, err, says)
		assert.EqualValues(t, 1, readRefusal(t, <-events, says).RelatedFrameID)
		requireEcho(t, session, 1)
	})
}

func TestALaterOpenOrCloseCostsOnlyItsSession(t *testing.T) {
	for _, kind := range []gen.MessageType{gen.MessageSessionOpen, gen.MessageSessionOpenAck, gen.MessageSessionClose, gen.MessageSessionCloseAck} {
		t.Run(kind.String(), func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				sender := gen.RoleServer
				if kind.Info().FromClient {
					sender = gen.RoleClient
				}
				server := scripted(t, nnrp.WithLimits(nnrp.Limits{MaxSessionsPerConnection: 1}))
				client := connectRevised(t, server, sender, kind, nth(1, newHeaderFlag))
				assert.Zero(t, timed(func() {
					session, err := client.OpenSession(t.Context())
					if err == nil {
						err = session.Close()
					}
					assert.Error(t, err)
				}))
				requireEcho(t, open(t, client), 1) // so the server has let go of the other
			})
		})
	}
}

func unknownPacket(session uint32, bodyBytes int) []byte {
	return rawpacket.New(gen.Header{Type: laterType, SessionID: session}, []byte("meta"), filler(bodyBytes))
}

func TestALaterMessageForTheConnectionCostsOnlyItself(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var log record
		client, link := scripted(t, log.option()).Connect()
		session := open(t, client)
		for _, size := range []int{0, 1 << 20} {
			_, _ = link.Client.Write(unknownPacket(0, size))
			assert.Equal(t, gen.ErrorScopeConnection, readRefusal(t, nextMessage(t, session), "0xee").ErrorScope)
			_, _ = link.Server.Write(unknownPacket(0, size))
			requireEcho(t, session, 1)
		}
		synctest.Wait()
		assert.Contains(t, log.String(), "the client refused a 0xee")
	})
}

func TestAPeerOfAnotherSDKIsToldThroughASession(t *testing.T) {
	bubble(t, func(t *testing.T) {
		client := scripted(t).ScriptClient()
		_, _ = client.Link.Client.Write(unknownPacket(0, 0))
		assert.Equal(t, client.SessionID, client.Expect(gen.MessageErrorRecoverable).Header.SessionID)

		session, server := nnrptest.ScriptServer(t)
		_, _ = server.Link.Server.Write(unknownPacket(0, 0))
		assert.Equal(t, session.ID(), server.Expect(gen.MessageErrorRecoverable).Header.SessionID)
	})
}

func TestPeersThatCannotReadEachOthersErrorsFallSilent(t *testing.T) {
	bubble(t, func(t *testing.T) {
		server, refusals := scripted(t), make(chan struct{}, 100)
		counted := func(p rawpacket.Packet) rawpacket.Packet {
			refusals <- struct{}{}
			return longerMetadata(p)
		}
		session := open(t, dial(t, nnrptest.Endpoint, nnrp.WithProviders(nnrptest.Provider(func(link *nnrptest.Link) {
			for _, end := range []*net.Conn{&link.Client, &link.Server} {
				*end = &revised{Conn: *end, packets: nnrp.NewPacketReader(*end), of: gen.MessageErrorRecoverable, revise: counted}
			}
			server.Accept(link)
		}))))
		require.NoError(t, session.SendControl(t.Context(), gen.MessageErrorRecoverable, gen.RecoverableErrorMetadata{}, nil))
		time.Sleep(time.Minute)
		assert.Len(t, refusals, 1+2*message.MaxRefusedErrors)
		requireEcho(t, session, 1)
	})
}

func TestAServerCannotMakeAClientFloodIt(t *testing.T) {
	bubble(t, func(t *testing.T) {
		session, server := nnrptest.ScriptServer(t)
		for range 2 {
			for range 1000 {
				_, _ = server.Link.Server.Write(unknownPacket(session.ID(), 0))
			}
			for range message.RefusalsPerSecond {
				server.Expect(gen.MessageErrorRecoverable)
			}
			time.Sleep(time.Second)
		}
		start(t, session, say(""))
		server.Expect(gen.MessageFrameSubmit)
	})
}
