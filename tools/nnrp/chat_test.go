package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nnrpgo/nnrp-go/nnrp/openai"
)

// listingModel is an engine that has the model m.
func listingModel(chat http.HandlerFunc) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			fmt.Fprint(w, `{"object": "list", "data": [{"id": "m", "object": "model"}]}`)
			return
		}
		chat(w, r)
	})
}

// servingModel fronts a model that repeats the conversation, fails on "fail" and "abort", and hangs on "hang".
func servingModel(t *testing.T) string {
	t.Setenv(keyVariable, "secret")
	backend := httptest.NewServer(listingModel(func(w http.ResponseWriter, r *http.Request) {
		var request struct {
			Model    string
			Messages []openai.Message
		}
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&request))
		assert.Equal(t, "Bearer secret", r.Header.Get("Authorization"))
		last := request.Messages[len(request.Messages)-1].Content
		if last == "fail" {
			http.Error(w, `{"error": {"message": "no such luck"}}`, http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, `data: {"choices": [{"delta": {"content": %q}}]}`+"\n\n", request.Model+":")
		if last == "abort" {
			fmt.Fprint(w, `data: {"choices": [{"finish_reason": "abort"}]}`+"\n\ndata: [DONE]\n\n")
			return
		}
		if last == "hang" {
			w.(http.Flusher).Flush()
			<-r.Context().Done()
			return
		}
		for _, message := range request.Messages {
			text, _ := json.Marshal(fmt.Sprintf("%c(%s)", message.Role[0], message.Content))
			fmt.Fprintf(w, `data: {"choices": [{"delta": {"content": %s}}]}`+"\n\n", text)
		}
		fmt.Fprint(w, `data: {"choices": [{"delta": {}, "finish_reason": "stop"}]}`+"\n\ndata: [DONE]\n\n")
	}))
	t.Cleanup(backend.Close)
	return serving(t, "--listen", anyPort, "--openai", backend.URL+"/v1")
}

func TestChatAnswersOnce(t *testing.T) {
	chat := []string{"chat", servingModel(t), "--model", "m"}
	assert.Equal(t, "m:u(two\nlines)\n", succeeds(t, "two\nlines", chat...))
	assert.Equal(t, "m:s(be brief)u(a b)\n", succeeds(t, "", append(chat, "--system", "be brief", "a", "b")...))
	piped(t, "fail", chat...).failsWith(t, exitFailed, "no such luck")
	piped(t, "abort", chat...).failsWith(t, exitFailed, "gave up on its answer")
	piped(t, "hang", append(chat, "--timeout", "50ms")...).failsWith(t, exitTimeout, "gave up")

	events := jsonLines[openai.Event](t, succeeds(t, "a", append(chat, "--json")...))
	assert.Equal(t, "m:", events[0].Delta)
	assert.Equal(t, openai.Completed, events[len(events)-1].Type)
}

func TestChatKeepsAConversationOnATerminal(t *testing.T) {
	got := runApp(t.Context(), app{stdinIsTerminal: true, stdoutIsTerminal: true}, "a\x1b\n\nfail\nb\n", "chat", servingModel(t), "--model", "m")
	assert.Zero(t, got.code)
	assert.Equal(t, `m:u(a\x1b)`+"\n"+`m:u(a\x1b)a(m:u(a\x1b))u(b)`+"\n", got.stdout)
	assert.Equal(t, 5, strings.Count(got.stderr, "> "))
	assert.Contains(t, got.stderr, "no such luck")
}
