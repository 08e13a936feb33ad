package openai_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/openai"
)

const (
	chatPath = "/v1/chat/completions"
	cutCall  = `{"choices":[{"finish_reason":"length","message":{"tool_calls":[{"id":"a","function":{"name":"f","arguments":"{"}}]}}],"usage":{"total_tokens":7}}`
)

// sessionTo reaches a backend that serves every path.
func sessionTo(t *testing.T, backend http.HandlerFunc, options ...openai.HandlerOption) *nnrp.Session {
	server := httptest.NewServer(backend)
	t.Cleanup(server.Close)
	return connect(t, server.URL+"/v1", options...)
}

func serveHTTP(t *testing.T, gateway http.Handler) (url string) {
	server := httptest.NewServer(gateway)
	t.Cleanup(server.Close)
	return server.URL
}

// ask sends a request over a socket. One with no body is a GET.
func ask(t *testing.T, url, body string) *http.Response {
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	require.NoError(t, err)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	t.Cleanup(func() { response.Body.Close() })
	return response
}

func bodyOf(t *testing.T, response *http.Response) string {
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return string(body)
}

func typed(contentType string, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", contentType)
		next(w, r)
	}
}

func named(kind, fields string) string {
	return fmt.Sprintf("event: %s\ndata: {\"type\":%[1]q%s}\n\n", kind, fields)
}

var responseStream = named("response.created", `,"response":{"id":"r"}`) + named("response.output_text.delta", `,"item_id":"i","delta":"Hi"`) +
	named("response.completed", `,"response":{"id":"r","usage":{"input_tokens":3,"output_tokens":2,"total_tokens":5}}`)

func TestACallerGetsTheBackendsStatusAndBytes(t *testing.T) {
	const json, stream, streamedInput = "application/json", "text/event-stream", `{"input":"x","stream":true}`
	vectors := `{"data":[{"embedding":[` + strings.Repeat("0.0123456789, ", 100_000) + `0]}]}`
	for name, c := range map[string]struct {
		path, request     string
		status            int
		contentType, body string
	}{
		"cut arguments":        {chatPath, question, 200, json, cutCall},
		"spaces and escapes":   {chatPath, question, 201, json, "{\n  \"choices\": [{\"message\": {\"content\": \"<\\u00e9\xff\"}}]\n}\n"},
		"an error as a 200":    {chatPath, question, 200, json, `{"error":{"code":503,"message":"later"}}`},
		"a page as a 200":      {chatPath, question, 200, "text/html", "<html>"},
		"no content":           {chatPath, question, 204, json, ""},
		"an error as a page":   {chatPath, streamedQuestion, 502, "text/html", "<html>" + strings.Repeat("a", 100_000)},
		"an error in words":    {chatPath, question, 409, "text/plain", "no\n"},
		"an empty error":       {chatPath, streamedQuestion, 500, "text/plain", ""},
		"a problem":            {chatPath, question, 400, "application/problem+json", `{ "title": "no" }`},
		"an error event first": {chatPath, streamedQuestion, 200, stream, events(`{"error":{"code":500,"message":"no"}}`)},
		"no [DONE]":            {chatPath, streamedQuestion, 200, stream, events(text("a"), finish("stop"))},
		"every kind of line": {chatPath, streamedQuestion, 200, stream, ": ping\n\n" + events(delta(`{"reasoning_content":"hm"}`), delta("{\"content\":\"\xe2\"}")) +
			"\nevent: ping\nid: 7\ndata: two\ndata: lines\n\n" + events(`{"choices":[{"index":1,"logprobs":{"content":[1]},"new":1}]}`, done)},
		"embeddings":        {"/v1/embeddings", `{"model":"m","input":"x"}`, 200, json, vectors},
		"models":            {"/v1/models", "", 200, json, `{"data":[{"id":"m"}],"models":[]}`},
		"no such path":      {"/v1/responses", `{}`, 404, "text/plain", "404 page not found\n"},
		"a response":        {"/v1/responses", `{"input":"x"}`, 200, json, `{"id":"r","error":null,"output":[]}`},
		"a response stream": {"/v1/responses", streamedInput, 200, stream, responseStream + events(done)},
		"a failed response": {"/v1/responses", streamedInput, 200, stream, named("error", `,"message":"no"`) + named("response.failed", `,"response":{"error":{"message":"no"}}`)},
	} {
		t.Run(name, func(t *testing.T) {
			url := serveHTTP(t, gatewayOf(sessionTo(t, func(w http.ResponseWriter, r *http.Request) {
				sent, _ := io.ReadAll(r.Body)
				assert.Equal(t, c.path+c.request, r.URL.Path+string(sent))
				typed(c.contentType, answerWith(c.status, c.body))(w, r)
			}, openai.WithAPIKey("secret"))))
			got := ask(t, url+c.path, c.request)
			assert.Equal(t, c.status, got.StatusCode)
			assert.Equal(t, c.contentType, got.Header.Get("Content-Type"))
			assert.Equal(t, c.body, bodyOf(t, got))
		})
	}
}

