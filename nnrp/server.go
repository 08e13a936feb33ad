package nnrp

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/budget"
	"github.com/nnrpgo/nnrp-go/internal/cachestore"
	"github.com/nnrpgo/nnrp-go/internal/registry"
)

// Handler answers operations. ServeNNRP is called for each submit, concurrently, with a context
// that ends on cancel, abort, supersede, expiry or disconnect; [context.Cause] tells which.
//
// The client gets exactly one terminal. If the handler sends none, that is an empty result when it
// returns nil, the drop that it chose when it returns a [*DropError], and otherwise a drop that
// carries none of the error's text. A panic counts as an error.
//
// Its goroutine may go on to other requests, so a handler that locks its thread must unlock it.
type Handler interface {
	ServeNNRP(ctx context.Context, op *Operation) error
}

// HandlerFunc lets a function be a [Handler].
type HandlerFunc func(ctx context.Context, op *Operation) error

// ServeNNRP calls f.
func (f HandlerFunc) ServeNNRP(ctx context.Context, op *Operation) error { return f(ctx, op) }

// ErrServerClosed is returned by a server's methods after Shutdown or Close. It matches [ErrClosed].
var ErrServerClosed = fmt.Errorf("server %w", ErrClosed)

// Server serves NNRP sessions on any number of listeners.
type Server struct {
	handler       Handler
	config        serverConfig
	registry      *registry.Registry[*ServerSession, sessionValues]
	load          *budget.Budget    // operations and events with small bodies
	bodies        *budget.Budget    // large bodies
	cache         *cachestore.Cache // nil without WithCache
	backlog       atomic.Int64      // the bytes in its write queues
	heldByWaiters atomic.Int64      // of the body budget, by operations that wait for objects or for more of it
	stopping      chan struct{}     // closed by Shutdown or Close
	done          chan struct{}     // closed then, or when a listener fails

	events     atomic.Int64  // that wait for the event handler, or are in it
	eventsDone chan struct{} // signalled when the last of them is handled during a shutdown

	mu        sync.Mutex
	listeners map[*net.Listener]struct{}
	conns     connTable
	err       error
}

// NewServer returns a server that is not yet listening. A bad option is reported when it starts to.
func NewServer(handler Handler, options ...ServerOption) *Server {
	s := &Server{
		handler: handler, config: newServerConfig(options), stopping: make(chan struct{}),
		done: make(chan struct{}), eventsDone: make(chan struct{}, 1), listeners: map[*net.Listener]struct{}{},
	}
	if handler == nil {
		s.config.err = errors.New("nnrp: the server's handler is nil")
	}
	limits := &s.config.limits
	s.registry = registry.New[*ServerSession, sessionValues](registry.Limits{
		Sessions: limits.MaxSessions, Resumable: limits.MaxResumableSessions, ResumeWindow: limits.ResumeWindow,
	})
	s.load, s.bodies = newBudgets(limits)
	if cache := s.config.cache; cache != nil {
		s.cache = cachestore.New(cache.SessionBytes, cache.ServerBytes)
	}
	return s
}

// Serve accepts connections until the listener fails or the server stops, and then closes it.
// A TLS listener serves nnrps://. After Shutdown or Close the error is [ErrServerClosed].
func (s *Server) Serve(listener net.Listener) error {
	if err := s.track(&listener); err != nil {
		return err
	}
	return s.accept(&listener)
}

// track takes charge of listeners, or closes them if it cannot.
func (s *Server) track(listeners ...*net.Listener) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.usable()
	for _, listener := range listeners {
		if err == nil {
			s.listeners[listener] = struct{}{}
		} else {
			(*listener).Close()
		}
	}
	return err
}

func (s *Server) usable() error {
	if isClosed(s.stopping) {
		return ErrServerClosed
	}
	return s.config.err
}

func (s *Server) accept(listener *net.Listener) error {
	defer func() {
		s.mu.Lock()
		_, open := s.listeners[listener]
		delete(s.listeners, listener)
		s.mu.Unlock()
		if open {
			(*listener).Close()
		}
	}()
	const firstPause, longestPause = 5 * time.Millisecond, time.Second
	for pause := firstPause; ; {
		conn, err := (*listener).Accept()
		if err == nil {
			pause = firstPause
			if _, err := s.admit(conn); err != nil { // here, so that connections rank in the order they came
				go refuseConn(conn, err)
			}
			continue
		}
		if isClosed(s.stopping) {
			return ErrServerClosed
		}
		// Running out of descriptors passes, and must not end the server.
		if passing, ok := errors.AsType[net.Error](err); !ok || !passing.Temporary() { //nolint:staticcheck // as net/http does
			return err
		}
		s.evictUnused()
		s.config.log.Warn("nnrp: accept failed", "error", err, "retry_in", pause)
		time.Sleep(pause)
		pause = min(2*pause, longestPause)
	}
}

// ServeConn serves one connection, closes it, and returns why it ended.
//
// A carrier's connection may have the methods Transport() gen.TransportID and
// ConnectionState() tls.ConnectionState, which fill in [Peer]; BaseContext() context.Context, whose
// values every handler's context then has; and CloseWrite() error.
func (s *Server) ServeConn(conn net.Conn) error {
	c, err := s.admit(conn)
	if err != nil {
		refuseConn(conn, err)
		return err
	}
	<-c.closed
	return context.Cause(c.ctx)
}

// stop closes the listeners and returns the connections.
func (s *Server) stop() ([]*serverConn, error) {
	s.mu.Lock()
	if !isClosed(s.stopping) {
		close(s.stopping)
	}
	s.setErr(ErrServerClosed)
	listeners, conns := slices.Collect(maps.Keys(s.listeners)), slices.Collect(maps.Keys(s.conns.all))
	clear(s.listeners)
	s.mu.Unlock()
	s.registry.Close(ErrServerClosed)
	var err error
	for _, listener := range listeners {
		err = errors.Join(err, (*listener).Close())
	}
	return conns, err
}

// Close closes the listeners and connections at once. It ends the handlers' contexts, and does not
// wait for them to return.
func (s *Server) Close() error {
	conns, err := s.stop()
	var closing sync.WaitGroup
	for _, c := range conns {
		closing.Go(func() { c.close(ErrServerClosed) })
	}
	closing.Wait()
	return err
}

// Done is closed when Shutdown or Close is called, or when a listener of [Server.Listen] fails.
func (s *Server) Done() <-chan struct{} { return s.done }

// Err is nil until Done is closed. Then it is [ErrServerClosed] or a [*ListenerError].
func (s *Server) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// setErr is called with the lock held.
func (s *Server) setErr(err error) {
	if s.err == nil {
		s.err = err
		close(s.done)
	}
}
