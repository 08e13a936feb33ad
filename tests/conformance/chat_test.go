//go:build conformance

package conformance

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
	"github.com/nnrpgo/nnrp-go/nnrp/openai"
)

type recipe struct {
	Operation  string
	Parameters map[string]string
	Request    struct {
		Body json.RawMessage
		NNRP openai.Policy
	}
	Expect struct {
		Events []struct {
			Type     openai.EventType
			Fields   map[string]any
			MinCount int `json:"min_count"`
			Optional bool
		}
		Terminal string
	}
}

// scriptedModel answers as a model server would, going by the request alone.
func scriptedModel(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Model         string
		Stream        bool
		Tools         []openai.ToolCall
		StreamOptions struct {
			IncludeUsage bool `json:"include_usage"`
		} `json:"stream_options"`
	}
	stream := func(chunks ...string) {
		w.Header().Set("Content-Type", "text/event-stream")
		for _, chunk := range append(chunks, "[DONE]") {
			fmt.Fprintf(w, "data: %s\n\n", chunk)
		}
	}
	delta := func(object, finish string) string {
		return `{"choices":[{"index":0,"delta":` + object + `,"finish_reason":` + finish + `}]}`
	}
	switch err := json.NewDecoder(r.Body).Decode(&request); {
	case err != nil || request.Model != "example-model":
		http.Error(w, `{"error":{"message":"no such luck"}}`, http.StatusInternalServerError)
	case !request.Stream:
		fmt.Fprint(w, `{"choices":[{"message":{"role":"assistant","content":"Hi"},"finish_reason":"stop"}]}`)
	case len(request.Tools) > 0:
		stream(delta(`{"tool_calls":[{"index":0,"id":"call_1","function":{"name":"`+request.Tools[0].Function.Name+`"}}]}`, "null"),
			delta(`{"tool_calls":[{"index":0,"function":{"arguments":"{}"}}]}`, `"tool_calls"`))
	case request.StreamOptions.IncludeUsage:
		stream(delta(`{"content":"Hi"}`, `"stop"`), `{"choices":[],"usage":{"prompt_tokens":3,"completion_tokens":2,"total_tokens":5}}`)
	default:
		stream(delta(`{"content":"Hello"}`, "null"), delta(`{"content":" there"}`, `"stop"`))
	}
}

func TestChatRecipes(t *testing.T) {
	files := Read(t, "openai-compatible/*.json")
	require.Len(t, files, 8)
	backend := httptest.NewServer(http.HandlerFunc(scriptedModel))
	defer backend.Close()
	handler, err := openai.NewHandler(backend.URL, openai.WithLogger(slog.New(slog.DiscardHandler)))
	require.NoError(t, err)
	client := openai.NewClient(nnrptest.NewSession(t, handler))
	for name, file := range files {
		t.Run(name, func(t *testing.T) {
			var r recipe
			require.NoError(t, json.Unmarshal(file, &r))
			body := os.Expand(string(r.Request.Body), func(name string) string { return r.Parameters[name] })

			var events []openai.Event
			var last error
			for event, err := range client.Send(t.Context(), openai.Request{Operation: r.Operation, Body: json.RawMessage(body), Policy: r.Request.NNRP}) {
				events, last = append(events, event), err
			}
			assert.Equal(t, r.Expect.Terminal, terminalName(last))
			r.checkEvents(t, events)
		})
	}
}

func terminalName(err error) string {
	switch {
	case err == nil:
		return "success"
	case errors.Is(err, nnrp.ErrCancelled):
		return "cancelled"
	case errors.As(err, new(*openai.Error)):
		return "error"
	}
	return err.Error()
}

// checkEvents wants the expected events in their order, with any others between them.
func (r *recipe) checkEvents(t *testing.T, events []openai.Event) {
	require.NotEmpty(t, r.Expect.Events)
	for _, want := range r.Expect.Events {
		matches := func(e openai.Event) bool {
			var got any
			require.NoError(t, json.Unmarshal(e.Raw, &got))
			return e.Type == want.Type && holds(got, want.Fields)
		}
		found := slices.DeleteFunc(slices.Clone(events), func(e openai.Event) bool { return !matches(e) })
		if !want.Optional {
			require.GreaterOrEqual(t, len(found), max(want.MinCount, 1), "%s with %v", want.Type, want.Fields)
		}
		events = events[slices.IndexFunc(events, matches)+1:]
	}
}

// holds tells whether got has all the fields of want, at any depth.
func holds(got, want any) bool {
	wanted, isObject := want.(map[string]any)
	if !isObject {
		return assert.ObjectsAreEqual(want, got)
	}
	object, _ := got.(map[string]any)
	for name, value := range wanted {
		if !holds(object[name], value) {
			return false
		}
	}
	return true
}
