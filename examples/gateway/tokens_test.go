package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/openai"
)

// talkToTheLimit is a model that writes all that it may.
func talkToTheLimit(ctx context.Context, op *nnrp.Operation) error {
	request, err := openai.ParseRequest(op.Request())
	w := openai.NewWriter(ctx, op, request)
	var limits struct {
		MaxTokens int `json:"max_tokens"`
	}
	if err == nil {
		err = json.Unmarshal(request.Body, &limits)
	}
	for i := 0; i < limits.MaxTokens && err == nil; i++ {
		err = w.Text(`"completion_tokens":9999`)
	}
	if err == nil {
		err = w.Finish("length", openai.Usage{CompletionTokens: limits.MaxTokens})
	}
	return w.End(err)
}

func TestAChatIsHeldToItsTenantsTokensAndChargedForThem(t *testing.T) {
	for _, stream := range []bool{false, true} {
		inWorld(t, func(t *testing.T, w *world) {
			w.onlyWorker(talkToTheLimit)
			chats := openai.NewGateway(w.client(trialToken))
			chats.Log = slog.New(slog.DiscardHandler)
			body := fmt.Sprintf(`{"model":"m","messages":[{}],"max_tokens":5000,"stream":%v}`, stream)
			got := httptest.NewRecorder()
			chats.ServeHTTP(got, httptest.NewRequest(http.MethodPost, "/v1/chat/completions", strings.NewReader(body)))
			require.Equal(t, http.StatusOK, got.Code)
			assert.NotContains(t, got.Body.String(), "error")
			w.requireMetric(`gateway_tokens_total{tenant="trial"} 256`)
		})
	}
}

func TestAChatIsChargedHoweverItsJSONIsSpelled(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.onlyWorker(talkToTheLimit)
		chat := `{"schema_version":"openai-compatible\/1","operation":"chat.completions.create","body":{"model":"m","messages":[{}],"max_tokens":9}}`
		request, err := nnrp.PayloadRequest(nnrp.Payload{Kind: gen.PayloadKindStructuredEvent, Semantics: gen.StreamSnapshot, Data: []byte(chat)})
		require.NoError(t, err)
		_, err = nnrp.Call(t.Context(), w.client(trialToken), request)
		require.NoError(t, err)
		w.requireMetric(`gateway_tokens_total{tenant="trial"} 9`)
	})
}
