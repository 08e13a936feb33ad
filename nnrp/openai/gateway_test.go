package openai_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"github.com/tmaxmax/go-sse"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
	"github.com/nnrpgo/nnrp-go/nnrp/openai"
)

const (
	question         = `{"model":"m","messages":[{"role":"user","content":"Hello"}]}`
	streamedQuestion = `{"model":"m","messages":[{"role":"user","content":"Hello"}],"stream":true}`
)

func gatewayOf(streamer openai.Streamer) *openai.Gateway {
	gateway := openai.NewGateway(streamer)
	gateway.Log = slog.New(slog.DiscardHandler)
	return gateway
}

func post(gateway http.Handler, body string, header ...string) *httptest.ResponseRecorder {
	request := httptest.NewRequest(http.MethodPost, "/v1/chat/completions", strings.NewReader(body))
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	got := httptest.NewRecorder()
	gateway.ServeHTTP(got, request)
	return got
}

func through(t *testing.T, backend http.HandlerFunc, body string) *httptest.ResponseRecorder {
	return post(gatewayOf(connect(t, startBackend(t, backend))), body)
}

// chunksOf reads a stream with a parser that is not ours.
func chunksOf(t *testing.T, got *httptest.ResponseRecorder) (chunks []string) {
	require.Equal(t, "text/event-stream", got.Header().Get("Content-Type"), got.Body)
	for event, err := range sse.Read(got.Body, nil) {
		require.NoError(t, err)
		chunks = append(chunks, event.Data)
	}
	return chunks
}

func TestGatewayPassesTheBackendsAnswerUnchanged(t *testing.T) {
	for _, chunks := range [][]string{
		{`{"choices":[],"filters":[1]}`, delta(`{"role":"assistant"}`), text("<ha>"), text("<ha>"), tool(0, "a", "f", "{"), tool(0, "", "", "}"), finish("tool_calls"), usageChunk, done},
		{tool(0, "a", "f", "{"), finish("length"), done},
		{text("a"), finish("abort"), done},
		{text("a"), `{"error":{"message":"out of memory","code":500,"more":[1]}}`},
	} {
		assert.Equal(t, chunks, chunksOf(t, through(t, streamOf(chunks...), streamedQuestion)))
	}
	spread := chunksOf(t, through(t, streamOf("{\"choices\":\ndata: [{}]}", done), streamedQuestion))
	assert.Equal(t, []string{`{"choices": [{}]}`, done}, spread)

	got := through(t, answerWith(http.StatusOK, completion), "\ufeff"+question)
	assert.Equal(t, http.StatusOK, got.Code)
	assert.JSONEq(t, completion, got.Body.String())
}

func TestGatewayPassesTheBackendsErrorUnchanged(t *testing.T) {
	for _, body := range []string{question, streamedQuestion} {
		got := through(t, overloaded, body)
		assert.Equal(t, http.StatusTooManyRequests, got.Code)
		assert.Equal(t, "7", got.Header().Get("Retry-After"))
		assert.JSONEq(t, rateLimit, got.Body.String())
	}
	for status, cause := range map[int]string{401: `{"error":"who?"}`, 422: `{"detail":[{"input":"` + strings.Repeat("a", 100_000) + `"}]}`} {
		got := through(t, answerWith(status, cause), streamedQuestion)
		assert.Equal(t, status, got.Code)
		assert.JSONEq(t, cause, got.Body.String())
	}
}

func TestGatewayNeverEndsAFailedStreamAsASuccess(t *testing.T) {
	for cause, streamer := range map[string]openai.Streamer{
		"ended before": connect(t, startBackend(t, streamOf(text("a")))),
		"flat":         connect(t, startBackend(t, streamOf(text("a"), `{"object":"error","message":"flat"}`, done))),
		"dropped":      peerSession(t, func(context.Context, *nnrp.Operation) error { return &nnrp.DropError{} }, `{"type":"response.output_text.delta","delta":"a"}`),
	} {
		chunks := chunksOf(t, post(gatewayOf(streamer), streamedQuestion))
		require.Len(t, chunks, 2)
		assert.Contains(t, gjson.Get(chunks[1], "error.message").Str, cause)
	}
}

