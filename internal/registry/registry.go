// Package registry hands out a server's session ids and resume tokens, and keeps resumable sessions
// between connections. Connections call it under their own lock and the session's. It calls nobody,
// but ends the [Life] of a session that it kept in vain.
package registry

import (
	"container/list"
	"crypto/rand"
	"crypto/subtle"
	"encoding/binary"
	"fmt"
	"sync"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/budget"
	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/idset"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// assigned is set in every id that the server chooses, and no client can ask for such an id.
const assigned = 1 << 31

// IsAssigned tells whether a session id is from the range that a registry chooses from.
func IsAssigned(id uint32) bool { return id&assigned != 0 }

// Limits bounds a Registry.
type Limits struct {
	Sessions, Resumable int
	ResumeWindow        time.Duration
}

// Registry knows every session S of a server, attached to a connection or parked, and the values V that outlive a resume.
type Registry[S comparable, V any] struct {
	limits Limits

	mu        sync.Mutex
	records   map[uint32]*record[S, V]
	attached  budget.Holdings[uint64, *record[S, V]] // by connection
	ticketed  budget.Holdings[uint64, *record[S, V]] // those of them that are resumable
	parked    budget.Holdings[parker, *record[S, V]]
	byExpiry  list.List // the parked ones, oldest first
	resumable int
	timer     *time.Timer // for the first of byExpiry
	closed    bool
}

var (
	errNotResumed = fmt.Errorf("session not resumed in time and %w", driver.ErrClosed)
	errDisplaced  = fmt.Errorf("%w: the server keeps too many sessions for a resume", driver.ErrLimit)
)

type record[S comparable, V any] struct {
	id       uint32
	identity string
	terms    terms
	values   V
	life     *Life
	token    []byte
	previous []byte // the token before, which works until the client shows that it has the new one

	session      S
	conn         uint64
	held, ticket *budget.Item[uint64, *record[S, V]]
	parked       *budget.Item[parker, *record[S, V]]
	expires      time.Time
	place        *list.Element // nil unless parked
}

// parker is who left a session behind: an identity or, for a client that has none, a connection.
type parker struct {
	identity string
	conn     uint64
}

// terms is what a resumed session must ask for again.
type terms struct {
	profile         gen.ProfileID
	schema, version uint32
}

// New returns an empty registry.
func New[S comparable, V any](limits Limits) *Registry[S, V] {
	return &Registry[S, V]{limits: limits, records: map[uint32]*record[S, V]{}}
}

// Request is an open or a resume that the application has accepted.
type Request[S comparable] struct {
	Session  S
	Life     *Life // the session's own so far
	Open     gen.SessionOpenMetadata
	Token    []byte // empty for a new session
	Identity string // empty for an anonymous client
	Conn     uint64
	// UsedIDs holds the ids that the connection has had, since a Rust client takes each only once.
	UsedIDs *idset.Set
	// Confirms says that the client will be heard from once it has its new token.
	Confirms bool
}

// Grant is a registered session.
type Grant[S comparable, V any] struct {
	ID     uint32
	Token  []byte
	Values V     // of the session that was resumed
	Life   *Life // that session's, which has taken over the request's; or else the request's
	// The caller ends these, if they are set: the resumed session, if its old connection still looked
	// alive, and one whose connection had to give way.
	Replaced, Evicted S
	// ServerFull goes with a refusal for which other connections' sessions are to blame.
	ServerFull bool
}

// Register gives a new or resumed session its id.
func (r *Registry[S, V]) Register(q Request[S]) (grant Grant[S, V], refusal *driver.Refusal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.expire()
	var rec *record[S, V]
	if len(q.Token) > 0 {
		rec, refusal = r.reclaim(q, &grant)
	} else {
		rec, refusal = r.create(q, &grant)
	}
	if refusal != nil {
		return grant, refusal
	}
	q.UsedIDs.Add(uint64(rec.id))
	if q.Open.SessionFlags&gen.SessionAllowResume != 0 {
		rec.token = newToken(q.Open)
	}
	if rec.token != nil {
		rec.ticket = r.ticketed.Add(q.Conn, rec, 1)
	}
	rec.session, rec.conn, rec.held = q.Session, q.Conn, r.attached.Add(q.Conn, rec, 1)
	grant.ID, grant.Token, grant.Values, grant.Life = rec.id, rec.token, rec.values, rec.life
	return grant, nil
}

func refuse(code gen.SessionErrorCode, format string, args ...any) *driver.Refusal {
	return &driver.Refusal{Code: code, Diagnostic: fmt.Appendf(nil, format, args...)}
}

func termsOf(open gen.SessionOpenMetadata) terms {
	return terms{open.ProfileID, open.SchemaID, open.SchemaVersion}
}

func (rec *record[S, V]) hasToken(token []byte) bool {
	return subtle.ConstantTimeCompare(rec.token, token)|subtle.ConstantTimeCompare(rec.previous, token) == 1
}

func (rec *record[S, V]) mayGoTo(identity string) bool {
	return rec.identity == "" || rec.identity == identity
}

func (r *Registry[S, V]) reclaim(q Request[S], grant *Grant[S, V]) (*record[S, V], *driver.Refusal) {
	rec := r.records[q.Open.RequestedSessionID]
	// Another identity learns nothing of a ticket that it holds.
	if rec == nil || !rec.hasToken(q.Token) || !rec.mayGoTo(q.Identity) {
		return nil, refuse(gen.SessionErrorResumeRejected, "the ticket is unknown, spent, expired or another's")
	}
	if t := rec.terms; t != termsOf(q.Open) {
		return nil, refuse(gen.SessionErrorResumeRejected, "the session has profile %v and schema %#x version %d: ask for those", t.profile, t.schema, t.version)
	}
	if rec.life.full() {
		return nil, refuse(gen.SessionErrorResumeRejected, "the session has been resumed too often: open a new one")
	}
	if rec.place != nil {
		if refusal := r.findPlace(q.Conn, &r.attached, r.open(), r.limits.Sessions, "sessions", grant); refusal != nil {
			return nil, refusal
		}
	}
	grant.Replaced, rec.identity, rec.previous = rec.session, q.Identity, nil
	r.detach(rec)
	rec.life.absorb(q.Life)
	if q.Confirms {
		rec.previous = q.Token
	}
	return rec, nil
}

func (r *Registry[S, V]) create(q Request[S], grant *Grant[S, V]) (*record[S, V], *driver.Refusal) {
	// Applications keep state by id. So a client that is somebody gets one that nobody else can ask for.
	id := q.Open.RequestedSessionID
	if IsAssigned(id) || q.Identity != "" {
		id = 0
	}
	if r.records[id] != nil {
		return nil, refuse(gen.SessionErrorLimitReached, "session id %d is taken", id)
	}
	resumable := q.Open.SessionFlags&gen.SessionAllowResume != 0
	if resumable { // first, since an eviction for this frees a place among all sessions too
		if refusal := r.findPlace(q.Conn, &r.ticketed, r.resumable-r.byExpiry.Len(), r.limits.Resumable, "resumable sessions", grant); refusal != nil {
			return nil, refusal
		}
	}
	if refusal := r.findPlace(q.Conn, &r.attached, r.open(), r.limits.Sessions, "sessions", grant); refusal != nil {
		return nil, refusal
	}
	if resumable {
		r.resumable++
		if r.resumable > r.limits.Resumable {
			oldest, _ := r.parked.GivesWayTo(0)
			r.giveUp(oldest, errDisplaced)
		}
	}
	for id == 0 {
		var random [4]byte
		rand.Read(random[:])
		id = binary.LittleEndian.Uint32(random[:]) | assigned
		if r.records[id] != nil || q.UsedIDs.Has(uint64(id)) {
			id = 0
		}
	}
	r.records[id] = &record[S, V]{id: id, identity: q.Identity, terms: termsOf(q.Open), life: q.Life}
	return r.records[id], nil
}

func (r *Registry[S, V]) open() int { return len(r.records) - r.byExpiry.Len() }

// fewSessions is how many sessions a connection may reach by drawing on the reserve.
const fewSessions = 8

// findPlace keeps the last quarter of a limit for connections with few sessions. If even that is gone,
// it evicts a session of the connection that has the most.
func (r *Registry[S, V]) findPlace(conn uint64, holders *budget.Holdings[uint64, *record[S, V]], count, limit int, what string, grant *Grant[S, V]) *driver.Refusal {
	mine := r.attached.Held(conn)
	if count < limit-limit/4 || mine < fewSessions && count < limit {
		return nil
	}
	if oldest, found := holders.GivesWayTo(mine + 1); found && mine < fewSessions {
		grant.Evicted = oldest.session
		r.remove(oldest)
		return nil
	}
	grant.ServerFull = mine < fewSessions
	return refuse(gen.SessionErrorLimitReached, "the server has %d %s", count, what)
}

// Confirm spends the token with which a session was resumed.
func (r *Registry[S, V]) Confirm(id uint32, session S) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if rec := r.records[id]; rec != nil && rec.session == session {
		rec.previous = nil
	}
}

