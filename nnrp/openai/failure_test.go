package openai_test

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/openai"
)

const rateLimit = `{"error":{"message":"slow down","type":"tokens","param":"model","code":"rate_limit_exceeded"}}`

func overloaded(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Retry-After", "7")
	answerWith(http.StatusTooManyRequests, rateLimit)(w, r)
}

func TestAFailureIsOneAtEveryLayer(t *testing.T) {
	seen := make(chan error, 3)
	observer := nnrp.Observer{OperationEnd: func(_ context.Context, summary nnrp.OperationSummary) { seen <- summary.Err }}
	handler := handlerOf(t, startBackend(t, overloaded))
	middleware := nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
		err := handler.ServeNNRP(ctx, op)
		seen <- err
		return err
	})
	address := listen(t, middleware, nnrp.WithObserver(observer))
	isOverload := func(err error) {
		var drop *nnrp.DropError
		require.ErrorAs(t, err, &drop)
		assert.Equal(t, gen.DropBackpressure, drop.Reason)
		assert.True(t, drop.Retryable)
	}
	want := `{"type":"server_error","code":"backend_overload","message":"the backend answered 429: slow down","param":"model",
		"status":429,"retry_after":"7","backend_code":"rate_limit_exceeded","backend_body":` + rateLimit + `}`

	_, err := openai.NewClient(open(t, address, nnrp.WithObserver(observer))).Chat(t.Context(), hello)
	for _, err := range []error{err, <-seen, <-seen, <-seen} {
		isOverload(err)
	}
	got, err := json.Marshal(profileError(t, err))
	require.NoError(t, err)
	assert.JSONEq(t, want, string(got))

	// Another SDK does not ask for a drop.
	result, err := nnrp.Call(t.Context(), open(t, address), snapshot(t, head+`,"body":{"model":"m","messages":[{}]}}`))
	require.NoError(t, err)
	payloads, err := result.Payloads()
	require.NoError(t, err)
	assert.JSONEq(t, `{"type":"response.error","error":`+want+`}`, string(payloads[0].Data))
	assert.EqualValues(t, http.StatusServiceUnavailable, result.Metadata().StatusCode)
	isOverload(<-seen)
	isOverload(<-seen)
}

func poolOf(t *testing.T, baseURLs ...string) *openai.Client {
	var addresses []string
	for _, baseURL := range baseURLs {
		addresses = append(addresses, listen(t, handlerOf(t, baseURL)))
	}
	pool, err := nnrp.NewPool(addresses)
	require.NoError(t, err)
	t.Cleanup(func() { _ = pool.Close() })
	return openai.NewClient(pool)
}

func TestAPoolTriesElsewhereAfterOverloadOrNoConnection(t *testing.T) {
	busy, well := startBackend(t, overloaded), startBackend(t, streamOf(text("Hi"), done))
	for _, bad := range []string{busy, "https://" + strings.TrimPrefix(well, "http://")} { // the second fails in its handshake
		client := poolOf(t, bad, well)
		for range 4 {
			got, err := collect(t, client.ChatStream(t.Context(), hello))
			require.NoError(t, err)
			assert.Equal(t, "Hi", textOf(got))
		}
	}
}

func TestAChatIsSentAgainAtMostOnce(t *testing.T) {
	die := func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
	for name, fates := range map[string][2]http.HandlerFunc{
		"dies twice": {die, die}, "dies, then busy": {die, overloaded}, "busy, then dies": {overloaded, die}, "busy twice": {overloaded, overloaded},
	} {
		// Chats that overlap leave each server with several kept connections.
		const warm = 12
		var runs atomic.Int32
		var overlap, chats sync.WaitGroup
		overlap.Add(warm)
		backend := func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			if run := runs.Add(1); run > warm {
				fates[min(run-warm-1, 1)](w, r)
				return
			}
			overlap.Done()
			overlap.Wait()
			answerWith(http.StatusOK, completion)(w, r)
		}
		client := poolOf(t, startBackend(t, backend), startBackend(t, backend), startBackend(t, backend))
		for range warm {
			chats.Go(func() {
				_, err := client.Chat(t.Context(), hello)
				assert.NoError(t, err)
			})
		}
		chats.Wait()
		_, err := client.Chat(t.Context(), hello)
		assert.ErrorAs(t, err, new(*openai.Error))
		assert.LessOrEqual(t, runs.Load()-warm, int32(2), name)
	}
}

func TestDeadKeptConnectionIsReplaced(t *testing.T) {
	var used sync.Map
	var closed atomic.Bool
	client := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		assert.NotContains(t, r.Header, "Idempotency-Key")
		if _, reused := used.LoadOrStore(r.RemoteAddr, true); reused {
			closed.Store(true)
			panic(http.ErrAbortHandler)
		}
		answerWith(http.StatusOK, completion)(w, r)
	})
	for i := 0; !closed.Load(); i++ {
		require.Less(t, i, 100, "no connection was reused")
		_, err := client.Chat(t.Context(), hello)
		require.NoError(t, err)
	}
}
