package faults_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"os"
	"reflect"
	"regexp"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
)

func TestTheManualListsEveryLimitWithItsDefault(t *testing.T) {
	manual, err := os.ReadFile("../../docs/limits.md")
	require.NoError(t, err)
	listed, want := map[string]string{}, map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `([A-Za-z]+)` \\| ([^|]+) \\|").FindAllStringSubmatch(string(manual), -1) {
		listed[row[1]] = row[2]
	}
	for field, value := range reflect.ValueOf(nnrp.DefaultLimits()).Fields() {
		switch n := value.Int(); {
		case field.Type == reflect.TypeFor[time.Duration]():
			want[field.Name] = fmt.Sprint(time.Duration(n).Seconds(), " s")
		case n%(1<<20) == 0:
			want[field.Name] = fmt.Sprint(n>>20, " MiB")
		default:
			want[field.Name] = fmt.Sprint(n)
		}
	}
	assert.Equal(t, want, listed)
}

func TestEveryLimitIsChecked(t *testing.T) {
	for field := range reflect.TypeFor[nnrp.Limits]().Fields() {
		var limits nnrp.Limits
		reflect.ValueOf(&limits).Elem().FieldByIndex(field.Index).SetInt(-1)
		_, err := nnrp.NewServer(nnrp.HandlerFunc(waitForEnd), nnrp.WithLimits(limits)).Listen(anyPort)
		assert.ErrorContains(t, err, "Limits."+field.Name)
	}
}

func TestAClientKeepsToTheServersPacketLimit(t *testing.T) {
	const limit, head = 100_000, gen.HeaderSize + gen.FrameSubmitMetadataSize
	session, _ := scripted(t, nnrp.WithLimits(nnrp.Limits{MaxPacketBytes: limit})).Session()
	_, err := session.Submit(t.Context(), nnrp.RawRequest(filler(limit-head+1)))
	require.ErrorIs(t, err, nnrp.ErrTooLarge)
	require.ErrorIs(t, err, nnrp.ErrNotSent)
	requireEcho(t, session, limit-head)
}

func TestCountsPastTheirLimitAreRefusedUntilOneLeaves(t *testing.T) {
	bubble(t, func(t *testing.T) {
		server := scripted(t, nnrp.WithLimits(nnrp.Limits{MaxConnections: 2, MaxSessions: 3, MaxSessionsPerConnection: 2, MaxResumableSessions: 1}))
		first, _ := server.Connect()
		second, _ := server.Connect()
		refused := func(client *nnrp.Client, resumable bool, text string) {
			t.Helper()
			_, err := client.OpenSession(t.Context(), nnrp.WithResume(resumable))
			require.Equal(t, text, requireRefusal(t, err, gen.SessionErrorLimitReached))
		}
		open(t, first, nnrp.WithResume(true))
		open(t, first)
		refused(first, false, "the connection has 2 sessions")
		refused(second, true, "the server has 1 resumable sessions")
		open(t, second)
		refused(second, false, "the server has 3 sessions")
		_, err := nnrp.Connect(t.Context(), nnrptest.Endpoint, nnrp.WithProviders(nnrptest.Provider(server.Accept)))
		require.ErrorContains(t, err, "the server has 2 connections")

		require.NoError(t, first.Detach())
		synctest.Wait()
		third, _ := server.Connect()
		open(t, third)
		open(t, third, nnrp.WithResume(true)) // the parked one gives way
	})
}

func TestASessionRuns256OperationsAtOnce(t *testing.T) {
	bubble(t, func(t *testing.T) {
		session, _ := scripted(t).Session(unlimited)
		assert.Equal(t, 2*time.Second, timed(func() {
			for range 512 {
				start(t, session, say("deaf 1s"))
			}
			for range 512 {
				result, err := session.NextResult(t.Context())
				require.NoError(t, err)
				require.NoError(t, result.Err())
			}
		}))
	})
}

func TestCancelledHandlersThatLingerCountAgainstTheBudget(t *testing.T) {
	bubble(t, func(t *testing.T) {
		session, _ := scripted(t, nnrp.WithLimits(nnrp.Limits{OperationBudget: smallBudget})).Session()
		for range 76 { // the budget and a connection's floor, at a little over 16 KiB each
			leaveStream(t, session, "deaf 1s")
		}
		assert.True(t, requireDrop(t, submit(t, session, say("one more")), gen.DropBackpressure).Retryable)
		time.Sleep(2 * time.Second)
		requireEcho(t, session, 1)
	})
}

