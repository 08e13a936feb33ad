package nnrp

import (
	"bytes"
	"container/list"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/budget"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// CacheLimits bounds the stores of [WithCache]. A field left zero takes its default.
type CacheLimits struct {
	// SessionBytes bounds one session's store, which evicts its least recently used objects to
	// stay within it. Each object counts 256 bytes extra. The default is 128 MiB.
	SessionBytes int
	// ServerBytes bounds all stores together. A put that its own session cannot make room for is
	// rejected. The default is 512 MiB.
	ServerBytes int
}

func (l *CacheLimits) settle() error {
	return errors.Join(
		settle("CacheLimits.SessionBytes", &l.SessionBytes, 128<<20, 1, math.MaxInt),
		settle("CacheLimits.ServerBytes", &l.ServerBytes, 512<<20, 1, math.MaxInt),
	)
}

// Cached returns an object that the request refers to; see [Request.References]. With [WithCache],
// a handler runs only if all of them were found, and they stay valid while it runs. The bytes are
// shared with other operations and must not be changed.
func (op *Operation) Cached(reference gen.ObjectReferenceBlock) ([]byte, bool) {
	object, ok := op.cached[cacheKey{reference.CacheNamespace, reference.CacheKeyHi, reference.CacheKeyLo}]
	return object, ok
}

// cacheStore is one session's objects.
type cacheStore struct {
	limit  int
	shared *budget.Counter

	mu      sync.Mutex
	entries map[cacheKey]*list.Element // nil once closed
	recent  list.List                  // of *cacheEntry, most recently used first
	bytes   int
}

type cacheEntry struct {
	key     cacheKey
	kind    gen.CacheObjectKind
	object  []byte
	expires time.Time // zero for never
}

func (e *cacheEntry) cost() int { return eventCost + len(e.object) }

func newCacheStore(limits *CacheLimits, shared *budget.Counter) *cacheStore {
	return &cacheStore{limit: min(limits.SessionBytes, limits.ServerBytes), shared: shared, entries: map[cacheKey]*list.Element{}}
}

func (c *cacheStore) put(entry *cacheEntry) gen.CacheAckStatus {
	c.mu.Lock()
	defer c.mu.Unlock()
	status := gen.CacheAckAccepted
	// Even if the new object is rejected, the old one is no longer what its key means.
	if old := c.entries[entry.key]; old != nil {
		c.remove(old)
		status = gen.CacheAckReplaced
	}
	if c.entries == nil || entry.cost() > c.limit {
		return gen.CacheAckRejected
	}
	for c.bytes+entry.cost() > c.limit || !c.shared.Take(entry.cost()) {
		if c.recent.Len() == 0 {
			return gen.CacheAckRejected
		}
		c.remove(c.recent.Back())
	}
	c.bytes += entry.cost()
	c.entries[entry.key] = c.recent.PushFront(entry)
	return status
}

func (c *cacheStore) remove(place *list.Element) {
	entry := c.recent.Remove(place).(*cacheEntry)
	delete(c.entries, entry.key)
	c.bytes -= entry.cost()
	c.shared.Give(entry.cost())
}

func (c *cacheStore) get(key cacheKey) (*cacheEntry, gen.CacheMissReason) {
	c.mu.Lock()
	defer c.mu.Unlock()
	place := c.entries[key]
	if place == nil {
		return nil, gen.MissNotFound
	}
	entry := place.Value.(*cacheEntry)
	if !entry.expires.IsZero() && time.Now().After(entry.expires) {
		c.remove(place)
		return nil, gen.MissExpired
	}
	c.recent.MoveToFront(place)
	return entry, gen.MissUnknown
}

func (c *cacheStore) invalidate(m gen.CacheInvalidateMetadata) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if m.InvalidateScope == gen.InvalidateObjectKey {
		if place := c.entries[cacheKey{m.CacheNamespace, m.CacheKeyHi, m.CacheKeyLo}]; place != nil {
			c.remove(place)
		}
		return
	}
	for key, place := range c.entries {
		ofKind := m.InvalidateScope != gen.InvalidateObjectKind || uint64(place.Value.(*cacheEntry).kind) == m.CacheKeyHi
		if m.InvalidateScope == gen.InvalidateWholeSession || key.namespace == m.CacheNamespace && ofKind {
			c.remove(place)
		}
	}
}

