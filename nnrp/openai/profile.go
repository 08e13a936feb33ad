// Package openai speaks NNRP's profile openai-compatible/1, which carries OpenAI's chat requests.
//
// A [Client] sends them over a session. A [Handler] serves them from any OpenAI-compatible HTTP
// endpoint, such as llama.cpp, Ollama or vLLM.
package openai

import (
	"fmt"
	"reflect"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

const (
	schemaVersion   = "openai-compatible/1"
	chatCompletions = "chat.completions.create"
)

// envelope is the JSON of a submit.
type envelope[B any] struct {
	SchemaVersion string `json:"schema_version"`
	Operation     string `json:"operation"`
	RequestID     string `json:"request_id,omitempty"`
	Body          B      `json:"body"`
	Policy        Policy `json:"nnrp,omitzero"`
}

// Policy is a request's hints to the server, which never reach the model.
type Policy struct {
	// TimeoutMs is how long the model may stay silent.
	TimeoutMs int64 `json:"timeout_ms,omitempty"`
	// Diagnostics asks for extra events about the server. [Handler] has none.
	Diagnostics bool `json:"diagnostics,omitempty"`
	// CancelAfterEvents has the server cancel a stream after that many events, for tests.
	CancelAfterEvents int `json:"cancel_after_events,omitempty"`
}

// wrap makes the one payload of a submit or a result.
func wrap(data []byte) nnrp.Payload {
	return nnrp.Payload{Kind: gen.PayloadKindStructuredEvent, Semantics: gen.StreamSnapshot, Data: data}
}

func unwrap(payloads []nnrp.Payload, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	if len(payloads) != 1 {
		return nil, fmt.Errorf("%d payloads", len(payloads))
	}
	p := payloads[0]
	if !reflect.DeepEqual(p, wrap(p.Data)) {
		return nil, fmt.Errorf("a %v payload of profile %v, schema %d version %d, flags %v and %v semantics",
			p.Kind, p.Profile, p.SchemaID, p.SchemaVersion, p.Flags, p.Semantics)
	}
	return p.Data, nil
}

// Error is the profile's account of a failed request or tool call.
type Error struct {
	// Type is the class, such as "invalid_request_error" or "server_error".
	Type string `json:"type"`
	// Code is the cause, such as "unsupported_model".
	Code    string `json:"code"`
	Message string `json:"message"`
}

// Error quotes the peer's words, so that they are safe for a log or a terminal.
func (e *Error) Error() string {
	return fmt.Sprintf("openai: %.64q: %.1024q", e.Code, e.Message)
}

func invalidRequest(code, format string, args ...any) *Error {
	return &Error{Type: "invalid_request_error", Code: code, Message: fmt.Sprintf(format, args...)}
}

func serverError(code, format string, args ...any) *Error {
	return &Error{Type: "server_error", Code: code, Message: fmt.Sprintf(format, args...)}
}

func backendError(format string, args ...any) *Error {
	return serverError("backend_error", format, args...)
}
