package nnrp

import (
	"context"
	"errors"
	"fmt"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// ErrCacheRejected reports that the server would not keep an object; the ack says more.
var ErrCacheRejected = errors.New("the server rejected the cache object")

// PutCache uploads an object for later requests to refer to, and waits for the server's ack.
// It needs the Go runtime; on the Rust one the error is [errors.ErrUnsupported].
func (s *Session) PutCache(ctx context.Context, m gen.CachePutMetadata, object []byte) (gen.CacheAckMetadata, error) {
	answer, err := s.ask(ctx, gen.MessageCachePut, m, object)
	if err != nil {
		return gen.CacheAckMetadata{}, err
	}
	ack := gen.MsgCacheAck.Read(answer.meta)
	if ack.Status == gen.CacheAckRejected {
		return ack, fmt.Errorf("%w: %d bytes, where it takes %d (%v)", ErrCacheRejected, len(object), ack.MaxObjectBytes, gen.ErrorCode(ack.DetailCode))
	}
	return ack, nil
}
