package openai

import (
	"cmp"
	"encoding/json"
	"strconv"
	"strings"
)

// toolCall is a streamed call. It starts once its name is known, and ends exactly once.
type toolCall struct {
	index     int // among all calls of the answer
	id, name  string
	arguments strings.Builder
	reported  int // bytes of arguments
	ended     bool
}

func (t *toolCall) started() bool { return t.name != "" }

func (t *toolCall) event(kind EventType, more fields) fields {
	more["type"], more["index"], more["item_id"], more["call_id"] = kind, t.index, "item-"+strconv.Itoa(t.index), t.id
	return more
}

func (a *answer) addToolCalls(c *choice, data json.RawMessage) error {
	if absent(data) {
		return nil
	}
	var parts []struct {
		Index int
		ToolCall
	}
	if err := json.Unmarshal(data, &parts); err != nil {
		return backendError("a tool call of the backend's stream is unreadable: %v", err)
	}
	for _, part := range parts {
		call := c.open[part.Index]
		// Some backends number every call 0, and tell them apart by id alone.
		if call == nil || call.started() && part.ID != "" && part.ID != call.id && part.Function.Name != "" {
			call = &toolCall{index: len(a.calls)}
			a.calls, c.calls, c.open[part.Index] = append(a.calls, call), append(c.calls, call), call
			a.size += entryBytes
		}
		if err := a.extendToolCall(call, part.ToolCall); err != nil {
			return err
		}
	}
	return nil
}

func (a *answer) extendToolCall(call *toolCall, part ToolCall) error {
	call.arguments.WriteString(part.Function.Arguments)
	if a.size += len(part.ID) + len(part.Function.Name) + len(part.Function.Arguments); a.size > maxAnswerBytes {
		return errAnswerTooLarge
	}
	if !call.started() {
		call.id, call.name = cmp.Or(part.ID, call.id), part.Function.Name
		if call.name == "" {
			return nil
		}
		call.id = cmp.Or(call.id, "call-"+strconv.Itoa(call.index))
		if err := a.emit(call.event(ToolCallStarted, fields{"name": call.name})); err != nil {
			return err
		}
	}
	fresh := call.arguments.String()[call.reported:]
	if fresh == "" {
		return nil
	}
	call.reported += len(fresh)
	return a.emit(call.event(ToolCallDelta, fields{"arguments_delta": fresh}))
}

func (a *answer) endToolCalls(c *choice) error {
	clear(c.open)
	for ; c.ended < len(c.calls); c.ended++ {
		call := c.calls[c.ended]
		if !call.started() {
			return backendError("the backend's stream holds a tool call without a name")
		}
		call.ended = true
		arguments := call.arguments.String()
		event := call.event(ToolCallCompleted, fields{"name": call.name, "arguments": arguments})
		if c.finish == "length" && !json.Valid([]byte(arguments)) {
			event = call.event(ToolCallFailed, fields{"error": toolCallInterrupted("the token limit cut the arguments short")})
		}
		if err := a.emit(event); err != nil {
			return err
		}
	}
	return nil
}

// interrupt ends the tool calls that are under way.
func (a *answer) interrupt() error {
	cause := toolCallInterrupted("the answer ended before the call did")
	for _, call := range a.calls {
		if call.started() && !call.ended {
			if err := a.send(call.event(ToolCallFailed, fields{"error": cause})); err != nil {
				return err
			}
		}
	}
	return nil
}

func toolCallInterrupted(why string) *Error {
	return serverError("tool_call_stream_interrupted", "%s", why)
}
