// Package cachestore keeps what a server's clients upload: cache entries, which are put whole under a key,
// and objects, which are declared and then changed. Each session has a Store, and all of them share one Cache
// and its lock. Only the session's reader adds, changes and finds entries. Handlers let go of them.
package cachestore

import (
	"container/list"
	"errors"
	"sync"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/budget"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Overhead is what an entry counts for beside its bytes.
const Overhead = 256

// Cache is the memory of all of a server's stores.
type Cache struct {
	storeLimit, limit int

	mu      sync.Mutex
	used    int
	unused  budget.Holdings[any, *Entry] // the entries that can be evicted, by their store's owner
	evicted []*Entry                     // whose clients are told once the lock is free
}

// New returns a cache of limit bytes, of which one store may have storeLimit.
func New(storeLimit, limit int) *Cache {
	return &Cache{storeLimit: min(storeLimit, limit), limit: limit}
}

// Held is the bytes of all entries.
func (c *Cache) Held() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.used
}

// MaxObject is the length of the largest entry.
func (c *Cache) MaxObject() int { return max(c.storeLimit-Overhead, 0) }

// unlock lets go of the lock after anything that may have evicted.
func (c *Cache) unlock() {
	evicted := c.evicted
	c.evicted = nil
	c.mu.Unlock()
	for _, e := range evicted {
		e.store.evicted(e.name.key)
	}
}

// Store is one session's entries.
type Store struct {
	cache   *Cache
	owner   any
	lease   time.Duration
	evicted func(gen.CacheKey)

	entries map[name]*Entry      // nil once closed
	groups  map[group]*list.List // of *Entry, so that an invalidation costs what it removes
	recent  list.List            // of the *Entry that can be evicted, most recently used first
	used    int                  // removed entries count too, until the last operation lets go
	inUse   int
}

// name is an object's id, or else a cache entry's key.
type name struct {
	isObject bool
	id       uint64
	key      gen.CacheKey
}

// Entry is what a client put under one key, or the bytes of one object. Its Data does not change while it is held.
type Entry struct {
	Kind gen.CacheObjectKind
	Data []byte

	name name
	cost int
	lost error // why it has no bytes any more; it stays for a lease, so that its client can be told
	object

	store    *Store
	promised bool // it is pinned or leased, so its client is told of an eviction
	users    int
	removed  bool
	inGroup  *list.Element
	inRecent *list.Element
	held     *budget.Item[any, *Entry]

	life    time.Duration // 0 for as long as the session
	renews  bool          // life counts from each use, and not from the put
	expires time.Time
	timer   *time.Timer
}

// NewStore returns an empty store, whose entries live for lease after their last use; 0 is no limit.
// Stores of one owner count together when the cache is full.
// evicted is called, under no lock, for each pinned or leased entry that had to go.
func (c *Cache) NewStore(owner any, lease time.Duration, evicted func(gen.CacheKey)) *Store {
	return &Store{cache: c, owner: owner, lease: lease, evicted: evicted, entries: map[name]*Entry{}, groups: map[group]*list.List{}}
}

// newEntry returns an entry of no bytes that lives by the store's lease.
func (s *Store) newEntry(n name) *Entry {
	return &Entry{name: n, cost: Overhead, store: s, life: s.lease, renews: true}
}

// insert adds an entry whose name is free, if there is room for it.
func (s *Store) insert(e *Entry) bool {
	if !s.makeRoom(e.cost) {
		return false
	}
	s.entries[e.name] = e
	s.joinGroup(e)
	s.charge(e.cost)
	s.markUnused(e)
	e.startLife()
	return true
}

// makeRoom evicts until so many bytes more fit, and reports whether they do.
func (s *Store) makeRoom(bytes int) bool {
	c := s.cache
	if s.entries == nil || bytes > c.storeLimit-s.inUse {
		return false
	}
	for bytes > c.storeLimit-s.used || bytes > c.limit-c.used {
		victim := s.victim(bytes)
		if victim == nil {
			return false
		}
		victim.store.remove(victim)
		if victim.promised {
			c.evicted = append(c.evicted, victim)
		}
	}
	return true
}

