//go:build long

package interop

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

// These tests run real sockets through a relay, in real time and with the default limits.

var networkCarriers = []rustpeer.Carrier{rustpeer.TCP, rustpeer.TLS, rustpeer.QUIC, rustpeer.WS, rustpeer.WSS}

// eachNetworkCarrier runs test on all of them at once, however few cores there are: it mostly waits.
func eachNetworkCarrier(t *testing.T, test func(*testing.T, rustpeer.Carrier)) {
	var all sync.WaitGroup
	for _, carrier := range networkCarriers {
		all.Go(func() { t.Run(string(carrier), func(t *testing.T) { test(t, carrier) }) })
	}
	all.Wait()
}

// sized answers with as many bytes as a short request asks for, and any other with none.
var sized = nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
	size, _ := strconv.Atoi(string(op.Body()[:min(len(op.Body()), 10)]))
	return op.Reply(ctx, noise()[:size])
})

func transfer(t *testing.T, session *nnrp.Session, size int, upload bool) time.Duration {
	request, want := command(strconv.Itoa(size)), size
	if upload {
		request, want = nnrp.RawRequest(noise()[:size]), 0
	}
	start := time.Now()
	result, err := session.Submit(bounded(t), request)
	require.NoError(t, err)
	require.NoError(t, result.Err())
	require.Equal(t, want, len(result.Body()))
	return time.Since(start)
}

func TestLinkIsFilledByALargeBody(t *testing.T) {
	const rate, size = 25_000_000, 32 << 20
	for _, carrier := range networkCarriers {
		t.Run(string(carrier), func(t *testing.T) {
			server, _ := startGo(t, carrier, sized)
			session := open(t, (&relay{t: t, rate: rate}).through(server).connect(t))
			for _, upload := range []bool{true, false} {
				filled := func() float64 { return size / (transfer(t, session, size, upload) - roundTrip).Seconds() / rate }
				first, second := filled(), filled()
				t.Logf("upload=%v: the first body fills %.0f%% of the link, the second %.0f%%", upload, 100*first, 100*second)
				assert.Greater(t, max(first, second), 0.4, "a window that does not grow gives far less, a busy machine more")
			}
		})
	}
}

func TestLinkOf8KBASecondLives(t *testing.T) {
	t.Parallel()
	eachNetworkCarrier(t, func(t *testing.T, carrier rustpeer.Carrier) {
		const size = 400_000 // 50 s each way
		target, server := startGo(t, carrier, sized)
		session := open(t, (&relay{t: t, rate: 8000}).through(target).connect(t))
		transfer(t, session, size, true)
		stopped := make(chan error, 1)
		time.AfterFunc(time.Second, func() { stopped <- server.Shutdown(t.Context()) })
		transfer(t, session, size, false)
		assert.NoError(t, await(t, stopped))
	})
}

func TestLinkThatVanishesEndsItsHandlers(t *testing.T) {
	t.Parallel()
	eachNetworkCarrier(t, func(t *testing.T, carrier rustpeer.Carrier) {
		ended := make(chan struct{})
		server, _ := startGo(t, carrier, nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) (err error) {
			defer close(ended)
			for ; err == nil; time.Sleep(100 * time.Millisecond) {
				err = op.Partial(ctx, []byte("held"))
			}
			return err
		}))
		link := &relay{t: t, rate: 1e6}
		hold(t, open(t, link.through(server).connect(t)))
		link.cut.Store(true)
		start := time.Now()
		await(t, ended)
		t.Logf("the handler ended after %.0f s", time.Since(start).Seconds())
		assert.Less(t, time.Since(start), 45*time.Second)
	})
}

func TestLinkToARestartedQUICServerFailsAtOnce(t *testing.T) {
	target, server := startGo(t, rustpeer.QUIC, sized)
	link := &relay{t: t, rate: 1e6}
	session := open(t, link.through(target).connect(t))
	link.cut.Store(true)
	require.NoError(t, server.Close())
	time.Sleep(roundTrip) // its last packets are lost
	_, err := newServer(t, sized, target.cert).Listen(target.locator)
	require.NoError(t, err)
	link.cut.Store(false)

	_, err = session.Submit(bounded(t), command("1"))
	assert.ErrorIs(t, err, nnrp.ErrLinkLost)
	assert.ErrorContains(t, err, "as after a restart")
}
