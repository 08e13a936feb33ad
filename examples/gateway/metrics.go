package main

import (
	"context"
	"errors"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/nnrpgo/nnrp-go/nnrp"
)

type metrics struct {
	registry *prometheus.Registry
	tokens   *prometheus.CounterVec
	requests *prometheus.HistogramVec
}

func newMetrics(pool *nnrp.Pool) *metrics {
	m := &metrics{registry: prometheus.NewRegistry()}
	add := promauto.With(m.registry)
	m.tokens = add.NewCounterVec(prometheus.CounterOpts{
		Name: "gateway_tokens_total", Help: "Tokens sent to each tenant.",
	}, []string{"tenant"})
	m.requests = add.NewHistogramVec(prometheus.HistogramOpts{
		Name: "gateway_request_seconds", Help: "How long requests took, and how they ended.",
		Buckets: prometheus.ExponentialBuckets(0.01, 4, 8),
	}, []string{"tenant", "outcome"})
	m.registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) { collectPool(pool.Stats(), out) }))
	return m
}

func (m *metrics) charge(t *tenant, tokens int) {
	m.tokens.WithLabelValues(t.Name).Add(float64(tokens))
}

// observer records each request that the gateway serves.
func (m *metrics) observer() nnrp.Observer {
	return nnrp.Observer{OperationEnd: func(ctx context.Context, summary nnrp.OperationSummary) {
		outcome := summary.State.String()
		if drop, ok := errors.AsType[*nnrp.DropError](summary.Err); ok && drop.Reason.Known() {
			outcome = drop.Reason.String()
		}
		m.requests.WithLabelValues(tenantOf(ctx).Name, outcome).Observe(summary.Duration.Seconds())
	}}
}

var (
	waiting  = prometheus.NewDesc("gateway_waiting", "Requests that wait for a worker.", nil, nil)
	retries  = prometheus.NewDesc("gateway_retries_total", "Requests moved to another session.", nil, nil)
	inFlight = prometheus.NewDesc("gateway_worker_in_flight", "Requests on each worker.", []string{"worker"}, nil)
	ejected  = prometheus.NewDesc("gateway_worker_ejected", "Connections to each worker that get only trial calls.", []string{"worker"}, nil)
)

func collectPool(stats nnrp.PoolStats, out chan<- prometheus.Metric) {
	out <- prometheus.MustNewConstMetric(waiting, prometheus.GaugeValue, float64(stats.Waiting))
	out <- prometheus.MustNewConstMetric(retries, prometheus.CounterValue, float64(stats.Retries))
	running, failing := map[string]float64{}, map[string]float64{} // an address may be listed twice
	for _, e := range stats.Endpoints {
		running[e.Address] += float64(e.InFlight)
		if e.Ejected {
			failing[e.Address]++
		}
	}
	for worker := range running {
		out <- prometheus.MustNewConstMetric(inFlight, prometheus.GaugeValue, running[worker], worker)
		out <- prometheus.MustNewConstMetric(ejected, prometheus.GaugeValue, failing[worker], worker)
	}
}
