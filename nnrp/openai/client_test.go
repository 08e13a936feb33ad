package openai_test

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
	"github.com/nnrpgo/nnrp-go/nnrp/openai"
)

// peer sends progress before each of its partial results, and then ends as told.
func peer(t *testing.T, end nnrp.HandlerFunc, partials ...string) *openai.Client {
	return openai.NewClient(peerSession(t, end, partials...))
}

func peerSession(t *testing.T, end nnrp.HandlerFunc, partials ...string) *nnrp.Session {
	return nnrptest.NewSession(t, nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
		for _, partial := range partials {
			_ = op.SendProgress(ctx, gen.ProgressMetadata{}, nil) // the client may have left
			_ = op.Partial(ctx, []byte(partial))
		}
		return end(ctx, op)
	}))
}

func endWith(event string) nnrp.HandlerFunc {
	return func(ctx context.Context, op *nnrp.Operation) error {
		metadata, body, err := nnrp.PayloadResult(nnrp.Payload{Kind: gen.PayloadKindStructuredEvent, Semantics: gen.StreamSnapshot, Data: []byte(event)})
		if err != nil {
			return err
		}
		return op.SendResult(ctx, metadata, body)
	}
}

func endEmpty(context.Context, *nnrp.Operation) error { return nil }

func TestMethodDecidesOnStreaming(t *testing.T) {
	bodies := make(chan string, 1)
	client := peer(t, func(_ context.Context, op *nnrp.Operation) error {
		payloads, err := op.Request().Payloads()
		if err != nil {
			return err
		}
		var request struct{ Body json.RawMessage }
		err = json.Unmarshal(payloads[0].Data, &request)
		bodies <- string(request.Body)
		return err
	})
	_, err := client.Chat(t.Context(), json.RawMessage(`{"seed":12345678901234567890,"stream":true,"stream_options":{}}`))
	assert.ErrorIs(t, err, openai.ErrNoCompletion)
	assert.Equal(t, `{"seed":12345678901234567890,"stream":false}`, <-bodies)

	_, err = collect(t, client.ChatStream(t.Context(), json.RawMessage(`{"stream_options":{}}`)))
	require.NoError(t, err)
	assert.Equal(t, `{"stream":true,"stream_options":{}}`, <-bodies)

	for _, body := range []any{nil, []byte(`{}`), `{}`, make(chan int)} {
		_, err = client.Chat(t.Context(), body)
		assert.ErrorIs(t, err, nnrp.ErrNotSent)
	}
}

func TestUnknownEventsAndFieldsPassThrough(t *testing.T) {
	partials := []string{
		`{"usage":"?","delta":{"a":1},"type":"response.new"}`,
		`{"type":"response.output_text.delta","index":0,"delta":"a","new":1}`,
		`{"type":"response.usage","usage":{"input_tokens":1,"output_tokens":2,"total_tokens":3}}`,
	}
	events, err := collect(t, peer(t, endEmpty, partials...).ChatStream(t.Context(), hello))
	require.NoError(t, err)
	assert.Equal(t, []openai.Event{
		{Type: "response.new", Raw: []byte(partials[0])},
		{Type: openai.TextDelta, Delta: "a", Raw: []byte(partials[1])},
		{Type: openai.UsageReport, Usage: openai.Usage{PromptTokens: 1, CompletionTokens: 2, TotalTokens: 3}, Raw: []byte(partials[2])},
		{Type: openai.Completed},
	}, events)
}

func TestEveryEndingReachesTheCaller(t *testing.T) {
	got, err := peer(t, endWith(`{"type":"response.completed","body":`+completion+`}`)).Chat(t.Context(), hello)
	require.NoError(t, err)
	assert.Equal(t, "Hi", got.Text())
	assert.JSONEq(t, completion, string(got.Raw))

	_, err = peer(t, endWith(`{"type":"response.error","error":{"type":"t","code":"c","message":"\u001b[2J"}}`)).Chat(t.Context(), hello)
	assert.Equal(t, &openai.Error{Type: "t", Code: "c", Message: "\x1b[2J"}, profileError(t, err))
	assert.NotContains(t, err.Error(), "\x1b")

	_, err = peer(t, endWith(`{"type":"response.error"}`)).Chat(t.Context(), hello)
	assert.NotEmpty(t, profileError(t, err).Message)

	_, err = peer(t, endWith(`{"type":"response.cancelled","reason":"shutdown"}`)).Chat(t.Context(), hello)
	assert.ErrorIs(t, err, nnrp.ErrCancelled)
	assert.ErrorContains(t, err, "shutdown")

	drop := &nnrp.DropError{Reason: gen.DropDeadlineExpired}
	_, err = peer(t, func(context.Context, *nnrp.Operation) error { return drop }).Chat(t.Context(), hello)
	assert.Equal(t, drop, err)
}

