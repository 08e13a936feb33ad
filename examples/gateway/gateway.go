package main

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/nnrpgo/nnrp-go/nnrp"
)

// gateway serves tenants from a pool of workers.
type gateway struct {
	pool     *nnrp.Pool
	server   *nnrp.Server
	metrics  *metrics
	stopping atomic.Bool
}

func newGateway(pool *nnrp.Pool, all tenants, options ...nnrp.ServerOption) *gateway {
	g := &gateway{pool: pool, metrics: newMetrics(pool)}
	handler := limitConcurrency(countTokens(g.metrics.charge, proxy(pool)))
	g.server = nnrp.NewServer(handler, append(options, nnrp.WithAccept(all.accept), nnrp.WithObserver(g.metrics.observer()))...)
	return g
}

// admin serves /metrics and /ready.
func (g *gateway) admin() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(g.metrics.registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /ready", func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), 500*time.Millisecond)
		defer cancel()
		if g.stopping.Load() {
			http.Error(w, "shutting down", http.StatusServiceUnavailable)
		} else if err := g.pool.Ready(ctx); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})
	return mux
}

// shutdown finishes the requests that were accepted. The server goes first, since they need the pool.
func (g *gateway) shutdown(ctx context.Context) error {
	g.stopping.Store(true)
	return errors.Join(g.server.Shutdown(ctx), g.pool.Shutdown(ctx))
}
