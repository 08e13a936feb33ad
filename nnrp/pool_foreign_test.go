package nnrp_test

import (
	"bytes"
	"context"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
)

const (
	adapterAddress = "nnrp://10.0.1.1:4433"
	adapterWork    = 300 * time.Millisecond
	adapterPoll    = 100 * time.Millisecond
)

// vllmAdapter admits sessions and submits as the authors' vLLM adapter does. The runtime acks every session,
// with a limit of 4, and the application serves them in that order as it has places. It forgets finished
// calls only before each poll, and refuses a submit that finds 4 remembered.
type vllmAdapter struct {
	t      *testing.T
	credit uint16
	places chan struct{}
	opens  atomic.Uint32

	mu            sync.Mutex
	running, most int
}

func startAdapter(f *fleet, places int, credit uint16) *vllmAdapter {
	a := &vllmAdapter{t: f.t, credit: credit, places: make(chan struct{}, places)}
	f.Add(adapterAddress, func(link *nnrptest.Link) { go a.read(link.Server) })
	f.t.Cleanup(func() { time.Sleep(time.Minute) }) // for the calls that nobody waits for
	return a
}

func (a *vllmAdapter) send(conn net.Conn, header gen.Header, m gen.Metadata, body ...[]byte) {
	packet, err := nnrp.NewPacket(header, m, body...)
	assert.NoError(a.t, err)
	var whole bytes.Buffer // one write, since several goroutines send
	_, _ = packet.WriteTo(&whole)
	_, _ = whole.WriteTo(conn) // its client may have left
}

func (a *vllmAdapter) read(conn net.Conn) {
	defer conn.Close()
	inboxes := map[uint32]chan nnrp.Packet{}
	reader := nnrp.NewPacketReader(conn)
	for packet, err := reader.Read(); err == nil; packet, err = reader.Read() {
		switch m, _ := packet.Metadata(); m := m.(type) {
		case gen.TransportProbeMetadata:
			a.send(conn, gen.Header{Type: gen.MessageTransportProbeAck}, gen.TransportProbeAckMetadata{ProbeID: m.ProbeID})
		case gen.ClientHelloMetadata:
			a.send(conn, gen.Header{Type: gen.MessageServerHelloAck}, gen.ServerHelloAckMetadata{SelectedVersionMajor: gen.VersionMajor})
		case gen.SessionOpenMetadata:
			id := a.opens.Add(1)
			inboxes[id] = make(chan nnrp.Packet, 1000)
			defer close(inboxes[id])
			go a.serve(conn, inboxes[id])
			a.send(conn, gen.Header{Type: gen.MessageSessionOpenAck, SessionID: id},
				gen.SessionOpenAckMetadata{SessionID: id, GrantedOperationCredit: a.credit, MaxInFlightOperations: 4})
		default:
			inboxes[packet.Header.SessionID] <- packet
		}
	}
}

func (a *vllmAdapter) serve(conn net.Conn, inbox <-chan nnrp.Packet) {
	a.places <- struct{}{}
	defer func() { <-a.places }()
	var ends []time.Time
	for {
		ends = slices.DeleteFunc(ends, func(end time.Time) bool { return time.Until(end) <= 0 })
		select {
		case <-time.After(adapterPoll + time.Millisecond):
		case packet, connected := <-inbox:
			header := gen.Header{Type: gen.MessageResultPush, SessionID: packet.Header.SessionID, FrameID: packet.Header.FrameID}
			result := gen.ResultPushMetadata{PayloadKindBitmap: gen.PayloadOpaqueBytes}
			switch {
			case !connected:
				return
			case packet.Header.Type == gen.MessageSessionClose:
				header.Type = gen.MessageSessionCloseAck
				a.send(conn, header, gen.SessionCloseAckMetadata{CloseStatus: gen.CloseStatusClosed})
				return
			case packet.Header.Type != gen.MessageFrameSubmit:
			case len(ends) >= 4:
				a.send(conn, header, result, []byte("full"))
			default:
				ends = append(ends, time.Now().Add(adapterWork))
				a.count(1)
				time.AfterFunc(adapterWork, func() {
					a.count(-1)
					a.send(conn, header, result, []byte("done"))
				})
			}
		}
	}
}

func (a *vllmAdapter) count(change int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.running += change
	a.most = max(a.most, a.running)
}

func (a *vllmAdapter) mostAtOnce() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.most
}

