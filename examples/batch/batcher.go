package main

import (
	"context"
	"slices"
	"time"

	"github.com/nnrpgo/nnrp-go/nnrp/tensor"
)

// batcher gathers the requests of all clients, runs the model once for each batch, and gives every
// request its own row of the output. Handlers call serve, and one goroutine calls run.
type batcher struct {
	model   model
	size    int           // the most requests in a batch
	maxWait time.Duration // how long the first request waits for others
	jobs    chan job
}

// model turns rows of featureCount numbers into as many rows of classCount numbers.
type model func(features []float32) (scores []float32, err error)

type job struct {
	ctx      context.Context
	features []float32
	done     chan<- outcome
}

type outcome struct {
	scores []float32
	err    error
}

func newBatcher(m model, size int, maxWait time.Duration) *batcher {
	// No buffer: requests wait in their handlers, which the server counts and bounds.
	return &batcher{model: m, size: size, maxWait: maxWait, jobs: make(chan job)}
}

func (b *batcher) serve(ctx context.Context, inputs tensor.Map) (tensor.Map, error) {
	// Checked here, so that a bad request cannot fail the others of its batch.
	features, err := tensor.Get[float32](inputs, "features", featureCount)
	if err != nil {
		return nil, err
	}
	done := make(chan outcome, 1)
	select {
	case b.jobs <- job{ctx, features, done}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	select {
	case o := <-done:
		return tensor.Map{"scores": tensor.New(o.scores, classCount)}, o.err
	case <-ctx.Done():
		return nil, context.Cause(ctx) // after an error the inputs stay valid, so run may still read them
	}
}

// run serves batches until ctx ends.
func (b *batcher) run(ctx context.Context) {
	for {
		select {
		case first := <-b.jobs:
			b.answer(b.gather(first))
		case <-ctx.Done():
			return
		}
	}
}

func (b *batcher) gather(first job) []job {
	batch, timeUp := []job{first}, time.After(b.maxWait)
	for len(batch) < b.size {
		select {
		case next := <-b.jobs:
			batch = append(batch, next)
		case <-timeUp:
			return batch
		}
	}
	return batch
}

func (b *batcher) answer(batch []job) {
	batch = slices.DeleteFunc(batch, func(j job) bool { return j.ctx.Err() != nil })
	if len(batch) == 0 {
		return
	}
	features := make([]float32, 0, len(batch)*featureCount)
	for _, j := range batch {
		features = append(features, j.features...)
	}
	scores, err := b.model(features)
	for i, j := range batch {
		if err != nil {
			j.done <- outcome{err: err}
		} else {
			j.done <- outcome{scores: scores[i*classCount:][:classCount]}
		}
	}
}
