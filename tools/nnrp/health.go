package main

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/net/netutil"
)

const (
	healthRoute = "GET /health"
	// healthTimeout is below the second for which Kubernetes waits, so that a probe gets its 503.
	healthTimeout      = 900 * time.Millisecond
	maxHTTPConnections = 8192
)

// healthHandler answers 200 while ready returns nil and the server is not draining. It needs no
// token, so the cause of a 503 goes only to the log, once for each outage.
func (s *service) healthHandler(ready func(context.Context) error) http.Handler {
	var down atomic.Bool
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.draining.Load() {
			http.Error(w, "shutting down", http.StatusServiceUnavailable)
			return
		}
		ctx, cancel := context.WithTimeout(r.Context(), healthTimeout)
		defer cancel()
		err := ready(ctx)
		if r.Context().Err() != nil {
			panic(http.ErrAbortHandler) // the prober has left, which says nothing of the model
		}
		wasDown := down.Swap(err != nil)
		if err != nil {
			if !wasDown {
				s.log.Warn("not ready", "error", err)
			}
			http.Error(w, "no model can answer", http.StatusServiceUnavailable)
			return
		}
		if wasDown {
			s.log.Info("ready again")
		}
		fmt.Fprintln(w, "ok")
	})
}

// serveHealth starts the server of --health-listen.
func (s *service) serveHealth(ready func(context.Context) error) (*http.Server, error) {
	listener, err := listenHTTP(s.healthListen)
	if err != nil {
		return nil, fmt.Errorf("--health-listen: %w", err)
	}
	mux := http.NewServeMux()
	mux.Handle(healthRoute, s.healthHandler(ready))
	server := s.newHTTPServer(mux)
	go server.Serve(listener) //nolint:errcheck // should it fail, the probes do
	s.log.Info("answering health checks", "url", "http://"+listener.Addr().String()+"/health")
	return server, nil
}

func listenHTTP(address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	return netutil.LimitListener(listener, maxHTTPConnections), nil
}

func (s *service) newHTTPServer(handler http.Handler) *http.Server {
	return &http.Server{
		Handler: handler, ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 5 * time.Minute, IdleTimeout: 2 * time.Minute,
	}
}