func (c *cacheStore) close() {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.shared.Give(c.bytes)
	c.entries, c.bytes = nil, 0
	c.recent.Init()
}

// applyToCache runs on the reader, so that a put is in place before the submit that follows it.
func (s *ServerSession) applyToCache(event RuntimeEvent) {
	switch m := event.Metadata().(type) {
	case gen.CachePutMetadata:
		entry := &cacheEntry{key: cacheKey{m.CacheNamespace, m.CacheKeyHi, m.CacheKeyLo}, kind: m.ObjectKind, object: event.Body}
		if s.conn.config.onEvent != nil {
			entry.object = bytes.Clone(event.Body) // the event's body is the application's
		}
		if m.TTLMs != 0 {
			entry.expires = time.Now().Add(time.Duration(m.TTLMs) * time.Millisecond)
		}
		s.ackPut(m, s.cache.put(entry), max(s.cache.limit-eventCost, 0), gen.ErrorLimitExceeded)
	case gen.CacheInvalidateMetadata:
		s.cache.invalidate(m)
	case gen.CacheReferenceMetadata:
		key := cacheKey{m.CacheNamespace, m.CacheKeyHi, m.CacheKeyLo}
		if entry, reason := s.cache.get(key); entry == nil {
			s.reportMiss(gen.Header{}, key, reason)
		}
	}
}

func (s *ServerSession) ackPut(put gen.CachePutMetadata, status gen.CacheAckStatus, maxBytes int, ifRejected gen.ErrorCode) {
	ack := gen.CacheAckMetadata{
		CacheNamespace: put.CacheNamespace, CacheKeyHi: put.CacheKeyHi, CacheKeyLo: put.CacheKeyLo,
		Status: status, AcceptedTTLMs: put.TTLMs, MaxObjectBytes: uint32(min(maxBytes, s.conn.config.limits.MaxPacketBytes)),
	}
	if status == gen.CacheAckRejected {
		ack.AcceptedTTLMs, ack.DetailCode = 0, uint32(ifRejected)
	}
	s.reply(gen.Header{Type: gen.MessageCacheAck}, ack, nil)
}

func (s *ServerSession) acksSent() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cacheAcks
}

// refuseUnansweredPut keeps a client from waiting for an ack that neither a store nor the event handler gave.
func (s *ServerSession) refuseUnansweredPut(event RuntimeEvent, acksBefore int) {
	if event.Header.Type == gen.MessageCachePut && s.cache == nil && s.acksSent() == acksBefore {
		s.ackPut(event.Metadata().(gen.CachePutMetadata), gen.CacheAckRejected, 0, gen.ErrorUnsupportedCapability)
	}
}

func (s *ServerSession) reportMiss(submit gen.Header, key cacheKey, reason gen.CacheMissReason) {
	s.reply(gen.Header{Type: gen.MessageCacheMiss, FrameID: submit.FrameID, TraceID: submit.TraceID}, gen.CacheMissMetadata{
		CacheNamespace: key.namespace, CacheKeyHi: key.hi, CacheKeyLo: key.lo, MissReason: reason, ProfileID: s.open.ProfileID,
	}, nil)
}

// resolveReferences finds what a submit refers to, or answers CACHE_MISS and drops it.
func (s *ServerSession) resolveReferences(op *Operation) {
	if op.metadata.SubmitMode == gen.SubmitInline && op.metadata.ObjectRefMask == 0 {
		return
	}
	references, err := op.Request().References()
	if err != nil {
		op.stop(dropFor(err), 0)
		return
	}
	op.cached = map[cacheKey][]byte{}
	for _, reference := range references {
		key := cacheKey{reference.CacheNamespace, reference.CacheKeyHi, reference.CacheKeyLo}
		entry, reason := s.cache.get(key)
		if entry != nil && entry.kind != reference.ObjectKind {
			entry, reason = nil, gen.MissSchemaMismatch
		}
		if entry == nil {
			s.reportMiss(op.header, key, reason)
			op.stop(&DropError{Reason: gen.DropObjectInvalidated, Retryable: true, Diagnostic: "cache miss: " + reason.String()}, 0)
			return
		}
		op.cached[key] = entry.object
	}
}
