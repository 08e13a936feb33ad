//go:build released

package peer

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

func TestCredentials(t *testing.T) {
	r := start(t, settings{Key: "secret"})
	key := func(key string) nnrp.SessionOption {
		return nnrp.WithCredentials(func(context.Context) ([]byte, error) { return []byte(key), nil })
	}
	client := r.connect()
	for _, options := range [][]nnrp.SessionOption{{key("guess")}, nil} {
		_, err := client.OpenSession(r.ctx, options...)
		var refused *nnrp.RefusedError
		require.ErrorAs(t, err, &refused)
		assert.Equal(t, gen.SessionErrorAuthFailed, refused.Code)
		assert.Equal(t, "unknown key", refused.Diagnostic)
	}
	session, err := client.OpenSession(r.ctx, key("secret"))
	require.NoError(t, err)
	r.call(session, order{}.request())
	r.call(r.session(key("secret")), order{}.request()) // as a connection's first open
}

func TestATicketWorksOnce(t *testing.T) {
	r := start(t, settings{})
	client := r.connect()
	session, err := client.OpenSession(r.ctx, nnrp.WithResume(true))
	require.NoError(t, err)
	id := session.ID()
	first, _ := session.Ticket()
	for range 2 {
		ticket, ok := session.Ticket()
		require.True(t, ok)
		require.NoError(t, client.Detach())
		client = r.connect()
		session, err = client.ResumeSession(r.ctx, ticket)
		require.NoError(t, err)
		assert.Equal(t, id, r.controlsSeen(r.ctx, session, order{Do: describe}.request()).SessionOnServer)
	}
	_, err = r.connect().ResumeSession(r.ctx, first)
	assert.ErrorAs(t, err, new(*nnrp.RefusedError))
}

func TestQuestionsAreAnswered(t *testing.T) {
	r := start(t, settings{})
	session := r.session()
	require.NoError(t, session.Ping(r.ctx))
	_, _, err := session.Patch(r.ctx, gen.SessionPatchMetadata{PatchMask: gen.PatchQualityTier, QualityTier: 2}, nil)
	require.ErrorIs(t, err, nnrp.ErrPatchRejected)
	_, err = session.Migrate(r.ctx, gen.SessionMigrateMetadata{OldTransportID: gen.TransportQUIC, NewTransportID: gen.TransportTCP})
	require.NoError(t, err)
	_, err = session.Migrate(r.ctx, gen.SessionMigrateMetadata{OldTransportID: gen.TransportTCP, NewTransportID: gen.TransportQUIC})
	require.ErrorIs(t, err, nnrp.ErrMigrateRejected)
	r.call(session, order{}.request())
	assert.NoError(t, session.Close())
}

func TestAnIdleLinkStaysUp(t *testing.T) {
	t.Parallel()
	const keepAlive = 700 * time.Millisecond
	r := start(t, settings{})
	session, err := r.connect(nnrp.WithLimits(nnrp.Limits{KeepAlive: keepAlive})).OpenSession(r.ctx)
	require.NoError(t, err)
	r.call(session, order{After: 4 * keepAlive}.request())
}

func TestADrainFinishesWhatRuns(t *testing.T) {
	t.Parallel()
	const calls = 3
	r := start(t, settings{})
	client := r.connect()
	session, err := client.OpenSession(r.ctx)
	require.NoError(t, err)
	body := payload(3 * mib)
	var callers sync.WaitGroup
	for range calls {
		callers.Go(func() {
			result, err := nnrp.Call(r.ctx, session, order{Do: echo, After: time.Second}.request(body))
			assert.NoError(t, err)
			assert.Equal(t, checksum(body), checksum(result.Body()))
		})
	}
	r.await(session, func(now tally) bool { return now.Started == calls })
	r.drain()
	callers.Wait()
	require.NoError(t, r.wait(), "Shutdown failed")
	<-client.Done()
	_, err = session.Submit(r.ctx, order{}.request())
	assert.ErrorIs(t, err, nnrp.ErrNotSent)
}

func TestAPoolLosesNothingToADrain(t *testing.T) {
	leaving, staying := start(t, settings{}), start(t, settings{})
	pool := staying.pool(leaving.address)
	drained := make(chan struct{})
	var callers sync.WaitGroup
	for i := range 16 {
		body := payload(i * 10 * kib)
		callers.Go(func() {
			for staying.served(pool, order{After: 10 * time.Millisecond}, body) {
				select {
				case <-drained:
					return
				default:
				}
			}
		})
	}
	watcher := leaving.session()
	leaving.await(watcher, func(now tally) bool { return now.Started > 50 })
	leaving.drain()
	assert.NoError(t, leaving.wait(), "Shutdown failed")
	close(drained)
	callers.Wait()
	assert.NoError(t, pool.Shutdown(staying.ctx))
}
