package nnrp

import (
	"bytes"
	"errors"
	"math"

	"github.com/nnrpgo/nnrp-go/internal/cachestore"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// CacheLimits bounds the stores of [WithCache]. A field left zero takes its default.
type CacheLimits struct {
	// SessionBytes bounds one session's store, which evicts its least recently used objects and cache entries to
	// stay within it. Each counts 256 bytes extra, and each version counts until the last handler
	// that was given it has returned. The default is 128 MiB.
	SessionBytes int
	// ServerBytes bounds all stores together. Past it, a connection that holds far more gives way, or
	// else the session's own entries do, or else the new one is not stored. The default is 512 MiB.
	ServerBytes int
}

func (l *CacheLimits) settle() error {
	return errors.Join(
		settle("CacheLimits.SessionBytes", &l.SessionBytes, 128<<20, 1, math.MaxInt),
		settle("CacheLimits.ServerBytes", &l.ServerBytes, 512<<20, 1, math.MaxInt),
	)
}

// Cached returns a cache entry that the request refers to; see [Request.References]. With [WithCache],
// a handler runs only if all of them were found, and they stay valid while it runs. The bytes are
// shared with other operations and must not be changed.
func (op *Operation) Cached(reference gen.ObjectReferenceBlock) ([]byte, bool) {
	if x := op.more.Load(); x != nil && x.cached[reference.CacheKey()] != nil {
		return x.cached[reference.CacheKey()].Data, true
	}
	return nil, false
}

// applyToCache runs on the reader, so that a put is in place before the submit that follows it.
func (s *ServerSession) applyToCache(p *wire.Packet) {
	switch p.Header.Type {
	case gen.MessageCachePut:
		m, object := gen.MsgCachePut.Read(p.Meta), p.Body
		shared := !p.OwnsBody() || s.conn.config.onEvent != nil // with the reader, or with the application
		if shared {
			object = bytes.Clone(object)
		}
		status, kept := s.cache.Put(m, object)
		if !kept && !shared {
			wire.Recycle(object)
		}
		s.ackPut(m, status, gen.ErrorLimitExceeded)
	case gen.MessageCacheInvalidate:
		s.cache.Invalidate(gen.MsgCacheInvalidate.Read(p.Meta))
	case gen.MessageCacheReference:
		m := gen.MsgCacheReference.Read(p.Meta)
		if object, reason := s.cache.Acquire(m.CacheKey(), m.LeaseID != 0 || m.Flags&gen.CacheRefLeaseRequired != 0); object != nil {
			object.Release()
		} else {
			s.reportMiss(gen.Header{}, m.CacheKey(), reason)
		}
	default:
	}
}

func (s *ServerSession) ackPut(put gen.CachePutMetadata, status gen.CacheAckStatus, ifRejected gen.ErrorCode) {
	ack := gen.CacheAckMetadata{Status: status, AcceptedTTLMs: put.TTLMs}
	ack.SetCacheKey(put.CacheKey())
	if s.cache != nil {
		ack.MaxObjectBytes = uint32(min(s.conn.server.cache.MaxObject(), s.conn.config.limits.MaxPacketBytes))
	}
	if status == gen.CacheAckRejected {
		ack.AcceptedTTLMs, ack.DetailCode = 0, uint32(ifRejected)
	}
	s.reply(gen.Header{}, gen.MsgCacheAck.With(ack))
}

func (s *ServerSession) reportMiss(submit gen.Header, key gen.CacheKey, reason gen.CacheMissReason) {
	m := gen.CacheMissMetadata{MissReason: reason, ProfileID: s.open.ProfileID}
	m.SetCacheKey(key)
	s.reply(gen.Header{FrameID: submit.FrameID, TraceID: submit.TraceID}, gen.MsgCacheMiss.With(m))
}

func (s *ServerSession) reportEviction(key gen.CacheKey) {
	m := gen.CacheInvalidateMetadata{InvalidateScope: gen.InvalidateObjectKey, ReasonCode: uint32(gen.ErrorLimitExceeded)}
	m.SetCacheKey(key)
	s.reply(gen.Header{}, gen.MsgCacheInvalidate.With(m))
}

// resolveReferences finds what a submit refers to, or answers CACHE_MISS and drops it.
func (s *ServerSession) resolveReferences(op *Operation) {
	if op.metadata.SubmitMode == gen.SubmitInline && op.metadata.ObjectRefMask == 0 {
		return
	}
	references, err := op.request().anyReferences()
	if err != nil {
		op.stop(dropFor(err), 0)
		return
	}
	cached := map[gen.CacheKey]*cachestore.Entry{}
	op.extras().cached = cached
	for _, reference := range references {
		key := reference.CacheKey()
		object, reason := cached[key], gen.MissSchemaMismatch
		if object == nil {
			object, reason = s.cache.Acquire(key, false)
			if object != nil {
				cached[key], reason = object, gen.MissSchemaMismatch
			}
		}
		if object == nil || object.Kind != reference.ObjectKind {
			s.reportMiss(op.header, key, reason)
			op.stop(&DropError{Reason: gen.DropObjectInvalidated, Retryable: true, Diagnostic: "cache miss: " + reason.String()}, 0)
			return
		}
	}
}
