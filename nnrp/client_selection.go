package nnrp

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/route"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Rejection says why a route was not taken.
type Rejection string

// The rejections, in the order in which they are checked.
const (
	NotRejected         Rejection = ""
	RejectedByPolicy    Rejection = "policy disallowed"
	RejectedUnavailable Rejection = "local unavailable"
	RejectedUnresolved  Rejection = "route unresolved"
	RejectedInsecure    Rejection = "security unsatisfied"
	RejectedByProbe     Rejection = "probe failed"
	RejectedByConnect   Rejection = "connect failed"
	RejectedOutranked   Rejection = "outranked"
)

// Candidate is what became of one carrier when a route was chosen.
type Candidate struct {
	Transport gen.TransportID
	Provider  string
	Locator   string
	Secure    bool
	// RTT is the median time of three probes of 32 KiB, or 0 if the route was not probed or they did not finish.
	RTT time.Duration
	// Rejection is [NotRejected] for the route that was taken.
	Rejection Rejection
	// Err says more about the rejection, unless the route was merely outranked.
	Err error
}

// RouteError reports that no route led to the server.
type RouteError struct {
	Endpoint   string
	Candidates []Candidate
}

func (c Candidate) dialled() bool {
	return c.Rejection == RejectedByProbe || c.Rejection == RejectedByConnect
}

// Error names the routes that were dialled or, if none was, all that the policy allows.
func (e *RouteError) Error() string {
	anyDialled := slices.ContainsFunc(e.Candidates, Candidate.dialled)
	var causes []string
	for _, c := range e.Candidates {
		if c.dialled() || !anyDialled && c.Rejection != RejectedByPolicy {
			causes = append(causes, fmt.Sprintf("%v: %s: %v", c.Transport, c.Rejection, c.Err))
		}
	}
	return "nnrp: no route to " + e.Endpoint + ": " + strings.Join(causes, "; ")
}

// Unwrap returns each candidate's error.
func (e *RouteError) Unwrap() []error {
	var causes []error
	for _, c := range e.Candidates {
		if c.Err != nil {
			causes = append(causes, c.Err)
		}
	}
	return causes
}

// Probe times every usable route to address, even a lone one, and reports which one [Dial] would
// take. It opens no session. If no route answers, the error is a [*RouteError].
func Probe(ctx context.Context, address string, options ...ClientOption) ([]Candidate, error) {
	config, endpoint, err := prepare(address, options)
	if err != nil {
		return nil, err
	}
	all := config.candidates(endpoint)
	config.timeRoutes(ctx, viable(all))
	return config.choose(endpoint, all, func(*candidate) error { return nil })
}

// viable returns the candidates that nothing has rejected yet.
func viable(all []*candidate) []*candidate {
	return slices.DeleteFunc(slices.Clone(all), func(c *candidate) bool { return c.Rejection != NotRejected })
}

// probeGrace is how much longer the other probes get once one has won, so that a carrier whose
// packets vanish does not cost the whole time limit.
const probeGrace = time.Second

// probe times the candidates, and rejects those that do not answer. A slow link cannot carry the
// probes in time, so if none passed, the best one that did connect is left for the handshake to judge.
func (c *clientConfig) probe(ctx context.Context, candidates []*candidate) {
	c.timeRoutes(ctx, candidates)
	if ctx.Err() != nil || len(viable(candidates)) > 0 {
		return
	}
	ranked := c.rank(slices.Clone(candidates))
	if i := slices.IndexFunc(ranked, func(k *candidate) bool { return k.slow }); i >= 0 {
		ranked[i].reject(NotRejected, nil)
	}
}

func (c *clientConfig) rank(candidates []*candidate) []*candidate {
	route.Rank(candidates, c.policy, func(k *candidate) (gen.TransportID, time.Duration) { return k.Transport, k.RTT })
	return candidates
}

// timeRoutes probes all candidates at once. Each goroutine writes only to its own candidate.
func (c *clientConfig) timeRoutes(ctx context.Context, candidates []*candidate) {
	ctx, cancel := context.WithTimeoutCause(ctx, c.limits.ProbeTimeout, fmt.Errorf("no answer within %v", c.limits.ProbeTimeout))
	defer cancel()
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	preferred, _ := route.Preferred(c.policy)
	if !slices.ContainsFunc(candidates, func(k *candidate) bool { return k.Transport == preferred }) {
		preferred = gen.TransportUnspecified
	}
	var probes sync.WaitGroup
	for _, k := range candidates {
		probes.Go(func() {
			var times []time.Duration
			err := route.Redial(ctx, func() (err error) {
				times, err = k.provider.Probe(ctx, k.route)
				// A dial that runs out of time returns the context's error. Probes that do, fail on their closed connection.
				k.slow = ctx.Err() != nil && !errors.Is(err, ctx.Err()) && !errors.Is(err, context.Cause(ctx))
				return err
			})
			if err != nil {
				k.reject(RejectedByProbe, route.ExplainAlert(err))
				return
			}
			slices.Sort(times)
			k.RTT = times[len(times)/2]
			if preferred == gen.TransportUnspecified || preferred == k.Transport {
				time.AfterFunc(probeGrace, func() { giveUp(fmt.Errorf("no answer within %v of another route's", probeGrace)) })
			}
		})
	}
	probes.Wait()
}

// choose tries the viable candidates, best first, until connect takes one.
func (c *clientConfig) choose(endpoint route.Address, all []*candidate, connect func(*candidate) error) ([]Candidate, error) {
	chosen := false
	for _, k := range c.rank(viable(all)) {
		if chosen {
			k.reject(RejectedOutranked, nil)
		} else if err := connect(k); err != nil {
			k.reject(RejectedByConnect, route.ExplainAlert(err))
		} else {
			chosen = true
		}
	}
	report := make([]Candidate, len(all))
	for i, k := range all {
		report[i] = k.Candidate
	}
	if !chosen {
		return report, &RouteError{Endpoint: route.Redact(endpoint.URL), Candidates: report}
	}
	return report, nil
}
