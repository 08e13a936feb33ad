package simulation_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

var defaults nnrp.Limits

func TestNoTimerEndsALinkThatMoves(t *testing.T) {
	trials(t, func(t *trial) {
		t.serve(work, defaults)
		c := t.connect(defaults)
		c.slowDown()
		var calls sync.WaitGroup
		for _, j := range t.transfers(pick[int64](t.dice, 400<<10, 2<<20, 6<<20)) {
			time.Sleep(pick(t.dice, 0, 0, t.span(20*time.Second)))
			calls.Go(func() { assert.NoError(t, c.do(t.Context(), j, nil), "%+v", j) })
		}
		calls.Wait()
		time.Sleep(2 * time.Minute)
		assert.NoError(t, c.Err())
		t.Log(c.why())
	})
}

func TestAShortBudgetEndsNoLinkThatMoves(t *testing.T) {
	trials(t, func(t *trial) {
		t.serve(work, nnrp.Limits{BodyBudget: 1 << 20})
		slow, other := t.connect(defaults), t.connect(defaults)
		slow.slowDown()
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go func() {
			for sleep(ctx, 7*time.Second) == nil {
				_ = other.do(ctx, job{Size: 700 << 10, Think: time.Second}, nil)
			}
		}()
		j := job{Size: pick[int64](t.dice, 0, 500<<10), ResultSize: pick[int64](t.dice, 0, 1<<20)}
		if err := slow.do(ctx, j, nil); err != nil {
			drop, _ := errors.AsType[*nnrp.DropError](err)
			assert.True(t, j.Size > 0 && drop != nil && drop.Reason == gen.DropBackpressure, "%+v: %v; %s", j, err, slow.why())
		}
		assert.NoError(t, slow.Err(), slow.why())
	})
}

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

func TestCancelledBodiesThatHaveNotBegunAreNotSent(t *testing.T) {
	trials(t, func(t *trial) {
		t.serve(work, defaults)
		c := t.connect(defaults)
		rate, size := pick(t.dice, slowest, 250_000), pick[int64](t.dice, 20<<10, 70<<10, 200<<10, 1<<20)
		const buffer, batch = 16 << 10, 128 << 10 // what the link holds, and what the write queue does
		c.ToServer.Rate(rate)
		c.ToServer.Buffer(buffer)
		ctx, leave := context.WithCancel(t.Context())
		var calls sync.WaitGroup
		for id := range min(40, 6<<20/size) {
			calls.Go(func() { _ = c.do(ctx, job{ID: id, Size: size, Think: forever}, nil) })
		}
		time.Sleep(time.Millisecond + t.span(2*time.Second))
		leave()
		begin := time.Now()
		calls.Wait()
		assert.LessOrEqual(t, time.Since(begin), promptly, "the callers were kept")
		require.NoError(t, c.do(t.Context(), job{}, nil), c.why())
		sent := int64(time.Since(begin).Seconds() * float64(rate))
		begun := size + min(size, 32<<10) // the one on its way, and a small one that topped the queue up
		assert.LessOrEqual(t, sent, buffer+batch+begun+10<<10, "bytes were sent after the callers of bodies of %d had left", size)
	})
}

func TestACancelledBodyBehindABlockedWriteIsNotSent(t *testing.T) {
	trials(t, func(t *trial) {
		t.serve(work, defaults)
		c := t.connect(defaults)
		c.ToServer.Rate(slowest)
		c.ToServer.Buffer(16 << 10)
		for range 30 { // small requests, which keep the link busy for some seconds
			c.background(job{Size: 2000})
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond+t.span(time.Second))
		defer cancel()
		require.ErrorIs(t, c.do(ctx, job{Size: pick[int64](t.dice, 200<<10, 4<<20)}, nil), nnrp.ErrExpired)
		begin := time.Now()
		require.NoError(t, c.do(t.Context(), job{}, nil), c.why())
		assert.Less(t, time.Since(begin), 10*time.Second, "the next request waited for the cancelled body")
	})
}

func TestNothingWaitsBehindABodyThatWaitsForBudget(t *testing.T) {
	trials(t, func(t *trial) {
		const budget = 1 << 20
		cancelled := make(chan time.Time, 1)
		t.serve(func(ctx context.Context, op *nnrp.Operation) error {
			if jobOf(op).ID == 1 {
				defer func() { cancelled <- time.Now() }()
			}
			return work(ctx, op)
		}, nnrp.Limits{BodyBudget: budget})
		c := t.connect(defaults)
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		running, cancel := context.WithCancel(ctx)
		go c.do(running, job{ID: 1, Think: forever}, nil) //nolint:errcheck // it is cancelled
		for range 2 {
			holder := pick(t.dice, c, t.connect(defaults))
			go holder.do(ctx, job{Size: budget/2 - 1000, Think: forever}, nil) //nolint:errcheck // it only holds the budget
		}
		time.Sleep(time.Second)
		for range 1 + t.IntN(6) {
			go c.do(ctx, job{Size: pick[int64](t.dice, 70<<10, 400<<10), Think: forever}, nil) //nolint:errcheck // it may be dropped
		}
		time.Sleep(time.Millisecond + t.span(3*time.Second))
		begin := time.Now()
		require.NoError(t, c.do(ctx, job{Size: t.Int64N(50 << 10)}, nil))
		assert.LessOrEqual(t, time.Since(begin), promptly, "a small request waited")
		begin = time.Now()
		cancel()
		assert.LessOrEqual(t, (<-cancelled).Sub(begin), promptly, "a cancel waited")
	})
}

// A body may get its room long before it can leave, and the server may take that room back for others.
func TestNothingWaitsBehindABodyThatLostItsRoom(t *testing.T) {
	trials(t, func(t *trial) {
		const budget = 1 << 20
		t.serve(work, nnrp.Limits{BodyBudget: budget})
		c := t.connect(defaults, nnrp.WithMaxInFlight(1))
		neighbour, err := c.client.OpenSession(t.Context())
		require.NoError(t, err)
		const slotFrees = 20 * time.Second
		c.background(job{Think: slotFrees})
		c.background(job{Size: 300<<10 + t.Int64N(200<<10)})
		for range 2 {
			t.connect(defaults).background(job{Size: budget/2 - 1000, Think: time.Minute})
		}
		time.Sleep(slotFrees + t.span(3*time.Second))
		begin := time.Now()
		_, err = nnrp.Call(t.Context(), neighbour, job{}.request())
		require.NoError(t, err)
		assert.LessOrEqual(t, time.Since(begin), promptly, "a small request waited")
	})
}
