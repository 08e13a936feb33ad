// Batch runs a worker that gathers up to 16 requests, or as many as come in 5 ms, into one run of its
// model, and a client that calls it from 40 goroutines.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"sync"
	"time"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/tensor"
)

const (
	featureCount = 64
	classCount   = 4

	batchSize = 16
	maxWait   = 5 * time.Millisecond
	callers   = 40
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	worker := newBatcher(func(features []float32) ([]float32, error) {
		fmt.Println("a batch of", len(features)/featureCount)
		return classify(features), nil
	}, batchSize, maxWait)
	go worker.run(ctx)

	server := nnrp.NewServer(tensor.HandlerFunc(worker.serve))
	defer server.Close()
	addresses, err := server.Listen("nnrp://127.0.0.1:0")
	if err != nil {
		return err
	}
	return callAll(ctx, addresses[0])
}

// classify stands in for a real model: a class's score is the sum of every fourth feature.
func classify(features []float32) []float32 {
	scores := make([]float32, len(features)/featureCount*classCount)
	for i, feature := range features {
		scores[i/featureCount*classCount+i%classCount] += feature
	}
	return scores
}

func callAll(ctx context.Context, address string) error {
	client, err := nnrp.Dial(ctx, address)
	if err != nil {
		return err
	}
	defer client.Close()
	// A batch can only be as large as the requests that clients may have in flight.
	session, err := client.OpenSession(ctx, nnrp.WithMaxInFlight(callers))
	if err != nil {
		return err
	}
	errs := make([]error, callers)
	var calls sync.WaitGroup
	for i := range errs {
		calls.Go(func() { errs[i] = call(ctx, session, float32(i)) })
	}
	calls.Wait()
	return errors.Join(errs...)
}

// call checks that its answer is its own row of the batch.
func call(ctx context.Context, caller nnrp.Caller, value float32) error {
	features := slices.Repeat([]float32{value}, featureCount)
	outputs, err := tensor.Call(ctx, caller, tensor.Map{"features": tensor.New(features, featureCount)}, nil)
	if err != nil {
		return err
	}
	scores, err := tensor.Get[float32](outputs, "scores", classCount)
	if want := classify(features); err == nil && !slices.Equal(scores, want) {
		return fmt.Errorf("got the scores %v, want %v", scores, want)
	}
	return err
}
