// Package openai speaks NNRP's profile openai-compatible/1, which carries OpenAI's chats, responses,
// embeddings and lists of models.
//
// A [Client] sends them over a session. A [Handler] serves them from any OpenAI-compatible HTTP
// endpoint, such as llama.cpp, Ollama or vLLM, and a [Writer] chats from a model in Go. A [Gateway] lets
// any OpenAI client reach an NNRP server over HTTP.
package openai

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

const schemaVersion = "openai-compatible/1"

// The profile's operations, for [Request.Operation].
const (
	CreateChat       = "chat.completions.create"
	CreateResponse   = "responses.create"
	CreateEmbeddings = "embeddings.create"
	ListModels       = "models.list"
)

// endpoint is an operation in OpenAI's HTTP API.
type endpoint struct {
	method, path string
	// tokenLimits are the fields of a request that bound its output. The first is the one to add.
	tokenLimits []string
}

var endpoints = map[string]endpoint{
	CreateChat:       {http.MethodPost, "/chat/completions", []string{"max_tokens", "max_completion_tokens", "n_predict"}},
	CreateResponse:   {http.MethodPost, "/responses", []string{"max_output_tokens"}},
	CreateEmbeddings: {http.MethodPost, "/embeddings", nil},
	ListModels:       {http.MethodGet, "/models", nil},
}

// envelope is the JSON of a submit.
type envelope[B any] struct {
	SchemaVersion string `json:"schema_version"`
	Operation     string `json:"operation"`
	RequestID     string `json:"request_id,omitempty"`
	Body          B      `json:"body"`
	Hints         hints  `json:"nnrp,omitzero"`
}

// hints is a request's [Policy], and what our client adds to it. Other servers ignore the additions.
type hints struct {
	Policy
	// DropOnError asks for a failure as a drop, with the error event as its diagnostic. The usual
	// form is a result, which an Observer or a Pool would take for a success.
	DropOnError bool `json:"drop_on_error,omitempty"`
	// RelayHTTP asks for the backend's own response, as a [reply] describes, in place of the profile's events.
	RelayHTTP bool `json:"relay_http,omitempty"`
	// Trace is an HTTP caller's trace. A TRACE_CONTEXT would end a session of the authors' adapter if it came after the answer.
	Trace trace `json:"trace,omitzero"`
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

// marshal is json.Marshal, but leaves the <, > and & of JSON that it passes on as they are.
func marshal(value any) ([]byte, error) {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(data.Bytes(), []byte("\n")), err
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
