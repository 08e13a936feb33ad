package openai_test

import (
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/openai"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var hello = map[string]any{"model": "m", "messages": []openai.Message{{Role: "user", Content: "Hello"}}}

func handlerOf(t testing.TB, baseURL string, options ...openai.HandlerOption) *openai.Handler {
	handler, err := openai.NewHandler(baseURL, append([]openai.HandlerOption{openai.WithLogger(slog.New(slog.DiscardHandler))}, options...)...)
	require.NoError(t, err)
	return handler
}

func listen(t testing.TB, handler nnrp.Handler, options ...nnrp.ServerOption) (address string) {
	server := nnrp.NewServer(handler, options...)
	t.Cleanup(func() { _ = server.Close() })
	addresses, err := server.Listen("nnrp://127.0.0.1:0")
	require.NoError(t, err)
	return addresses[0]
}

// connect opens a session, over TCP, to a handler for the endpoint at baseURL.
func connect(t testing.TB, baseURL string, options ...openai.HandlerOption) *nnrp.Session {
	return open(t, listen(t, handlerOf(t, baseURL, options...)))
}

func open(t testing.TB, address string, options ...nnrp.ClientOption) *nnrp.Session {
	client, err := nnrp.Connect(t.Context(), address, options...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Close() })
	session, err := client.OpenSession(t.Context())
	require.NoError(t, err)
	return session
}

func startBackend(t testing.TB, backend http.HandlerFunc) (baseURL string) {
	mux := http.NewServeMux()
	mux.Handle("POST /v1/chat/completions", backend)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL + "/v1"
}

func clientOf(t testing.TB, backend http.HandlerFunc, options ...openai.HandlerOption) *openai.Client {
	return openai.NewClient(connect(t, startBackend(t, backend), options...))
}

func sendChunks(w http.ResponseWriter, chunks ...string) {
	w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
	for _, chunk := range chunks {
		_, _ = fmt.Fprintf(w, "data: %s\n\n", chunk)
		_ = http.NewResponseController(w).Flush()
	}
}

func streamOf(chunks ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { sendChunks(w, chunks...) }
}

func answerWith(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// awaitHangUp first reads the request to its end, as net/http only then watches the connection.
func awaitHangUp(r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	<-r.Context().Done()
}

const (
	done       = "[DONE]"
	usageChunk = `{"choices":[],"usage":{"prompt_tokens":3,"completion_tokens":2,"total_tokens":5}}`
	completion = `{"id":"c1","choices":[{"message":{"role":"assistant","content":"Hi"},"finish_reason":"stop"}],"extra":1}`
)

func delta(object string) string {
	return `{"id":"c1","model":"m","created":7,"choices":[{"index":0,"delta":` + object + `,"finish_reason":null}]}`
}

func text(content string) string {
	quoted, _ := json.Marshal(content)
	return delta(`{"content":` + string(quoted) + `}`)
}

func tool(index int, id, name, arguments string) string {
	return delta(fmt.Sprintf(`{"tool_calls":[{"index":%d,"id":%q,"function":{"name":%q,"arguments":%q}}]}`, index, id, name, arguments))
}

func finish(reason string) string {
	return `{"choices":[{"index":0,"delta":{},"finish_reason":"` + reason + `"}]}`
}

// collect returns every event, and the error that came with the last.
func collect(t testing.TB, stream iter.Seq2[openai.Event, error]) (events []openai.Event, last error) {
	for event, err := range stream {
		require.NoError(t, last, "an error ends the stream")
		events, last = append(events, event), err
	}
	require.NotEmpty(t, events)
	return events, last
}

func profileError(t testing.TB, err error) *openai.Error {
	var failure *openai.Error
	require.ErrorAs(t, err, &failure)
	return failure
}

// events frames chunks as a stream's body.
func events(chunks ...string) string { return "data: " + strings.Join(chunks, "\n\ndata: ") + "\n\n" }

func completedCalls(all []openai.Event) []openai.Event {
	return slices.DeleteFunc(slices.Clone(all), func(e openai.Event) bool { return e.Type != openai.ToolCallCompleted })
}

func textOf(all []openai.Event) (text string) {
	for _, event := range all {
		text += event.Delta
	}
	return text
}
