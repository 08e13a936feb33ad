package openai_test

import (
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/openai"
)

var streamedResponse = openai.Request{Operation: openai.CreateResponse, Body: json.RawMessage(`{"input":"x","stream":true}`)}

func TestTheClientCarriesEmbeddingsAndResponses(t *testing.T) {
	const answer = `{"id":"r","data":[{"embedding":[0.5]}]}`
	for operation, pattern := range map[string]string{openai.CreateEmbeddings: "POST /v1/embeddings", openai.CreateResponse: "POST /v1/responses"} {
		request := openai.Request{Operation: operation, Body: map[string]string{"input": "x"}}
		got, err := clientAt(t, pattern, answerWith(200, answer)).Do(t.Context(), request)
		require.NoError(t, err)
		assert.JSONEq(t, answer, string(got))

		for code, backend := range map[string]http.HandlerFunc{
			"unsupported_operation": http.NotFound, "unsupported_model": answerWith(404, `{"error":"no such model"}`), "backend_error": answerWith(200, `{"error":"no"}`),
		} {
			_, err = clientAt(t, pattern, backend).Do(t.Context(), request)
			assert.Equal(t, code, profileError(t, err).Code)
		}
	}
}

func TestAStreamedResponseEndsOnce(t *testing.T) {
	got, err := collect(t, clientAt(t, "/", answerWith(200, responseStream)).Send(t.Context(), streamedResponse))
	require.NoError(t, err)
	require.Len(t, got, 3)
	assert.Equal(t, "Hi", textOf(got))
	assert.Equal(t, "r", gjson.GetBytes(got[2].Body, "id").Str)

	for cause, last := range map[string]string{
		"ended before": events(done), "broke": named("error", `,"message":"broke"`), "failed": named("response.failed", `,"response":{"error":{"message":"failed"}}`),
	} {
		_, err = collect(t, clientAt(t, "/", answerWith(200, named("response.created", "")+last)).Send(t.Context(), streamedResponse))
		assert.ErrorContains(t, err, cause)
	}
}

func TestGatewayNamesTheResponseEventsOfAnotherServer(t *testing.T) {
	session := peerSession(t, endWith(`{"type":"response.completed","body":{"id":"r"}}`), `{"type":"response.created"}`)
	got := ask(t, serveHTTP(t, gatewayOf(session))+"/v1/responses", `{"stream":true}`)
	assert.Equal(t, named("response.created", "")+named("response.completed", `,"response":{"id":"r"}`), bodyOf(t, got))
}

func TestGatewayListsTheModelsOfAPool(t *testing.T) {
	var addresses []string
	for _, id := range []string{"a", "org/b"} {
		addresses = append(addresses, listen(t, handlerOf(t, serveHTTP(t, answerWith(200, `{"data":[{"id":"`+id+`"}]}`)))))
	}
	pool, err := nnrp.NewPool(addresses)
	require.NoError(t, err)
	defer pool.Close()
	for _, model := range []string{"a", "org/b"} { // a request for a model waits for its list
		_, err := openai.NewClient(pool).Do(t.Context(), openai.Request{Operation: openai.CreateEmbeddings, Body: map[string]string{"model": model}})
		require.NoError(t, err)
	}
	url := serveHTTP(t, gatewayOf(pool))
	assert.Equal(t, `{"object":"list","data":[{"id":"a"},{"id":"org/b"}]}`, bodyOf(t, ask(t, url+"/v1/models", "")))
	assert.Equal(t, `{"id":"org/b"}`, bodyOf(t, ask(t, url+"/v1/models/org%2Fb", "")))
	for path, status := range map[string]int{"/v1/models/c": 404, "/v1/files": 404, chatPath: 405} {
		assert.Equal(t, status, ask(t, url+path, "").StatusCode, path)
	}
}

func TestATokenBudgetBoundsTheRequest(t *testing.T) {
	bodies := make(chan string, 1)
	client := clientAt(t, "/", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		bodies <- string(body)
		w.WriteHeader(http.StatusBadRequest)
	})
	send := func(operation, fields string) error {
		_, err := client.Do(t.Context(), openai.Request{
			Operation: operation, Body: json.RawMessage(`{"model":"m","messages":[{}]` + fields + "}"),
			Prepare: func(r *nnrp.Request) { r.Budget = &gen.BudgetMetadata{TokenBudget: 100, Flags: gen.BudgetReplace} },
		})
		return err
	}
	for _, c := range []struct{ operation, asked, want string }{
		{openai.CreateChat, ``, `,"max_tokens":100`},
		{openai.CreateChat, `,"max_tokens":7`, `,"max_tokens":7`},
		{openai.CreateChat, `,"max_tokens":-1,"n":3`, `,"max_tokens":33,"n":3`},
		{openai.CreateChat, `,"max_tokens":7,"max_tokens":5000`, `,"max_tokens":100`},
		{openai.CreateChat, `,"max_tokens":null,"max_completion_tokens":5000,"n_predict":"5000"`, `,"max_tokens":null,"max_completion_tokens":100,"n_predict":100`},
		{openai.CreateResponse, ``, `,"max_output_tokens":100`},
		{openai.CreateEmbeddings, ``, ``},
	} {
		require.Equal(t, http.StatusBadRequest, profileError(t, send(c.operation, c.asked)).Status)
		assert.JSONEq(t, `{"model":"m","messages":[{}]`+c.want+"}", <-bodies)
	}
	assert.Equal(t, "budget_exceeded", profileError(t, send(openai.CreateChat, `,"n":101`)).Code)
}

func TestATraceAndAnIDReachTheBackend(t *testing.T) {
	const parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	headers := make(chan http.Header, 1)
	var log strings.Builder
	session := sessionTo(t, func(w http.ResponseWriter, r *http.Request) {
		headers <- r.Header
		w.WriteHeader(http.StatusInternalServerError)
	}, openai.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))

	got := post(gatewayOf(session), question, "Traceparent", parent, "Tracestate", "a=b", "Authorization", "Bearer the caller's")
	sent := <-headers
	assert.Equal(t, []string{parent, "a=b", ""}, []string{sent.Get("Traceparent"), sent.Get("Tracestate"), sent.Get("Authorization")})
	require.NotEmpty(t, sent.Get("X-Request-Id"))
	assert.Equal(t, sent.Get("X-Request-Id"), got.Header().Get("X-Request-Id"))
	assert.Contains(t, log.String(), sent.Get("X-Request-Id"))

	const ofIDs = "00-000000000000000000000000000000ab-00000000000000cd-01"
	for attributes, want := range map[string]string{"traceparent=" + parent: parent, "": ofIDs, "traceparent=" + parent + "%0D%0AA:b": ofIDs} {
		_, _ = openai.NewClient(session).Do(t.Context(), openai.Request{Body: hello, Prepare: func(r *nnrp.Request) {
			r.Trace = &nnrp.TraceContext{Metadata: gen.TraceContextMetadata{TraceID: 0xab, SpanID: 0xcd, Flags: gen.TraceSampled}, Attributes: []byte(attributes)}
		}})
		assert.Equal(t, want, (<-headers).Get("Traceparent"))
	}
}

func TestAHandlerIsReadyIfItsBackendAnswers(t *testing.T) {
	for status, ready := range map[int]bool{200: true, 404: true, 501: true, 401: false, 503: false} {
		err := handlerOf(t, serveHTTP(t, answerWith(status, "{}"))).Ready(t.Context())
		assert.Equal(t, ready, err == nil, status)
	}
}
