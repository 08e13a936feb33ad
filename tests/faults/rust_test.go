package faults_test

// Each test here is named for a fault that the Rust runtime has, and shows that ours does not.

import (
	"context"
	"io"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
	"github.com/nnrpgo/nnrp-go/tests/script"
)

func withPeer(t *testing.T, test func(*testing.T, *nnrptest.Peer)) {
	bubble(t, func(t *testing.T) { test(t, scripted(t).ScriptClient()) })
}

func TestOpenCloseOpenWorksAndTheServerRepeatsNoID(t *testing.T) {
	bubble(t, func(t *testing.T) {
		client, _ := scripted(t).Connect()
		var ids []uint32
		for _, asked := range []uint32{0, 2, 2, 0} {
			session := open(t, client, nnrp.WithSessionID(asked))
			requireEcho(t, session, 1)
			require.NoError(t, session.Close())
			ids = append(ids, session.ID())
		}
		assert.Equal(t, []uint32{2, 2}, ids[1:3])
		assert.NotEqual(t, ids[0], ids[3])
	})
}

func TestARefusedHelloIsToldWhy(t *testing.T) {
	bubble(t, func(t *testing.T) {
		hello := metadata[gen.ClientHelloMetadata](t, helloPacket(t))
		hello.SupportedProfileBitmap = 1 << 20
		link := nnrptest.NewLink()
		scripted(t).Accept(link)
		_, err := packet(t, helloPacket(t).Header, hello).WriteTo(link.Client)
		require.NoError(t, err)
		answer, err := nnrp.NewPacketReader(link.Client).Read()
		require.NoError(t, err)
		assert.Contains(t, string(answer.Body), "none of the served profiles")
	})
}

func TestAnOpenThatAsksForTooManyOperationsIsClamped(t *testing.T) {
	assert.Equal(t, 256, nnrptest.NewSession(t, script.Handler, nnrp.WithMaxInFlight(1000)).Stats().Limit)
}

func TestLateControlsAreIgnored(t *testing.T) {
	withPeer(t, func(t *testing.T, peer *nnrptest.Peer) {
		requirePeerEcho(t, peer, 1)
		synctest.Wait()
		timing := gen.SchedulingMetadata{OperationID: 1, DeadlineUnixMs: 1}
		for kind, m := range map[gen.MessageType]gen.Metadata{
			gen.MessageCancel: cancelOf(1), gen.MessageAbort: cancelOf(1), gen.MessageFrameCancel: gen.NoMetadata{},
			gen.MessageSupersede:      gen.SupersedeMetadata{OldOperationID: 1, NewOperationID: 2},
			gen.MessagePriorityUpdate: timing, gen.MessageDeadline: timing, gen.MessageExpireAt: timing,
			gen.MessageBudgetUpdate: gen.BudgetMetadata{OperationID: 1}, gen.MessageRouteHint: gen.RouteHintMetadata{OperationID: 1},
			gen.MessageTraceContext: gen.TraceContextMetadata{TraceID: 1, SpanID: 1},
		} {
			peer.Send(gen.Header{Type: kind, FrameID: 1}, m)
		}
		requirePeerEcho(t, peer, 2)
	})
}

func TestABadPacketCostsItsNeighboursInAReadNothing(t *testing.T) {
	withPeer(t, func(t *testing.T, peer *nnrptest.Peer) {
		requirePeerEcho(t, peer, 1)
		synctest.Wait()
		bad := packet(t, gen.Header{Type: gen.MessageCancel, SessionID: peer.SessionID, FrameID: 1}, cancelOf(1))
		bad.Meta = nil
		inject(t, peer, encoded(t, submitPacket(t, peer.SessionID, 2, nil), bad))
		peer.Expect(gen.MessageErrorRecoverable)
		peer.Expect(gen.MessageResultPush)
	})
}

func TestAPacketForAClosedSessionSparesTheServersConnection(t *testing.T) {
	withPeer(t, func(t *testing.T, peer *nnrptest.Peer) {
		closing := packet(t, gen.Header{Type: gen.MessageSessionClose, SessionID: peer.SessionID}, gen.SessionCloseMetadata{})
		inject(t, peer, encoded(t, closing, closing, submitPacket(t, peer.SessionID, 1, nil), submitPacket(t, 99, 1, nil), openPacket(t, 0)))
		peer.Expect(gen.MessageSessionCloseAck)
		peer.SessionID = peer.Expect(gen.MessageSessionOpenAck).Header.SessionID
		requirePeerEcho(t, peer, 1)
	})
}

