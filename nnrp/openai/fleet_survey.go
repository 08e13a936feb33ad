package openai

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/balance"
	"github.com/nnrpgo/nnrp-go/nnrp"
)

const (
	// listEvery is how old a listing gets before a request has it renewed. At twice that age it is in
	// doubt. A server that cannot list is asked more rarely, since it may log each refusal.
	listEvery     = time.Second
	unlistedEvery = 30 * time.Second
	// listTimeout is how long a server may take over a list, once the question is sent.
	listTimeout = 5 * time.Second
	// doubtPatience is how long requests wait for a replica whose listing is in doubt, before they go without it.
	doubtPatience = 500 * time.Millisecond
	// A pool does not announce a dial that failed, or a new address. So those who wait look again.
	lookWhileInDoubt = 20 * time.Millisecond
	lookWhileDown    = 250 * time.Millisecond
)

var errNoList = fmt.Errorf("no list of models within %v", listTimeout)

// endpoints has one entry for each address. Any streamer but a pool has one, with no name.
func (f *fleet) endpoints() []nnrp.EndpointStats {
	if f.pool == nil {
		return []nnrp.EndpointStats{{}}
	}
	return f.pool.Stats().Endpoints
}

// update makes the replicas match the pool's addresses. The caller holds the lock.
func (f *fleet) update() {
	old := make(map[string]*replica, len(f.replicas))
	for _, r := range f.replicas {
		old[r.Address] = r
	}
	endpoints := f.endpoints()
	found := make(map[string]*replica, len(endpoints))
	f.replicas = make([]*replica, 0, len(endpoints))
	for _, e := range endpoints {
		r := found[e.Address]
		if r == nil {
			r = cmp.Or(old[e.Address], new(replica))
			r.EndpointStats = e
			found[e.Address], f.replicas = r, append(f.replicas, r)
		} else if e.Connected.After(r.Connected) { // the address is listed several times
			r.EndpointStats = e
		}
	}
	f.several = f.several || len(f.replicas) > 1
}

// survey asks the replicas whose listing is old, and tells whether one is worth waiting for. The caller holds the lock.
func (f *fleet) survey() (inDoubt bool) {
	f.update()
	now := time.Now()
	for _, r := range f.replicas {
		every := listEvery
		if r.listing.state == unlisted {
			every = unlistedEvery
		}
		lostSince := r.listing.state > unreachable && !r.current()
		reconnected := !r.listing.connected.Equal(r.Connected)
		if !r.asking && (lostSince || reconnected || now.Sub(r.askedAt) >= every) {
			r.asking, r.askedAt = true, now
			go f.ask(r, r.Address)
		}
		down := r.Sessions == 0 && r.Err != nil
		stale := !r.current() || now.Sub(r.listing.at) >= 2*every
		if r.asking && stale && !down {
			if r.doubtedAt.IsZero() {
				r.doubtedAt = now
			}
			inDoubt = inDoubt || now.Sub(r.doubtedAt) < doubtPatience
		}
	}
	return inDoubt
}

// consult calls decide, under the lock, whenever no listing is in doubt, until it returns true.
func (f *fleet) consult(ctx context.Context, decide func() bool) error {
	began := time.Now()
	for {
		f.mu.Lock()
		inDoubt := f.survey() && time.Since(began) < doubtPatience
		decided := !inDoubt && decide()
		answered := f.answered
		f.mu.Unlock()
		if decided {
			return nil
		}
		pause := lookWhileDown
		if inDoubt {
			pause = lookWhileInDoubt
		}
		select {
		case <-answered:
		case <-time.After(pause):
		case <-ctx.Done():
			return errors.Join(ctx.Err(), context.Cause(ctx))
		}
	}
}

// ask gets one replica's list. It waits for the replica as any call on the pool does, and ends with the pool.
func (f *fleet) ask(r *replica, address string) {
	began := time.Now()
	q := &question{fleet: f, address: address}
	models, err := NewClient(q).Models(balance.AsProbe(context.Background()))
	l := listing{state: stateOf(models, err), err: err, at: time.Now(), took: time.Since(began), connected: q.connected}
	hung := errors.Is(err, errNoList)
	if hung {
		l.state, l.err = failing, errNoList
	} else if q.lost {
		l.state, l.connected = unreachable, f.connectedAt(address)
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case isBusy(err) && r.works():
		l.state = r.listing.state
	case l.state >= unlisted:
		r.setModels(models)
		f.rememberModels(models)
	}
	r.asking, r.listing = false, l
	if !hung { // one that hangs is waited for once, and not at each question
		r.doubtedAt = time.Time{}
	}
	close(f.answered)
	f.answered = make(chan struct{})
}

func (f *fleet) connectedAt(address string) (latest time.Time) {
	for _, e := range f.endpoints() {
		if e.Address == address && e.Connected.After(latest) {
			latest = e.Connected
		}
	}
	return latest
}

// question is the [Streamer] for one models.list. It keeps to one address.
type question struct {
	fleet     *fleet
	address   string
	connected time.Time // when it was sent
	lost      bool      // it ended with no answer
}

func (q *question) Stream(ctx context.Context, submit nnrp.Request) iter.Seq2[nnrp.Event, error] {
	return func(yield func(nnrp.Event, error) bool) {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		submit.Addresses = []string{q.address}
		submit.Started = func(*nnrp.Session, uint64) {
			q.connected = q.fleet.connectedAt(q.address)
			timer := time.AfterFunc(listTimeout, func() { cancel(errNoList) })
			context.AfterFunc(ctx, func() { timer.Stop() })
		}
		for event, err := range q.fleet.streamer.Stream(ctx, submit) {
			q.lost = err != nil
			if !yield(event, err) {
				return
			}
		}
	}
}
