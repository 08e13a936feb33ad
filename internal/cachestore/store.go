// Package cachestore keeps the objects that a server's clients upload. Each session has a Store, and
// all of them share one Cache and its lock. Readers put and find objects, and handlers let go of them.
package cachestore

import (
	"bytes"
	"container/list"
	"sync"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/budget"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Overhead is what an object counts for beside its bytes.
const Overhead = 256

// Cache is the memory of all of a server's stores.
type Cache struct {
	storeLimit, limit int

	mu     sync.Mutex
	used   int
	unused budget.Holdings[any, *Object] // the objects that can be evicted, by their store's owner
}

// New returns a cache of limit bytes, of which one store may have storeLimit.
func New(storeLimit, limit int) *Cache {
	return &Cache{storeLimit: min(storeLimit, limit), limit: limit}
}

// Held is the bytes of all objects.
func (c *Cache) Held() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.used
}

// MaxObject is the length of the largest object that can be put.
func (c *Cache) MaxObject() int { return max(c.storeLimit-Overhead, 0) }

// Store is one session's objects.
type Store struct {
	cache   *Cache
	owner   any
	evicted func(gen.CacheKey)

	objects map[gen.CacheKey]*Object // nil once closed
	groups  map[group]*list.List     // of *Object, so that an invalidation costs what it removes
	recent  list.List                // of the *Object that can be evicted, most recently used first
	used    int                      // removed objects count too, until the last operation lets go
	inUse   int
}

type group struct {
	namespace uint32
	kind      gen.CacheObjectKind
}

// Object is what a client put under one key.
type Object struct {
	Key  gen.CacheKey
	Kind gen.CacheObjectKind
	Data []byte

	store    *Store
	expires  time.Time // zero for never
	promised bool      // it is pinned or leased, so its client is told of an eviction
	users    int
	inGroup  *list.Element // nil once removed
	inRecent *list.Element
	held     *budget.Item[any, *Object]
}

func (o *Object) cost() int { return Overhead + len(o.Data) }

// NewStore returns an empty store. Stores of one owner count together when the cache is full.
// evicted is called, under no lock, for each pinned or leased object that had to go.
func (c *Cache) NewStore(owner any, evicted func(gen.CacheKey)) *Store {
	return &Store{cache: c, owner: owner, evicted: evicted, objects: map[gen.CacheKey]*Object{}, groups: map[group]*list.List{}}
}

// Put stores data, and reports whether it kept that very slice.
func (s *Store) Put(m gen.CachePutMetadata, data []byte) (status gen.CacheAckStatus, kept bool) {
	var evicted []*Object
	defer func() {
		for _, o := range evicted {
			o.store.evicted(o.Key)
		}
	}()
	s.cache.mu.Lock()
	defer s.cache.mu.Unlock()
	o := &Object{Key: m.CacheKey(), Kind: m.ObjectKind, Data: data, store: s, promised: m.TTLMs != 0 || m.Flags&gen.CachePutPinned != 0}
	if m.TTLMs != 0 {
		o.expires = time.Now().Add(time.Duration(m.TTLMs) * time.Millisecond)
	}
	status = gen.CacheAckAccepted
	if old := s.objects[o.Key]; old != nil {
		status = gen.CacheAckReplaced
		// Renewing an object that is in use must not count it twice.
		if old.users > 0 && old.Kind == o.Kind && bytes.Equal(old.Data, data) {
			old.expires, old.promised = o.expires, o.promised
			return status, false
		}
		s.remove(old) // even if the new object is rejected, the old one is no longer what its key means
	}
	if s.objects == nil || s.inUse+o.cost() > s.cache.storeLimit {
		return gen.CacheAckRejected, false
	}
	for s.used+o.cost() > s.cache.storeLimit || s.cache.used+o.cost() > s.cache.limit {
		victim := s.victim(o.cost())
		if victim == nil {
			return gen.CacheAckRejected, false
		}
		victim.store.remove(victim)
		if victim.promised {
			evicted = append(evicted, victim)
		}
	}
	s.add(o)
	return status, true
}

