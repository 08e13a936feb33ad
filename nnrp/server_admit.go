package nnrp

import (
	"container/list"
	"fmt"
	"net"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/budget"
	"github.com/nnrpgo/nnrp-go/internal/wire"
)

// connTable is a server's connections, in the order in which they give way to a new one.
// It changes under the server's lock. Addresses play no part, since behind a proxy all have the same.
type connTable struct {
	all         map[*serverConn]*connEntry
	sessionless list.List // of *connEntry: those that were refused, and then the rest, oldest first
	inUse       list.List // of *connEntry: those with sessions, by seenInUse
	identified  budget.Holdings[string, *serverConn]
	count       uint64
}

type connEntry struct {
	conn       *serverConn
	list       *list.List // one of the table's two
	place      *list.Element
	seenInUse  time.Duration
	identified *budget.Item[string, *serverConn]
}

func (t *connTable) add(c *serverConn) {
	if t.all == nil {
		t.all = map[*serverConn]*connEntry{}
	}
	t.count++
	c.number = t.count
	t.all[c] = &connEntry{conn: c}
	t.file(t.all[c], noSession, "")
}

func (t *connTable) remove(c *serverConn) {
	if entry := t.all[c]; entry != nil {
		t.unfile(entry)
		delete(t.all, c)
	}
}

// standing is what a connection's opens have come to.
type standing int

const (
	noSession standing = iota
	wasRefused
	hasSession
)

func (t *connTable) file(entry *connEntry, now standing, identity string) {
	switch now {
	case noSession:
		entry.list, entry.place = &t.sessionless, t.sessionless.PushBack(entry)
	case wasRefused:
		entry.list, entry.place = &t.sessionless, t.sessionless.PushFront(entry)
	case hasSession:
		entry.list, entry.place = &t.inUse, t.inUse.PushBack(entry)
		entry.seenInUse = wire.Now()
	}
	if identity != "" {
		entry.identified = t.identified.Add(identity, entry.conn, 1)
	}
}

func (t *connTable) unfile(entry *connEntry) {
	entry.list.Remove(entry.place)
	t.identified.Remove(entry.identified)
	entry.identified = nil
}

func (t *connTable) firstSessionless() *serverConn {
	if first := t.sessionless.Front(); first != nil {
		return first.Value.(*connEntry).conn
	}
	return nil
}

// idleFor returns a connection whose sessions have done nothing for a span, or nil. It looks at each
// at most once in a span, so a flood of newcomers costs little, and one may be found a span late.
func (t *connTable) idleFor(span time.Duration) *serverConn {
	now := wire.Now()
	for first := t.inUse.Front(); first != nil; first = t.inUse.Front() {
		entry := first.Value.(*connEntry)
		if now-entry.seenInUse < span {
			break
		}
		if entry.conn.idleTime(now) >= span {
			return entry.conn
		}
		entry.seenInUse = now
		t.inUse.MoveToBack(first)
	}
	return nil
}

// idleTime is how long the connection has had no handler, and no packet for a session.
func (c *serverConn) idleTime(now time.Duration) time.Duration {
	if c.running.Load() > 0 {
		return 0
	}
	return now - time.Duration(c.usedAt.Load())
}

// yielder returns the connection that gives way to a new one, if any must. What is not used goes first.
func (t *connTable) yielder(limits *Limits) *serverConn {
	if c := t.firstSessionless(); c != nil {
		return c
	}
	if c := t.idleFor(limits.StallTimeout); c != nil {
		return c
	}
	// The newcomer has not said who it is, and may be one who has many already. It counts as a quarter of
	// all, so work is taken only from an identity that has half or more.
	c, _ := t.identified.GivesWayTo(max(limits.MaxConnections/4, 1))
	return c
}

// rank files a connection whose first session has opened, or which has none. The caller holds its lock.
func (s *Server) rank(c *serverConn, now standing, identity string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if entry := s.conns.all[c]; entry != nil {
		s.conns.unfile(entry)
		s.conns.file(entry, now, identity)
	}
}

var errEvicted = fmt.Errorf("%w: the server is full, and this had to make room for another client", ErrLimit)

// evict is called with the lock held.
func (s *Server) evict(c *serverConn) {
	s.conns.remove(c)
	go c.closeWithReason(errEvicted)
}

// evictUnused frees a descriptor, if a connection that is not used has one.
func (s *Server) evictUnused() {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.conns.firstSessionless()
	if c == nil {
		c = s.conns.idleFor(s.config.limits.StallTimeout)
	}
	if c != nil {
		s.evict(c)
	}
}

// endIdleSessions ends those of one idle connection, and reports whether there was one.
func (s *Server) endIdleSessions() bool {
	s.mu.Lock()
	idle := s.conns.idleFor(s.config.limits.StallTimeout)
	if idle != nil {
		idle.usedAt.Store(int64(wire.Now())) // so that the next newcomer takes another's
	}
	s.mu.Unlock()
	if idle == nil {
		return false
	}
	for _, session := range idle.allSessions() {
		session.fail(errEvicted)
	}
	return true
}

func (s *Server) admit(conn net.Conn) (*serverConn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.usable(); err != nil {
		return nil, err
	}
	if count := len(s.conns.all); count >= s.config.limits.MaxConnections {
		yielder := s.conns.yielder(&s.config.limits)
		if yielder == nil {
			return nil, fmt.Errorf("%w: the server has %d connections", ErrLimit, count)
		}
		s.evict(yielder)
	}
	c := newServerConn(s, conn)
	s.conns.add(c)
	go c.start()
	return c, nil
}

func (s *Server) forget(c *serverConn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conns.remove(c)
}
