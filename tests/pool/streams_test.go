package pool

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/nnrpgo/nnrp-go/ffi"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/quic"
	"github.com/nnrpgo/nnrp-go/nnrp/websocket"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestPoolServes200StreamsFromADefaultRustServer(t *testing.T) {
	rust, err := ffi.Load(rustpeer.Library(t))
	require.NoError(t, err)
	runtimes := map[string][]nnrp.Provider{"go": append(nnrp.DefaultProviders(), quic.Provider(), websocket.Provider()), "rust": rust}
	for name, providers := range runtimes {
		for _, carrier := range rustpeer.Carriers {
			t.Run(name+" runtime over "+string(carrier), func(t *testing.T) {
				server := rustpeer.StartServer(t, carrier)
				options := []nnrp.ClientOption{nnrp.WithProviders(providers...), nnrp.WithRootCertificate(server.Cert.Root())}
				pool, err := nnrp.NewPool([]string{server.Locator}, nnrp.WithClientOptions(options...))
				require.NoError(t, err)
				defer pool.Close()
				serve200Streams(t, pool)
			})
		}
	}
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
