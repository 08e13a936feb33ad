package simulation_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// waitingPlaces each set up a reason for the next request to wait.
var waitingPlaces = []struct {
	name    string
	handled bool // the request reaches its handler at once
	prepare func(*caller, *job)
}{
	{"in the handler", true, func(*caller, *job) {}},
	{"for a reply that is stalled", true, func(c *caller, _ *job) { c.ToClient.StallAfter(0) }},
	{"in mid-stream", true, func(_ *caller, j *job) { j.Partials, j.PartialSize, j.Pace = 1<<40, 16, 100*time.Millisecond }},
	{"on a silent link", false, func(c *caller, _ *job) { c.silence() }},
	{"in its own upload", false, func(c *caller, j *job) { c.ToServer.Rate(slowest); j.Size = 1 << 20 }},
	{"behind an upload", false, func(c *caller, _ *job) { c.ToServer.Rate(slowest); c.background(job{ID: 2, Size: 1 << 20}) }},
	{"for a slot", false, func(c *caller, _ *job) {
		c.background(job{ID: 2, Think: time.Minute})
		c.background(job{ID: 2, Think: time.Minute})
	}},
	{"for the end of a pause", false, func(c *caller, _ *job) { c.background(job{ID: pausing}) }},
}

const pausing = 3

func (c *caller) background(j job) {
	request := j.request()
	request.Deadline = time.Now().Add(time.Hour)       // so that no default applies
	go c.doRequest(c.trial.Context(), j, request, nil) //nolint:errcheck // it is only in the way
	time.Sleep(time.Millisecond)
}

func TestOneDeadlineHoldsWhereverARequestWaits(t *testing.T) {
	trials(t, func(t *trial) {
		type view struct {
			deadline, ended time.Time
			err             error
		}
		handled := make(chan view, 1)
		t.serve(func(ctx context.Context, op *nnrp.Operation) error {
			switch jobOf(op).ID {
			case pausing:
				return op.Session().SendBackpressure(ctx, gen.PressureMetadata{PressureLevel: gen.PressurePaused})
			case 1:
				deadline, _ := ctx.Deadline()
				defer func() { handled <- view{deadline, time.Now(), ctx.Err()} }()
			}
			return work(ctx, op)
		}, defaults)
		span, byDefault := 5*time.Millisecond+t.span(20*time.Second), t.chance(0.3)
		fallback := pick(t.dice, 0, span/2) // it must give way to any other
		if byDefault {
			fallback = span
		}
		options := []nnrp.SessionOption{nnrp.WithMaxInFlight(2)}
		if fallback > 0 {
			options = append(options, nnrp.WithDefaultDeadline(fallback))
		}
		c := t.connect(defaults, options...)
		j, place := job{ID: 1, Think: forever}, pick(t.dice, waitingPlaces...)
		place.prepare(c, &j)

		due := time.Now().Add(span)
		other := pick(t.dice, time.Time{}, due, due.Add(t.span(time.Minute)))
		ctx, request, inContext := t.Context(), j.request(), due
		if byDefault {
			inContext = time.Time{}
		} else if t.chance(0.5) {
			request.Deadline, inContext = due, other
		} else {
			request.Deadline = other
		}
		if !inContext.IsZero() {
			var cancel context.CancelFunc
			ctx, cancel = context.WithDeadline(ctx, inContext)
			defer cancel()
		}
		t.Logf("it waits %s; the context ends at %v, the request at %v", place.name, inContext, request.Deadline)
		var err error
		if t.chance(0.5) {
			err = c.doRequest(ctx, j, request, nil)
		} else {
			_, err = nnrp.Call(ctx, c.Session, request)
		}
		assert.WithinDuration(t, due, time.Now(), 2*time.Millisecond)
		assert.ErrorIs(t, err, nnrp.ErrExpired)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		if place.handled {
			seen := <-handled
			assert.WithinDuration(t, due, seen.deadline, 2*time.Millisecond, "the handler's deadline")
			assert.WithinDuration(t, due, seen.ended, 2*time.Millisecond, "the handler's end")
			assert.ErrorIs(t, seen.err, context.DeadlineExceeded, "the handler's error")
		}
	})
}
