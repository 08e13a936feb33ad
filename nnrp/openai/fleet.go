package openai

import (
	"context"
	"errors"
	"iter"
	"net/http"
	"runtime"
	"slices"
	"sync"
	"weak"

	"github.com/tidwall/gjson"

	"github.com/nnrpgo/nnrp-go/internal/balance"
	"github.com/nnrpgo/nnrp-go/nnrp"
)

// pooled is a [*nnrp.Pool], or a type that embeds one.
type pooled interface {
	Ready(ctx context.Context) error
	Stats() nnrp.PoolStats
	AddressOf(session *nnrp.Session) string
}

// fleet is the [Streamer] under a client or a gateway. Over a pool it sends each request to the
// replicas that have its model (route_model.go), and a follow-up to the one that has its conversation
// cached (route_conversation.go). It asks the replicas only while requests come (fleet_survey.go),
// so there is nothing to close.
type fleet struct {
	streamer Streamer
	pool     pooled // nil if streamer is none
	*knowledge
}

// knowledge is what has been learnt of a pool's replicas. It does not refer to the pool, so that
// knowledgeOfPools keeps none alive.
type knowledge struct {
	mu       sync.Mutex
	replicas []*replica    // in the pool's order
	several  bool          // the pool has had more than one
	answered chan struct{} // closed, and replaced, when one has answered
	memory
}

func newKnowledge() *knowledge {
	return &knowledge{answered: make(chan struct{}), memory: newMemory()}
}

// knowledgeOfPools lets all clients and gateways of a pool share what they learn, since a program
// may make a client for each request. It maps a weak.Pointer[nnrp.Pool] to a *knowledge.
var knowledgeOfPools sync.Map

func newFleet(streamer Streamer) *fleet {
	f := &fleet{streamer: streamer, knowledge: newKnowledge()}
	f.pool, _ = streamer.(pooled)
	if pool, ok := streamer.(*nnrp.Pool); ok && pool != nil {
		key := weak.Make(pool)
		shared, found := knowledgeOfPools.LoadOrStore(key, f.knowledge)
		if !found {
			runtime.AddCleanup(pool, knowledgeOfPools.Delete, any(key))
		}
		f.knowledge = shared.(*knowledge)
	}
	return f
}

// Stream sends a submit of the profile where it belongs.
func (f *fleet) Stream(ctx context.Context, submit nnrp.Request) iter.Seq2[nnrp.Event, error] {
	return func(yield func(nnrp.Event, error) bool) {
		for again := true; again; {
			t := trip{fleet: f, submit: submit}
			if err := t.plan(ctx); err != nil {
				yield(nnrp.Event{}, err)
				return
			}
			again = t.run(ctx, yield)
		}
	}
}

// trip is one request on its way through a fleet.
type trip struct {
	*fleet
	submit  nnrp.Request
	routed  bool // the fleet has chosen its addresses
	subject subject
	address string // where it was last sent
}

// plan sets the submit's addresses and key, unless its sender has, or there is nothing to choose.
func (t *trip) plan(ctx context.Context) error {
	if t.submit.Addresses != nil || !t.hasChoice() {
		return nil
	}
	t.subject = subjectOf(t.submit)
	if t.subject.model == "" {
		return nil
	}
	if !t.submit.Deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadlineCause(ctx, t.submit.Deadline, nnrp.ErrExpired)
		defer cancel()
	}
	replicas, err := t.replicasFor(ctx, t.subject.model)
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.routed = true
	t.submit.Addresses = addressesOf(t.holderOf(t.subject.previous, replicas))
	if t.submit.Key == "" {
		t.submit.Key = t.keyFor(t.subject, replicas)
	}
	return nil
}

// run sends the submit and yields its events. It tells whether the request must be planned again,
// because all its addresses left the pool while it waited.
func (t *trip) run(ctx context.Context, yield func(nnrp.Event, error) bool) (again bool) {
	submit := t.submit
	submit.Started = t.started
	for event, err := range t.streamer.Stream(ctx, submit) {
		if t.routed && errors.Is(err, nnrp.ErrUnreachable) && t.addressesLeft() {
			return true
		}
		if result, last := event.Result(); last {
			t.note(result)
		}
		if !yield(event, err) {
			break
		}
	}
	return false
}

func (t *trip) started(session *nnrp.Session, operationID uint64) {
	t.address = t.addressOf(session)
	if t.routed {
		t.mu.Lock()
		t.remember(t.subject, t.address)
		t.mu.Unlock()
	}
	if t.submit.Started != nil {
		t.submit.Started(session, operationID)
	}
}

// note learns what it can from the end of the answer.
func (t *trip) note(result nnrp.Result) {
	failure, responseID := result.Err(), ""
	switch {
	case result.Metadata().StatusCode >= http.StatusBadRequest: // the authors' adapter sends a failure as a result
		var told Error
		_ = told.UnmarshalJSON([]byte(fieldOf(result, "error").Raw)) // it takes anything
		failure, _ = told.asDrop()
	case t.routed && t.subject.operation == CreateResponse:
		responseID = fieldOf(result, "body.id").Str
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if r := t.replicaAt(t.address); r != nil {
		r.countOutcome(failure)
	}
	if responseID != "" {
		t.responses.Put(balance.Hash(responseID), t.address)
	}
}

// fieldOf reads a part of the event in a result. It is empty for any other result.
func fieldOf(result nnrp.Result, path string) gjson.Result {
	data, _ := unwrap(result.Payloads())
	return gjson.GetBytes(data, path)
}

func (t *trip) addressesLeft() bool {
	return !slices.ContainsFunc(t.endpoints(), func(e nnrp.EndpointStats) bool {
		return slices.Contains(t.submit.Addresses, e.Address)
	})
}

// addressOf names the replica that a session is on. It is "" if there is no pool.
func (f *fleet) addressOf(session *nnrp.Session) string {
	if f.pool == nil {
		return ""
	}
	return f.pool.AddressOf(session)
}

// hasChoice tells whether requests need routing. A lone replica gets them all, under any model's name.
// A pool with no address yet may get several.
func (f *fleet) hasChoice() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.several {
		f.update()
	}
	return f.several || len(f.replicas) == 0
}