func TestPacketsForNoSessionOrAClosedOneSpareTheClient(t *testing.T) {
	bubble(t, func(t *testing.T) {
		client, link := scripted(t).Connect()
		closed := open(t, client)
		require.NoError(t, closed.Close())
		_, err := link.Server.Write(encoded(t,
			packet(t, gen.Header{Type: gen.MessageResultDrop, SessionID: closed.ID(), FrameID: 1}, gen.NoMetadata{}),
			packet(t, gen.Header{Type: gen.MessagePing}, gen.NoMetadata{}),
			packet(t, gen.Header{Type: gen.MessageError}, gen.ErrorMetadata{ErrorCode: gen.ErrorInvalidState}),
			packet(t, gen.Header{Type: gen.MessageFlowUpdate}, gen.FlowUpdateMetadata{ScopeKind: gen.FlowScopeConnection})))
		require.NoError(t, err)
		requireEcho(t, open(t, client), 1) // none was taken for this open's ack
	})
}

func TestPingPatchAndPutAreAnsweredAndBlockNoSession(t *testing.T) {
	withPeer(t, func(t *testing.T, peer *nnrptest.Peer) {
		for _, session := range []uint32{0, peer.SessionID} {
			peer.Send(gen.Header{Type: gen.MessagePong, SessionID: session}, gen.NoMetadata{})
			peer.Send(gen.Header{Type: gen.MessagePing, SessionID: session}, gen.NoMetadata{})
			assert.Equal(t, session, peer.Expect(gen.MessagePong).Header.SessionID)
		}
		inject(t, peer, encoded(t, packet(t, gen.Header{Type: gen.MessageCreditUpdate}, gen.PressureMetadata{CreditWindow: 1})))
		peer.Send(gen.Header{Type: gen.MessageSessionPatch, SessionID: peer.SessionID}, gen.SessionPatchMetadata{})
		peer.Expect(gen.MessageSessionPatchAck)
		peer.Send(gen.Header{Type: gen.MessageCachePut}, gen.CachePutMetadata{ObjectKind: 1}, []byte("object"))
		peer.Expect(gen.MessageCacheAck)
		requirePeerEcho(t, peer, 1)
	})
}

func TestTheServerEnforcesItsInFlightLimitAndAnswersWhatItRejects(t *testing.T) {
	bubble(t, func(t *testing.T) {
		peer := serve(t, waitForEnd).ScriptClient()
		for id := range uint32(257) {
			peer.Submit(id+1, nil)
		}
		drop := metadata[gen.ResultDropReasonMetadata](t, peer.Expect(gen.MessageResultDropReason))
		assert.EqualValues(t, 257, drop.OperationID)
		assert.Equal(t, gen.DropBackpressure, drop.DropReasonCode)
	})
}

func TestADeadlineThatPassesBeforeItsSubmitWedgesNothing(t *testing.T) {
	withPeer(t, func(t *testing.T, peer *nnrptest.Peer) {
		peer.Send(gen.Header{Type: gen.MessageDeadline, FrameID: 1}, gen.SchedulingMetadata{OperationID: 1, DeadlineUnixMs: uint64(time.Now().UnixMilli() + 10)})
		time.Sleep(time.Second)
		peer.Submit(1, []byte("too late"))
		assert.Equal(t, gen.DropDeadlineExpired, metadata[gen.ResultDropReasonMetadata](t, peer.Expect(gen.MessageResultDropReason)).DropReasonCode)
		requirePeerEcho(t, peer, 2)
	})
}

func TestLateAndDoubledResultsAreSuppressedAndSpoilNoClose(t *testing.T) {
	bubble(t, func(t *testing.T) {
		session, server := nnrptest.ScriptServer(t)
		id := start(t, session, say(""))
		start(t, session, say(""))
		cancelled, answered := server.Expect(gen.MessageFrameSubmit), server.Expect(gen.MessageFrameSubmit)
		require.NoError(t, session.Cancel(t.Context(), cancelOf(id), nil))
		for range 1100 { // more than the Rust client can hold during a close
			server.Partial(cancelled, []byte("late"))
		}
		for _, submit := range []nnrp.Packet{cancelled, answered, answered} {
			server.Result(submit, nil)
		}
		synctest.Wait()
		require.NoError(t, session.Close())
		var events []string
		for event, err := session.NextEvent(t.Context()); err == nil; event, err = session.NextEvent(t.Context()) {
			events = append(events, event.String())
		}
		assert.Equal(t, []string{"operation 1 cancelled", gen.MessageResultPush.String() + " for operation 2, 0 bytes"}, events)
	})
}

