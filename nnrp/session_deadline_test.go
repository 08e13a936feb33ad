package nnrp_test

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
)

func timeIn(id uint64, d time.Duration) gen.SchedulingMetadata {
	return gen.SchedulingMetadata{OperationID: id, DeadlineUnixMs: uint64(time.Now().Add(d).UnixMilli()), Flags: gen.SchedulingDiscardStale}
}

func TestAHandlersOwnTimeoutHoldsWhateverTheClientDoes(t *testing.T) {
	type move = func(*nnrp.Session, context.Context, gen.SchedulingMetadata) error
	for name, c := range map[string]struct {
		move           move
		first, then    time.Duration
		timeout, wants time.Duration
	}{
		"a deadline is postponed":     {(*nnrp.Session).UpdateDeadline, time.Second, time.Hour, 2 * time.Second, time.Second},
		"an expiry is postponed":      {(*nnrp.Session).ExpireAt, time.Second, time.Hour, 2 * time.Second, time.Second},
		"a deadline comes sooner":     {(*nnrp.Session).UpdateDeadline, time.Hour, time.Second, time.Minute, time.Second},
		"its timeout is the earliest": {(*nnrp.Session).UpdateDeadline, time.Minute, time.Hour, 2 * time.Second, 2 * time.Second},
		"it has none, and never asks": {(*nnrp.Session).UpdateDeadline, time.Second, time.Hour, 0, time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				begin, ended := make(chan struct{}), make(chan time.Time, 1)
				session := nnrptest.NewSession(t, nnrp.HandlerFunc(func(ctx context.Context, _ *nnrp.Operation) error {
					<-begin
					if c.timeout != 0 {
						var cancel context.CancelFunc
						ctx, cancel = context.WithTimeout(ctx, c.timeout)
						defer cancel()
					}
					<-ctx.Done()
					assert.Equal(t, context.DeadlineExceeded, ctx.Err())
					ended <- time.Now()
					return nil
				}))
				start := time.Now()
				id, err := session.SubmitNoWait(t.Context(), rawText("work"))
				require.NoError(t, err)
				require.NoError(t, c.move(session, t.Context(), timeIn(id, c.first)))
				synctest.Wait()
				close(begin)
				synctest.Wait()
				require.NoError(t, c.move(session, t.Context(), timeIn(id, c.then)))
				assert.Equal(t, c.wants, (<-ended).Sub(start))
			})
		})
	}
}

// rewritten is one end of a link, whose incoming packets pass through change.
type rewritten struct {
	net.Conn
	packets *nnrp.PacketReader
	change  func(*nnrp.Packet)
}

func rewrite(conn net.Conn, change func(*nnrp.Packet)) net.Conn {
	return rewritten{conn, nnrp.NewPacketReader(conn), change}
}

func (c rewritten) Read(b []byte) (int, error) {
	p, err := c.packets.Read()
	if err != nil {
		return 0, err
	}
	c.change(&p)
	data, err := p.AppendBinary(nil)
	return copy(b, data), err
}

func sessionThrough(t *testing.T, server *nnrptest.Server, alter func(*nnrptest.Link), options ...nnrp.SessionOption) *nnrp.Session {
	client, err := nnrp.Dial(t.Context(), nnrptest.Endpoint, nnrp.WithProviders(nnrptest.Provider(func(link *nnrptest.Link) {
		alter(link)
		server.Accept(link)
	})))
	require.NoError(t, err)
	t.Cleanup(func() { client.Close() })
	session, err := client.OpenSession(t.Context(), options...)
	require.NoError(t, err)
	return session
}

func TestBetweenGoPeersNoWallClockMatters(t *testing.T) {
	for _, step := range []time.Duration{time.Hour, -time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			ended := make(chan time.Time, 1)
			server := nnrptest.NewServer(t, nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
				deadline, _ := ctx.Deadline()
				assert.Equal(t, 3*time.Second, time.Until(deadline))
				assert.Equal(t, deadline, op.Request().Deadline)
				control, err := op.NextControl(ctx)
				require.NoError(t, err)
				assert.Equal(t, timeIn(0, time.Second).DeadlineUnixMs, control.Metadata().(gen.SchedulingMetadata).DeadlineUnixMs)
				<-ctx.Done()
				ended <- time.Now()
				return nil
			}))
			session := sessionThrough(t, server, func(link *nnrptest.Link) {
				link.Server = rewrite(link.Server, func(p *nnrp.Packet) {
					metadata, _ := p.Metadata()
					if m, ok := metadata.(gen.SchedulingMetadata); ok {
						m.DeadlineUnixMs += uint64(step.Milliseconds())
						p.Meta, _ = m.MarshalBinary()
					}
				})
			})
			start, request := time.Now(), rawText("work")
			request.Deadline = start.Add(3 * time.Second)
			id, err := session.SubmitNoWait(t.Context(), request)
			require.NoError(t, err)
			synctest.Wait()
			require.NoError(t, session.ExpireAt(t.Context(), timeIn(id, time.Second)))
			assert.Equal(t, time.Second, (<-ended).Sub(start))
		})
	}
}

func TestABusyLinkFollowsAStepOfAnotherSDKsClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ahead atomic.Int64
		server := nnrptest.NewServer(t, nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
			return op.Reply(ctx, []byte(time.Until(op.Request().Deadline).String()))
		}))
		session := sessionThrough(t, server, func(link *nnrptest.Link) {
			link.Client = rewrite(link.Client, func(p *nnrp.Packet) {
				switch m, _ := p.Metadata(); m := m.(type) {
				case gen.SessionOpenAckMetadata:
					m.ServerSessionTag = 0
					p.Meta, _ = m.MarshalBinary()
				case gen.TransportProbeAckMetadata:
					m.ServerRecvTsUs += uint64(time.Duration(ahead.Load()).Microseconds())
					p.Meta, _ = m.MarshalBinary()
				}
			})
		})
		timeLeft := func() string {
			request := rawText("work")
			request.Deadline = time.Now().Add(time.Minute)
			result, err := nnrp.Call(t.Context(), session, request)
			require.NoError(t, err)
			return string(result.Body())
		}
		require.Equal(t, "1m0s", timeLeft())
		ahead.Store(int64(time.Hour))
		for range 101 {
			timeLeft()
			time.Sleep(100 * time.Millisecond)
		}
		assert.Equal(t, "1h1m0s", timeLeft())
	})
}

func TestADeadlineAllocatesNothingAtEitherEnd(t *testing.T) {
	_, address := loopbackServer(t, "tcp://127.0.0.1:0", nnrp.HandlerFunc(func(context.Context, *nnrp.Operation) error { return nil }))
	session, request := loopbackSession(t, address), rawText("work")
	perCall := func(ctx context.Context) float64 {
		const calls = 1000
		return testing.AllocsPerRun(1, func() {
			for range calls {
				if _, err := session.Submit(ctx, request); err != nil {
					t.Fatal(err)
				}
			}
		}) / calls
	}
	timed, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	assert.Less(t, perCall(timed), perCall(t.Context())+0.5)
}
