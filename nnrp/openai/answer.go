package openai

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
)

// entryBytes is what each choice, field and tool call counts towards maxAnswerBytes.
const entryBytes = 256

var errCancelAfter = errors.New("the request's cancel_after_events was reached")

// chunk is one piece of a backend's stream.
type chunk struct {
	ID, Model, Created, Usage, Error json.RawMessage

	Choices []struct {
		Index        int
		Delta        map[string]json.RawMessage
		FinishReason string `json:"finish_reason"`
	}
}

// answer turns a backend's chunks into events, and assembles the whole completion from them.
type answer struct {
	send        func(fields) error
	sent, limit int
	chunk       json.RawMessage // until an event has carried it

	head    fields
	choices map[int]*choice
	calls   []*toolCall
	size    int
}

type choice struct {
	role   string
	texts  map[string]*strings.Builder // content, and others such as reasoning_content
	calls  []*toolCall
	ended  int               // how many of calls
	open   map[int]*toolCall // by the backend's index
	finish string
}

func newAnswer(send func(fields) error, cancelAfter int) *answer {
	return &answer{send: send, limit: cancelAfter, head: fields{"object": "chat.completion"}, choices: map[int]*choice{}}
}

func (a *answer) emit(event fields) error {
	if a.chunk != nil {
		event["openai_chunk"], a.chunk = a.chunk, nil
	}
	if err := a.send(event); err != nil {
		return err
	}
	if a.sent++; a.sent == a.limit {
		return errCancelAfter
	}
	return nil
}

func (a *answer) add(data []byte) error {
	var c chunk
	if err := json.Unmarshal(data, &c); err != nil {
		return backendError("a chunk of the backend's stream is unreadable: %v", err)
	}
	if !absent(c.Error) {
		return backendError("%s", cmp.Or(errorMessage(data), "the backend's stream reported an error"))
	}
	a.chunk = data
	defer func() { a.chunk = nil }()
	for name, value := range map[string]json.RawMessage{"id": c.ID, "model": c.Model, "created": c.Created, "usage": c.Usage} {
		if !absent(value) {
			a.head[name] = value
		}
	}
	for _, part := range c.Choices {
		if err := a.addToChoice(part.Index, part.Delta, part.FinishReason); err != nil {
			return err
		}
	}
	if absent(c.Usage) {
		return nil
	}
	return a.emit(fields{"type": UsageReport, "usage": c.Usage})
}

func (a *answer) addToChoice(index int, delta map[string]json.RawMessage, finish string) error {
	c := a.choices[index]
	if c == nil {
		c = &choice{role: "assistant", texts: map[string]*strings.Builder{}, open: map[int]*toolCall{}}
		a.choices[index] = c
		a.size += entryBytes
	}
	if content, grew := a.addTexts(c, delta); grew {
		// Where only another text grew, the empty delta serves to carry the chunk.
		if err := a.emit(fields{"type": TextDelta, "index": index, "delta": content}); err != nil {
			return err
		}
	}
	if err := a.addToolCalls(c, delta["tool_calls"]); err != nil {
		return err
	}
	if a.size > maxAnswerBytes {
		return errAnswerTooLarge
	}
	if finish == "" {
		return nil
	}
	a.size += len(finish) - len(c.finish)
	c.finish = finish
	return a.endToolCalls(c)
}

func (a *answer) addTexts(c *choice, delta map[string]json.RawMessage) (content string, grew bool) {
	for name, value := range delta {
		var text string
		if json.Unmarshal(value, &text) != nil || text == "" {
			continue
		}
		switch name {
		case "role":
			a.size += len(text) - len(c.role)
			c.role = text
			continue
		case "content":
			content = text
		}
		if c.texts[name] == nil {
			c.texts[name] = new(strings.Builder)
			a.size += entryBytes + len(name)
		}
		c.texts[name].WriteString(text)
		a.size += len(text)
		grew = true
	}
	return content, grew
}

// finished tells whether the backend has ended every choice that it began.
func (a *answer) finished() bool {
	for _, c := range a.choices {
		if c.finish == "" {
			return false
		}
	}
	return len(a.choices) > 0
}

// complete returns the completion that the backend would have sent without streaming.
func (a *answer) complete() (any, error) {
	if len(a.choices) == 0 {
		return nil, errStreamCut
	}
	var choices []fields
	for _, index := range slices.Sorted(maps.Keys(a.choices)) {
		c := a.choices[index]
		if err := a.endToolCalls(c); err != nil {
			return nil, err
		}
		whole := fields{"index": index, "message": c.message(), "finish_reason": nil}
		if c.finish != "" {
			whole["finish_reason"] = c.finish
		}
		choices = append(choices, whole)
	}
	a.head["choices"] = choices
	return a.head, nil
}

func (c *choice) message() fields {
	message := fields{"role": c.role, "content": nil}
	for name, text := range c.texts {
		message[name] = text.String()
	}
	var calls []ToolCall
	for _, call := range c.calls {
		calls = append(calls, ToolCall{ID: call.id, Type: "function", Function: FunctionCall{call.name, call.arguments.String()}})
	}
	if calls != nil {
		message["tool_calls"] = calls
	}
	return message
}
