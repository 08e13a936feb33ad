package nnrp_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

func TestPoolBlamesNoServerForASiblingsError(t *testing.T) {
	for _, c := range []struct {
		cause   error
		ejected bool
	}{
		{errors.New("a sibling failed"), false},
		{fmt.Errorf("%w: %w", nnrp.ErrNotSent, nnrp.ErrLinkLost), false},
		{&nnrp.DropError{Reason: gen.DropBackpressure, Retryable: true}, false},
		{fmt.Errorf("a sibling: %w", nnrp.ErrExpired), false},
		{fmt.Errorf("a sibling: %w", context.Canceled), false},
		{nil, true},               // the caller gave up
		{nnrp.ErrCancelled, true}, // a proxy's client did
	} {
		withFleet(t, 2, func(t *testing.T, f *fleet) {
			const calls = 20
			f.workers[1].does(worksFor(time.Second))
			pool := f.pool(f.addresses)
			for i := range calls {
				ctx, cancel := context.WithCancelCause(t.Context())
				time.AfterFunc(100*time.Millisecond, func() { cancel(c.cause) })
				if err := callEitherWay(ctx, pool, i%4 < 2); err != nil {
					require.ErrorIs(t, err, context.Canceled)
				}
			}
			time.Sleep(time.Second)
			stats := pool.Stats()
			_, ran := f.served()
			assert.Equal(t, c.ejected, stats.Endpoints[1].Ejected, c.cause)
			assert.Equal(t, calls, ran, c.cause)
			assert.Zero(t, stats.Retries, c.cause)
			assert.Equal(t, 1, f.Dials(f.addresses[1]), c.cause)
		})
	}
}