func TestGatewayBuildsAnAnswerFromEventsAlone(t *testing.T) {
	const call = `"index":5,"item_id":"i","call_id":"c","name":"f"`
	chunk := `,"openai_chunk":{"id":"theirs","choices":[{"delta":{"content":"ha","tool_calls":[{}]},"logprobs":{"content":[1]}}]}}`
	gateway := gatewayOf(peerSession(t, adapterEnd,
		`{"type":"response.diagnostics"}`,
		`{"type":"response.output_text.delta","index":0,"delta":"ha"`+chunk,
		`{"type":"response.output_text.delta","index":0,"delta":"ha"`+chunk,
		`{"type":"response.tool_call.started",`+call+chunk,
		`{"type":"response.tool_call.delta",`+call+`,"arguments_delta":"{"`+chunk,
		`{"type":"response.tool_call.completed",`+call+`,"arguments":"{}"}`,
		`{"type":"response.usage","usage":{"input_tokens":1,"output_tokens":2}}`))
	relayed, err := clientOf(t, streamOf(chunksOf(t, post(gateway, streamedQuestion))...)).Chat(t.Context(), hello)
	require.NoError(t, err)
	for _, got := range []string{post(gateway, question).Body.String(), string(relayed.Raw)} {
		assert.JSONEq(t, `["theirs","m",3,[{"index":0,"finish_reason":"tool_calls","logprobs":{"content":[1,1]},"message":{"role":"assistant","content":"haha",
			"tool_calls":[{"id":"c","type":"function","function":{"name":"f","arguments":"{}"}}]}}]]`, gjson.Get(got, "[id,model,usage.total_tokens,choices]").Raw)
	}

	chunks := chunksOf(t, post(gatewayOf(peerSession(t, endWith(`{"type":"response.completed","body":`+completion+`}`))), streamedQuestion))
	require.Len(t, chunks, 2)
	assert.Equal(t, "Hi", gjson.Get(chunks[0], "choices.0.delta.content").Str)

	full := endWith(`{"type":"response.error","error":{"type":"server_error","code":"adapter_operation_limit","message":"full"}}`)
	assert.Equal(t, http.StatusServiceUnavailable, post(gatewayOf(peerSession(t, full)), question).Code)
}

func TestGatewayRefusesBadRequests(t *testing.T) {
	session := connect(t, startBackend(t, func(http.ResponseWriter, *http.Request) { t.Error("the backend was called") }))
	gateway := gatewayOf(session)
	gateway.MaxBodyBytes = int64(len(question))
	for code, got := range map[string]*httptest.ResponseRecorder{
		"400 invalid_body":       post(gateway, "[]"),
		"400 missing_model":      post(gateway, "{}"),
		"403 cross_site_request": post(gateway, question, "Sec-Fetch-Site", "cross-site"),
		"413 request_too_large":  post(gateway, question+" "),
	} {
		assert.Equal(t, code, fmt.Sprint(got.Code, " ", gjson.Get(got.Body.String(), "error.code")))
	}
	require.NoError(t, session.Close())
	assert.Equal(t, http.StatusServiceUnavailable, post(gateway, question).Code)
}

func TestADisconnectStopsTheBackend(t *testing.T) {
	begun, stopped := make(chan struct{}), make(chan struct{})
	server := httptest.NewServer(gatewayOf(connect(t, startBackend(t, func(w http.ResponseWriter, r *http.Request) {
		sendChunks(w, text("a"))
		begun <- struct{}{}
		awaitHangUp(r)
		stopped <- struct{}{}
	}))))
	defer server.Close()
	for _, body := range []string{question, streamedQuestion} {
		ctx, leave := context.WithCancel(t.Context())
		go func() { <-begun; leave() }()
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, server.URL+"/v1/chat/completions", strings.NewReader(body))
		require.NoError(t, err)
		response, err := server.Client().Do(request)
		if err == nil {
			_, err = io.ReadAll(response.Body)
			response.Body.Close()
		}
		assert.ErrorIs(t, err, context.Canceled)
		<-stopped
	}
}

func modelInGo(t testing.TB, generate func(*openai.Writer) error) *nnrp.Session {
	return nnrptest.NewSession(t, nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
		request, err := openai.ParseRequest(op.Request())
		w := openai.NewWriter(ctx, op, request)
		if err == nil {
			err = generate(w)
		}
		return w.End(err)
	}))
}

func TestAModelInGoAnswersWithAWriter(t *testing.T) {
	call := openai.ToolCall{ID: "a", Type: "function", Function: openai.FunctionCall{Name: "f", Arguments: "{}"}}
	session := modelInGo(t, func(w *openai.Writer) error {
		return errors.Join(w.Text("5 \xe2\x82"), w.Text("\xac"), w.ToolCall(call), w.Finish("", openai.Usage{PromptTokens: 1, CompletionTokens: 2}))
	})
	got, err := collect(t, openai.NewClient(session).ChatStream(t.Context(), hello))
	require.NoError(t, err)
	assert.Equal(t, "5 €", textOf(got))
	assert.Len(t, completedCalls(got), 1)

	var whole openai.Completion
	require.NoError(t, json.Unmarshal(post(gatewayOf(session), question).Body.Bytes(), &whole))
	assert.Equal(t, []openai.Choice{{FinishReason: "tool_calls", Message: openai.Message{Role: "assistant", Content: "5 €", ToolCalls: []openai.ToolCall{call}}}}, whole.Choices)
	assert.Equal(t, 3, whole.Usage.TotalTokens)

	whole, err = openai.NewClient(modelInGo(t, func(*openai.Writer) error { return nil })).Chat(t.Context(), hello)
	require.NoError(t, err)
	assert.Equal(t, "stop", whole.Choices[0].FinishReason)
}

func TestAModelInGoChoosesWhatItsCallerLearns(t *testing.T) {
	got := post(gatewayOf(modelInGo(t, func(*openai.Writer) error { return &openai.Error{Message: "full", Status: 429, RetryAfter: "3"} })), question)
	assert.Equal(t, http.StatusTooManyRequests, got.Code)
	assert.Equal(t, "3", got.Header().Get("Retry-After"))

	_, err := openai.NewClient(modelInGo(t, func(*openai.Writer) error { return errors.New("a private path") })).Chat(t.Context(), hello)
	assert.Equal(t, "the model failed", profileError(t, err).Message)
}