func TestTheResumeWindowCountsFromTheDisconnect(t *testing.T) {
	window := nnrp.DefaultLimits().ResumeWindow
	for away, resumes := range map[time.Duration]bool{window - time.Second: true, window + time.Second: false} {
		bubble(t, func(t *testing.T) {
			server := scripted(t)
			session, link := server.Session(nnrp.WithSessionDefaults(nnrp.WithResume(true)))
			time.Sleep(5 * window)
			requireEcho(t, session, 1)
			link.Cut()
			time.Sleep(away)
			ticket, _ := session.Ticket()
			client, _ := server.Connect()
			_, err := client.ResumeSession(t.Context(), ticket)
			assert.Equal(t, resumes, err == nil, "%v", err)
		})
	}
}

func TestBothEndsCanWrite32MiBAtOnce(t *testing.T) {
	const size = 32 << 20
	big := filler(size)
	writing, arrived := make(chan struct{}), make(chan struct{})
	session := open(t, dial(t, listen(t, nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
		if len(op.Body()) == size {
			close(arrived)
			return nil
		}
		close(writing)
		return op.Reply(ctx, big)
	}), anyPort)))
	start(t, session, say("answer at length"))
	<-writing
	start(t, session, nnrp.RawRequest(big))
	<-arrived
	received := 0
	for range 2 {
		result, err := session.NextResult(t.Context())
		require.NoError(t, err)
		received += len(result.Body())
	}
	assert.Equal(t, size, received)
}

func TestAClientReadsWhileItsWriteIsBlocked(t *testing.T) {
	bubble(t, func(t *testing.T) {
		session, link := scripted(t).Session()
		start(t, session, say("deaf 1s"))
		synctest.Wait()
		link.ToServer.StallAfter(0)
		go session.Submit(t.Context(), nnrp.RawRequest(filler(1<<20))) //nolint:errcheck // it never gets through
		assert.Equal(t, time.Second, timed(func() {
			_, err := session.NextResult(t.Context())
			assert.NoError(t, err)
		}))
	})
}

func TestASilentTLSClientBlocksNobodyAndTLSWritesAreFlushed(t *testing.T) {
	cert := rustpeer.NewCert(t)
	address := listen(t, script.Handler, anyTLSPort, nnrp.WithTLS(cert.ServerConfig()), nnrp.WithLimits(nnrp.Limits{HandshakeTimeout: time.Hour}))
	silent, err := net.Dial("tcp", hostOf(address))
	require.NoError(t, err)
	defer silent.Close()
	var clients sync.WaitGroup
	for range 4 {
		session := open(t, dial(t, address, nnrp.WithTLS(cert.ClientConfig())))
		clients.Go(func() {
			result, err := session.Submit(t.Context(), nnrp.RawRequest(filler(2<<20)))
			assert.NoError(t, err)
			assert.Equal(t, 2<<20, len(result.Body()))
		})
	}
	clients.Wait()
}

func TestAConnectionWithoutAHelloIsClosed(t *testing.T) {
	bubble(t, func(t *testing.T) {
		link := nnrptest.NewLink()
		scripted(t).Accept(link)
		assert.Equal(t, nnrp.DefaultLimits().HandshakeTimeout, timed(func() { _, _ = io.ReadAll(link.Client) }))
	})
}

// Without TCP_NODELAY each of these takes 40 ms, so the quickest tells whatever the load.
func TestAResultBehindAPartialDoesNotWaitForAnAck(t *testing.T) {
	session := open(t, dial(t, listen(t, script.Handler, anyPort)))
	quickest := time.Hour
	for i := 0; i < 20 || i < 500 && quickest > 30*time.Millisecond; i++ {
		if took := timed(func() { submit(t, session, say("words 1ms one")) }); i >= 19 { // a new socket acks at once
			quickest = min(quickest, took)
		}
	}
	assert.LessOrEqual(t, quickest, 30*time.Millisecond)
}
