package nnrp_test

import (
	"bytes"
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// storedObjectCost is what a store counts for an object of 1,000 bytes.
const storedObjectCost = 1000 + 256

func objectOf(mark byte) []byte { return bytes.Repeat([]byte{mark}, 1000) }

// echoCached answers with the object that the request refers to.
var echoCached = nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
	references, err := op.Request().References()
	if err != nil {
		return err
	}
	object, found := op.Cached(references[0])
	if !found {
		return op.Reply(ctx, []byte("not in a store"))
	}
	return op.Reply(ctx, object)
})

// cacheUser is a session that caches camera blocks, each named by a namespace and a key.
type cacheUser struct {
	*nnrp.Session
	t   *testing.T
	ctx context.Context
}

func newCacheUser(t *testing.T, address string) cacheUser {
	return cacheUser{loopbackSession(t, address), t, loopbackContext(t)}
}

func startCacheServer(t *testing.T, options ...nnrp.ServerOption) string {
	_, address := loopbackServer(t, anyLoopbackPort, echoCached, options...)
	return address
}

func cameraPut(namespace uint32, key uint64) gen.CachePutMetadata {
	return gen.CachePutMetadata{ObjectKind: gen.CacheCameraBlock, CacheNamespace: namespace, CacheKeyLo: key}
}

func (u cacheUser) put(m gen.CachePutMetadata, object []byte) gen.CacheAckMetadata {
	u.t.Helper()
	ack, err := u.PutCache(u.ctx, m, object)
	require.NoError(u.t, err)
	return ack
}

// fetch returns the object, or else the reason in the server's CACHE_MISS.
func (u cacheUser) fetch(namespace uint32, key uint64) (object []byte, miss gen.CacheMissReason) {
	u.t.Helper()
	request, err := nnrp.TensorRequest(nnrp.Tensor{
		CameraRef: &gen.ObjectReferenceBlock{ObjectKind: gen.CacheCameraBlock, CacheNamespace: namespace, CacheKeyLo: key},
	})
	require.NoError(u.t, err)
	result, err := u.Submit(u.ctx, request)
	require.NoError(u.t, err)
	if result.Err() == nil {
		return result.Body(), gen.MissUnknown
	}
	var drop *nnrp.DropError
	require.ErrorAs(u.t, result.Err(), &drop)
	require.Equal(u.t, gen.DropObjectInvalidated, drop.Reason)
	require.True(u.t, drop.Retryable)
	return nil, u.nextMiss(namespace, key)
}

func (u cacheUser) nextMiss(namespace uint32, key uint64) gen.CacheMissReason {
	u.t.Helper()
	event, err := u.NextEvent(u.ctx)
	require.NoError(u.t, err)
	message, _ := event.Runtime()
	miss, ok := message.Metadata().(gen.CacheMissMetadata)
	require.True(u.t, ok, event)
	require.Equal(u.t, namespace, miss.CacheNamespace)
	require.Equal(u.t, key, miss.CacheKeyLo)
	return miss.MissReason
}

func (u cacheUser) has(namespace uint32, key uint64) bool {
	u.t.Helper()
	object, _ := u.fetch(namespace, key)
	return object != nil
}

func TestCacheHitsAndMisses(t *testing.T) {
	address := startCacheServer(t, nnrp.WithCache(nnrp.CacheLimits{}))
	u := newCacheUser(t, address)
	_, miss := u.fetch(1, 1)
	assert.Equal(t, gen.MissNotFound, miss)

	for mark, status := range []gen.CacheAckStatus{gen.CacheAckAccepted, gen.CacheAckReplaced} {
		assert.Equal(t, status, u.put(cameraPut(1, 1), objectOf(byte(mark))).Status)
		object, _ := u.fetch(1, 1)
		assert.Equal(t, objectOf(byte(mark)), object)
	}
	assert.False(t, u.has(2, 1), "another namespace")
	assert.False(t, newCacheUser(t, address).has(1, 1), "another session")

	otherKind := cameraPut(1, 2)
	otherKind.ObjectKind = gen.CacheTileIndexBlock
	u.put(otherKind, objectOf(0))
	_, miss = u.fetch(1, 2)
	assert.Equal(t, gen.MissSchemaMismatch, miss)

	for _, key := range []uint64{1, 3} { // only the second is answered
		require.NoError(t, u.ReferenceCache(u.ctx, gen.CacheReferenceMetadata{CacheNamespace: 1, CacheKeyLo: key}, nil))
	}
	assert.Equal(t, gen.MissNotFound, u.nextMiss(1, 3))
}

