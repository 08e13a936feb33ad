//go:build released

package peer

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/tidwall/gjson"

	"github.com/nnrpgo/nnrp-go/nnrp/openai"
)

const (
	completion = `{"id":"c","choices":[{"index":0,"message":{"role":"assistant","content":"hi"},"finish_reason":"stop"}]}`
	chunks     = `data: {"id":"c","choices":[{"index":0,"delta":{"content":"hi"}}]}` + "\n\n" +
		`data: {"id":"c","choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}` + "\n\n" +
		"data: [DONE]\n\n"
	overflow = `{"error":{"message":"too long","type":"invalid_request_error","code":"context_length_exceeded"}}`
)

// engine is an OpenAI-compatible backend with the one model "m".
func engine(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // the caller checks what comes of it
	switch {
	case r.Method == http.MethodGet:
		fmt.Fprint(w, `{"data":[{"id":"m"}]}`)
	case gjson.GetBytes(body, "max_tokens").Exists():
		http.Error(w, overflow, http.StatusBadRequest)
	case gjson.GetBytes(body, "stream").Bool():
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, chunks)
	default:
		fmt.Fprint(w, completion)
	}
}

// Two replicas make a gateway that routes ask each for its models.
func TestAGatewayOverTwoReplicas(t *testing.T) {
	backend := httptest.NewServer(http.HandlerFunc(engine))
	defer backend.Close()
	first, second := start(t, settings{Backend: backend.URL}), start(t, settings{Backend: backend.URL})
	gateway := openai.NewGateway(first.pool(second.address))
	gateway.Log = slog.New(slog.DiscardHandler)
	post := func(more string) *httptest.ResponseRecorder {
		body := `{"model":"m","messages":[{"role":"user","content":"hello"}]` + more + "}"
		got := httptest.NewRecorder()
		gateway.ServeHTTP(got, httptest.NewRequestWithContext(first.ctx, http.MethodPost, "/v1/chat/completions", strings.NewReader(body)))
		return got
	}

	whole := post("")
	assert.Equal(t, http.StatusOK, whole.Code)
	assert.JSONEq(t, completion, whole.Body.String())

	streamed := post(`,"stream":true`)
	assert.Equal(t, http.StatusOK, streamed.Code)
	assert.Equal(t, chunks, streamed.Body.String())

	refused := post(`,"max_tokens":1000000`)
	assert.Equal(t, http.StatusBadRequest, refused.Code)
	assert.JSONEq(t, overflow, refused.Body.String())
}
