package faults_test

import (
	"context"
	"io"
	"net"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/internal/budget"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
)

const smallBudget = 1 << 20

func traceAhead(peer *nnrptest.Peer, size int) {
	peer.Send(gen.Header{Type: gen.MessageTraceContext, FrameID: 9}, gen.TraceContextMetadata{TraceID: 1, SpanID: 1}, filler(size))
}

func TestPeersThatSitOnTheBodyBudgetLoseIt(t *testing.T) {
	const size = 8 << 20
	for name, hoard := range map[string]func(*testing.T, *nnrptest.Peer){
		"a body that stops": func(t *testing.T, peer *nnrptest.Peer) {
			inject(t, peer, append(announcement(t, peer.SessionID, size), filler(100_000)...))
		},
		"a body that trickles": func(t *testing.T, peer *nnrptest.Peer) {
			inject(t, peer, append(announcement(t, peer.SessionID, size), filler(100_000)...))
			go func() {
				for err := error(nil); err == nil; time.Sleep(budget.Patience - time.Millisecond) {
					_, err = peer.Link.Client.Write(filler(64 << 10))
				}
			}()
		},
		"an echo that is not read": func(_ *testing.T, peer *nnrptest.Peer) {
			peer.Link.ToClient.StallAfter(0)
			peer.Submit(1, filler(size))
		},
		"a control whose submit never comes": func(_ *testing.T, peer *nnrptest.Peer) { traceAhead(peer, size) },
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				server := scripted(t, nnrp.WithLimits(nnrp.Limits{BodyBudget: size}))
				hoard(t, server.ScriptClient())
				synctest.Wait()
				session, _ := server.Session()
				assert.Zero(t, timed(func() { requireEcho(t, session, 60<<10); requireEcho(t, session, 100_000) }), "modest bodies")
				waited := timed(func() { requireEcho(t, session, size/4) })
				assert.True(t, waited >= budget.Patience && waited < nnrp.DefaultLimits().StallTimeout, waited)
			})
		})
	}
}

func TestPeersThatSitOnTheOperationBudgetLoseIt(t *testing.T) {
	for name, hoard := range map[string]func(*nnrptest.Peer){
		"streams that are not read": func(peer *nnrptest.Peer) {
			peer.Link.ToClient.StallAfter(0)
			for id := range uint32(32) {
				peer.Submit(id+1, []byte("stream 1000 1000"))
			}
		},
		"controls whose submit never comes": func(peer *nnrptest.Peer) {
			for range 10 {
				traceAhead(peer, 50_000)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				server := scripted(t, unlogged, nnrp.WithLimits(nnrp.Limits{OperationBudget: smallBudget}))
				for range 2 {
					hoard(server.ScriptClient())
				}
				synctest.Wait()
				session, _ := server.Session(unlimited)
				requireEcho(t, session, 60<<10)

				const modest = 12 // under half of what a hoarder has, and over what is always granted
				for range modest {
					start(t, session, say("hold"))
					synctest.Wait()
				}
				assert.Equal(t, modest, session.Stats().InFlight)
			})
		})
	}
}

func TestAFloodOfOpensLeavesSessionsForOthers(t *testing.T) {
	for name, limits := range map[string]nnrp.Limits{"open": {MaxSessions: 100}, "resumable": {MaxResumableSessions: 100}} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				server := scripted(t, unlogged, nnrp.WithLimits(limits))
				flood := func() (opened int) {
					client, _ := server.Connect()
					for ; opened <= 100; opened++ {
						if _, err := client.OpenSession(t.Context(), nnrp.WithResume(true)); err != nil {
							requireRefusal(t, err, gen.SessionErrorLimitReached)
							break
						}
					}
					return opened
				}
				assert.Equal(t, []int{75, 8, 8, 8, 8, 8}, []int{flood(), flood(), flood(), flood(), flood(), flood()})
			})
		})
	}
}

func TestOpensThatAwaitTheApplicationCountAgainstTheBudget(t *testing.T) {
	bubble(t, func(t *testing.T) {
		opens, decide := 0, make(chan struct{})
		defer close(decide)
		server := scripted(t, unlogged, nnrp.WithLimits(nnrp.Limits{OperationBudget: smallBudget}),
			nnrp.WithAccept(func(context.Context, *nnrp.ServerSession) error { <-decide; return io.EOF }),
			nnrp.WithObserver(nnrp.Observer{Frame: func(sent bool, _ nnrp.Packet) {
				if !sent {
					opens++
				}
			}}))
		link := nnrptest.NewLink()
		server.Accept(link)
		flood := encoded(t, helloPacket(t))
		for range 2500 {
			flood = append(flood, encoded(t, openPacket(t, 0))...)
		}
		_, err := link.Client.Write(flood)
		require.NoError(t, err)
		synctest.Wait()
		assert.Less(t, opens, 2200)
	})
}