// victim chooses what to evict for an object of this cost: one of an owner that holds far more, or the store's own.
func (s *Store) victim(cost int) *Object {
	oldest, found := s.cache.unused.GivesWayTo(s.cache.unused.Held(s.owner) + s.inUse + cost)
	if found && s.used+cost <= s.cache.storeLimit {
		return oldest
	}
	if s.recent.Len() == 0 {
		return nil
	}
	return s.recent.Back().Value.(*Object)
}

func (s *Store) add(o *Object) {
	g := group{o.Key.Namespace, o.Kind}
	if s.groups[g] == nil {
		s.groups[g] = list.New()
	}
	s.objects[o.Key], o.inGroup = o, s.groups[g].PushBack(o)
	s.charge(o.cost())
	s.markUnused(o)
}

func (s *Store) charge(bytes int) { s.used, s.cache.used = s.used+bytes, s.cache.used+bytes }

func (s *Store) markUnused(o *Object) {
	o.inRecent, o.held = s.recent.PushFront(o), s.cache.unused.Add(s.owner, o, o.cost())
}

func (s *Store) unmarkUnused(o *Object) {
	s.recent.Remove(o.inRecent)
	s.cache.unused.Remove(o.held)
}

func (s *Store) remove(o *Object) {
	g := group{o.Key.Namespace, o.Kind}
	s.groups[g].Remove(o.inGroup)
	if s.groups[g].Len() == 0 {
		delete(s.groups, g)
	}
	delete(s.objects, o.Key)
	o.inGroup = nil
	if o.users == 0 {
		s.unmarkUnused(o)
		s.charge(-o.cost())
	}
}

// Acquire returns an object, which stays in memory until Release, or why there is none.
// With lease set, its client is told if it is evicted later.
func (s *Store) Acquire(key gen.CacheKey, lease bool) (*Object, gen.CacheMissReason) {
	s.cache.mu.Lock()
	defer s.cache.mu.Unlock()
	o := s.objects[key]
	if o == nil {
		return nil, gen.MissNotFound
	}
	if !o.expires.IsZero() && time.Now().After(o.expires) {
		s.remove(o)
		return nil, gen.MissExpired
	}
	o.users++
	if o.users == 1 {
		s.unmarkUnused(o)
		s.inUse += o.cost()
	}
	o.promised = o.promised || lease
	return o, gen.MissUnknown
}

// Release follows Acquire.
func (o *Object) Release() {
	s := o.store
	s.cache.mu.Lock()
	defer s.cache.mu.Unlock()
	o.users--
	if o.users > 0 {
		return
	}
	s.inUse -= o.cost()
	if o.inGroup == nil {
		s.charge(-o.cost())
	} else {
		s.markUnused(o)
	}
}

// Invalidate removes what m names.
func (s *Store) Invalidate(m gen.CacheInvalidateMetadata) {
	s.cache.mu.Lock()
	defer s.cache.mu.Unlock()
	switch m.InvalidateScope {
	case gen.InvalidateObjectKey:
		if o := s.objects[m.CacheKey()]; o != nil {
			s.remove(o)
		}
	case gen.InvalidateObjectKind:
		s.removeGroup(group{m.CacheNamespace, gen.CacheObjectKind(m.CacheKeyHi)})
	case gen.InvalidateNamespace:
		for _, kind := range gen.NamedValues[gen.CacheObjectKind]() {
			s.removeGroup(group{m.CacheNamespace, kind})
		}
	case gen.InvalidateWholeSession:
		s.removeAll()
	}
}

func (s *Store) removeGroup(g group) {
	for s.groups[g] != nil {
		s.remove(s.groups[g].Front().Value.(*Object))
	}
}

// removeAll makes new maps, since walking an emptied one still costs what it once held.
func (s *Store) removeAll() {
	for _, o := range s.objects {
		s.remove(o)
	}
	if s.objects != nil {
		s.objects, s.groups = map[gen.CacheKey]*Object{}, map[group]*list.List{}
	}
}

// Close empties the store for good. It does nothing on nil.
func (s *Store) Close() {
	if s == nil {
		return
	}
	s.cache.mu.Lock()
	defer s.cache.mu.Unlock()
	s.removeAll()
	s.objects = nil
}
