package pool

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/nnrpgo/nnrp-go/ffi"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/quic"
	"github.com/nnrpgo/nnrp-go/nnrp/websocket"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestPoolWithRaisedBoundsServes200StreamsFromADefaultRustServer(t *testing.T) {
	rust, err := ffi.Load(rustpeer.Library(t))
	require.NoError(t, err)
	runtimes := map[string][]nnrp.Provider{"go": append(nnrp.DefaultProviders(), quic.Provider(), websocket.Provider()), "rust": rust}
	for name, providers := range runtimes {
		for _, carrier := range rustpeer.Carriers {
			t.Run(name+" runtime over "+string(carrier), func(t *testing.T) {
				server := rustpeer.StartServer(t, carrier)
				options := []nnrp.ClientOption{nnrp.WithProviders(providers...), nnrp.WithRootCertificate(server.Cert.Root()), nnrp.WithMaxInFlight(4)}
				pool, err := nnrp.NewPool([]string{server.Locator}, nnrp.WithClientOptions(options...), nnrp.WithPoolLimits(nnrp.PoolLimits{MaxForeignSessions: 64}))
				require.NoError(t, err)
				defer pool.Close()
				serve200Streams(t, pool)
			})
		}
	}
}

func TestADefaultPoolTellsAGoServerFromARustOneOnBothRuntimes(t *testing.T) {
	rust, err := ffi.Load(rustpeer.Library(t))
	require.NoError(t, err)
	for name, providers := range map[string][]nnrp.Provider{"go": nnrp.DefaultProviders(), "rust": rust} {
		t.Run(name+" runtime", func(t *testing.T) {
			poolOn := func(address string) *nnrp.Pool {
				pool, err := nnrp.NewPool([]string{address}, nnrp.WithClientOptions(nnrp.WithProviders(providers...)))
				require.NoError(t, err)
				t.Cleanup(func() { pool.Close() })
				return pool
			}
			serve200Streams(t, poolOn(listen(t, "nnrp", nil)))

			pool := poolOn(rustpeer.StartServer(t, rustpeer.TCP).Locator)
			var callers sync.WaitGroup
			for range 40 {
				callers.Go(func() {
					_, err := nnrp.Call(t.Context(), pool, nnrp.RawRequest([]byte("words 20ms a b")))
					assert.NoError(t, err)
					stats := pool.Stats()
					assert.LessOrEqual(t, stats.Sessions, 8)
					assert.LessOrEqual(t, stats.InFlight, 2*stats.Sessions)
				})
			}
			callers.Wait()
		})
	}
}

func TestARustServerTakesARetryAndFollowsItsName(t *testing.T) {
	rust := rustpeer.StartServer(t, rustpeer.TLS)
	shedding := nnrp.NewServer(nnrp.HandlerFunc(func(context.Context, *nnrp.Operation) error {
		return &nnrp.DropError{Reason: gen.DropBackpressure, Retryable: true}
	}), nnrp.WithTLS(rust.Cert.ServerConfig()))
	addresses, err := shedding.Listen("nnrps://127.0.0.1:0")
	require.NoError(t, err)
	defer shedding.Close()

	named := strings.Replace(rust.Locator, "127.0.0.1", "localhost", 1)
	pool, err := nnrp.NewPool(append(addresses, named),
		nnrp.WithResolver(loopback{}, 0), nnrp.WithClientOptions(nnrp.WithRootCertificate(rust.Cert.Root())))
	require.NoError(t, err)
	defer pool.Close()
	require.EventuallyWithT(t, func(t *assert.CollectT) { // the name stands in the list until it has been looked up
		endpoints := pool.Stats().Endpoints
		require.Len(t, endpoints, 2)
		assert.Equal(t, rust.Locator, endpoints[1].Address)
	}, time.Minute, time.Millisecond)
	for pool.Stats().Retries < 3 {
		_, err := nnrp.Call(t.Context(), pool, nnrp.RawRequest([]byte("hello")))
		require.NoError(t, err)
	}
}

// loopback is a resolver that finds every name on this host.
type loopback struct{}

func (loopback) LookupHost(context.Context, string) ([]string, error) {
	return []string{"127.0.0.1"}, nil
}

func serve200Streams(t *testing.T, pool *nnrp.Pool) {
	const streams = 200
	patient, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	ctx, hangUp := context.WithCancel(patient)
	defer hangUp()
	held := make(chan error, 2*streams)
	var callers sync.WaitGroup
	for range streams {
		callers.Go(func() {
			for _, err := range pool.Stream(ctx, nnrp.RawRequest([]byte("hold"))) {
				held <- err
			}
		})
	}
	for range streams {
		require.NoError(t, <-held)
	}
	stats := pool.Stats()
	assert.Equal(t, streams, stats.InFlight, "all are open at once")
	assert.InDelta(t, streams/4, stats.Sessions, 2)
	hangUp()
	callers.Wait()

	for i := range streams {
		callers.Go(func() {
			var text string
			for event, err := range pool.Stream(patient, nnrp.RawRequest(fmt.Appendf(nil, "words 1ms stream %d ends", i))) {
				assert.NoError(t, err)
				word, _ := event.Partial()
				text += string(word)
			}
			assert.Equal(t, fmt.Sprintf("stream%dends", i), text)
		})
	}
	callers.Wait()
	assert.Zero(t, pool.Stats().InFlight)
}
