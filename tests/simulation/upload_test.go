package simulation_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
)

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
			go c.do(ctx, job{Size: pick[int64](t.dice, 70<<10, 400<<10), Think: forever}, nil) //nolint:errcheck // it only waits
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

// While a body waits for its session's slot, others fill the budget that it will need.
func TestNothingWaitsBehindABodyThatGotItsSlotLate(t *testing.T) {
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
