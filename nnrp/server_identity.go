package nnrp

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
)

// Credentials returns what the client gave [WithCredentials], while the function of [WithAccept] runs.
// Afterwards it is nil, so that no handler can leak them.
func (s *ServerSession) Credentials() []byte {
	if credentials := s.credentials.Load(); credentials != nil {
		return *credentials
	}
	return nil
}

// SetIdentity says who the client is. Call it from the function of [WithAccept]. The session's ticket
// then resumes only for that identity. Without it, a client is its TLS certificate and its
// credentials together, so that one whose credentials have rotated cannot resume.
func (s *ServerSession) SetIdentity(identity string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.acked && identity != "" {
		s.identity = "named:" + identity
	}
}

// settleIdentity falls back on what the client has proved, if the application named nobody.
func (s *ServerSession) settleIdentity(credentials []byte) {
	var certificate any
	if state := s.conn.peer.TLS; state != nil && len(state.VerifiedChains) > 0 {
		// What the issuer vouches for stays the same when a certificate is renewed.
		c := state.VerifiedChains[0][0]
		certificate = []any{c.RawIssuer, c.RawSubject, c.DNSNames, c.EmailAddresses, c.URIs, c.IPAddresses}
	} else if state != nil && len(state.PeerCertificates) > 0 {
		certificate = state.PeerCertificates[0].RawSubjectPublicKeyInfo
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.identity == "" && (certificate != nil || len(credentials) > 0) {
		s.identity = fmt.Sprintf("proved:%x", sha256.Sum256(fmt.Appendf(nil, "%q %q", certificate, credentials)))
	}
}

// SetValue attaches a value to the session, as [context.WithValue] does to a context. The contexts of
// the session and of its handlers carry it, after a resume too unless it is set again. As a rule it is
// called from the function of [WithAccept].
func (s *ServerSession) SetValue(key, value any) {
	s.values.change(func(values sessionValues) { values[key] = value })
}

// sessionValues never changes once it is shared.
type sessionValues map[any]any

// valueContext has a session's values, and then its carrier's. It never ends. A copy shares the
// values, and keeps neither the session nor its connection in memory.
type valueContext struct {
	context.Context
	*valueStore
}

type valueStore struct {
	mu     sync.Mutex // orders the changes
	values atomic.Pointer[sessionValues]
}

func (c valueContext) Value(key any) any {
	if value, ok := c.current()[key]; ok {
		return value
	}
	return c.Context.Value(key)
}

func (c *valueStore) current() sessionValues {
	if values := c.values.Load(); values != nil {
		return *values
	}
	return nil
}

func (c *valueStore) change(apply func(sessionValues)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	values := sessionValues{}
	maps.Copy(values, c.current())
	apply(values)
	c.values.Store(&values)
}

// inherit adds the values of the session that was resumed, below its own.
func (c *valueStore) inherit(earlier sessionValues) {
	if len(earlier) > 0 {
		c.change(func(values sessionValues) {
			maps.Copy(values, earlier)
			maps.Copy(values, c.current())
		})
	}
}
