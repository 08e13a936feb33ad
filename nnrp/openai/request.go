package openai

import (
	"encoding/json"

	"github.com/tidwall/gjson"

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
	Body   json.RawMessage
	Policy Policy

	operation   string
	dropOnError bool
	repeated    bool // it has been sent to a backend twice, counting this time
}

// ParseRequest reads a submit of the profile. Its error is an [*Error]. Even with one, the request
// serves for [NewWriter], so that the client can be told.
func ParseRequest(submit nnrp.Request) (ChatRequest, error) {
	data, err := unwrap(submit.Payloads())
	if err != nil {
		return ChatRequest{}, invalidRequest("invalid_submit_body", "want one structured_event snapshot of %s, but got: %v", schemaVersion, err)
	}
	var sent envelope[json.RawMessage]
	if err := json.Unmarshal(data, &sent); err != nil {
		return ChatRequest{}, invalidRequest("invalid_submit_body", "the request is unreadable: %.256s", err)
	}
	var chat struct {
		Model    string
		Messages []struct{}
		Stream   json.RawMessage
	}
	err = json.Unmarshal(sent.Body, &chat)
	r := ChatRequest{
		ID: sent.RequestID, Model: chat.Model, Stream: gjson.ParseBytes(chat.Stream).Bool(), Body: sent.Body, Policy: sent.Hints.Policy,
		operation: sent.Operation, dropOnError: sent.Hints.DropOnError, repeated: submit.Metadata.RetryOfFrame != 0,
	}
	switch {
	case sent.SchemaVersion != schemaVersion:
		return r, invalidRequest("unsupported_schema_version", "schema_version is %.64q, want %q", sent.SchemaVersion, schemaVersion)
	case sent.Operation != CreateChat:
		return r, unsupportedOperation("the operation is %.64q, but only %q is served", sent.Operation, CreateChat)
	case err != nil || string(sent.Body) == "null":
		return r, invalidRequest("invalid_body", "the body must be an object, with a string as model and a list of objects as messages")
	case chat.Model == "":
		return r, invalidRequest("missing_model", "the body names no model")
	case len(chat.Messages) == 0:
		return r, invalidRequest("missing_messages", "the body has no messages")
	}
	return r, nil
}

// Messages reads the conversation from Body. Its error is an [*Error].
func (r ChatRequest) Messages() ([]Message, error) {
	var body struct{ Messages []Message }
	if err := json.Unmarshal(r.Body, &body); err != nil {
		return nil, invalidRequest("invalid_body", "the messages are unreadable: %.256s", err)
	}
	return body.Messages, nil
}
