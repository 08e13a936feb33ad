package cachestore

import (
	"bytes"
	"container/list"
	"time"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Put stores data under a key, and reports whether it kept that very slice.
func (s *Store) Put(m gen.CachePutMetadata, data []byte) (status gen.CacheAckStatus, kept bool) {
	s.cache.mu.Lock()
	defer s.cache.unlock()
	e := s.newEntry(name{key: m.CacheKey()})
	e.Kind, e.Data, e.cost = m.ObjectKind, data, Overhead+len(data)
	if m.TTLMs != 0 || m.Flags&gen.CachePutPinned != 0 { // it has terms of its own, in place of the lease
		e.promised, e.life, e.renews = true, time.Duration(m.TTLMs)*time.Millisecond, false
	}
	status = gen.CacheAckAccepted
	old := s.find(e.name)
	if old != nil && old.lost == nil {
		status = gen.CacheAckReplaced
		// Renewing an entry that is in use must not count it twice.
		if old.users > 0 && old.Kind == e.Kind && bytes.Equal(old.Data, data) {
			old.promised, old.life, old.renews = e.promised, e.life, e.renews
			old.startLife()
			return status, false
		}
	}
	s.remove(old) // even if the new entry is rejected, the old one is no longer what its key means
	if !s.insert(e) {
		return gen.CacheAckRejected, false
	}
	return status, true
}

// Acquire returns the entry of a key, which stays in memory until Release, or why there is none.
// With lease set, its client is told if it is evicted later.
func (s *Store) Acquire(key gen.CacheKey, lease bool) (*Entry, gen.CacheMissReason) {
	s.cache.mu.Lock()
	defer s.cache.unlock()
	e := s.find(name{key: key})
	switch {
	case e == nil:
		return nil, gen.MissNotFound
	case e.lost != nil:
		return nil, gen.MissExpired
	}
	s.hold(e)
	e.promised = e.promised || lease
	return e, gen.MissUnknown
}

// Invalidate removes the cache entries that m names. Objects stay.
func (s *Store) Invalidate(m gen.CacheInvalidateMetadata) {
	s.cache.mu.Lock()
	defer s.cache.mu.Unlock()
	switch m.InvalidateScope {
	case gen.InvalidateObjectKey:
		s.remove(s.entries[name{key: m.CacheKey()}])
	case gen.InvalidateObjectKind:
		s.removeGroup(group{namespace: m.CacheNamespace, kind: gen.CacheObjectKind(m.CacheKeyHi)})
	case gen.InvalidateNamespace:
		for _, kind := range gen.NamedValues[gen.CacheObjectKind]() {
			s.removeGroup(group{namespace: m.CacheNamespace, kind: kind})
		}
	case gen.InvalidateWholeSession:
		for g := range s.groups {
			if g != objects {
				s.removeGroup(g)
			}
		}
		s.groups = map[group]*list.List{objects: s.groups[objects]} // walking an emptied map still costs what it once held
	}
}

// group is the entries that one invalidation removes together.
type group struct {
	isObjects bool
	namespace uint32
	kind      gen.CacheObjectKind
}

var objects = group{isObjects: true}

func (e *Entry) group() group { return group{e.name.isObject, e.name.key.Namespace, e.Kind} }

func (s *Store) joinGroup(e *Entry) {
	g := e.group()
	if s.groups[g] == nil {
		s.groups[g] = list.New()
	}
	e.inGroup = s.groups[g].PushBack(e)
}

func (s *Store) leaveGroup(e *Entry) {
	g := e.group()
	s.groups[g].Remove(e.inGroup)
	if s.groups[g].Len() == 0 {
		delete(s.groups, g)
	}
}

func (s *Store) removeGroup(g group) {
	for s.groups[g] != nil {
		s.remove(s.groups[g].Front().Value.(*Entry))
	}
}