func TestAPeerThatNeverReadsItsAnswersIsNoLongerRead(t *testing.T) {
	bubble(t, func(t *testing.T) {
		near, far := net.Pipe()
		go scripted(t).ServeConn(far) //nolint:errcheck // the writes show its end
		_, err := near.Write(encoded(t, helloPacket(t)))
		ping := encoded(t, packet(t, gen.Header{Type: gen.MessagePing}, gen.NoMetadata{}))
		written := 0
		for ; err == nil && written < 4<<20; written += len(ping) {
			_, err = near.Write(ping)
		}
		assert.InDelta(t, wire.QueueBytes, written, wire.QueueBytes*2)
	})
}

func TestGoexitInAHookWedgesNothing(t *testing.T) {
	bubble(t, func(t *testing.T) {
		server := scripted(t,
			nnrp.WithAccept(func(_ context.Context, session *nnrp.ServerSession) error {
				if session.Open().RequestedSessionID == 13 {
					runtime.Goexit()
				}
				return nil
			}),
			nnrp.WithEventHandler(func(context.Context, *nnrp.ServerSession, nnrp.RuntimeEvent) { runtime.Goexit() }))
		client, _ := server.Connect()
		_, err := client.OpenSession(t.Context(), nnrp.WithSessionID(13))
		requireRefusal(t, err, gen.SessionErrorAuthFailed)

		session := open(t, client)
		require.NoError(t, session.UpdateBudget(t.Context(), gen.BudgetMetadata{}))
		_, err = session.Submit(t.Context(), say("behind the event"))
		require.ErrorContains(t, err, "could not handle")
		requireEcho(t, open(t, client), 1)
		assert.NoError(t, server.Shutdown(t.Context()))
	})
}

func TestOldAnswersDoNotStopTheReadingBehindALargeWrite(t *testing.T) {
	for answers := range uint32(4) {
		bubble(t, func(t *testing.T) {
			var started atomic.Int32
			peer := serve(t, func(ctx context.Context, op *nnrp.Operation) error {
				started.Add(1)
				return op.Reply(ctx, filler(1<<20))
			}).ScriptClient()
			for range 508 + answers { // around the number at which unread answers would stop it
				peer.Send(gen.Header{Type: gen.MessagePing}, gen.NoMetadata{})
				peer.Expect(gen.MessagePong)
			}
			peer.Link.ToClient.StallAfter(0)
			for id := range uint32(5) {
				peer.Submit(id+1, nil)
				peer.Send(gen.Header{Type: gen.MessagePing}, gen.NoMetadata{})
				synctest.Wait()
				require.EqualValues(t, id+1, started.Load())
			}
		})
	}
}

func TestLocalEndingsThatNobodyReadsAreBounded(t *testing.T) {
	bubble(t, func(t *testing.T) {
		session, peer := nnrptest.ScriptServer(t, nnrp.WithLimits(nnrp.Limits{QueueBytes: 1 << 10}))
		go func() {
			for err := error(nil); err == nil; {
				_, err = peer.Next()
			}
		}()
		ended := 0
		for ; ended < 70_000; ended++ {
			id, err := session.SubmitNoWait(t.Context(), say(""))
			if err != nil {
				require.ErrorIs(t, err, nnrp.ErrLimit)
				require.ErrorIs(t, err, nnrp.ErrNotSent)
				break
			}
			if err := session.Cancel(t.Context(), cancelOf(id), nil); err != nil {
				t.Fatal(err)
			}
		}
		require.Equal(t, 1<<14, ended)
		_, err := session.NextResult(t.Context())
		require.NoError(t, err)
		start(t, session, say(""))
	})
}

func TestSubmitsThatDieWithTheirConnectionGiveTheirBudgetBack(t *testing.T) {
	bubble(t, func(t *testing.T) {
		server := scripted(t, unlogged, nnrp.WithLimits(nnrp.Limits{OperationBudget: smallBudget}))
		for range 70 {
			peer := server.ScriptClient()
			inject(t, peer, encoded(t, submitPacket(t, peer.SessionID, 1, nil), helloPacket(t)))
			peer.Expect(gen.MessageError)
		}
		time.Sleep(time.Minute)
		session, _ := server.Session(unlimited)
		for range 31 {
			start(t, session, say("hold"))
		}
		synctest.Wait()
		assert.Equal(t, 31, session.Stats().InFlight)
	})
}
