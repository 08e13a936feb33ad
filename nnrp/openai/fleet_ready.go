package openai

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// A backend may list its models and fail every request, and one that cannot list shows its death in
// no other way. The verdict lapses, since a gateway that is not ready gets no request to clear it.
const (
	failuresInARow = 5
	failuresLast   = 10 * time.Second
)

// Ready returns nil if a model can answer: some server takes calls, its backend answered
// models.list or has no such operation, and it has not just failed five requests in a row.
// It runs no model. Give it a context of a second or so; its error has each server's cause.
func (g *Gateway) Ready(ctx context.Context) error {
	f := g.fleet
	if f.pool != nil {
		if err := f.pool.Ready(ctx); err != nil {
			return err
		}
	}
	var causes []error
	ready := false
	err := f.consult(ctx, func() bool {
		causes = nil
		for _, r := range f.replicas {
			if cause := r.whyUnready(); cause != nil {
				causes = append(causes, fmt.Errorf("%s: %w", cmp.Or(r.Address, "the server"), cause))
			}
		}
		ready = len(causes) < len(f.replicas)
		return ready || !slices.ContainsFunc(f.replicas, (*replica).awaited)
	})
	if ready {
		return nil
	}
	return fmt.Errorf("openai: no model can answer: %w", errors.Join(append(causes, err)...))
}

// awaited tells whether a server that is in reach has yet to answer for the first time.
func (r *replica) awaited() bool { return r.asking && r.Err == nil && !r.current() }

var errNoAnswerYet = errors.New("no answer to models.list yet")

func (r *replica) whyUnready() error {
	switch {
	case !r.works():
		return cmp.Or(r.Err, r.listing.err, errNoAnswerYet)
	case r.failures >= failuresInARow && time.Since(r.failedAt) < failuresLast:
		return fmt.Errorf("%d requests in a row failed: %w", r.failures, r.lastFailure)
	}
	return nil
}