// fullFor starts a server whose budget for large bodies, of 1 MiB, is held for a while.
func fullFor(t *testing.T, span time.Duration) *nnrptest.Server {
	server := serve(t, func(ctx context.Context, op *nnrp.Operation) error {
		if len(op.Body()) == 1<<20 {
			time.Sleep(span)
		}
		return op.Reply(ctx, op.Body())
	}, unlogged, nnrp.WithLimits(nnrp.Limits{BodyBudget: 1 << 20}))
	holder, _ := server.Session()
	start(t, holder, nnrp.RawRequest(filler(1<<20)))
	synctest.Wait()
	return server
}

func TestAGoClientsBodyWaitsForBudgetUnlessThereCouldNeverBeEnough(t *testing.T) {
	bubble(t, func(t *testing.T) {
		session, _ := fullFor(t, time.Hour).Session()
		assert.Zero(t, timed(func() { _ = requireDrop(t, submit(t, session, nnrp.RawRequest(filler(2<<20))), gen.DropBackpressure) }))
		assert.Equal(t, time.Hour, timed(func() { requireEcho(t, session, 600_000) }))
	})
}

func TestFailFastDoesNotWaitForAServersMemory(t *testing.T) {
	bubble(t, func(t *testing.T) {
		client, _ := fullFor(t, time.Minute).Connect()
		session := open(t, client, nnrp.WithFailFast())
		assert.Zero(t, timed(func() {
			_, err := session.Submit(t.Context(), nnrp.RawRequest(filler(600_000)))
			assert.ErrorIs(t, err, nnrp.ErrBusy)
			assert.ErrorIs(t, err, nnrp.ErrNotSent)
		}))
		time.Sleep(2 * time.Minute)
		requireEcho(t, session, 600_000)
	})
}

func TestABodyWithoutCreditIsDroppedAndItsSessionGoesOn(t *testing.T) {
	bubble(t, func(t *testing.T) {
		session := open(t, asAnotherServer(t, fullFor(t, time.Minute)))
		for size, wait := range map[int]time.Duration{600_000: nnrp.DefaultLimits().StallTimeout / 3, 2 << 20: 0} {
			assert.Equal(t, wait, timed(func() { _ = requireDrop(t, submit(t, session, nnrp.RawRequest(filler(size))), gen.DropBackpressure) }))
			requireEcho(t, session, 1)
		}
	})
}

func TestAClientsWaitsEndAtTheirLimits(t *testing.T) {
	limits := nnrp.Limits{HandshakeTimeout: 7 * time.Second, StallTimeout: 11 * time.Second, CloseTimeout: 13 * time.Second, KeepAlive: time.Minute}
	for name, c := range map[string]struct {
		wait func(*nnrp.Client, *nnrp.Session) error
		took time.Duration
		says string
	}{
		"open": {func(c *nnrp.Client, _ *nnrp.Session) error {
			_, err := c.OpenSession(context.Background())
			return err
		}, limits.HandshakeTimeout, "no NNRP answer within 7s"},
		"write": {func(_ *nnrp.Client, s *nnrp.Session) error {
			_, err := s.Submit(context.Background(), nnrp.RawRequest(filler(50_000)))
			return err
		}, limits.StallTimeout, "it read nothing for 11s"},
		"close":   {func(_ *nnrp.Client, s *nnrp.Session) error { return s.Close() }, limits.CloseTimeout, "not acknowledged"},
		"silence": {func(c *nnrp.Client, _ *nnrp.Session) error { <-c.Done(); return c.Err() }, 3 * limits.KeepAlive, "silent for 3m"},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				client, link := scripted(t).Connect(nnrp.WithLimits(limits))
				session := open(t, client)
				link.ToServer.Buffer(10_000)
				link.ToServer.StallAfter(0)
				took := timed(func() { assert.ErrorContains(t, c.wait(client, session), c.says) })
				if name == "silence" { // it is looked for three times in each StallTimeout
					took = took.Truncate(limits.KeepAlive)
				}
				assert.Equal(t, c.took, took)
			})
		})
	}
}

func TestAServerGivesUpOnAClientThatDoesNotRead(t *testing.T) {
	bubble(t, func(t *testing.T) {
		causes := make(chan error)
		peer := serve(t, func(ctx context.Context, op *nnrp.Operation) error {
			causes <- op.Reply(ctx, filler(1<<20))
			return nil
		}).ScriptClient()
		peer.Link.ToClient.StallAfter(0)
		peer.Submit(1, nil)
		assert.Equal(t, nnrp.DefaultLimits().StallTimeout, timed(func() { assert.ErrorIs(t, <-causes, nnrp.ErrStalled) }))
	})
}

// read takes a stream's events with a pause after each, and counts them.
func read(t *testing.T, session *nnrp.Session, command string, pause time.Duration) (events int, err error) {
	for _, err = range session.Stream(t.Context(), say(command)) {
		events++
		time.Sleep(pause)
	}
	return events, err
}

