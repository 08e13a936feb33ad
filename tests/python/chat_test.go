//go:build python

package python

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
	"github.com/nnrpgo/nnrp-go/nnrp/openai"
)

func scriptedChat(w http.ResponseWriter, r *http.Request) {
	var request struct{ Model string }
	if json.NewDecoder(r.Body).Decode(&request) != nil || request.Model == "busy" {
		w.Header().Set("Retry-After", "7")
		http.Error(w, `{"error":{"message":"later","code":"rate_limit_exceeded","param":"model"}}`, http.StatusTooManyRequests)
		return
	}
	send := func(delta, finish string) {
		fmt.Fprintf(w, `data: {"id":"c","object":"chat.completion.chunk","created":1,"model":"m","choices":[{"index":0,"delta":%s,"finish_reason":%s}]}`+"\n\n", delta, finish)
	}
	send(`{"role":"assistant","content":"né"}`, "null")
	if request.Model == "full" {
		fmt.Fprint(w, `error: {"code":400,"message":"the context is full"}`+"\n\n")
	}
	send(`{"tool_calls":[{"index":0,"id":"a","type":"function","function":{"name":"f","arguments":"{"}}]}`, "null")
	send(`{"tool_calls":[{"index":0,"function":{"arguments":"}"}}]}`, `"tool_calls"`)
	fmt.Fprint(w, "data: [DONE]\n\n")
}

func TestPythonOpenAIPackageThroughTheGateway(t *testing.T) {
	backend := httptest.NewServer(http.HandlerFunc(scriptedChat))
	defer backend.Close()
	handler, err := openai.NewHandler(backend.URL, openai.WithLogger(slog.New(slog.DiscardHandler)))
	require.NoError(t, err)
	gateway := httptest.NewServer(openai.NewGateway(nnrptest.NewSession(t, nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
		if request, _ := openai.ParseRequest(op.Request()); request.Model != "events" {
			return handler.ServeNNRP(ctx, op)
		}
		return errors.Join(
			op.Partial(ctx, []byte(`{"type":"response.output_text.delta","index":0,"delta":"né"}`)),
			op.Partial(ctx, []byte(`{"type":"response.tool_call.started","index":1,"item_id":"i","call_id":"a","name":"f"}`)),
			op.Partial(ctx, []byte(`{"type":"response.tool_call.completed","index":1,"item_id":"i","call_id":"a","name":"f","arguments":"{}"}`)))
	}))))
	defer gateway.Close()

	out, err := Command(t, "testdata/chat.py", gateway.URL+"/v1", "relayed", "events", "busy", "full").Output()
	require.NoError(t, err)
	var want strings.Builder
	for _, line := range []string{
		`relayed assistant 'n\xe9' tool_calls a:f({})`, `events assistant 'n\xe9' tool_calls a:f({})`, "busy rate_limit_exceeded model 7", "full the context is full",
	} {
		want.WriteString(strings.Repeat(line+"\n", 2)) // streamed, and not
	}
	assert.Equal(t, want.String(), strings.ReplaceAll(string(out), "\r", ""))
}