func TestPeerOutsideTheProfileIsNamed(t *testing.T) {
	for cause, client := range map[string]*openai.Client{
		"unreadable":      peer(t, endEmpty, "plain words"),
		"no type":         peer(t, endEmpty, "{}"),
		"ends no request": peer(t, endWith(`{"type":"response.new"}`)),
		"bare bytes":      peer(t, func(ctx context.Context, op *nnrp.Operation) error { return op.Reply(ctx, []byte("ok")) }),
	} {
		_, err := client.Chat(t.Context(), hello)
		assert.ErrorIs(t, err, nnrp.ErrProtocol)
		assert.ErrorContains(t, err, cause)
	}
}

// adapterEnd is how the authors' vLLM adapter ends every stream that raised no exception.
var adapterEnd = endWith(`{"type":"response.completed","body":{"object":"chat.completion.stream","status":"completed"}}`)

func TestAnotherServersUnfinishedAnswerIsAFailure(t *testing.T) {
	const call = `"index":0,"item_id":"i","call_id":"c","name":"f"`
	for cause, client := range map[string]*openai.Client{
		"cut short": peer(t, adapterEnd, `{"type":"response.tool_call.completed",`+call+`,"arguments":"{\"a"}`),
		"no name":   peer(t, adapterEnd, `{"type":"response.tool_call.error",`+call+`,"error":{"code":7,"message":"no name"}}`),
		"abort":     peer(t, adapterEnd, `{"type":"response.output_text.delta","delta":"a","openai_chunk":`+finish("abort")+`}`),
		"gave up":   peer(t, endWith(`{"type":"response.completed","body":`+finish("error")+`}`)),
		"early":     peer(t, endEmpty, `{"type":"response.error","error":"early"}`),
	} {
		events, err := collect(t, client.ChatStream(t.Context(), hello))
		assert.Contains(t, profileError(t, err).Message, cause)
		assert.Empty(t, completedCalls(events))
		assert.Contains(t, string(events[len(events)-1].Raw), openai.Failed)
	}
	_, err := peer(t, adapterEnd).Chat(t.Context(), hello)
	assert.ErrorIs(t, err, openai.ErrNoCompletion)
}

func TestAChatIsAbandonedWithCancel(t *testing.T) {
	stops := make(chan gen.MessageType, 1)
	address := listen(t, nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
		_ = op.Partial(ctx, []byte(`{"type":"response.output_text.delta"}`))
		<-ctx.Done()
		return nil
	}), nnrp.WithObserver(nnrp.Observer{Frame: func(sent bool, p nnrp.Packet) {
		if !sent && p.Header.Type.Info().EndsOperation {
			stops <- p.Header.Type
		}
	}}))
	for _, err := range openai.NewClient(open(t, address)).ChatStream(t.Context(), hello) {
		require.NoError(t, err)
		break
	}
	assert.Equal(t, gen.MessageCancel, <-stops)
}

func TestAnAnswerGoesBackWithAllThatItHad(t *testing.T) {
	const turn = `{"role":"assistant","reasoning_content":"hm","content":[{"type":"thinking","thinking":"x"},{"type":"text","text":"Yes."}],
		"tool_calls":[{"id":"a","type":"function","function":{"name":"f","arguments":"{}"},"extra_content":{"signature":"s"}}]}`
	var message openai.Message
	require.NoError(t, json.Unmarshal([]byte(turn), &message))
	assert.Equal(t, "Yes.", message.Content)
	data, err := json.Marshal(message)
	require.NoError(t, err)
	assert.JSONEq(t, turn, string(data))

	message.Content = "No."
	data, err = json.Marshal(message)
	require.NoError(t, err)
	assert.Contains(t, string(data), `"content":"No."`)
}
