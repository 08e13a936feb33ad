package measure

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// Driver does operations, at least one, and records them until the meter's time is over.
type Driver func(ctx context.Context, m *Meter) error

// Plan says how long to run.
type Plan struct {
	Warmup, Duration time.Duration
	// Progress, if set, is shown the figures so far once a second.
	Progress func(Figures) `json:"-"`
}

// Run warms up and then measures. With an error it returns what it had measured by then.
func Run(ctx context.Context, plan Plan, drive Driver) (Figures, error) {
	if err := drive(ctx, NewMeter(plan.Warmup)); err != nil {
		return Figures{}, err
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	meter := NewMeter(plan.Duration)
	if plan.Progress != nil {
		defer watch(meter, plan.Progress)()
	}
	err := drive(ctx, meter)
	figures := meter.Figures()
	runtime.ReadMemStats(&after)
	figures.Allocations = after.Mallocs - before.Mallocs
	return figures, err
}

func watch(meter *Meter, show func(Figures)) (stop func()) {
	done := make(chan struct{})
	go func() {
		for tick := time.Tick(time.Second); ; {
			select {
			case <-tick:
				show(meter.Figures())
			case <-done:
				return
			}
		}
	}()
	return func() { done <- struct{}{} }
}

// Operation makes one request, checks the answer, and returns how many frames it had.
type Operation func(ctx context.Context) (frames int, err error)

// Calls keeps inFlight operations going, each on a goroutine of its own. The goroutines share out
// the given operations.
func Calls(inFlight int, operations ...Operation) Driver {
	return func(ctx context.Context, m *Meter) error {
		var callers sync.WaitGroup
		var failure atomic.Pointer[error]
		for i := range inFlight {
			callers.Go(func() {
				if err := repeat(ctx, m, operations[i%len(operations)], &failure); err != nil {
					failure.CompareAndSwap(nil, &err)
				}
			})
		}
		callers.Wait()
		if err := failure.Load(); err != nil {
			return *err
		}
		return nil
	}
}

func repeat(ctx context.Context, m *Meter, operation Operation, failure *atomic.Pointer[error]) error {
	for began := m.Now(); failure.Load() == nil; {
		frames, err := operation(ctx)
		if err != nil {
			return err
		}
		now := m.Now()
		m.Record(now-began, frames)
		began = now
		if m.Over(now) {
			break
		}
	}
	return nil
}

// Pipe sends requests without waiting for their answers.
type Pipe interface {
	Send(ctx context.Context, body []byte) (id uint64, err error)
	// Receive returns the next result, after showing partial any partial results before it.
	Receive(ctx context.Context, partial func([]byte) error) (id uint64, result []byte, err error)
}

// Pipelined keeps inFlight echoes of body going from one goroutine.
func Pipelined(inFlight int, pipe Pipe, body []byte) Driver {
	return func(ctx context.Context, m *Meter) error {
		began := make(map[uint64]time.Duration, inFlight)
		now := m.Now()
		for first := true; ; first = false {
			for len(began) < inFlight && (first || !m.Over(now)) {
				id, err := pipe.Send(ctx, body)
				if err != nil {
					return err
				}
				began[id] = now
			}
			if len(began) == 0 {
				return nil
			}
			id, result, err := pipe.Receive(ctx, nil)
			if err = checkEcho(result, body, err); err != nil {
				return err
			}
			start, sent := began[id]
			if !sent {
				return fmt.Errorf("a result came for request %d, which is not in flight", id)
			}
			delete(began, id)
			now = m.Now()
			m.Record(now-start, 1)
		}
	}
}
