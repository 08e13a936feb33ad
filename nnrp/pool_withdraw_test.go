package nnrp_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
)

func TestAControlReachesACallThatThePoolHasMoved(t *testing.T) {
	for name, otherIsBusy := range map[string]bool{"it waits for a slot": true, "it runs elsewhere": false} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var tries, finished atomic.Int32
				handler := nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
					isFrame := string(op.Body()) == "frame"
					if isFrame && tries.Add(1) == 1 {
						return &nnrp.DropError{Reason: gen.DropBackpressure, Retryable: true}
					}
					time.Sleep(time.Minute)
					if isFrame && ctx.Err() == nil {
						finished.Add(1)
					}
					return nil
				})
				network, addresses := nnrptest.NewNetwork(t), []string{"nnrp://10.0.0.1:4433", "nnrp://10.0.0.2:4433"}
				for _, address := range addresses {
					network.Serve(address, handler, nnrp.WithLimits(nnrp.Limits{MaxInFlight: 1}))
				}
				pool, err := nnrp.NewPool(addresses,
					nnrp.WithClientOptions(nnrp.WithProviders(network.Provider())), nnrp.WithPoolLimits(nnrp.PoolLimits{MaxSessions: 2}))
				require.NoError(t, err)
				defer pool.Close()
				if otherIsBusy {
					go pool.Submit(t.Context(), rawText("in the way")) //nolint:errcheck // it only takes a slot
					synctest.Wait()
				}

				start, request, sends := time.Now(), rawText("frame"), 0
				request.Started = func(session *nnrp.Session, id uint64) {
					sends++
					if sends == 1 {
						time.AfterFunc(time.Second, func() {
							assert.NoError(t, session.Supersede(t.Context(), gen.SupersedeMetadata{OldOperationID: id, NewOperationID: id + 1}, nil))
						})
					}
				}
				result, err := pool.Submit(t.Context(), request)
				require.NoError(t, err)
				assert.ErrorIs(t, result.Err(), nnrp.ErrSuperseded)
				assert.Equal(t, time.Second, time.Since(start))
				assert.Equal(t, otherIsBusy, sends == 1)
				time.Sleep(time.Hour)
				assert.Zero(t, finished.Load())
				assert.NoError(t, pool.Shutdown(t.Context()))
			})
		})
	}
}
