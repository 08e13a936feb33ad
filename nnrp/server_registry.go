package nnrp

import (
	"container/list"
	"crypto/rand"
	"crypto/subtle"
	"fmt"
	"sync"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/idset"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

const resumeTokenSize = 24

// registry hands out a server's session ids, and keeps resumable sessions between connections.
type registry struct {
	limits *Limits

	mu        sync.Mutex
	records   map[uint32]*sessionRecord
	parked    list.List // of *sessionRecord without a session, oldest first
	resumable int
	lastID    uint32
}

type sessionRecord struct {
	id      uint32
	token   []byte
	session *ServerSession
	expires time.Time
	place   *list.Element
}

type enrolment struct {
	token     []byte
	displaced *ServerSession // the resumed session, if its old connection still looked alive
}

func newRegistry(limits *Limits) *registry {
	return &registry{limits: limits, records: map[uint32]*sessionRecord{}}
}

// fewSessions is how many sessions a connection may reach by drawing on the reserve.
const fewSessions = 8

// allowed keeps the last quarter of a limit for connections with few sessions, so that a flood of
// opens cannot shut them out. The caller holds the connection's lock.
func (c *serverConn) allowed(limit int) int {
	if len(c.sessions) < fewSessions {
		return limit
	}
	return limit - limit/4
}

// register sets the id of a new or resumed session. asked holds the ids that its client has chosen.
func (r *registry) register(s *ServerSession, token []byte, asked *idset.Set) (enrolment, *RefusedError) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.expire()
	var record *sessionRecord
	var refusal *RefusedError
	if len(token) > 0 {
		record, refusal = r.reclaim(s, token)
	} else {
		record, refusal = r.create(s, asked)
	}
	if refusal != nil {
		return enrolment{}, refusal
	}
	if s.open.RequestedSessionID != 0 {
		asked.Add(uint64(record.id))
	}
	granted := enrolment{displaced: record.session}
	if s.open.SessionFlags&gen.SessionAllowResume != 0 {
		granted.token = make([]byte, resumeTokenSize)
		rand.Read(granted.token)
	}
	s.id, record.session, record.token = record.id, s, granted.token
	return granted, nil
}

func (r *registry) full(c *serverConn) *RefusedError {
	if open := len(r.records) - r.parked.Len(); open >= c.allowed(r.limits.MaxSessions) {
		return &RefusedError{gen.SessionErrorLimitReached, fmt.Sprintf("the server has %d sessions", open)}
	}
	return nil
}

func (r *registry) reclaim(s *ServerSession, token []byte) (*sessionRecord, *RefusedError) {
	record := r.records[s.open.RequestedSessionID]
	if record == nil || subtle.ConstantTimeCompare(record.token, token) != 1 {
		return nil, &RefusedError{gen.SessionErrorResumeRejected, "the ticket is unknown, spent or expired"}
	}
	if record.place != nil {
		if refusal := r.full(s.conn); refusal != nil {
			return nil, refusal
		}
		r.parked.Remove(record.place)
		record.place = nil
	}
	return record, nil
}

func (r *registry) create(s *ServerSession, asked *idset.Set) (*sessionRecord, *RefusedError) {
	id, resumable := s.open.RequestedSessionID, s.open.SessionFlags&gen.SessionAllowResume != 0
	switch refusal := r.full(s.conn); {
	case refusal != nil:
		return nil, refusal
	case r.records[id] != nil:
		return nil, &RefusedError{gen.SessionErrorLimitReached, fmt.Sprintf("session id %d is taken", id)}
	case resumable && r.resumable >= s.conn.allowed(r.limits.MaxResumableSessions):
		return nil, &RefusedError{gen.SessionErrorLimitReached, fmt.Sprintf("the server has %d resumable sessions", r.resumable)}
	case resumable:
		r.resumable++
	}
	// Ids count up, because a Rust client takes each only once on a connection.
	for id == 0 {
		if r.lastID++; r.records[r.lastID] == nil && !asked.Has(uint64(r.lastID)) {
			id = r.lastID
		}
	}
	r.records[id] = &sessionRecord{id: id}
	return r.records[id], nil
}

// leave forgets an ended session or, if it is to be kept and has a ticket, starts its resume window.
func (r *registry) leave(s *ServerSession, keep bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch record := r.records[s.id]; {
	case record == nil || record.session != s:
	case keep && record.token != nil:
		record.session, record.expires = nil, time.Now().Add(r.limits.ResumeWindow)
		record.place = r.parked.PushBack(record)
	default:
		r.remove(record)
	}
}

func (r *registry) remove(record *sessionRecord) {
	delete(r.records, record.id)
	if record.token != nil {
		r.resumable--
	}
}

func (r *registry) expire() {
	for r.parked.Len() > 0 && time.Now().After(r.parked.Front().Value.(*sessionRecord).expires) {
		r.remove(r.parked.Remove(r.parked.Front()).(*sessionRecord))
	}
}
