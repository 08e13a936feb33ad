package simulation_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
)

var errLeft = errors.New("the consumer left")

func TestASlowStreamHoldsBackOnlyItself(t *testing.T) {
	trials(t, func(t *trial) {
		// The default queue takes long to fill, so most trials scale it down, and the link's buffer with it.
		limits, buffer, count := nnrp.Limits{QueueBytes: 256 << 10}, pick(t.dice, 16<<10, 64<<10), pick(t.dice, 1, 2, 10)
		if t.heavy {
			limits, buffer, count = defaults, pick(t.dice, 256<<10, 4<<20), pick(t.dice, 1, 2)
		}
		queue := int64(cmp.Or(limits.QueueBytes, nnrp.DefaultLimits().QueueBytes))
		var running atomic.Int32
		sent := make([]atomic.Int64, count+1)
		t.serve(func(ctx context.Context, op *nnrp.Operation) error {
			running.Add(1)
			defer running.Add(-1)
			j := jobOf(op)
			return j.run(ctx, op, func() { sent[j.ID].Add(1) })
		}, defaults)
		c := t.connect(limits)
		delay := pick(t.dice, 0, 100*time.Microsecond)
		c.ToServer.Delay(delay)
		c.ToClient.Delay(delay)
		c.ToClient.Buffer(buffer)
		c.ToClient.Rate(1 << 30) // so that time passes, and a pause does not race the scheduler
		t.Logf("a queue of %d, a buffer of %d, a delay of %v", queue, buffer, delay)

		var consumers sync.WaitGroup
		for id := range int64(count) {
			j := job{ID: id + 1, PartialSize: pick(t.dice, queue/256, queue/64, queue/8, queue)}
			j.Partials = 4*queue/j.PartialSize + t.Int64N(3)
			read := t.slowReader(j)
			consumers.Go(func() {
				err := c.do(t.Context(), j, func(seen int64) error {
					err := read(seen)
					if ahead := (sent[j.ID].Load() - seen) * j.PartialSize; ahead > queue+3*j.PartialSize+int64(buffer)+256<<10 {
						return fmt.Errorf("the handler ran %d bytes ahead", ahead)
					}
					return err
				})
				assert.True(t, err == nil || errors.Is(err, errLeft), "%+v: %v; %s", j, err, c.why())
			})
		}
		waits := c.timeNeighbour(consumers.Wait)
		assert.LessOrEqual(t, waits[len(waits)*99/100], 2*delay+10*time.Millisecond, "the neighbour's p99")
		assert.LessOrEqual(t, waits[len(waits)-1], 250*time.Millisecond, "the neighbour's longest wait")
		time.Sleep(time.Second)
		assert.Zero(t, running.Load(), "handlers are still held")
	})
}

// slowReader returns a consumer of j that is steady but slow, or stalls for longer than any timer, and may then leave.
func (t *trial) slowReader(j job) func(seen int64) error {
	pace := pick(t.dice, 0, t.span(20*time.Second)/time.Duration(j.Partials))
	stallAt, stall, leaves := 1+t.Int64N(j.Partials/3), t.span(100*time.Second), t.chance(0.2)
	t.Logf("%+v is read every %v, and stalls for %v at %d; leaves: %v", j, pace, stall, stallAt, leaves)
	return func(seen int64) error {
		time.Sleep(pace)
		if seen != stallAt {
			return nil
		}
		time.Sleep(stall)
		if leaves {
			return errLeft
		}
		return nil
	}
}

// timeNeighbour makes small requests while during runs, 200 at least, and returns their sorted times.
func (c *caller) timeNeighbour(during func()) (waits []time.Duration) {
	var done atomic.Bool
	go func() { during(); done.Store(true) }()
	for len(waits) < 200 || !done.Load() {
		time.Sleep(300 * time.Millisecond)
		begin := time.Now()
		assert.NoError(c.trial, c.do(c.trial.Context(), job{}, nil))
		waits = append(waits, time.Since(begin))
	}
	slices.Sort(waits)
	return waits
}

// On a long, deep link much is on its way when a pause takes effect. Neighbours may wait for that, but nothing is lost.
func TestASlowStreamOnADeepLinkLosesNothing(t *testing.T) {
	trials(t, func(t *trial) {
		t.serve(work, defaults)
		c := t.connect(nnrp.Limits{QueueBytes: pick(t.dice, 64<<10, 512<<10)})
		c.slowDown()
		var consumers sync.WaitGroup
		for id := range pick[int64](t.dice, 1, 3) {
			j := job{ID: id, PartialSize: pick[int64](t.dice, 2000, 100_000)}
			j.Partials = 1500_000 / j.PartialSize
			read := t.slowReader(j)
			consumers.Go(func() {
				err := c.do(t.Context(), j, read)
				assert.True(t, err == nil || errors.Is(err, errLeft), "%+v: %v; %s", j, err, c.why())
			})
		}
		consumers.Go(func() { assert.NoError(t, c.do(t.Context(), job{ID: 9, Think: 2 * time.Minute}, nil)) })
		consumers.Wait()
	})
}

func TestOneLookAtNextEventDoomsNothing(t *testing.T) {
	trials(t, func(t *trial) {
		t.serve(work, defaults)
		c := t.connect(nnrp.Limits{QueueBytes: 64 << 10})
		j := job{Partials: pick[int64](t.dice, 10, 100), PartialSize: 2000}
		lookAt, reported := t.IntN(5), false
		for i := range 30 {
			if i == lookAt {
				ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
				_, err := c.NextEvent(ctx)
				reported = errors.Is(err, nnrp.ErrEventsShed)
				cancel()
			}
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			result, err := c.Submit(ctx, j.request())
			cancel()
			require.NoError(t, cmp.Or(err, result.Err()), "request %d", i)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		kept := int64(0)
		_, err := c.NextEvent(ctx)
		for ; err == nil; kept++ {
			_, err = c.NextEvent(ctx)
		}
		wanted := 30*j.Partials - 1
		if reported { // that covers what came before the look, and no more
			wanted = int64(30-lookAt) * j.Partials
		}
		assert.True(t, errors.Is(err, nnrp.ErrEventsShed) || kept >= wanted, "%d events were kept, and then came: %v", kept, err)
	})
}
