package main

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
)

const (
	callers       = 12
	tokensPerCall = 2
)

// worker sends a request's body back as tokens, 40 ms apart.
type worker struct {
	t        *testing.T
	server   *nnrptest.Server
	ran      *sync.Map // of the whole fleet
	served   atomic.Int64
	shedding atomic.Bool
}

func (w *worker) ServeNNRP(ctx context.Context, op *nnrp.Operation) error {
	if w.shedding.Load() {
		return &nnrp.DropError{Reason: gen.DropBackpressure, Retryable: true}
	}
	_, twice := w.ran.LoadOrStore(string(op.Body()), true)
	assert.False(w.t, twice, "request %s ran twice", op.Body())
	w.served.Add(1)
	for range tokensPerCall {
		time.Sleep(40 * time.Millisecond)
		if err := op.Partial(ctx, op.Body()); err != nil {
			return err
		}
	}
	return op.Reply(ctx, op.Body())
}

// load keeps the gateway busy, and counts what its callers were told.
type load struct {
	client         *nnrp.Pool
	next, received atomic.Int64
}

// during makes requests for as long as change takes, and returns how many and those that failed.
func (l *load) during(t *testing.T, change func()) (made int64, failures []error) {
	var mu sync.Mutex
	var done atomic.Bool
	var running sync.WaitGroup
	first := l.next.Load()
	for i := range callers {
		running.Go(func() {
			for time.Sleep(time.Duration(i) * time.Millisecond); !done.Load(); {
				if err := l.call(t.Context()); err != nil {
					mu.Lock()
					failures = append(failures, err)
					mu.Unlock()
				}
			}
		})
	}
	time.Sleep(200 * time.Millisecond)
	func() {
		defer done.Store(true)
		change()
	}()
	running.Wait()
	return l.next.Load() - first, failures
}

func (l *load) call(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	id, tokens := strconv.FormatInt(l.next.Add(1), 10), 0
	for event, err := range l.client.Stream(ctx, nnrp.RawRequest([]byte(id))) {
		if token, _ := event.Partial(); string(token) == id {
			tokens++
			l.received.Add(1)
		} else if result, _ := event.Result(); err != nil || result.Err() != nil {
			return cmp.Or(err, result.Err())
		} else if string(result.Body()) != id || tokens != tokensPerCall {
			return fmt.Errorf("request %s got %d tokens and the result %q", id, tokens, result.Body())
		}
	}
	return nil
}

func TestFleet(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		ran := new(sync.Map)
		var workers [4]*worker
		var addresses []string
		start := func(i int) { workers[i].server = w.Serve(workerAddress(i), workers[i]) }
		for i := range workers {
			workers[i], addresses = &worker{t: t, ran: ran}, append(addresses, workerAddress(i))
			start(i)
		}
		require.NoError(t, w.pool.SetAddresses(addresses[:3]))
		l := &load{client: w.client(acmeToken)}
		// getsWork tells whether a worker has about its share, once things have settled.
		getsWork := func(i int) bool {
			time.Sleep(2 * time.Second)
			workers[i].served.Store(0)
			time.Sleep(500 * time.Millisecond)
			return workers[i].served.Load() > 15
		}
		losesNothing := func(name string, change func()) {
			made, failures := l.during(t, change)
			t.Logf("%s: %d of %d requests failed", name, len(failures), made)
			assert.Empty(t, failures, name)
		}

		losesNothing("a rolling restart", func() {
			for i := range 3 {
				w.Remove(addresses[i])
				require.NoError(t, workers[i].server.Shutdown(t.Context()))
				start(i)
				assert.True(t, getsWork(i))
			}
		})
		losesNothing("a worker that sheds everything", func() {
			workers[0].shedding.Store(true)
			time.Sleep(2 * time.Second)
			assert.True(t, w.pool.Stats().Endpoints[0].Ejected)
			workers[0].shedding.Store(false)
			assert.True(t, getsWork(0))
		})

		made, failures := l.during(t, func() {
			w.BlackHole(addresses[1])
			time.Sleep(5 * time.Second)
			w.Restore(addresses[1])
			assert.True(t, getsWork(1))
		})
		t.Logf("a black hole: %d of %d requests failed", len(failures), made)
		assert.NotEmpty(t, failures, "what it swallowed may have run, so it is not repeated")
		assert.Less(t, len(failures), int(made)/50)
		for _, err := range failures {
			assert.ErrorIs(t, err, nnrp.ErrExpired)
		}

		losesNothing("a change of addresses", func() {
			require.NoError(t, w.pool.SetAddresses(addresses[1:]))
			assert.True(t, getsWork(3))
			assert.Empty(t, w.Links(addresses[0]))
		})
		w.requireMetric(fmt.Sprintf(`gateway_tokens_total{tenant="acme"} %d`, l.received.Load()))
	})
}
