package nnrp

import (
	"container/list"
	"fmt"
	"net"

	"github.com/nnrpgo/nnrp-go/internal/budget"
)

// connTable is a server's connections, in the order in which they give way to a new one.
// It changes under the server's lock. Addresses play no part, since behind a proxy all have the same.
type connTable struct {
	all         map[*serverConn]*connEntry
	sessionless list.List // of *serverConn: those that were refused, and then the rest, oldest first
	identified  budget.Holdings[string, *serverConn]
	count       uint64
}

type connEntry struct {
	sessionless *list.Element
	identified  *budget.Item[string, *serverConn]
}

func (t *connTable) add(c *serverConn) {
	if t.all == nil {
		t.all = map[*serverConn]*connEntry{}
	}
	t.count++
	c.number, t.all[c] = t.count, &connEntry{sessionless: t.sessionless.PushBack(c)}
}

func (t *connTable) remove(c *serverConn) {
	if entry := t.all[c]; entry != nil {
		t.unlist(entry)
		delete(t.all, c)
	}
}

func (t *connTable) unlist(entry *connEntry) {
	if entry.sessionless != nil {
		t.sessionless.Remove(entry.sessionless)
	}
	t.identified.Remove(entry.identified)
	*entry = connEntry{}
}

// victim returns the connection that should make room, if any should: one without a session, or else
// one of an identity that has over half of them all.
func (t *connTable) victim() *serverConn {
	if t.sessionless.Len() > 0 {
		return t.sessionless.Front().Value.(*serverConn)
	}
	if oldest, most := t.identified.Largest(); most > max(len(t.all)/2, 1) {
		return oldest
	}
	return nil
}

// standing is what a connection's opens have come to.
type standing int

const (
	noSession standing = iota
	wasRefused
	hasSession
)

// rank files a connection whose first session has opened, or which has none. The caller holds its lock.
func (s *Server) rank(c *serverConn, now standing, identity string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := &s.conns
	entry := t.all[c]
	if entry == nil {
		return
	}
	t.unlist(entry)
	switch {
	case now == noSession:
		entry.sessionless = t.sessionless.PushBack(c)
	case now == wasRefused:
		entry.sessionless = t.sessionless.PushFront(c)
	case identity != "":
		entry.identified = t.identified.Add(identity, c, 1)
	}
}

var errEvicted = fmt.Errorf("%w: the server is full, and this had to make room for another client", ErrLimit)

// evict is called with the lock held.
func (s *Server) evict(c *serverConn) {
	s.conns.remove(c)
	go c.closeWithReason(errEvicted)
}

// evictSessionless frees a descriptor, if a connection without a session has one.
func (s *Server) evictSessionless() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if oldest := s.conns.sessionless.Front(); oldest != nil {
		s.evict(oldest.Value.(*serverConn))
	}
}

func (s *Server) admit(conn net.Conn) (*serverConn, error) {
	s.mu.Lock()
	err := s.usable()
	if count := len(s.conns.all); err == nil && count >= s.config.limits.MaxConnections {
		if victim := s.conns.victim(); victim != nil {
			s.evict(victim)
		} else {
			err = fmt.Errorf("%w: the server has %d connections", ErrLimit, count)
		}
	}
	var c *serverConn
	if err == nil {
		c = newServerConn(s, conn)
		s.conns.add(c)
	}
	s.mu.Unlock()
	if err != nil {
		return nil, err
	}
	go c.start()
	return c, nil
}

func (s *Server) forget(c *serverConn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conns.remove(c)
}
