// Package openai speaks NNRP's profile openai-compatible/1, which carries OpenAI's chat requests.
//
// A [Client] sends them over a session. A [Handler] serves them from any OpenAI-compatible HTTP
// endpoint, such as llama.cpp, Ollama or vLLM, and a [Writer] from a model in Go. A [Gateway] lets
// any OpenAI client reach an NNRP server over HTTP.
package openai

import (
	"fmt"
	"reflect"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

const schemaVersion = "openai-compatible/1"

// The profile's operations, for [Request.Operation].
const (
	CreateChat = "chat.completions.create"
	ListModels = "models.list"
)

// envelope is the JSON of a submit.
type envelope[B any] struct {
	SchemaVersion string `json:"schema_version"`
	Operation     string `json:"operation"`
	RequestID     string `json:"request_id,omitempty"`
	Body          B      `json:"body"`
	Hints         hints  `json:"nnrp,omitzero"`
}

// hints is a request's [Policy], and what our client adds to it. Other servers ignore the addition.
type hints struct {
	Policy
	// DropOnError asks for a failure as a drop, with the error event as its diagnostic. The usual
	// form is a result, which an Observer or a Pool would take for a success.
	DropOnError bool `json:"drop_on_error,omitempty"`
}

// fields is a JSON object to send. Unlike an [Event], it has exactly the fields that are set.
type fields map[string]any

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
