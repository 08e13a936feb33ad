package openai

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/tidwall/gjson"
)

const chunkObject = "chat.completion.chunk"

// chunker makes OpenAI's chunks for an answer that has none of its own: that of a model in Go, or
// of a server that sends only the profile's events.
type chunker struct {
	send        func(chunk []byte) error
	head        fields
	usageApart  bool           // the request asked for a last chunk with usage and no choices
	reasons     map[int]string // for each choice that has begun, its finish reason if that is known
	calls, sent int
}

func newChunker(request []byte, send func(chunk []byte) error) *chunker {
	return &chunker{
		send: send, reasons: map[int]string{}, usageApart: gjson.GetBytes(request, "stream_options.include_usage").Bool(),
		head: fields{"id": "chatcmpl-" + rand.Text(), "object": chunkObject, "created": time.Now().Unix(), "model": gjson.GetBytes(request, "model").Str},
	}
}

func (c *chunker) sendChunk(chunk fields) error {
	maps.Copy(chunk, c.head)
	data, err := json.Marshal(chunk)
	if err != nil {
		return err
	}
	c.sent++
	return c.send(data)
}

// choice wraps a delta, and adds the role to a choice's first.
func (c *chunker) choice(index int, delta fields) fields {
	if _, begun := c.reasons[index]; !begun {
		c.reasons[index], delta["role"] = "", "assistant"
	}
	return fields{"index": index, "delta": delta, "finish_reason": nil}
}

// delta adds to the first choice.
func (c *chunker) delta(delta fields) error {
	return c.sendChunk(fields{"choices": []fields{c.choice(0, delta)}})
}

// toolCall begins the next call of the first choice.
func (c *chunker) toolCall(call ToolCall) error {
	call.ID, call.Type = cmp.Or(call.ID, "call_"+rand.Text()), cmp.Or(call.Type, "function")
	data, err := json.Marshal(call)
	if err != nil {
		return err
	}
	piece := rawFields(gjson.ParseBytes(data))
	piece["index"] = c.calls
	c.calls++
	return c.delta(fields{"tool_calls": []fields{piece}})
}

// finish ends every choice. Usage, which may be nil, goes out once, since some clients add up all they see.
func (c *chunker) finish(usage any) error {
	if len(c.reasons) == 0 {
		if err := c.delta(fields{"content": ""}); err != nil {
			return err
		}
	}
	indexes := slices.Sorted(maps.Keys(c.reasons))
	for i, index := range indexes {
		usual := "stop"
		if index == 0 && c.calls > 0 {
			usual = "tool_calls"
		}
		chunk := fields{"choices": []fields{{"index": index, "delta": fields{}, "finish_reason": cmp.Or(c.reasons[index], usual)}}}
		if usage != nil && !c.usageApart && i == len(indexes)-1 {
			chunk["usage"] = usage
		}
		if err := c.sendChunk(chunk); err != nil {
			return err
		}
	}
	if usage == nil || !c.usageApart {
		return nil
	}
	return c.sendChunk(fields{"choices": []fields{}, "usage": usage})
}

// chunkOf restates a whole completion as the one chunk of a stream.
func chunkOf(completion gjson.Result) ([]byte, error) {
	choices := []fields{}
	for choice := range objects(completion.Get("choices")) {
		delta, whole := rawFields(choice.Get("message")), rawFields(choice)
		var calls []fields
		for call := range objects(choice.Get("message.tool_calls")) {
			piece := rawFields(call)
			piece["index"] = len(calls)
			calls = append(calls, piece)
		}
		if calls != nil {
			delta["tool_calls"] = calls
		}
		if choice.Get("index").Type != gjson.Number {
			whole["index"] = len(choices)
		}
		delete(whole, "message")
		whole["delta"] = delta
		choices = append(choices, whole)
	}
	chunk := rawFields(completion)
	chunk["object"], chunk["choices"] = chunkObject, choices
	return json.Marshal(chunk)
}