func TestOnlyHeadersForTheCallerAreRelayed(t *testing.T) {
	relayed := []string{"Retry-After", "Retry-After-Ms", "X-Should-Retry", "X-Request-Id", "Request-Id", "X-Ratelimit-Remaining-Tokens", "Ratelimit-Policy"}
	kept := []string{"Set-Cookie", "Authorization", "Openai-Organization", "Location", "Access-Control-Allow-Origin", "Hop-Request-Id"}
	for _, answer := range []http.HandlerFunc{answerWith(200, completion), answerWith(429, rateLimit), answerWith(401, "no"), streamOf(text("a"), done)} {
		gateway := gatewayOf(sessionTo(t, func(w http.ResponseWriter, r *http.Request) {
			for _, name := range append(kept, relayed...) {
				w.Header().Set(name, "7")
			}
			w.Header().Set("Connection", "hop-request-id")
			w.Header().Set("X-Ratelimit-Key", "secret")
			answer(w, r)
		}, openai.WithAPIKey("secret")))
		for _, request := range []string{question, streamedQuestion} {
			got := post(gateway, request).Header()
			for _, name := range relayed {
				assert.Equal(t, []string{"7"}, got.Values(name), name)
			}
			for _, name := range append(kept, "Connection", "X-Ratelimit-Key") {
				assert.NotContains(t, got, name)
			}
		}
	}

	// The gateway does not rely on a server to choose.
	const forged = `{"type":"response.completed","http":{"status":200,"header":{"Set-Cookie":"a","Retry-After":"1\r\nA: b","X-Should-Retry":"true"},"body":""}}`
	got := post(gatewayOf(peerSession(t, endWith(forged))), question).Header()
	assert.Equal(t, "true", got.Get("X-Should-Retry"))
	assert.Empty(t, got.Get("Set-Cookie")+got.Get("Retry-After"))
}

func TestTheKeyIsInNoRelayedError(t *testing.T) {
	const key = "sk-0123456789"
	for _, backend := range []http.HandlerFunc{
		answerWith(401, "wrong key sk-0123***"), answerWith(500, "the key was "+key), answerWith(500, `{"error":"sk-\u0030123456789"}`),
		answerWith(200, `{"error":"`+key+`"}`), streamOf(text("a"), `{"error":"`+key+`"}`),
	} {
		url := serveHTTP(t, gatewayOf(sessionTo(t, backend, openai.WithAPIKey(key))))
		for _, path := range []string{chatPath, "/v1/responses"} {
			for _, request := range []string{question, streamedQuestion} {
				got := bodyOf(t, ask(t, url+path, request))
				assert.Regexp(t, "redacted|Unauthorized", got)
				assert.NotContains(t, got, "sk-")
			}
		}
	}
}

func TestKeepAlivesReachTheCallerAtOnce(t *testing.T) {
	for _, c := range []struct{ request, contentType, alive, answer string }{
		{streamedQuestion, "text/event-stream", "", events(text("a"), done)},
		{streamedQuestion, "text/plain", ": wait\n\n", events(text("a"), done)},
		{question, "application/json", "\n", completion},
	} {
		heard := make(chan struct{})
		got := ask(t, serveHTTP(t, gatewayOf(sessionTo(t, typed(c.contentType, func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, c.alive)
			w.(http.Flusher).Flush()
			<-heard
			_, _ = io.WriteString(w, c.answer)
		}))))+chatPath, c.request)
		alive := make([]byte, len(c.alive))
		_, err := io.ReadFull(got.Body, alive)
		close(heard)
		require.NoError(t, err)
		assert.Equal(t, c.alive+c.answer, string(alive)+bodyOf(t, got))
	}
}

func TestAChatComesInTheFormThatWasAskedFor(t *testing.T) {
	chunks := chunksOf(t, through(t, answerWith(200, completion), streamedQuestion))
	assert.Equal(t, []string{"Hi", done}, []string{gjson.Get(chunks[0], "choices.0.delta.content").Str, chunks[1]})

	got := through(t, streamOf(text("H"), text("i"), done), question)
	assert.Equal(t, "application/json", got.Header().Get("Content-Type"))
	assert.Equal(t, "Hi", gjson.Get(got.Body.String(), "choices.0.message.content").Str)

	assert.Equal(t, []string{rateLimit}, chunksOf(t, through(t, answerWith(200, rateLimit), streamedQuestion)))
}

