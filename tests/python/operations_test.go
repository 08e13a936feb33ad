//go:build python

package python

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
	"github.com/nnrpgo/nnrp-go/nnrp/openai"
)

func requestOf(r *http.Request) gjson.Result {
	body, _ := io.ReadAll(r.Body) // the script checks what comes of it
	return gjson.ParseBytes(body)
}

// scriptedResponse calls a tool, and then says what that returned.
func scriptedResponse(w http.ResponseWriter, r *http.Request) {
	request := requestOf(r)
	item := `{"type":"function_call","id":"i","call_id":"c","name":"weather","arguments":"{\"city\":\"Paris\"}"}`
	said := request.Get(`input.#(type=="function_call_output").output`)
	if said.Exists() {
		item = `{"type":"message","id":"i","role":"assistant","status":"completed","content":[{"type":"output_text","annotations":[],"text":` + said.Raw + `}]}`
	}
	response := `{"id":"r","object":"response","status":"completed","output":[` + item + `]}`
	if !request.Get("stream").Bool() {
		fmt.Fprint(w, response)
		return
	}
	send := func(kind, fields string) {
		fmt.Fprintf(w, ": ping\n\nevent: %s\ndata: {\"type\":%[1]q,%s}\n\n", kind, fields)
	}
	send("response.created", `"response":{"id":"r","output":[]}`)
	if request.Get("model").Str == "dies" {
		return
	}
	if said.Exists() {
		send("response.output_text.delta", `"item_id":"i","delta":`+said.Raw)
	}
	send("response.completed", `"response":`+response)
}

func TestOpenAIsClientsOnTheirDefaults(t *testing.T) {
	var chats atomic.Int32
	mux := http.NewServeMux()
	mux.HandleFunc("POST /responses", scriptedResponse)
	mux.HandleFunc("GET /models", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"data":[{"id":"m"}]}`) })
	mux.HandleFunc("POST /embeddings", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"data":[{"embedding":"AAAAPwAAgD8="}]}`) })
	mux.HandleFunc("POST /chat/completions", func(w http.ResponseWriter, r *http.Request) {
		chats.Add(1)
		w.Header().Set("X-Request-Id", "theirs")
		if requestOf(r).Get("model").Str == "final" {
			w.Header().Set("X-Should-Retry", "false")
			http.Error(w, `{"error":{"message":"no"}}`, http.StatusInternalServerError)
			return
		}
		fmt.Fprint(w, `{"choices":[{"finish_reason":"length","message":{"tool_calls":[{"function":{"name":"f","arguments":"{"}}]}}],"usage":{"total_tokens":7}}`)
	})
	backend := httptest.NewServer(mux)
	defer backend.Close()
	quiet := slog.New(slog.DiscardHandler)
	handler, err := openai.NewHandler(backend.URL, openai.WithLogger(quiet))
	require.NoError(t, err)
	gateway := openai.NewGateway(nnrptest.NewSession(t, handler))
	gateway.Log = quiet
	front := httptest.NewServer(gateway)
	defer front.Close()

	script := Command(t, "testdata/operations.py")
	script.Env = append(os.Environ(), "OPENAI_BASE_URL="+front.URL+"/v1", "OPENAI_API_KEY=none", "OPENAI_AGENTS_DISABLE_TRACING=1", "no_proxy=127.0.0.1")
	out, err := script.Output()
	require.NoError(t, err)
	assert.Equal(t, `models ['m'] m
embeddings [0.5, 1.0]
cut length 7 theirs
final no theirs
dies the backend's stream ended before its answer did
agent sunny in Paris
streamed ['sunny in Paris'] sunny in Paris
`, strings.ReplaceAll(string(out), "\r", ""))
	assert.EqualValues(t, 2, chats.Load(), "neither chat is run again")
}
