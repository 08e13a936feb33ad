package chat

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/tidwall/gjson"
)

const chunkObject = "chat.completion.chunk"

// Maker makes chunks for an answer that has none of its own: that of a model in Go, or of a server
// that sends only the profile's events.
type Maker struct {
	send       func(*Chunk) error
	usageApart bool // the request asked for a last chunk with usage and no choices
	choices    map[int64]*madeChoice
	chunk      Chunk // its Fields are the same throughout
	buffer     []byte
}

type madeChoice struct {
	calls  int
	reason string // if it is known
}

// NewMaker returns a maker of the answer to request. A chunk is valid until send returns.
func NewMaker(request []byte, send func(*Chunk) error) *Maker {
	return &Maker{
		send: send, choices: map[int64]*madeChoice{}, usageApart: gjson.GetBytes(request, "stream_options.include_usage").Bool(),
		chunk: Chunk{Fields: []Field{
			{"id", String("chatcmpl-" + rand.Text())},
			{"object", String(chunkObject)},
			{"created", gjson.Parse(strconv.FormatInt(time.Now().Unix(), 10))},
			{"model", String(gjson.GetBytes(request, "model").Str)},
		}},
	}
}

func (m *Maker) begun() bool { return len(m.choices) > 0 }

func (m *Maker) sendChunk(usage gjson.Result, deltas ...Delta) error {
	m.chunk.Deltas, m.chunk.Usage = append(m.chunk.Deltas[:0], deltas...), usage
	m.buffer = m.chunk.appendJSON(m.buffer[:0])
	m.chunk.Raw = string(m.buffer)
	return m.send(&m.chunk)
}

// Add sends a delta, and with a choice's first the role.
func (m *Maker) Add(d Delta) error {
	if m.choices[d.Choice] == nil {
		m.choices[d.Choice] = new(madeChoice)
		d.Message = withField(d.Message, Field{"role", String("assistant")})
	}
	return m.sendChunk(gjson.Result{}, d)
}

// withField replaces the field of that name, or adds it.
func withField(fields []Field, f Field) []Field {
	return append(slices.DeleteFunc(fields, func(old Field) bool { return old.Name == f.Name }), f)
}

// BeginCall sends the first piece of a tool call, and returns the call's place in its choice. It
// fills in the place, and an empty id or type.
func (m *Maker) BeginCall(choice int64, call gjson.Result) (index int, err error) {
	if c := m.choices[choice]; c != nil {
		index = c.calls
	}
	piece := RawFields(call)
	piece["id"] = cmp.Or(call.Get("id").Str, "call_"+rand.Text())
	piece["type"] = cmp.Or(call.Get("type").Str, "function")
	err = m.addToCall(choice, index, piece)
	m.choices[choice].calls++
	return index, err
}

func (m *Maker) addToCall(choice int64, index int, piece map[string]any) error {
	piece["index"] = index
	list, _ := json.Marshal([]any{piece}) // its parts have been parsed
	return m.Add(Delta{Choice: choice, Calls: gjson.ParseBytes(list)})
}

// Finish ends every choice: with its own reason, or else this one, or else the usual one. Usage, which
// need not exist, goes out once, since some clients add up all they see.
func (m *Maker) Finish(reason string, usage gjson.Result) error {
	if !m.begun() {
		if err := m.Add(Delta{Content: String("")}); err != nil {
			return err
		}
	}
	indexes := slices.Sorted(maps.Keys(m.choices))
	for i, index := range indexes {
		c, usual := m.choices[index], "stop"
		if c.calls > 0 {
			usual = "tool_calls"
		}
		var along gjson.Result
		if !m.usageApart && i == len(indexes)-1 {
			along = usage
		}
		if err := m.sendChunk(along, Delta{Choice: index, Finish: String(cmp.Or(c.reason, reason, usual))}); err != nil {
			return err
		}
	}
	if !usage.Exists() || !m.usageApart {
		return nil
	}
	return m.sendChunk(usage)
}

// ChunkOf restates a whole completion as the one chunk of a stream.
func ChunkOf(completion gjson.Result) string {
	choices := []any{}
	for choice := range Objects(completion.Get("choices")) {
		delta, whole := RawFields(choice.Get("message")), RawFields(choice)
		var calls []any
		for call := range Objects(choice.Get("message.tool_calls")) {
			piece := RawFields(call)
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
	chunk := RawFields(completion)
	chunk["object"], chunk["choices"] = chunkObject, choices
	data, _ := json.Marshal(chunk) // its parts have been parsed
	return string(data)
}
