package faults_test

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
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

func TestShutdownWaitsForTheEventHandler(t *testing.T) {
	for _, clientLeaves := range []bool{false, true} {
		bubble(t, func(t *testing.T) {
			var handled atomic.Int32
			server := scripted(t, nnrp.WithEventHandler(func(context.Context, *nnrp.ServerSession, nnrp.RuntimeEvent) {
				time.Sleep(time.Second)
				handled.Add(1)
			}))
			client, _ := server.Connect()
			session := open(t, client)
			for range 20 {
				require.NoError(t, session.InvalidateCache(t.Context(), gen.CacheInvalidateMetadata{}))
			}
			if clientLeaves {
				require.NoError(t, client.Close())
			}
			synctest.Wait()
			require.NoError(t, server.Shutdown(t.Context()))
			assert.EqualValues(t, 20, handled.Load())
		})
	}
}

func TestARequestThatADrainingServerNeverTookIsNotSent(t *testing.T) {
	bubble(t, func(t *testing.T) {
		server := scripted(t)
		session, link := server.Session()
		requireEcho(t, session, 1)
		link.ToServer.Delay(time.Second)
		link.ToClient.Delay(time.Second)
		stopped := make(chan error)
		go func() { stopped <- server.Shutdown(t.Context()) }()
		_, err := session.Submit(t.Context(), say("late"))
		assert.ErrorIs(t, err, nnrp.ErrNotSent)
		assert.ErrorIs(t, err, nnrp.ErrLinkLost)
		assert.NoError(t, <-stopped)
	})
}

// brittle is a carrier whose listeners the test can break.
type brittle struct{ listeners *[]net.Listener }

func (brittle) Transport() gen.TransportID { return gen.TransportTCP }

func (b brittle) Listen(locator *url.URL, _ *tls.Config) (net.Listener, error) {
	listener, err := net.Listen("tcp", locator.Host)
	*b.listeners = append(*b.listeners, listener)
	return listener, err
}

func TestAListenerThatDiesClosesItsSetAndIsNamed(t *testing.T) {
	var listeners []net.Listener
	server := nnrp.NewServer(script.Handler, unlogged, nnrp.WithCarriers(brittle{&listeners}))
	defer server.Close()
	bound, err := server.Listen(anyPort, anyPort)
	require.NoError(t, err)
	session := open(t, dial(t, bound[0]))
	require.NoError(t, server.Err())
	listeners[1].Close()
	<-server.Done()
	var failed *nnrp.ListenerError
	require.ErrorAs(t, server.Err(), &failed)
	assert.Equal(t, bound[1], failed.Address)
	_, err = listeners[0].Accept()
	assert.ErrorIs(t, err, net.ErrClosed)
	requireEcho(t, session, 1)
}

func TestADropArrivesWhole(t *testing.T) {
	for _, drop := range []*nnrp.DropError{{}, {Retryable: true}, {Diagnostic: "GPU busy"}, {Reason: gen.DropBackpressure, Retryable: true, Diagnostic: "full"}} {
		session, _ := serve(t, func(context.Context, *nnrp.Operation) error { return fmt.Errorf("wrapped: %w", drop) }).Session()
		_, err := nnrp.Call(t.Context(), session, say(""))
		assert.Equal(t, drop, err)
	}
}

func TestASessionsShutdownLetsItsOperationsEnd(t *testing.T) {
	bubble(t, func(t *testing.T) {
		client, _ := scripted(t).Connect()
		session := open(t, client, nnrp.WithMaxInFlight(1))
		start(t, session, say("deaf 3s"))
		waiting := make(chan error)
		go func() {
			_, err := session.Submit(t.Context(), say("waits"))
			waiting <- err
		}()
		synctest.Wait()
		assert.Equal(t, 3*time.Second, timed(func() { assert.NoError(t, session.Shutdown(t.Context())) }))
		assert.ErrorIs(t, <-waiting, nnrp.ErrNotSent)
		result, err := session.NextResult(t.Context())
		require.NoError(t, cmp.Or(err, result.Err()))

		session = open(t, client)
		start(t, session, say("hold"))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		assert.ErrorIs(t, session.Shutdown(ctx), context.DeadlineExceeded)
		assert.ErrorIs(t, session.Err(), nnrp.ErrClosed)
	})
}

// ahead is the connection to a server whose clock, as its probe acks have it, is 30 s ahead.
type ahead struct {
	net.Conn
	packets *nnrp.PacketReader
}

func (c ahead) Read(b []byte) (int, error) {
	p, err := c.packets.Read()
	if err != nil {
		return 0, err
	}
	if ack, ok := gen.MsgTransportProbeAck.Match(p.Header.Type, p.Meta); ok {
		ack.ServerRecvTsUs += 30e6
		p.Meta, _ = ack.MarshalBinary()
	}
	data, err := p.AppendBinary(nil)
	return copy(b, data), err
}

func TestAGoServerGoesByTheTimeThatIsLeft(t *testing.T) {
	bubble(t, func(t *testing.T) {
		left := make(chan time.Duration, 1)
		server := serve(t, func(ctx context.Context, op *nnrp.Operation) error {
			deadline, _ := ctx.Deadline()
			assert.Equal(t, deadline, op.Request().Deadline)
			left <- time.Until(deadline)
			return waitForEnd(ctx, op)
		})
		session := open(t, dial(t, nnrptest.Endpoint, nnrp.WithProviders(nnrptest.Provider(func(link *nnrptest.Link) {
			link.Client = ahead{link.Client, nnrp.NewPacketReader(link.Client)}
			server.Accept(link)
		}))))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		assert.Equal(t, time.Second, timed(func() {
			_, err := session.Submit(ctx, say(""))
			assert.ErrorIs(t, err, nnrp.ErrExpired)
		}))
		assert.Equal(t, time.Second, <-left)
	})
}

func TestSessionsShareTheConnectionsCredit(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var running atomic.Int32
		client, _ := serve(t, func(ctx context.Context, op *nnrp.Operation) error {
			if len(op.Body()) == 0 {
				return op.Session().SendFlowUpdate(ctx, gen.FlowUpdateMetadata{ScopeKind: gen.FlowScopeConnection, FlowFlags: gen.FlowCreditValid, ConnectionCredit: 2})
			}
			assert.LessOrEqual(t, running.Add(1), int32(2))
			time.Sleep(time.Second)
			running.Add(-1)
			return nil
		}).Connect()
		submit(t, open(t, client), say(""))
		var calls sync.WaitGroup
		for range 6 {
			session := open(t, client)
			calls.Go(func() { submit(t, session, say("work")) })
		}
		assert.Equal(t, 3*time.Second, timed(calls.Wait))
	})
}
