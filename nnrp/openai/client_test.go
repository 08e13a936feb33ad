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
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

// peer sends progress before each of its partial results, and then ends as told.
func peer(t *testing.T, end nnrp.HandlerFunc, partials ...string) *openai.Client {
	return openai.NewClient(nnrptest.NewSession(t, nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
		for _, partial := range partials {
			_ = op.SendProgress(ctx, gen.ProgressMetadata{}, nil) // the client may have left
			_ = op.Partial(ctx, []byte(partial))
		}
		return end(ctx, op)
	})))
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

func TestSubmitIsWhatTheRustBuilderMakes(t *testing.T) {
	submits := make(chan nnrp.Request, 1)
	client := peer(t, func(_ context.Context, op *nnrp.Operation) error { submits <- op.Request(); return nil })
	_, err := collect(t, client.Send(t.Context(), openai.Request{ID: "r", Body: map[string]int{"n": 1}, Policy: openai.Policy{TimeoutMs: 9}}))
	require.NoError(t, err)

	want := rustpeer.Build(t, rustpeer.Request{Kind: "typed", OperationID: 1, Frames: []rustpeer.Frame{{PayloadKind: 0x10, StreamSemantics: 1, Payload: []byte(
		`{"schema_version":"openai-compatible/1","operation":"chat.completions.create","request_id":"r","body":{"n":1},"nnrp":{"timeout_ms":9}}`,
	)}}})[0]
	got := <-submits
	got.Metadata.OperationID = 1
	metadata, err := got.Metadata.MarshalBinary()
	require.NoError(t, err)
	assert.Equal(t, []byte(want.Metadata), metadata)
	assert.Equal(t, []byte(want.Body), got.Body)
}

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
