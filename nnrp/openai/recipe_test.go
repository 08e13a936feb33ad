//go:build conformance

package openai_test

import (
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/openai"
	"github.com/nnrpgo/nnrp-go/tests/conformance"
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
	switch err := json.NewDecoder(r.Body).Decode(&request); {
	case err != nil || request.Model != "example-model":
		answerWith(http.StatusInternalServerError, `{"error":{"message":"no such luck"}}`)(w, r)
	case !request.Stream:
		answerWith(http.StatusOK, completion)(w, r)
	case len(request.Tools) > 0:
		sendChunks(w, tool(0, "call_1", request.Tools[0].Function.Name, ""), tool(0, "", "", "{}"), finish("tool_calls"), done)
	case request.StreamOptions.IncludeUsage:
		sendChunks(w, text("Hi"), finish("stop"), usageChunk, done)
	default:
		sendChunks(w, text("Hello"), text(" there"), finish("stop"), done)
	}
}

func TestConformanceRecipes(t *testing.T) {
	files := conformance.Read(t, "openai-compatible/*.json")
	require.Len(t, files, 8)
	client := clientOf(t, scriptedModel)
	for name, file := range files {
		t.Run(name, func(t *testing.T) {
			var r recipe
			require.NoError(t, json.Unmarshal(file, &r))
			body := os.Expand(string(r.Request.Body), func(name string) string { return r.Parameters[name] })

			events, err := collect(t, client.Send(t.Context(), openai.Request{Operation: r.Operation, Body: json.RawMessage(body), Policy: r.Request.NNRP}))
			assert.Equal(t, r.Expect.Terminal, terminalName(err))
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