func TestCacheObjectExpires(t *testing.T) {
	u := newCacheUser(t, startCacheServer(t, nnrp.WithCache(nnrp.CacheLimits{})))
	brief, lasting := cameraPut(1, 1), cameraPut(1, 2)
	brief.TTLMs, lasting.TTLMs = 5, 3_600_000
	assert.EqualValues(t, 5, u.put(brief, objectOf(1)).AcceptedTTLMs)
	u.put(lasting, objectOf(2))
	time.Sleep(6 * time.Millisecond) // the time to live itself, which began before the ack
	_, miss := u.fetch(1, 1)
	assert.Equal(t, gen.MissExpired, miss)
	assert.True(t, u.has(1, 2))
}

func TestCacheEvictsTheLeastRecentlyUsed(t *testing.T) {
	u := newCacheUser(t, startCacheServer(t, nnrp.WithCache(nnrp.CacheLimits{SessionBytes: 2 * storedObjectCost})))
	u.put(cameraPut(1, 1), objectOf(1))
	u.put(cameraPut(1, 2), objectOf(2))
	require.True(t, u.has(1, 1))
	u.put(cameraPut(1, 3), objectOf(3))
	assert.Equal(t, []bool{true, false, true}, []bool{u.has(1, 1), u.has(1, 2), u.has(1, 3)})

	ack, err := u.PutCache(u.ctx, cameraPut(1, 1), make([]byte, 2*storedObjectCost))
	require.ErrorIs(t, err, nnrp.ErrCacheRejected)
	assert.EqualValues(t, 2*storedObjectCost-256, ack.MaxObjectBytes)
	assert.False(t, u.has(1, 1), "the key no longer means the old object")
	assert.True(t, u.has(1, 3), "an object that cannot fit evicts nothing")
}

func TestCacheIsBoundedAcrossSessions(t *testing.T) {
	address := startCacheServer(t, nnrp.WithCache(nnrp.CacheLimits{ServerBytes: 2 * storedObjectCost}))
	first, second, third := newCacheUser(t, address), newCacheUser(t, address), newCacheUser(t, address)
	pinned := cameraPut(1, 1)
	pinned.Flags = gen.CachePutPinned
	first.put(pinned, objectOf(1))
	first.put(cameraPut(1, 2), objectOf(2))
	second.put(cameraPut(1, 1), objectOf(3))
	event, err := first.NextEvent(first.ctx)
	require.NoError(t, err)
	told, _ := event.Runtime()
	assert.Equal(t, pinned.CacheKey(), told.Metadata().(gen.CacheInvalidateMetadata).CacheKey(), "the largest holder gives way, and is told")

	_, err = third.PutCache(third.ctx, cameraPut(1, 1), objectOf(4))
	require.ErrorIs(t, err, nnrp.ErrCacheRejected)
	assert.True(t, first.has(1, 2) && second.has(1, 1), "nobody gives way to an equal")
	require.NoError(t, first.Close())
	comesTrue(t, func() bool {
		_, err := third.PutCache(third.ctx, cameraPut(1, 1), objectOf(4))
		return err == nil
	})
}

