package main

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
	"github.com/nnrpgo/nnrp-go/nnrp/tensor"
)

func TestRun(t *testing.T) { require.NoError(t, run(t.Context())) }

type batchRun struct {
	size int
	at   time.Duration
}

func startWorker(t *testing.T) (*nnrp.Session, *[]batchRun) {
	var runs []batchRun
	start := time.Now()
	worker := newBatcher(func(features []float32) ([]float32, error) {
		runs = append(runs, batchRun{len(features) / featureCount, time.Since(start)})
		return classify(features), nil
	}, batchSize, maxWait)
	go worker.run(t.Context())
	return nnrptest.NewSession(t, tensor.HandlerFunc(worker.serve), nnrp.WithMaxInFlight(callers)), &runs
}

func TestABatchLeavesWhenFullOrLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		session, runs := startWorker(t)
		var calls sync.WaitGroup
		for i := range callers {
			calls.Go(func() { assert.NoError(t, call(t.Context(), session, float32(i))) })
		}
		calls.Wait()
		assert.Equal(t, []batchRun{{16, 0}, {16, 0}, {8, maxWait}}, *runs)
	})
}

func TestBadAndCancelledRequestsLeaveTheBatchAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		session, runs := startWorker(t)
		impatient, cancel := context.WithTimeout(t.Context(), maxWait/2)
		defer cancel()
		var calls sync.WaitGroup
		calls.Go(func() { assert.ErrorIs(t, call(impatient, session, 1), context.DeadlineExceeded) })
		calls.Go(func() { assert.NoError(t, call(t.Context(), session, 2)) })
		_, err := tensor.Call(t.Context(), session, tensor.Map{"features": tensor.New([]float32{1}, 1)}, nil)
		assert.ErrorIs(t, err, nnrp.ErrShape)
		calls.Wait()
		assert.Equal(t, []batchRun{{1, maxWait}}, *runs)
	})
}
