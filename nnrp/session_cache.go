package nnrp

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// ErrCacheRejected reports that the server would not keep an object; the ack says more.
var ErrCacheRejected = errors.New("the server rejected the cache object")

// cacheKey names a cached object within a session.
type cacheKey struct {
	namespace uint32
	hi, lo    uint64
}

type cachePut struct {
	key   cacheKey
	ack   gen.CacheAckMetadata
	acked bool
	wake  chan struct{}
}

// maxCachePuts bounds the puts of one session that wait for their acks.
const maxCachePuts = 4096

// PutCache uploads an object for later requests to refer to, and waits for the server's ack.
// It needs the Go runtime; on the Rust one the error is [errors.ErrUnsupported].
func (s *Session) PutCache(ctx context.Context, m gen.CachePutMetadata, object []byte) (gen.CacheAckMetadata, error) {
	put := &cachePut{key: cacheKey{m.CacheNamespace, m.CacheKeyHi, m.CacheKeyLo}, wake: make(chan struct{}, 1)}
	if ctx.Err() != nil || s.channel.WaitRoom(ctx, s.done) != nil {
		return gen.CacheAckMetadata{}, notSent(driver.ContextError(ctx))
	}
	s.client.awaited.Add(1)
	defer s.client.awaited.Add(-1)
	sent, err := s.queuePut(put, m, object)
	if err != nil {
		return gen.CacheAckMetadata{}, notSent(err)
	}
	s.channel.Flush()
	if err := s.awaitSent(ctx, sent); err != nil {
		return gen.CacheAckMetadata{}, err
	}
	if s.channel.Await(ctx, put.wake) != nil {
		return gen.CacheAckMetadata{}, driver.ContextError(ctx)
	}
	if !put.acked {
		return gen.CacheAckMetadata{}, s.Err()
	}
	if put.ack.Status == gen.CacheAckRejected {
		return put.ack, fmt.Errorf("%w: %d bytes, where it takes %d (%v)", ErrCacheRejected, len(object), put.ack.MaxObjectBytes, gen.ErrorCode(put.ack.DetailCode))
	}
	return put.ack, nil
}

// queuePut leaves put listed even if its caller gives up, so that its ack is not taken for a later one's.
func (s *Session) queuePut(put *cachePut, m gen.CachePutMetadata, object []byte) (<-chan error, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.cachePuts) == maxCachePuts {
		return nil, fmt.Errorf("%w: %d cache puts wait for their acks", ErrLimit, maxCachePuts)
	}
	sent, err := s.queueControl(gen.MessageCachePut, 0, m, object, nil)
	if err == nil {
		s.cachePuts = append(s.cachePuts, put)
	}
	return sent, err
}

// cacheAcked gives an ack to the oldest put of its key, if there is one.
func (s *Session) cacheAcked(ack gen.CacheAckMetadata) bool {
	key := cacheKey{ack.CacheNamespace, ack.CacheKeyHi, ack.CacheKeyLo}
	i := slices.IndexFunc(s.cachePuts, func(put *cachePut) bool { return put.key == key })
	if i < 0 {
		return false
	}
	put := s.cachePuts[i]
	s.cachePuts = slices.Delete(s.cachePuts, i, i+1)
	put.ack, put.acked = ack, true
	signal(put.wake)
	return true
}