func TestCacheInvalidation(t *testing.T) {
	address := startCacheServer(t, nnrp.WithCache(nnrp.CacheLimits{}))
	for name, c := range map[string]struct {
		what gen.CacheInvalidateMetadata
		left []bool
	}{
		"key":        {gen.CacheInvalidateMetadata{InvalidateScope: gen.InvalidateObjectKey, CacheNamespace: 1, CacheKeyLo: 1}, []bool{false, true, true}},
		"kind":       {gen.CacheInvalidateMetadata{InvalidateScope: gen.InvalidateObjectKind, CacheNamespace: 1, CacheKeyHi: uint64(gen.CacheCameraBlock)}, []bool{false, false, true}},
		"other kind": {gen.CacheInvalidateMetadata{InvalidateScope: gen.InvalidateObjectKind, CacheNamespace: 1, CacheKeyHi: uint64(gen.CacheTileIndexBlock)}, []bool{true, true, true}},
		"namespace":  {gen.CacheInvalidateMetadata{InvalidateScope: gen.InvalidateNamespace, CacheNamespace: 2}, []bool{true, true, false}},
		"session":    {gen.CacheInvalidateMetadata{InvalidateScope: gen.InvalidateWholeSession}, []bool{false, false, false}},
	} {
		t.Run(name, func(t *testing.T) {
			u := newCacheUser(t, address)
			for _, m := range []gen.CachePutMetadata{cameraPut(1, 1), cameraPut(1, 2), cameraPut(2, 1)} {
				u.put(m, objectOf(1))
			}
			require.NoError(t, u.InvalidateCache(u.ctx, c.what))
			assert.Equal(t, c.left, []bool{u.has(1, 1), u.has(1, 2), u.has(2, 1)})
		})
	}
}

func TestPutCacheWithoutAStoreIsRejected(t *testing.T) {
	ignoring := nnrp.WithEventHandler(func(context.Context, *nnrp.ServerSession, nnrp.RuntimeEvent) {})
	for _, options := range [][]nnrp.ServerOption{nil, {ignoring}} {
		u := newCacheUser(t, startCacheServer(t, options...))
		_, err := u.PutCache(u.ctx, cameraPut(1, 1), objectOf(1))
		require.ErrorIs(t, err, nnrp.ErrCacheRejected)
		require.ErrorContains(t, err, gen.ErrorUnsupportedCapability.String())
		object, _ := u.fetch(1, 1)
		assert.Equal(t, "not in a store", string(object), "references are left to the handler")
	}
}

func TestEventHandlerAcksAPutItself(t *testing.T) {
	objects, proceed := make(chan []byte, 2), make(chan struct{})
	u := newCacheUser(t, startCacheServer(t, nnrp.WithEventHandler(func(ctx context.Context, session *nnrp.ServerSession, event nnrp.RuntimeEvent) {
		put := event.Metadata().(gen.CachePutMetadata)
		objects <- event.Body
		<-proceed
		assert.NoError(t, session.SendCacheAck(ctx, gen.CacheAckMetadata{
			CacheNamespace: put.CacheNamespace, CacheKeyLo: put.CacheKeyLo, Status: gen.CacheAckAccepted, AcceptedTTLMs: uint32(event.Body[0]),
		}))
	})))
	impatient, giveUp := context.WithCancel(u.ctx)
	go func() {
		assert.Equal(t, objectOf(1), <-objects)
		giveUp()
	}()
	_, err := u.PutCache(impatient, cameraPut(1, 1), objectOf(1))
	require.ErrorIs(t, err, context.Canceled)
	close(proceed)
	assert.EqualValues(t, 2, u.put(cameraPut(1, 1), objectOf(2)).AcceptedTTLMs, "neither the first put's ack nor a rejection")
}

func TestPutCacheEndsWithItsLink(t *testing.T) {
	arrived := make(chan struct{})
	server, address := loopbackServer(t, anyLoopbackPort, echoCached, nnrp.WithEventHandler(func(ctx context.Context, _ *nnrp.ServerSession, _ nnrp.RuntimeEvent) {
		close(arrived)
		<-ctx.Done()
	}))
	go func() {
		<-arrived
		server.Close()
	}()
	u := newCacheUser(t, address)
	_, err := u.PutCache(u.ctx, cameraPut(1, 1), objectOf(1))
	require.ErrorIs(t, err, nnrp.ErrLinkLost)
}