// victim chooses what to evict for so many bytes: an entry of an owner that holds far more, or the store's own.
func (s *Store) victim(bytes int) *Entry {
	oldest, found := s.cache.unused.GivesWayTo(s.cache.unused.Held(s.owner) + s.inUse + bytes)
	if found && s.used+bytes <= s.cache.storeLimit {
		return oldest
	}
	if s.recent.Len() == 0 {
		return nil
	}
	return s.recent.Back().Value.(*Entry)
}

func (s *Store) charge(bytes int) { s.used, s.cache.used = s.used+bytes, s.cache.used+bytes }

func (s *Store) markUnused(e *Entry) {
	e.inRecent, e.held = s.recent.PushFront(e), s.cache.unused.Add(s.owner, e, e.cost)
}

func (s *Store) unmarkUnused(e *Entry) {
	s.recent.Remove(e.inRecent)
	s.cache.unused.Remove(e.held)
}

// remove frees an entry's name, and its memory once nobody holds it. It does nothing for nil.
func (s *Store) remove(e *Entry) {
	if e == nil {
		return
	}
	s.leaveGroup(e)
	delete(s.entries, e.name)
	e.removed = true
	if e.timer != nil {
		e.timer.Stop()
	}
	if e.users == 0 {
		s.unmarkUnused(e)
		s.charge(-e.cost)
	}
}

// giveUp puts the reason for its loss in the place of an entry.
func (s *Store) giveUp(e *Entry, reason error) {
	s.remove(e)
	notice := s.newEntry(e.name)
	notice.Kind, notice.lost = e.Kind, reason
	s.insert(notice)
}

// find returns the entry of a name, or nil.
func (s *Store) find(n name) *Entry {
	if e := s.entries[n]; e != nil && e.overdue() { // its timer may be late
		s.expire(e)
	}
	return s.entries[n]
}

// hold keeps an entry from eviction until letGo.
func (s *Store) hold(e *Entry) {
	e.users++
	if e.users == 1 {
		s.unmarkUnused(e)
		s.inUse += e.cost
	}
}

func (s *Store) letGo(e *Entry) {
	e.users--
	if e.users > 0 {
		return
	}
	s.inUse -= e.cost
	if e.removed {
		s.charge(-e.cost)
		return
	}
	s.markUnused(e)
	if e.renews {
		e.expires = time.Now().Add(e.life)
	}
}

// Release follows Acquire or Refer.
func (e *Entry) Release() {
	s := e.store
	s.cache.mu.Lock()
	defer s.cache.mu.Unlock()
	s.letGo(e)
}

var errExpired = errors.New("its lease has run out")

// startLife counts the entry's life from now. A use moves only the time, and the timer catches up when it fires.
func (e *Entry) startLife() {
	e.expires = time.Now().Add(e.life)
	if e.timer != nil {
		e.timer.Stop()
	}
	if e.life != 0 {
		e.timer = time.AfterFunc(e.life, e.checkLife)
	}
}

func (e *Entry) isBeingRenewed() bool { return e.renews && e.users > 0 }

func (e *Entry) overdue() bool {
	return e.life != 0 && !e.isBeingRenewed() && !time.Now().Before(e.expires)
}

func (e *Entry) checkLife() {
	s := e.store
	s.cache.mu.Lock()
	defer s.cache.unlock()
	switch {
	case e.removed || e.life == 0:
	case e.overdue():
		s.expire(e)
	case e.isBeingRenewed():
		e.timer.Reset(e.life)
	default:
		e.timer.Reset(time.Until(e.expires))
	}
}

func (s *Store) expire(e *Entry) {
	if e.lost != nil {
		s.remove(e)
	} else {
		s.giveUp(e, errExpired)
	}
}

// Close empties the store for good. It does nothing on nil.
func (s *Store) Close() {
	if s == nil {
		return
	}
	s.cache.mu.Lock()
	defer s.cache.mu.Unlock()
	for _, e := range s.entries {
		s.remove(e)
	}
	s.entries = nil
}
