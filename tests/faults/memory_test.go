package faults_test

import (
	"bytes"
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
)

func TestBytesMayBeReusedOnceASendReturnsWithAnError(t *testing.T) {
	const size = 4 << 20
	bubble(t, func(t *testing.T) {
		sent := make(chan error)
		peer := serve(t, func(ctx context.Context, op *nnrp.Operation) error {
			buffer := filler(size)
			err := op.Reply(ctx, buffer)
			clear(buffer)
			sent <- err
			return err
		}).ScriptClient()
		peer.Link.ToClient.StallAfter(1000)
		peer.Submit(1, nil)
		synctest.Wait()
		peer.Send(gen.Header{Type: gen.MessageFrameCancel, FrameID: 1}, gen.NoMetadata{})
		require.ErrorIs(t, <-sent, nnrp.ErrCancelled)
		peer.Link.ToClient.Resume()
		assert.True(t, bytes.Equal(filler(size), peer.Expect(gen.MessageResultPush).Body))

		session, server := nnrptest.ScriptServer(t)
		server.Link.ToServer.StallAfter(1000)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		request := nnrp.RawRequest(filler(10))
		request.BodyParts = [][]byte{filler(size), filler(size)}
		_, err := session.Submit(ctx, request)
		require.ErrorIs(t, err, nnrp.ErrExpired)
		clear(request.BodyParts[0])
		clear(request.BodyParts[1])
		server.Link.ToServer.Resume()
		assert.True(t, bytes.Equal(filler(2*size+10), server.Expect(gen.MessageFrameSubmit).Body))
	})
}

func TestACachedObjectCountsUntilItsLastOperationEnds(t *testing.T) {
	bubble(t, func(t *testing.T) {
		const size = 100_000
		session, _ := serve(t, waitForEnd, nnrp.WithCache(nnrp.CacheLimits{SessionBytes: 5 * size / 2})).Session()
		put := func(content byte) error {
			_, err := session.PutCache(t.Context(), gen.CachePutMetadata{ObjectKind: gen.CacheCameraBlock}, bytes.Repeat([]byte{content}, size))
			return err
		}
		request, err := nnrp.TensorRequest(nnrp.Tensor{CameraRef: &gen.ObjectReferenceBlock{ObjectKind: gen.CacheCameraBlock}})
		require.NoError(t, err)
		require.NoError(t, put(1))
		first := start(t, session, request)
		require.NoError(t, put(2))
		start(t, session, request)
		require.NoError(t, put(2), "the same bytes again take no more room")
		require.ErrorIs(t, put(3), nnrp.ErrCacheRejected)
		require.NoError(t, session.CancelOperation(t.Context(), first))
		synctest.Wait()
		assert.NoError(t, put(3))
	})
}

func TestAConnectionWithoutASessionGivesWay(t *testing.T) {
	bubble(t, func(t *testing.T) {
		server := serve(t, whoAmI, byToken, unlogged, nnrp.WithLimits(nnrp.Limits{MaxConnections: 4}))
		silent, _ := server.Connect()
		refused, _ := server.Connect()
		_, err := refused.OpenSession(t.Context())
		require.Error(t, err)
		oldest, _ := server.Session(token("ann"))
		server.Session(token("ann"))
		for _, victim := range []interface{ Err() error }{refused, silent, oldest} {
			require.NoError(t, victim.Err())
			name := "ann"
			if victim == oldest { // she has three of the four by now
				name = "bob"
			}
			server.Session(token(name))
			time.Sleep(2 * wire.BatonTick) // an idle link may go unread for so long
			synctest.Wait()
			assert.ErrorContains(t, victim.Err(), "had to make room")
		}
	})
}
