package nnrptest_test

import (
	"context"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
)

func says(name string) nnrp.Handler {
	return nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error { return op.Reply(ctx, []byte(name)) })
}

func ask(t *testing.T, caller nnrp.Caller) string {
	t.Helper()
	result, err := caller.Submit(t.Context(), nnrp.RawRequest([]byte("who?")))
	require.NoError(t, err)
	return string(result.Body())
}

func dial(ctx context.Context, t *testing.T, network *nnrptest.Network, address string) (*nnrp.Session, error) {
	client, err := nnrp.Connect(ctx, address, nnrp.WithProviders(network.Provider()))
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { _ = client.Detach() })
	return client.OpenSession(ctx)
}

func TestNetworkRoutesByAddress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := nnrptest.NewNetwork(t)
		network.Serve("A", says("a"))
		network.Serve("nnrp://a:9", says("a:9"))
		network.Serve("[fd00::1]:9", says("v6"))
		for address, want := range map[string]string{"nnrp://a": "a", "nnrp://a:9": "a:9", "nnrp://[fd00::1]:9": "v6"} {
			session, err := dial(t.Context(), t, network, address)
			require.NoError(t, err)
			assert.Equal(t, want, ask(t, session))
			assert.Len(t, network.Links(address), 1)
		}
		_, err := dial(t.Context(), t, network, "nnrp://b")
		require.ErrorIs(t, err, syscall.ECONNREFUSED)
		assert.Equal(t, 1, network.Dials("b"))
	})
}

func TestRemoveKeepsLinksAndCutBreaksThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := nnrptest.NewNetwork(t)
		network.Serve("a", says("a"))
		session, err := dial(t.Context(), t, network, "nnrp://a")
		require.NoError(t, err)
		network.Remove("a")
		_, err = dial(t.Context(), t, network, "nnrp://a")
		require.ErrorIs(t, err, syscall.ECONNREFUSED)
		assert.Equal(t, "a", ask(t, session))
		network.Cut("a")
		<-session.Done()
		require.ErrorIs(t, session.Err(), nnrptest.ErrCut)
		assert.Empty(t, network.Links("a"))
	})
}

func TestBlackHole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := nnrptest.NewNetwork(t)
		network.Serve("a", says("a"))
		old, err := dial(t.Context(), t, network, "nnrp://a")
		require.NoError(t, err)
		network.BlackHole("a")
		start := time.Now()
		time.AfterFunc(3*time.Second, func() { network.Restore("a") })

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err = dial(ctx, t, network, "nnrp://a")
		require.ErrorIs(t, err, context.DeadlineExceeded)
		dialled := make(chan time.Duration)
		go func() {
			_, err := dial(t.Context(), t, network, "nnrp://a")
			assert.NoError(t, err)
			dialled <- time.Since(start)
		}()
		assert.Equal(t, "a", ask(t, old))
		assert.Equal(t, 3*time.Second, time.Since(start))
		assert.Equal(t, 3*time.Second, <-dialled)
	})
}

func TestPoolOnANetwork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := nnrptest.NewNetwork(t)
		network.Serve("nnrp://b", says("b"))
		network.BlackHole("nnrp://c")
		fleet := []string{"nnrp://a", "nnrp://b", "nnrp://c"} // nothing listens at a
		pool, err := nnrp.NewPool(fleet, nnrp.WithClientOptions(nnrp.WithProviders(network.Provider())))
		require.NoError(t, err)
		defer pool.Close()
		for range 10 {
			assert.Equal(t, "b", ask(t, pool))
		}
	})
}
