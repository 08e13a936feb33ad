package openai

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/nnrpgo/nnrp-go/internal/chat"
)

// Message is one turn of a conversation. It also serves in a request's body, so that an answer can
// be sent back in the next turn with all that the model put in it.
type Message struct {
	Role string `json:"role"`
	// Content is the text. If the content came as a list of parts, it is their text.
	Content   string     `json:"content"`
	ToolCalls []ToolCall `json:"tool_calls,omitempty"`
	// ToolCallID is the call that a message of the role "tool" answers.
	ToolCallID string `json:"tool_call_id,omitempty"`
	// Extra holds the other fields that are not empty, such as reasoning_content. A list of parts is
	// here as "content", and is sent in place of Content as long as the two have the same text.
	Extra map[string]json.RawMessage `json:"-"`
}

// UnmarshalJSON takes content as text or as a list of parts, and fills Extra.
func (m *Message) UnmarshalJSON(data []byte) error {
	type plain Message
	err := json.Unmarshal(data, &struct {
		*plain
		Content json.RawMessage `json:"content"`
	}{plain: (*plain)(m)})
	content, known := gjson.GetBytes(data, "content"), []string{"role", "tool_calls", "tool_call_id"}
	if content.Type != gjson.JSON {
		known = append(known, "content")
	}
	m.Content, m.Extra = chat.Text(content), extraFields(data, known...)
	return err
}

// MarshalJSON adds Extra to the other fields.
func (m Message) MarshalJSON() ([]byte, error) {
	type plain Message
	extra := m.Extra
	if parts, has := extra["content"]; has && chat.Text(gjson.ParseBytes(parts)) != m.Content {
		extra = maps.Clone(extra)
		delete(extra, "content")
	}
	return marshalWith(plain(m), extra)
}

// ToolCall is a model's request to run a function.
type ToolCall struct {
	ID       string       `json:"id"`
	Type     string       `json:"type"`
	Function FunctionCall `json:"function,omitzero"`
	// Extra holds the other fields that are not empty, such as a signature that the model wants back.
	Extra map[string]json.RawMessage `json:"-"`
}

// UnmarshalJSON fills Extra too.
func (c *ToolCall) UnmarshalJSON(data []byte) error {
	type plain ToolCall
	c.Extra = extraFields(data, "id", "type", "function", "index")
	return json.Unmarshal(data, (*plain)(c))
}

// MarshalJSON adds Extra to the other fields.
func (c ToolCall) MarshalJSON() ([]byte, error) {
	type plain ToolCall
	return marshalWith(plain(c), c.Extra)
}

// FunctionCall names a function and gives its arguments, as JSON that the model wrote.
type FunctionCall struct {
	Name      string `json:"name"`
	Arguments string `json:"arguments"`
}

// UnmarshalJSON also takes arguments that are an object, and not a string that holds one.
func (f *FunctionCall) UnmarshalJSON(data []byte) error {
	*f = FunctionCall{gjson.GetBytes(data, "name").String(), gjson.GetBytes(data, "arguments").String()}
	return nil
}

func extraFields(data []byte, known ...string) (extra map[string]json.RawMessage) {
	for name, value := range gjson.ParseBytes(data).All() {
		if !chat.Empty(value) && !slices.Contains(known, name.Str) {
			if extra == nil {
				extra = map[string]json.RawMessage{}
			}
			extra[name.Str] = json.RawMessage(value.Raw)
		}
	}
	return extra
}

func marshalWith(value any, extra map[string]json.RawMessage) ([]byte, error) {
	data, err := json.Marshal(value)
	if err != nil || len(extra) == 0 {
		return data, err
	}
	all := chat.RawFields(gjson.ParseBytes(data))
	for name, value := range extra {
		all[name] = value
	}
	return json.Marshal(all)
}
