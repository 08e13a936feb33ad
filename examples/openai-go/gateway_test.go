package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"

	oai "github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
	"github.com/nnrpgo/nnrp-go/nnrp/openai"
)

var question = oai.ChatCompletionNewParams{
	Model: "m", Messages: []oai.ChatCompletionMessageParamUnion{oai.UserMessage("Hello")},
	StreamOptions: oai.ChatCompletionStreamOptionsParam{IncludeUsage: oai.Bool(true)},
}

// libraryOn returns the library's client of a gateway to handler.
func libraryOn(t *testing.T, handler nnrp.Handler) *oai.ChatCompletionService {
	gateway := httptest.NewServer(openai.NewGateway(nnrptest.NewSession(t, handler)))
	t.Cleanup(gateway.Close)
	return new(oai.NewChatCompletionService(option.WithBaseURL(gateway.URL+"/v1"), option.WithMaxRetries(0)))
}

func backendOf(t *testing.T, status int, body string) nnrp.Handler {
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "7")
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}))
	t.Cleanup(backend.Close)
	handler, err := openai.NewHandler(backend.URL, openai.WithLogger(slog.New(slog.DiscardHandler)))
	require.NoError(t, err)
	return handler
}

func accumulate(t *testing.T, chats *oai.ChatCompletionService) (oai.ChatCompletion, error) {
	var all oai.ChatCompletionAccumulator
	stream := chats.NewStreaming(t.Context(), question)
	defer stream.Close()
	for stream.Next() {
		require.True(t, all.AddChunk(stream.Current()))
	}
	return all.ChatCompletion, stream.Err()
}

func TestTheLibraryGetsOneAnswerFromEveryKindOfServer(t *testing.T) {
	for name, handler := range map[string]nnrp.Handler{
		"events alone": nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
			for _, event := range []string{
				`"output_text.delta","index":0,"delta":"H"`, `"usage","usage":{"input_tokens":1,"output_tokens":1}`, `"output_text.delta","index":0,"delta":"i"`,
				`"tool_call.started","index":1,"item_id":"1","call_id":"a","name":"f"`, `"tool_call.started","index":2,"item_id":"2","call_id":"b","name":"g"`,
				`"tool_call.delta","index":1,"item_id":"1","call_id":"a","arguments_delta":"[1"`,
				`"tool_call.completed","index":2,"item_id":"2","call_id":"b","name":"g","arguments":"{}"`,
				`"tool_call.delta","index":1,"item_id":"1","call_id":"a","arguments_delta":"]"`,
				`"tool_call.completed","index":1,"item_id":"1","call_id":"a","name":"f","arguments":"[1]"`,
				`"usage","usage":{"input_tokens":1,"output_tokens":2}`,
			} {
				if err := op.Partial(ctx, []byte(`{"type":"response.`+event[1:]+"}")); err != nil {
					return err
				}
			}
			return nil
		}),
		"a model in Go": nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
			request, err := openai.ParseRequest(op.Request())
			w := openai.NewWriter(ctx, op, request)
			return w.End(errors.Join(err, w.Text("H"), w.Text("i"),
				w.ToolCall(openai.ToolCall{ID: "a", Function: openai.FunctionCall{Name: "f", Arguments: "[1]"}}),
				w.ToolCall(openai.ToolCall{ID: "b", Function: openai.FunctionCall{Name: "g", Arguments: "{}"}}),
				w.Finish("", openai.Usage{PromptTokens: 1, CompletionTokens: 2})))
		}),
		"a backend that never streams": backendOf(t, http.StatusOK, `{"id":"c","usage":{"total_tokens":3},"choices":[{"finish_reason":"tool_calls","message":{"role":"assistant","content":"Hi",
			"tool_calls":[{"id":"a","type":"function","function":{"name":"f","arguments":"[1]"}},{"id":"b","type":"function","function":{"name":"g","arguments":"{}"}}]}}]}`),
	} {
		chats := libraryOn(t, handler)
		streamed, err := accumulate(t, chats)
		require.NoError(t, err, name)
		whole, err := chats.New(t.Context(), question)
		require.NoError(t, err, name)
		for _, answer := range []oai.ChatCompletion{streamed, *whole} {
			choice := answer.Choices[0]
			got := fmt.Sprintf("%s %s %s %d", choice.Message.Role, choice.Message.Content, choice.FinishReason, answer.Usage.TotalTokens)
			for _, call := range choice.Message.ToolCalls {
				got += fmt.Sprintf(" %s:%s(%s)", call.ID, call.Function.Name, call.Function.Arguments)
			}
			assert.Equal(t, "assistant Hi tool_calls 3 a:f([1]) b:g({})", got, name)
		}
	}
}

func TestTheLibrarySeesTheBackendsErrors(t *testing.T) {
	_, err := accumulate(t, libraryOn(t, backendOf(t, http.StatusTooManyRequests, `{"error":{"message":"later","code":"rate_limit_exceeded","param":"model"}}`)))
	var failure *oai.Error
	require.ErrorAs(t, err, &failure)
	assert.Equal(t, []any{429, "later", "rate_limit_exceeded", "model", "7"},
		[]any{failure.StatusCode, failure.Message, failure.Code, failure.Param, failure.Response.Header.Get("Retry-After")})

	_, err = accumulate(t, libraryOn(t, backendOf(t, http.StatusOK, `data: {"choices":[{"delta":{"content":"H"}}]}`+"\n\n"+`error: {"message":"the context is full"}`+"\n\ndata: [DONE]\n\n")))
	assert.ErrorContains(t, err, "the context is full")
}
