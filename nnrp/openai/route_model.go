package openai

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/nnrpgo/nnrp-go/nnrp"
)

// replicasFor returns the replicas that a request for model may go to. If all that could have the
// model are down, it waits for one as long as the pool waits for an address.
func (f *fleet) replicasFor(ctx context.Context, model string) (replicas []*replica, refused error) {
	began := time.Now()
	for empty := true; empty; {
		err := f.consult(ctx, func() bool {
			empty = len(f.replicas) == 0
			candidates := f.candidates(model)
			replicas = only(candidates, (*replica).works)
			if len(replicas) == 0 {
				replicas = only(candidates, (*replica).current) // so that the caller learns how they fail
			}
			switch {
			case empty || len(replicas) > 0:
				return true
			case len(candidates) > 0:
				refused = outOfReach(candidates, time.Since(began))
			case time.Since(began) < doubtPatience && slices.ContainsFunc(f.replicas, (*replica).aboutToAnswer):
				// It may have been loaded just now.
			default:
				refused = unknownModel(model)
			}
			return refused != nil
		})
		if err == nil && empty {
			err = f.pool.Ready(ctx) // waits for an address
		}
		if err != nil {
			return nil, fmt.Errorf("%w: waiting for a server with the model: %w", nnrp.ErrNotSent, err)
		}
	}
	return replicas, refused
}

func (r *replica) aboutToAnswer() bool { return r.asking && time.Since(r.askedAt) < doubtPatience }

// candidates lists the replicas that have a model, or may have it, whatever state they are in.
func (k *knowledge) candidates(model string) []*replica {
	if claimants := only(k.replicas, func(r *replica) bool { return r.has(model) }); len(claimants) > 0 {
		return claimants
	}
	if silent := only(k.replicas, func(r *replica) bool { return len(r.names) == 0 }); len(silent) > 0 {
		return silent
	}
	// llama.cpp answers to any name. Where no other model could be meant, the backends decide.
	differs := func(r *replica) bool { return !maps.Equal(r.names, k.replicas[0].names) }
	if _, wasListed := k.listedModels.Get(model); !wasListed && !slices.ContainsFunc(k.replicas, differs) {
		return k.replicas
	}
	return nil
}

// outOfReach is why a request should wait no longer for these replicas, or nil. The time that a
// question took to fail is the pool's own measure: none for a refusal, and its timeout for silence.
func outOfReach(replicas []*replica, waited time.Duration) error {
	causes := []error{nnrp.ErrNotSent}
	for _, r := range replicas {
		patience := r.listing.took
		if !errors.Is(r.listing.err, nnrp.ErrNotSent) { // its link broke under the question, as in a restart
			patience = listTimeout
		}
		if r.listing.state != unreachable || waited < patience {
			return nil
		}
		causes = append(causes, r.listing.err)
	}
	return errors.Join(causes...)
}

// unknownModel has the status and the code with which OpenAI refuses a model.
func unknownModel(model string) *Error {
	e := invalidRequest(codeNoModel, "no server has the model %.128q; /v1/models lists those that there are", model)
	e.Status, e.Param, e.BackendCode = http.StatusNotFound, "model", "model_not_found"
	return e
}

// models returns each model that some replica lists, once. A model stays listed while its replicas
// are down. It is not ok where there is nothing to merge, and a server's own answer says more.
func (f *fleet) models(ctx context.Context) (all []Model, ok bool) {
	if !f.hasChoice() {
		return nil, false
	}
	err := f.consult(ctx, func() bool {
		all = nil
		seen := map[string]bool{}
		for _, r := range f.replicas {
			for _, model := range r.models {
				if !seen[model.ID] {
					seen[model.ID] = true
					all = append(all, Model{ID: model.ID, Raw: slices.Clone(model.Raw)})
				}
			}
		}
		return true
	})
	return all, err == nil && len(all) > 0
}