// callFor keeps callers busy for a span, or for one call each if that is 0. Every call must be served within 10 s.
func callFor(t *testing.T, pool *nnrp.Pool, callers int, span time.Duration) int {
	var served atomic.Int64
	var running sync.WaitGroup
	end := time.Now().Add(span)
	for range callers {
		running.Go(func() {
			for more := true; more; more = time.Now().Before(end) && !t.Failed() {
				ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
				result, err := nnrp.Call(ctx, pool, rawText("x"))
				cancel()
				assert.NoError(t, err)
				assert.NotEqual(t, "full", string(result.Body()))
				served.Add(1)
			}
		})
	}
	running.Wait()
	return int(served.Load())
}

func TestPoolKeepsTheAdapterBusyAndNoCallIsRefused(t *testing.T) {
	withFleet(t, 0, func(t *testing.T, f *fleet) {
		server := startAdapter(f, 8, 2)
		pool := f.pool([]string{adapterAddress})
		served := callFor(t, pool, 48, time.Minute)
		assert.Equal(t, 16, server.mostAtOnce())
		assert.Greater(t, served, int(16*time.Minute/adapterWork)*9/10, "taking turns costs little")

		f.cutAndSettle(adapterAddress) // as in a restart of either end
		assert.Zero(t, pool.Stats().Sessions)
		callFor(t, pool, 96, 0)
	})
}

func TestPoolsTakeTurnsOnTheAdapter(t *testing.T) {
	for name, callers := range map[string][]int{"both saturated": {48, 48}, "one light": {48, 1}, "two that just fill it, and a third": {8, 8, 3}} {
		t.Run(name, func(t *testing.T) {
			withFleet(t, 0, func(t *testing.T, f *fleet) {
				startAdapter(f, 8, 2)
				var pools sync.WaitGroup
				for _, n := range callers {
					pool := f.pool([]string{adapterAddress})
					pools.Go(func() { callFor(t, pool, n, time.Minute) })
					time.Sleep(5 * time.Second)
				}
				pools.Wait()
			})
		})
	}
}

func TestPoolIsServedByAnAdapterWithFewerPlacesThanItAssumes(t *testing.T) {
	withFleet(t, 0, func(t *testing.T, f *fleet) {
		startAdapter(f, 4, 2)
		callFor(t, f.pool([]string{adapterAddress}), 32, 20*time.Second)
	})
}

func TestPoolKeepsOnlyItsLastIdleSessionOnAForeignServer(t *testing.T) {
	withFleet(t, 0, func(t *testing.T, f *fleet) {
		server := startAdapter(f, 8, 2)
		pool := f.pool([]string{adapterAddress}, nnrp.WithPoolLimits(nnrp.PoolLimits{IdleTimeout: 10 * time.Second}))
		callFor(t, pool, 16, 0)
		assert.Equal(t, 8, pool.Stats().Sessions)
		time.Sleep(1100 * time.Millisecond)
		assert.Equal(t, 1, pool.Stats().Sessions)
		callFor(t, pool, 1, time.Minute)
		assert.EqualValues(t, 8, server.opens.Load(), "a lone caller never waits for an open")
		time.Sleep(9 * time.Second)
		assert.Equal(t, 1, pool.Stats().Sessions)
		time.Sleep(1100 * time.Millisecond)
		assert.Zero(t, pool.Stats().Sessions)
	})
}

func TestPoolBoundsOnAForeignServerCanBeRaised(t *testing.T) {
	for name, c := range map[string]struct {
		option nnrp.PoolOption
		credit uint16
		want   int
	}{
		"by the limit":         {nnrp.WithPoolLimits(nnrp.PoolLimits{MaxForeignSessions: 20}), 2, 20 * 2},
		"by the session":       {nnrp.WithClientOptions(nnrp.WithMaxInFlight(4)), 2, 8 * 4},
		"to the server's own":  {nnrp.WithClientOptions(nnrp.WithSessionDefaults(nnrp.WithMaxInFlight(0))), 2, 8 * 4},
		"by the server's word": {nnrp.WithClientOptions(), 3, 8 * 3},
	} {
		t.Run(name, func(t *testing.T) {
			withFleet(t, 0, func(t *testing.T, f *fleet) {
				server := startAdapter(f, 100, c.credit)
				callFor(t, f.pool([]string{adapterAddress}, c.option), c.want, 0)
				assert.Equal(t, c.want, server.mostAtOnce())
			})
		})
	}
}

func TestPoolBoundsNoGoServerBesideAForeignOne(t *testing.T) {
	withFleet(t, 1, func(t *testing.T, f *fleet) {
		startAdapter(f, 8, 2)
		f.workers[0].does(worksFor(5 * time.Second))
		pool := f.pool(append(f.addresses, adapterAddress))
		start := time.Now()
		callFor(t, pool, 216, 0)
		require.Equal(t, 5*time.Second, time.Since(start))
		time.Sleep(30 * time.Second)
		assert.GreaterOrEqual(t, pool.Stats().Endpoints[0].Sessions, 50)
	})
}
