package main

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
)

const (
	front      = "nnrp://gateway"
	acmeToken  = "change-me"
	trialToken = "change-me-too"
)

// world is a gateway with the sample tenants, in memory and on a fake clock. It has no worker at first.
type world struct {
	*nnrptest.Network
	*gateway
	t *testing.T
}

func inWorld(t *testing.T, test func(*testing.T, *world)) {
	file, err := os.Open("tenants.json")
	require.NoError(t, err)
	defer file.Close()
	synctest.Test(t, func(t *testing.T) {
		all, err := readTenants(file)
		require.NoError(t, err)
		w := &world{Network: nnrptest.NewNetwork(t), t: t}
		w.gateway = newGateway(w.newPool(nil), all, nnrp.WithLogger(slog.New(slog.DiscardHandler)))
		w.Add(front, func(link *nnrptest.Link) { go w.server.ServeConn(link.Server) }) //nolint:errcheck // its client is told
		defer w.server.Close()
		test(t, w)
	})
}

func (w *world) newPool(addresses []string, options ...nnrp.ClientOption) *nnrp.Pool {
	pool, err := nnrp.NewPool(addresses, nnrp.WithClientOptions(append(options, nnrp.WithProviders(w.Provider()))...))
	require.NoError(w.t, err)
	w.t.Cleanup(func() { pool.Close() })
	return pool
}

// client returns a tenant's way to the gateway.
func (w *world) client(token string, options ...nnrp.SessionOption) *nnrp.Pool {
	credentials := nnrp.WithCredentials(func(context.Context) ([]byte, error) { return []byte(token), nil })
	return w.newPool([]string{front}, nnrp.WithSessionDefaults(append(options, credentials)...))
}

func workerAddress(number int) string { return fmt.Sprintf("nnrp://worker-%d:4433", number) }

// onlyWorker makes handler the gateway's one worker.
func (w *world) onlyWorker(handler nnrp.HandlerFunc) {
	w.Serve(workerAddress(0), handler)
	require.NoError(w.t, w.pool.SetAddresses([]string{workerAddress(0)}))
}

func (w *world) get(path string) (status int, body string) {
	synctest.Wait()
	answer := httptest.NewRecorder()
	w.admin().ServeHTTP(answer, httptest.NewRequest(http.MethodGet, path, nil))
	return answer.Code, answer.Body.String()
}

func (w *world) requireMetric(line string) {
	w.t.Helper()
	_, page := w.get("/metrics")
	require.Contains(w.t, page, "\n"+line+"\n")
}
