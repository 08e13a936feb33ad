package openai

import (
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// replica is one address of a pool. It changes under knowledge.mu.
type replica struct {
	nnrp.EndpointStats // as of the last survey

	listing listing
	models  []Model // its last list, which stands while it fails
	names   map[string]bool

	asking    bool
	askedAt   time.Time // of the question that is open, or else of the last
	doubtedAt time.Time // since when requests have found its listing in doubt; zero if they have not

	failures    int // of requests, in a row
	lastFailure error
	failedAt    time.Time
	placed      float64 // new conversations, of which the older count for less
}

// listing is how a replica last met models.list.
type listing struct {
	state     listingState
	err       error
	at        time.Time
	took      time.Duration
	connected time.Time // tells the connection that it is about
}

type listingState uint8

const (
	unasked     listingState = iota
	unreachable              // the question or its answer did not get through
	failing                  // the server is there, and its backend is dead or loading
	unlisted                 // it has no such operation
	listed
)

// stateOf sorts the outcome of a question that a server has answered.
func stateOf(models []Model, err error) listingState {
	if err == nil && len(models) > 0 {
		return listed
	}
	told, ok := errors.AsType[*Error](err)
	switch {
	case isBusy(err):
		return failing
	case !ok: // an empty list, or a server of another profile
		return unlisted
	case told.Type == requestFault || told.Code == "unsupported_operation":
		return unlisted
	case told.Status == http.StatusForbidden: // a key may be good for chats alone
		return unlisted
	}
	return failing
}

// isBusy tells whether err says only that a server has no room now.
func isBusy(err error) bool {
	if told, ok := errors.AsType[*Error](err); ok {
		return told.Status == http.StatusTooManyRequests
	}
	drop, ok := errors.AsType[*nnrp.DropError](err)
	return ok && drop.Retryable
}

// current tells whether the listing is of the server that is there now. After a restart it is not.
func (r *replica) current() bool {
	inPool := r.Address != ""
	if inPool && r.Connected.IsZero() {
		return false
	}
	return r.listing.state > unreachable && r.listing.connected.Equal(r.Connected)
}

// works tells whether the replica's backend was there when it was last asked.
func (r *replica) works() bool { return r.current() && r.listing.state != failing }

// has takes Ollama's "name:latest" for "name" too, as Ollama does.
func (r *replica) has(model string) bool { return r.names[model] || r.names[model+":latest"] }

func (r *replica) setModels(models []Model) {
	r.models, r.names = models, make(map[string]bool, len(models))
	for _, model := range models {
		r.names[model.ID] = true
		for _, alias := range gjson.GetBytes(model.Raw, "aliases").Array() { // llama.cpp's
			r.names[alias.Str] = true
		}
	}
}

// countOutcome counts the requests in a row that the backend has failed. Refusals, overload and
// cancellations say nothing either way.
func (r *replica) countOutcome(err error) {
	drop, dropped := errors.AsType[*nnrp.DropError](err)
	switch {
	case err == nil:
		r.failures = 0
	case dropped && (drop.Reason == gen.DropTransportClosed || drop.Reason == gen.DropNone):
		r.failures++
		r.lastFailure, r.failedAt = err, time.Now()
	}
}

func (k *knowledge) replicaAt(address string) *replica {
	if at := slices.IndexFunc(k.replicas, func(r *replica) bool { return r.Address == address }); at >= 0 {
		return k.replicas[at]
	}
	return nil
}

func only(replicas []*replica, fits func(*replica) bool) (those []*replica) {
	for _, r := range replicas {
		if fits(r) {
			those = append(those, r)
		}
	}
	return those
}

func addressesOf(replicas []*replica) []string {
	addresses := make([]string, len(replicas))
	for i, r := range replicas {
		addresses[i] = r.Address
	}
	return addresses
}
