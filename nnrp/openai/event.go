package openai

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/nnrpgo/nnrp-go/nnrp"
)

// EventType names an [Event]. A server may send others than those below.
type EventType string

// The profile's events, with the fields that each sets. The last three end a request.
const (
	TextDelta         EventType = "response.output_text.delta"   // Index, Delta
	ToolCallStarted   EventType = "response.tool_call.started"   // Index, ItemID, CallID, Name
	ToolCallDelta     EventType = "response.tool_call.delta"     // Index, ItemID, CallID, ArgumentsDelta
	ToolCallCompleted EventType = "response.tool_call.completed" // Index, ItemID, CallID, Name, Arguments
	ToolCallFailed    EventType = "response.tool_call.error"     // Index, ItemID, CallID, Error
	UsageReport       EventType = "response.usage"               // Usage
	Completed         EventType = "response.completed"           // Body, if the server has one
	Failed            EventType = "response.error"               // Error
	Cancelled         EventType = "response.cancelled"           // Reason
)

func (t EventType) ends() bool { return t == Completed || t == Failed || t == Cancelled }

func (t EventType) known() bool {
	switch t {
	case TextDelta, ToolCallStarted, ToolCallDelta, ToolCallCompleted, ToolCallFailed, UsageReport:
		return true
	default:
		return t.ends()
	}
}

// Event is one step of an answer. One of an unknown type has only Type and Raw.
type Event struct {
	Type EventType `json:"type"`
	// Index is the choice that a text delta belongs to, or the place of a tool call.
	Index int    `json:"index"`
	Delta string `json:"delta"`

	ItemID         string `json:"item_id"`
	CallID         string `json:"call_id"`
	Name           string `json:"name"`
	ArgumentsDelta string `json:"arguments_delta"`
	Arguments      string `json:"arguments"`

	Usage  Usage  `json:"usage"`
	Error  *Error `json:"error"`
	Reason string `json:"reason"`
	// Body is the whole answer, as OpenAI's chat completion object. See [Event.Completion].
	Body json.RawMessage `json:"body"`

	// Chunk is the model server's own chunk that led to the event, if it was sent along.
	Chunk json.RawMessage `json:"openai_chunk"`
	// Raw is the event as it came, with any fields that are not above.
	Raw json.RawMessage `json:"-"`
}

func parseEvent(data []byte) (Event, error) {
	e := Event{Raw: data}
	err := json.Unmarshal(data, &e)
	if err != nil { // decoding may have stopped short of the type
		_ = json.Unmarshal(data, &struct{ Type *EventType }{&e.Type})
	}
	switch {
	case e.Type != "" && !e.Type.known():
		return Event{Type: e.Type, Raw: data}, nil // it may use our field names for other things
	case err != nil:
		return Event{Raw: data}, violation("an event is unreadable: %w", err)
	case e.Type == "":
		return Event{Raw: data}, violation("an event has no type")
	}
	return e, nil
}

// err is the Go error of an event that ends a request badly.
func (e *Event) err() error {
	switch e.Type {
	case Failed:
		return cmp.Or(e.Error, &Error{Message: "the server gave no cause"})
	case Cancelled:
		return fmt.Errorf("openai: %w by the server: %.64q", nnrp.ErrCancelled, e.Reason)
	default:
		return nil
	}
}

func violation(format string, args ...any) error {
	return fmt.Errorf("openai: %w: the answer is not of the profile %s: %w", nnrp.ErrProtocol, schemaVersion, fmt.Errorf(format, args...))
}

// ErrNoCompletion reports that there is no whole answer to read: a server may succeed without one.
var ErrNoCompletion = errors.New("openai: the server sent no completion")

// Completion reads the Body of a [Completed] event.
func (e Event) Completion() (Completion, error) {
	if absent(e.Body) {
		return Completion{}, ErrNoCompletion
	}
	c := Completion{Raw: e.Body}
	if err := json.Unmarshal(e.Body, &c); err != nil {
		return c, fmt.Errorf("openai: reading the completion: %w", err)
	}
	return c, nil
}

func absent(value json.RawMessage) bool { return len(value) == 0 || string(value) == "null" }

// Completion is the common part of a whole answer.
type Completion struct {
	ID      string   `json:"id"`
	Model   string   `json:"model"`
	Choices []Choice `json:"choices"`
	Usage   Usage    `json:"usage"`
	// Raw is the whole object, to unmarshal into a fuller type.
	Raw json.RawMessage `json:"-"`
}

// Text is the content of the first choice, if any.
func (c Completion) Text() string {
	if len(c.Choices) == 0 {
		return ""
	}
	return c.Choices[0].Message.Content
}

// Choice is one of the alternative answers to a request.
type Choice struct {
	Index        int     `json:"index"`
	Message      Message `json:"message"`
	FinishReason string  `json:"finish_reason"`
}

// Message is one turn of a conversation in plain text. It also serves in a request's body.
type Message struct {
	Role      string     `json:"role"`
	Content   string     `json:"content"`
	ToolCalls []ToolCall `json:"tool_calls,omitempty"`
	// ToolCallID is the call that a message of the role "tool" answers.
	ToolCallID string `json:"tool_call_id,omitempty"`
}

// ToolCall is a model's request to run a function.
type ToolCall struct {
	ID       string       `json:"id"`
	Type     string       `json:"type"`
	Function FunctionCall `json:"function"`
}

// FunctionCall names a function and gives its arguments, as JSON that the model wrote.
type FunctionCall struct {
	Name      string `json:"name"`
	Arguments string `json:"arguments"`
}

// Usage counts the tokens of a request.
type Usage struct {
	PromptTokens     int `json:"prompt_tokens"`
	CompletionTokens int `json:"completion_tokens"`
	TotalTokens      int `json:"total_tokens"`
}

// UnmarshalJSON also takes the profile's own names, input_tokens and output_tokens.
func (u *Usage) UnmarshalJSON(data []byte) error {
	type plain Usage
	var both struct {
		plain
		Input  int `json:"input_tokens"`
		Output int `json:"output_tokens"`
	}
	err := json.Unmarshal(data, &both)
	*u = Usage{cmp.Or(both.PromptTokens, both.Input), cmp.Or(both.CompletionTokens, both.Output), both.TotalTokens}
	return err
}
