package simulation_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
)

func TestShutdownDeliversEveryResult(t *testing.T) {
	trials(t, func(t *trial) {
		var accepted sync.Map
		t.serve(func(ctx context.Context, op *nnrp.Operation) error {
			accepted.Store(jobOf(op).ID, true)
			return work(ctx, op)
		}, defaults)
		c := t.connect(defaults)
		total := pick[int64](t.dice, 100<<10, 1<<20, 3<<20)
		lasts := time.Duration(total) * time.Second / time.Duration(c.slowDown())
		var calls sync.WaitGroup
		call := func(j job, dawdle time.Duration) {
			calls.Go(func() {
				err := c.do(t.Context(), j, func(int64) error { return sleep(t.Context(), dawdle) })
				if _, ran := accepted.Load(j.ID); ran {
					assert.NoError(t, err, "%+v; %s", j, c.why())
				}
			})
		}
		for _, j := range t.transfers(total) {
			call(j, pick(t.dice, 0, 0, 50*time.Millisecond))
		}
		if t.chance(0.5) { // a client that goes on asking, since the news is behind the results
			calls.Go(func() {
				for id := int64(1000); c.Err() == nil && id < 1200; id++ {
					call(job{ID: id}, 0)
					time.Sleep(time.Second)
				}
			})
		}
		time.Sleep(t.span(lasts))
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		assert.NoError(t, t.server.Shutdown(ctx))
		c.Cut() // the process exits, and what its sockets held is lost
		calls.Wait()
	})
}

func TestShutdownSaysWhenResultsDidNotArrive(t *testing.T) {
	trials(t, func(t *trial) {
		t.serve(work, defaults)
		c := t.connect(defaults)
		c.ToClient.Buffer(4 << 20)
		c.ToClient.StallAfter(t.IntN(1000))
		ended := make(chan error)
		j := job{ResultSize: pick[int64](t.dice, 1000, 100<<10, 1<<20, 5<<20)}
		go func() { ended <- c.do(t.Context(), j, nil) }()
		time.Sleep(time.Millisecond + t.span(5*time.Second))
		if t.chance(0.5) {
			c.silence()
		}
		ctx, cancel := context.WithTimeout(t.Context(), pick(t.dice, time.Second, 20*time.Second, time.Hour))
		defer cancel()
		assert.Error(t, t.server.Shutdown(ctx), "%+v", j)
		c.Cut()
		require.Error(t, <-ended)
	})
}

func TestCloseKeepsItsLimit(t *testing.T) {
	trials(t, func(t *trial) {
		t.serve(work, defaults)
		c := t.connect(defaults)
		c.slowDown()
		for range t.IntN(3) {
			_, err := c.client.OpenSession(t.Context())
			require.NoError(t, err)
		}
		var calls sync.WaitGroup
		for _, j := range t.transfers(pick[int64](t.dice, 100<<10, 6<<20)) {
			calls.Go(func() { _ = c.do(t.Context(), j, nil) })
		}
		time.Sleep(t.span(10 * time.Second))
		if t.chance(0.5) {
			c.silence()
			time.Sleep(t.moment())
		}
		begin, limit := time.Now(), nnrp.DefaultLimits().CloseTimeout+promptly
		switch name := pick(t.dice, "session", "client", "detach", "server"); name {
		case "server":
			t.server.Close()
			assert.LessOrEqual(t, time.Since(begin), limit, name)
			calls.Wait()
		default:
			_ = map[string]func() error{"session": c.Close, "client": c.client.Close, "detach": c.client.Detach}[name]()
			calls.Wait()
			assert.LessOrEqual(t, time.Since(begin), limit, name)
		}
	})
}

func TestAVanishedClientsHandlersEnd(t *testing.T) {
	const within = 45 * time.Second
	trials(t, func(t *trial) {
		var running atomic.Int32
		limits := nnrp.Limits{QueueBytes: pick(t.dice, 0, 256<<10)}
		t.serve(func(ctx context.Context, op *nnrp.Operation) error {
			running.Add(1)
			defer running.Add(-1)
			return work(ctx, op)
		}, defaults)
		c := t.connect(limits, nnrp.WithResume(t.chance(0.5)))
		c.slowDown()
		c.ToClient.Rate(pick(t.dice, slowest, 30_000)) // more only costs time
		var calls sync.WaitGroup
		for range 1 + t.IntN(3) {
			j := pick(t.dice,
				job{Partials: 1 << 40, PartialSize: 16, Pace: pick(t.dice, 50*time.Millisecond, 5*time.Second)},
				job{Partials: 1 << 40, PartialSize: pick[int64](t.dice, 1000, 100_000)},
				job{Think: forever})
			stall := pick(t.dice, 0, 0, 2*time.Minute)
			t.Logf("%+v, read after %v", j, stall)
			calls.Go(func() {
				err := c.do(t.Context(), j, func(int64) error { time.Sleep(stall); stall = 0; return nil })
				assert.ErrorIs(t, err, nnrp.ErrLinkLost)
			})
		}
		time.Sleep(time.Second + t.span(time.Minute))
		require.NotZero(t, running.Load(), c.why())
		c.silence()
		time.Sleep(within)
		assert.Zero(t, running.Load(), "handlers still run")
		assert.Error(t, c.Err(), "the client has not noticed")
		calls.Wait()
	})
}
