package openai

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/nnrpgo/nnrp-go/internal/chat"
	"github.com/nnrpgo/nnrp-go/nnrp"
)

// EventType names an [Event]. A server may send others than those below.
type EventType string

// The profile's events, with the fields that each sets. The last three end a request.
const (
	TextDelta         EventType = chat.TextDelta         // Index, Delta
	ToolCallStarted   EventType = chat.ToolCallStarted   // Index, ItemID, CallID, Name
	ToolCallDelta     EventType = chat.ToolCallDelta     // Index, ItemID, CallID, ArgumentsDelta
	ToolCallCompleted EventType = chat.ToolCallCompleted // Index, ItemID, CallID, Name, Arguments
	ToolCallFailed    EventType = chat.ToolCallFailed    // Index, ItemID, CallID, Error
	UsageReport       EventType = chat.UsageReport       // Usage
	Completed         EventType = "response.completed"   // Body, if the server has one
	Failed            EventType = "response.error"       // Error
	Cancelled         EventType = "response.cancelled"   // Reason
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
	// Body is the whole answer, as OpenAI's object for the operation. For a chat, see [Event.Completion].
	// A [Failed] event has one if an answer that was not streamed came, but was cut short.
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
