package openai

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/nnrpgo/nnrp-go/internal/chat"
	"github.com/nnrpgo/nnrp-go/nnrp"
)

// ChatRequest is a chat request as a server gets it.
type ChatRequest struct {
	// ID is the client's name for the request, if it gave one.
	ID    string
	Model string
	// Stream says that the client wants deltas. A [Writer] sees to that.
	Stream bool
	// Body is OpenAI's whole request, to unmarshal into a type that has the fields you need.
	// Its max_tokens and the like are held to the submit's token budget, if that has one.
	Body   json.RawMessage
	Policy Policy

	operation string
	hints     hints
	repeated  bool // it has been sent to a backend twice, counting this time
}

// ParseRequest reads a chat's submit. Its error is an [*Error]. Even with one, the request serves for
// [NewWriter], so that the client can be told.
func ParseRequest(submit nnrp.Request) (ChatRequest, error) {
	return parseSubmit(submit, map[string]endpoint{CreateChat: endpoints[CreateChat]})
}

// parseSubmit reads a submit of any operation that is served.
func parseSubmit(submit nnrp.Request, served map[string]endpoint) (ChatRequest, error) {
	data, err := unwrap(submit.Payloads())
	if err != nil {
		return ChatRequest{}, invalidRequest("invalid_submit_body", "want one structured_event snapshot of %s, but got: %v", schemaVersion, err)
	}
	var sent envelope[json.RawMessage]
	if err := json.Unmarshal(data, &sent); err != nil {
		return ChatRequest{}, invalidRequest("invalid_submit_body", "the request is unreadable: %.256s", err)
	}
	body := gjson.ParseBytes(sent.Body)
	r := ChatRequest{
		ID: sent.RequestID, Model: body.Get("model").Str, Stream: body.Get("stream").Bool(), Body: sent.Body, Policy: sent.Hints.Policy,
		operation: sent.Operation, hints: sent.Hints, repeated: submit.Metadata.RetryOfFrame != 0,
	}
	r.hints.Trace = traceOf(submit.Trace, sent.Hints.Trace)
	to, isServed := served[r.operation]
	switch {
	case sent.SchemaVersion != schemaVersion:
		err = invalidRequest("unsupported_schema_version", "schema_version is %.64q, want %q", sent.SchemaVersion, schemaVersion)
	case !isServed:
		err = unsupportedOperation("the operation is %.64q, but only %q are served", r.operation, slices.Sorted(maps.Keys(served)))
	case !body.IsObject():
		err = invalidRequest("invalid_body", "the body must be an object")
	case r.operation == CreateChat:
		err = checkChat(body)
	}
	if err == nil && submit.Budget != nil {
		r.Body, err = withinBudget(r.Body, to.tokenLimits, int64(submit.Budget.TokenBudget))
	}
	return r, err
}

// checkChat requires what the profile does, and leaves the rest to the model's server.
func checkChat(body gjson.Result) error {
	model, messages := body.Get("model"), body.Get("messages")
	badModel := model.Type != gjson.String && model.Type != gjson.Null
	badMessages := !messages.IsArray() && messages.Type != gjson.Null
	switch {
	case badModel || badMessages:
		return invalidRequest("invalid_body", "the body must have a string as model, and a list as messages")
	case model.Str == "":
		return invalidRequest("missing_model", "the body names no model")
	case chat.Empty(messages):
		return invalidRequest("missing_messages", "the body has no messages")
	}
	return nil
}

// Messages reads the conversation from Body. Its error is an [*Error].
func (r ChatRequest) Messages() ([]Message, error) {
	var body struct{ Messages []Message }
	if err := json.Unmarshal(r.Body, &body); err != nil {
		return nil, invalidRequest("invalid_body", "the messages are unreadable: %.256s", err)
	}
	return body.Messages, nil
}