func TestAReaderOfATokenASecondDoesNotSlow200Others(t *testing.T) {
	bubble(t, func(t *testing.T) {
		session, _ := scripted(t).Session(unlimited)
		var readers sync.WaitGroup
		readers.Go(func() {
			events, err := read(t, session, "stream 10000 16", time.Second)
			assert.NoError(t, err)
			assert.Equal(t, 10001, events)
		})
		for range 200 {
			readers.Go(func() {
				assert.Equal(t, 40*time.Millisecond, timed(func() {
					events, err := read(t, session, "words 10ms a b c d", 0)
					assert.NoError(t, err)
					assert.Equal(t, 5, events)
				}))
			})
		}
		readers.Wait()
	})
}

// untagged is the connection of a client that cannot tell a Go server from another.
type untagged struct{ net.Conn }

func (c untagged) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	copy(b, bytes.ReplaceAll(b[:n], binary.LittleEndian.AppendUint32(nil, gen.GoPeerMark), []byte("rust")))
	return n, err
}

func asAnotherServer(t *testing.T, server *nnrptest.Server, options ...nnrp.ClientOption) *nnrp.Client {
	return dial(t, nnrptest.Endpoint, append(options, nnrp.WithProviders(nnrptest.Provider(func(link *nnrptest.Link) {
		link.Client = untagged{link.Client}
		server.Accept(link)
	})))...)
}

func TestOnAnotherServerASteadyReaderOfLargeFramesIsNotFailed(t *testing.T) {
	bubble(t, func(t *testing.T) {
		session := open(t, asAnotherServer(t, scripted(t)))
		start(t, session, say("hold"))
		events, err := read(t, session, "stream 160 262144", 40*time.Millisecond)
		require.NoError(t, err)
		require.Equal(t, 161, events)
	})
}

func TestOnAnotherServerAReaderWhoseQueueFillsLosesNothingAloneAndFailsInCompany(t *testing.T) {
	bubble(t, func(t *testing.T) {
		session := open(t, asAnotherServer(t, scripted(t), nnrp.WithLimits(nnrp.Limits{QueueBytes: 64 << 10})))
		events, err := read(t, session, "stream 2000 1000", 100*time.Millisecond)
		require.NoError(t, err)
		require.Equal(t, 2001, events)

		failed := make(chan error)
		go func() {
			_, err := read(t, session, "stream 2000 1000", time.Second)
			failed <- err
		}()
		time.Sleep(time.Second / 2)
		held := timed(func() { requireEcho(t, session, 1) })
		// The time starts again if the reader takes a long run of events in its first seconds.
		assert.InDelta(t, 3, held.Seconds(), 1.01)
		assert.ErrorIs(t, <-failed, nnrp.ErrSlowConsumer)
	})
}

func TestHeldDeadlinesAndEarlyControlsAreBounded(t *testing.T) {
	bubble(t, func(t *testing.T) {
		server := scripted(t)
		session, _ := server.Session()
		for id := range uint64(4096) {
			require.NoError(t, session.UpdateDeadline(t.Context(), gen.SchedulingMetadata{OperationID: id + 1, DeadlineUnixMs: 1}))
		}
		require.ErrorIs(t, session.UpdateDeadline(t.Context(), gen.SchedulingMetadata{OperationID: 5000, DeadlineUnixMs: 1}), nnrp.ErrLimit)

		peer := server.ScriptClient()
		for frame := range uint32(257) {
			peer.Send(gen.Header{Type: gen.MessagePriorityUpdate, FrameID: frame + 1}, gen.SchedulingMetadata{OperationID: 1})
		}
		assert.Contains(t, string(peer.Expect(gen.MessageError).Body), "more than 256 submits")
	})
}

func TestAPutWithoutBudgetIsRejectedAndItsSessionGoesOn(t *testing.T) {
	bubble(t, func(t *testing.T) {
		session, _ := scripted(t, nnrp.WithCache(nnrp.CacheLimits{}), nnrp.WithLimits(nnrp.Limits{BodyBudget: 100_000})).Session()
		_, err := session.PutCache(t.Context(), gen.CachePutMetadata{ObjectKind: 1, CacheKeyLo: 7}, filler(200_000))
		require.ErrorIs(t, err, nnrp.ErrCacheRejected)
		requireEcho(t, session, 1)
	})
}

func TestOpensThatWereGivenUpAreBounded(t *testing.T) {
	bubble(t, func(t *testing.T) {
		client, link := scripted(t).Connect(nnrp.WithLimits(nnrp.Limits{HandshakeTimeout: time.Millisecond}))
		link.ToServer.StallAfter(0)
		for range 4096 {
			_, err := client.OpenSession(t.Context())
			require.ErrorIs(t, err, context.DeadlineExceeded)
		}
		_, err := client.OpenSession(t.Context())
		assert.ErrorIs(t, err, nnrp.ErrLimit)
	})
}