func TestACutAnswerNeverEndsCleanly(t *testing.T) {
	stop := &openai.Error{Status: http.StatusServiceUnavailable, Code: "shutting_down", Message: "the gateway stops"}
	for _, c := range []struct{ path, request, begun, last string }{
		{chatPath, streamedQuestion, events(text("a")), `^\ndata: {"error":.*"shutting_down".*}\n\n$`},
		{"/v1/responses", `{"stream":true}`, events(`{"type":"response.created"}`), `^\nevent: error\ndata: {"code":"shutting_down","error":{.*"type":"error"}\n\n$`},
		{chatPath, question, "\n", ""},
	} {
		gateway := gatewayOf(sessionTo(t, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(w, c.begun)
			w.(http.Flusher).Flush()
			awaitHangUp(r)
		}))
		cancels := make(chan context.CancelCauseFunc, 1)
		got := bufio.NewReader(ask(t, serveHTTP(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			ctx, cancel := context.WithCancelCause(r.Context())
			cancels <- cancel
			gateway.ServeHTTP(w, r.WithContext(ctx))
		}))+c.path, c.request).Body)
		_, err := got.ReadString('\n')
		require.NoError(t, err)
		(<-cancels)(stop)
		rest, err := io.ReadAll(got)
		assert.Equal(t, c.last == "", err != nil, "an answer that has no events breaks its connection: %v", err)
		assert.Regexp(t, c.last, string(rest))
	}

	const twoChoices = `{"model":"m","messages":[{}],"stream":true,"n":2}`
	for request, body := range map[string]string{streamedQuestion: events(text("a")) + `data: {"choi`, twoChoices: events(text("a"), finish("stop"))} {
		chunks := chunksOf(t, through(t, answerWith(200, body), request))
		assert.Contains(t, chunks[len(chunks)-1], "ended before")
	}
	assert.Equal(t, http.StatusBadGateway, through(t, answerWith(200, completion[:20]), question).Code)
}

func TestAGatewayTriesElsewhereAfterAnOverloadWithALongPage(t *testing.T) {
	busy, well := startBackend(t, answerWith(503, "<html>"+strings.Repeat("a", 100_000))), startBackend(t, answerWith(200, completion))
	pool, err := nnrp.NewPool([]string{listen(t, handlerOf(t, busy)), listen(t, handlerOf(t, well))})
	require.NoError(t, err)
	defer pool.Close()
	for i := range 8 {
		assert.Equal(t, completion, post(gatewayOf(pool), strings.Replace(question, "Hello", fmt.Sprint(i), 1)).Body.String())
	}
}

// A Writer sends what a Handler of an earlier release does.
func TestAnAnswerThatAServerHasJudgedStands(t *testing.T) {
	gateway := gatewayOf(modelInGo(t, func(w *openai.Writer) error { return w.Completion([]byte(cutCall)) }))
	got := post(gateway, question)
	assert.Equal(t, http.StatusOK, got.Code)
	assert.JSONEq(t, cutCall, got.Body.String())
	assert.Equal(t, done, chunksOf(t, post(gateway, streamedQuestion))[1])

	adapter := gatewayOf(peerSession(t, endWith(`{"type":"response.completed","body":`+cutCall+`}`)))
	assert.Equal(t, cutCall, post(adapter, question).Body.String())
}

func TestEachRebuiltChoiceKeepsItsCalls(t *testing.T) {
	call := func(fields string) string {
		return `{"type":"response.tool_call.completed","name":"f","arguments":"{",` + fields + "}"
	}
	got := post(gatewayOf(peerSession(t, adapterEnd,
		call(`"item_id":"tool-call-1-0","call_id":"a"`), call(`"item_id":"i","call_id":"b"`),
		call(`"item_id":"j","call_id":"c","openai_chunk":{"choices":[{"index":1,"delta":{"tool_calls":[{"id":"c"}]}},{"index":0,"delta":{"tool_calls":[{}]}}]}`),
		`{"type":"response.output_text.delta","index":2,"delta":"x"}`)), question).Body.String()
	assert.Equal(t, `[["b"],["a","c"]]`, gjson.Get(got, "choices.#.message.tool_calls.#.id").Raw)
	assert.Equal(t, `["tool_calls","tool_calls","stop"]`, gjson.Get(got, "choices.#.finish_reason").Raw)
}