// Leave forgets an ended session or, if it is to be kept and has a ticket, starts its resume window.
// It tells whether the session's life goes on, in that window or on another connection.
func (r *Registry[S, V]) Leave(id uint32, session S, life *Life, values V, keep bool) (livesOn bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch rec := r.records[id]; {
	case rec == nil || rec.session != session:
		return rec != nil && rec.life == life
	case keep && rec.token != nil && !r.closed:
		rec.values = values
		r.park(rec)
		return true
	default:
		r.remove(rec)
		return false
	}
}

func (r *Registry[S, V]) park(rec *record[S, V]) {
	r.detach(rec)
	by := parker{identity: rec.identity}
	if by.identity == "" {
		by.conn = rec.conn
	}
	rec.expires = time.Now().Add(r.limits.ResumeWindow)
	rec.parked, rec.place = r.parked.Add(by, rec, 1), r.byExpiry.PushBack(rec)
	if r.byExpiry.Len() == 1 {
		r.watchExpiry()
	}
}

// Revoke ends the ticket of the session with this id and life. If a connection has the session,
// Revoke returns it, and the caller ends it. Otherwise the life ends here.
func (r *Registry[S, V]) Revoke(id uint32, life *Life, cause error) (attached S) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch rec := r.records[id]; {
	case rec == nil || rec.life != life:
	case rec.place != nil:
		r.giveUp(rec, cause)
	default:
		attached = rec.session
		r.remove(rec)
	}
	return attached
}

