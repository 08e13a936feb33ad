// Package chat reads, merges and makes the JSON of OpenAI's answers, and knows nothing of NNRP or HTTP.
//
// [Read] cuts a backend's body into events. A [Chunk] is one step of a chat: it is parsed from such an
// event, or made by a [Maker]. An [Answer] takes chunks, tells them as the profile's events, and merges
// them into a completion. A [Rebuilder] goes the other way, from the profile's events to chunks.
// No type here is safe for concurrent use.
package chat

import (
	"slices"

	"github.com/tidwall/gjson"
)

// Chunk is one of OpenAI's chat.completion.chunk objects.
type Chunk struct {
	// Raw is its JSON.
	Raw    string
	Deltas []Delta
	Usage  gjson.Result
	// Fields are the others, such as id and model.
	Fields []Field
}

// Delta is more of one choice. A value that does not exist adds nothing.
type Delta struct {
	Choice int64
	// Content is text, or a list of parts.
	Content gjson.Result
	// Calls is a list of pieces of tool calls.
	Calls gjson.Result
	// Message has the message's other fields, such as role and reasoning_content.
	Message []Field
	// Finish is the finish reason.
	Finish gjson.Result
	// Fields has the choice's other fields, such as logprobs.
	Fields []Field
	// Snapshot says that the message is the whole so far, which some backends send beside deltas or in place of them.
	Snapshot bool
}

// Field is one field of a JSON object.
type Field struct {
	Name  string
	Value gjson.Result
}

// maxDeltas is more than an answer has room for.
const maxDeltas = MaxAnswerBytes / nodeBytes / 2

// Parse reads a valid JSON object, and reuses c's memory. If that reports an error, Parse returns it.
func (c *Chunk) Parse(raw string) error {
	*c = Chunk{Raw: raw, Deltas: c.Deltas[:0], Fields: c.Fields[:0]}
	object, failed := gjson.Parse(raw), false
	for name, value := range object.All() {
		switch name.Str {
		case "choices":
			for choice := range Objects(value) {
				if len(c.Deltas) >= maxDeltas {
					return ErrTooLarge
				}
				c.parseChoice(choice)
			}
		case "usage":
			c.Usage = value
		default:
			c.Fields = append(c.Fields, Field{name.Str, value})
		}
	}
	for i := range c.Deltas {
		failed = failed || hasError(c.Deltas[i].Fields)
	}
	isOnlyError := len(c.Deltas) == 0 && isError(object)
	if failed || hasError(c.Fields) || isOnlyError {
		return reported(raw)
	}
	return nil
}

func hasError(fields []Field) bool {
	return slices.ContainsFunc(fields, func(f Field) bool { return f.Name == "error" && !Empty(f.Value) })
}

func (c *Chunk) parseChoice(choice gjson.Result) {
	d := c.nextDelta()
	if snapshot := d.parse(choice); snapshot.IsObject() {
		index := d.Choice
		d = c.nextDelta()
		d.Choice, d.Snapshot = index, true
		d.parseMessage(snapshot)
	}
}

// nextDelta adds an empty delta, in the memory of an earlier chunk's.
func (c *Chunk) nextDelta() *Delta {
	c.Deltas = slices.Grow(c.Deltas, 1)[:len(c.Deltas)+1]
	d := &c.Deltas[len(c.Deltas)-1]
	*d = Delta{Message: d.Message[:0], Fields: d.Fields[:0]}
	return d
}

// parse reads a choice, and returns its whole message if it has one.
func (d *Delta) parse(choice gjson.Result) (snapshot gjson.Result) {
	for name, value := range choice.All() {
		switch name.Str {
		case "index":
			d.Choice = max(value.Int(), 0)
		case "delta":
			d.parseMessage(value)
		case "message":
			snapshot = value
		case "finish_reason":
			d.Finish = value
		default:
			d.Fields = append(d.Fields, Field{name.Str, value})
		}
	}
	return snapshot
}

func (d *Delta) parseMessage(message gjson.Result) {
	if !message.IsObject() {
		return
	}
	for name, value := range message.All() {
		switch name.Str {
		case "content":
			d.Content = value
		case "tool_calls":
			d.Calls = value
		default:
			d.Message = append(d.Message, Field{name.Str, value})
		}
	}
}

// hasOutput tells whether the chunk holds anything that the model wrote.
func (c *Chunk) hasOutput() bool {
	isOutput := func(f Field) bool { return f.Name != "role" && !Empty(f.Value) }
	return slices.ContainsFunc(c.Deltas, func(d Delta) bool {
		return !Empty(d.Content) || !Empty(d.Calls) || slices.ContainsFunc(d.Message, isOutput)
	})
}

// appendJSON is the inverse of Parse, for a chunk that has no snapshot.
func (c *Chunk) appendJSON(out []byte) []byte {
	out = append(out, `{"choices":[`...)
	for i := range c.Deltas {
		if i > 0 {
			out = append(out, ',')
		}
		out = c.Deltas[i].appendJSON(out)
	}
	out = appendFields(append(out, ']'), c.Fields...)
	return append(appendFields(out, Field{"usage", c.Usage}), '}')
}

func (d *Delta) appendJSON(out []byte) []byte {
	out = appendFields(append(out, `{"delta":{`...), d.Message...)
	out = appendFields(out, Field{"content", d.Content}, Field{"tool_calls", d.Calls})
	out = withNumber(append(out, '}'), "index", d.Choice)
	if d.Finish.Exists() {
		out = withJSON(out, "finish_reason", d.Finish.Raw)
	} else {
		out = withJSON(out, "finish_reason", "null")
	}
	return append(appendFields(out, d.Fields...), '}')
}

// appendFields adds those that exist to an object that is not closed yet.
func appendFields(object []byte, fields ...Field) []byte {
	for _, f := range fields {
		if !f.Value.Exists() {
			continue
		}
		if object[len(object)-1] != '{' {
			object = append(object, ',')
		}
		object = append(append(gjson.AppendJSONString(object, f.Name), ':'), f.Value.Raw...)
	}
	return object
}
