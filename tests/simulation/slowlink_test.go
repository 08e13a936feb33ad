package simulation_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
	"github.com/nnrpgo/nnrp-go/tests/script"
)

var defaults nnrp.Limits

func TestNoTimerEndsALinkThatMoves(t *testing.T) {
	trials(t, func(t *trial) {
		t.serve(work, defaults)
		c := t.connect(defaults)
		c.slowDown()
		var calls sync.WaitGroup
		for _, j := range t.transfers(pick[int64](t.dice, 400<<10, 2<<20, 6<<20)) {
			time.Sleep(pick(t.dice, 0, 0, t.span(20*time.Second)))
			calls.Go(func() { assert.NoError(t, c.do(t.Context(), j, nil), "%+v", j) })
		}
		calls.Wait()
		time.Sleep(2 * time.Minute)
		assert.NoError(t, c.Err())
		t.Log(c.why())
	})
}

func TestAShortBudgetEndsNoLinkThatMoves(t *testing.T) {
	trials(t, func(t *trial) {
		t.serve(work, nnrp.Limits{BodyBudget: 1 << 20})
		slow, other := t.connect(defaults), t.connect(defaults)
		slow.slowDown()
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go func() {
			for sleep(ctx, 7*time.Second) == nil {
				_ = other.do(ctx, job{Size: 700 << 10, Think: time.Second}, nil)
			}
		}()
		j := job{Size: pick[int64](t.dice, 0, 500<<10), ResultSize: pick[int64](t.dice, 0, 1<<20)}
		assert.NoError(t, slow.do(ctx, j, nil), "%+v", j)
		assert.NoError(t, slow.Err(), slow.why())
	})
}

// Other servers say nothing during an upload, and other clients nothing during a download. What a buffer
// hides cannot then be told from a dead link, so these have no more than the usual one.
func TestNoTimerEndsALinkToAnotherRuntime(t *testing.T) {
	trials(t, func(t *trial) {
		body := make([]byte, pick(t.dice, 100<<10, 1<<20, 3<<20))
		slowDown := func(link *nnrptest.Link) {
			for _, f := range []*nnrptest.Flow{link.ToServer, link.ToClient} {
				f.Rate(pick(t.dice, slowest, slowest, 100_000))
				f.Buffer(pick(t.dice, 16<<10, 256<<10))
			}
		}
		next := func(peer *nnrptest.Peer, want gen.MessageType) nnrp.Packet {
			packet, err := peer.Next()
			for tries := 0; err != nil && tries < 20; tries++ { // each waits a minute
				packet, err = peer.Next()
			}
			require.NoError(t, err)
			require.Equal(t, want, packet.Header.Type)
			return packet
		}
		if t.chance(0.5) {
			client := nnrptest.NewServer(t, script.Handler).ScriptClient()
			slowDown(client.Link)
			client.Submit(1, body)
			assert.Len(t, next(client, gen.MessageResultPush).Body, len(body))
			return
		}
		session, server := nnrptest.ScriptServer(t)
		slowDown(server.Link)
		_, err := session.SubmitNoWait(t.Context(), nnrp.RawRequest(body))
		require.NoError(t, err)
		server.Result(next(server, gen.MessageFrameSubmit), body)
		result, err := session.NextResult(t.Context())
		require.NoError(t, err)
		assert.NoError(t, result.Err())
	})
}