// Close ends the sessions that wait for a resume, and keeps no more.
func (r *Registry[S, V]) Close(cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	for rec := r.firstToExpire(); rec != nil; rec = r.firstToExpire() {
		r.giveUp(rec, cause)
	}
	r.watchExpiry()
}

// detach takes a record from its connection, or from among the parked.
func (r *Registry[S, V]) detach(rec *record[S, V]) {
	if rec.place != nil {
		r.byExpiry.Remove(rec.place)
	}
	r.parked.Remove(rec.parked)
	r.attached.Remove(rec.held)
	r.ticketed.Remove(rec.ticket)
	var none S
	rec.session, rec.held, rec.ticket, rec.parked, rec.place = none, nil, nil, nil, nil
}

func (r *Registry[S, V]) remove(rec *record[S, V]) {
	r.detach(rec)
	delete(r.records, rec.id)
	if rec.token != nil {
		r.resumable--
	}
}

// giveUp removes a parked session, which no connection is there to end.
func (r *Registry[S, V]) giveUp(rec *record[S, V], cause error) {
	r.remove(rec)
	rec.life.End(cause)
}

func (r *Registry[S, V]) firstToExpire() *record[S, V] {
	if r.byExpiry.Len() == 0 {
		return nil
	}
	return r.byExpiry.Front().Value.(*record[S, V])
}

func (r *Registry[S, V]) expire() {
	for rec := r.firstToExpire(); rec != nil && time.Until(rec.expires) <= 0; rec = r.firstToExpire() {
		r.giveUp(rec, errNotResumed)
	}
}

// watchExpiry sets the timer for the first parked session, if there is one. Should that one leave sooner,
// the timer comes early, and is set again.
func (r *Registry[S, V]) watchExpiry() {
	if r.timer != nil {
		r.timer.Stop()
	}
	first := r.firstToExpire()
	if first == nil {
		return
	}
	r.timer = time.AfterFunc(time.Until(first.expires), func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.expire()
		r.watchExpiry()
	})
}
