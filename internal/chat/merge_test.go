package chat

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

type fields = map[string]any

// cutter makes a completion, and at random one way of streaming it.
type cutter struct {
	*rand.Rand
	text string
}

// pieces cuts the text anywhere: between a character's bytes, or between the escapes of its two halves.
func (c cutter) pieces(text string) (all []json.RawMessage) {
	var units []string
	for _, r := range text {
		switch {
		case r >= ' ' && r != '"' && r != '\\' && c.IntN(2) == 0:
			for _, b := range []byte(string(r)) {
				units = append(units, string([]byte{b}))
			}
		default:
			for _, half := range utf16.Encode([]rune{r}) {
				units = append(units, `\u`+strconv.FormatUint(1<<16|uint64(half), 16)[1:])
			}
		}
	}
	for len(units) > 0 || len(all) == 0 {
		n := c.IntN(len(units) + 1)
		all, units = append(all, json.RawMessage(`"`+strings.Join(units[:n], "")+`"`)), units[n:]
	}
	return all
}

// shuffle interleaves lists, and keeps the order of each.
func (c cutter) shuffle(lists ...[]fields) (all []fields) {
	for {
		lists = slices.DeleteFunc(lists, func(list []fields) bool { return len(list) == 0 })
		if len(lists) == 0 {
			return all
		}
		i := c.IntN(len(lists))
		all, lists[i] = append(all, lists[i][0]), lists[i][1:]
	}
}

func (c cutter) stream(text string, wrap func(piece json.RawMessage) fields) (deltas []fields) {
	for _, piece := range c.pieces(text) {
		deltas = append(deltas, wrap(piece))
	}
	return deltas
}

// sprinkle adds fields that restate a value, or say nothing.
func (c cutter) sprinkle(object, labels fields) fields {
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		if _, has := object[name]; !has && c.IntN(2) == 0 {
			object[name] = []any{labels[name], "", nil}[c.IntN(3)]
		}
	}
	return object
}

func (c cutter) toolCall(index int) (whole fields, deltas []fields) {
	arguments, _ := json.Marshal(fields{"text": c.text})
	labels := fields{"id": "call" + strconv.Itoa(index), "type": "function", "extra": fields{"signature": "s" + c.text}}
	inCall := func(piece fields) fields {
		piece["index"] = index
		return fields{"tool_calls": []fields{c.sprinkle(piece, labels)}}
	}
	deltas = slices.Concat(
		[]fields{inCall(maps.Clone(labels))},
		c.stream("fn_é", func(p json.RawMessage) fields { return inCall(fields{"function": fields{"name": p}}) }),
		c.stream(string(arguments), func(p json.RawMessage) fields { return inCall(fields{"function": fields{"arguments": p}}) }))
	whole = maps.Clone(labels)
	whole["function"] = fields{"name": "fn_é", "arguments": string(arguments)}
	return whole, deltas
}

func (c cutter) choice(index int) (whole fields, parts []fields) {
	message := fields{"role": "assistant", "content": c.text, "unknown": fields{"note": c.text}, "details": []fields{{"index": 0, "type": "t", "text": c.text}}}
	content := c.stream(c.text, func(p json.RawMessage) fields { return fields{"content": p} })
	if c.text != "" && c.IntN(2) == 0 {
		message["content"] = []fields{{"type": "thinking", "thinking": c.text}, {"type": "text", "text": c.text}}
		content = append(c.stream(c.text, func(p json.RawMessage) fields {
			return fields{"content": []fields{{"type": "thinking", "thinking": p}}}
		}),
			c.stream(c.text, func(p json.RawMessage) fields {
				return fields{"content": []any{p, []fields{{"type": "text", "text": p}}}[c.IntN(2)]}
			})...)
	}
	lists := [][]fields{
		content,
		c.stream(c.text, func(p json.RawMessage) fields { return fields{"unknown": fields{"note": p}} }),
		c.stream(c.text, func(p json.RawMessage) fields {
			return fields{"details": []fields{{"index": 0, "type": "t", "text": p}}}
		}),
	}
	var calls, openings []fields
	for i := range c.IntN(3) {
		call, deltas := c.toolCall(i)
		calls, openings, lists = append(calls, call), append(openings, deltas[0]), append(lists, deltas[1:])
		message["tool_calls"] = calls
	}
	var logprobs []fields
	plain := c.IntN(2) == 0 // so that many chunks have one shape
	for _, delta := range append(openings, c.shuffle(lists...)...) {
		if plain && logprobs != nil {
			parts = append(parts, fields{"index": index, "delta": delta})
			continue
		}
		token := fields{"token": strconv.Itoa(c.IntN(2))}
		logprobs = append(logprobs, token)
		parts = append(parts, fields{"index": index, "delta": c.sprinkle(delta, fields{"role": "assistant"}), "logprobs": fields{"content": []fields{token}}})
	}
	parts = append(parts, fields{"index": index, "finish_reason": "stop"}, fields{"index": index, "finish_reason": nil, "delta": fields{"content": ""}})
	return fields{"index": index, "finish_reason": "stop", "message": message, "logprobs": fields{"content": logprobs}}, parts
}

// merging is a Receiver that gives all to an Answer.
type merging struct {
	Answer
	parsed Chunk
}

func (*merging) Alive(string) error { return nil }

func (m *merging) Event(event Event) error {
	isChunk, err := m.parsed.ParseEvent(event)
	if !isChunk || err != nil {
		return err
	}
	return m.Add(&m.parsed)
}

func (m *merging) Whole(body string) error {
	completion, err := Completion(body)
	if err != nil {
		return err
	}
	return m.Event(NewEvent(ChunkOf(completion)))
}

// FuzzMerge checks that any way of cutting a completion into chunks assembles to that completion,
// that the events tell the same text and calls, and that each chunk is in one event.
func FuzzMerge(f *testing.F) {
	for seed := range uint64(16) {
		f.Add(seed, []string{"", "haha", "é€😀 \"\\\n", `\ud83d{}`}[seed/4])
	}
	f.Fuzz(func(t *testing.T, seed uint64, text string) {
		c := cutter{rand.New(rand.NewPCG(seed, 0)), strings.ToValidUTF8(text, "?")}
		head := fields{"id": "c" + c.text, "created": 7, "citations": []string{c.text, c.text}, "usage": fields{"total_tokens": 3}}
		var choices []fields
		var lists [][]fields
		for index := range 1 + c.IntN(2) {
			whole, parts := c.choice(index)
			choices, lists = append(choices, whole), append(lists, parts)
		}
		chunks := []fields{maps.Clone(head)}
		for parts := c.shuffle(lists...); len(parts) > 0; {
			n := c.IntN(min(len(parts), 3) + 1)
			chunk := c.sprinkle(fields{"choices": parts[:n]}, head)
			if seed%2 == 0 {
				n, chunk = 1, fields{"choices": parts[:1]}
			}
			chunks, parts = append(chunks, chunk), parts[n:]
		}

		texts, arguments, carried := map[int]string{}, map[string]string{}, 0
		var got merging
		got.Send = func(data []byte) error {
			var event struct {
				Type, Delta, Name, Arguments string
				Index                        int
				ItemID                       string          `json:"item_id"`
				ArgumentsDelta               string          `json:"arguments_delta"`
				Chunk                        json.RawMessage `json:"openai_chunk"`
			}
			err := json.Unmarshal(data, &event)
			texts[event.Index] += event.Delta
			arguments[event.ItemID] += event.ArgumentsDelta
			if event.Type == ToolCallCompleted {
				require.Equal(t, "fn_é", event.Name)
				require.Equal(t, event.Arguments, arguments[event.ItemID])
			}
			require.NotEqual(t, ToolCallFailed, event.Type)
			carried += min(len(event.Chunk), 1)
			return err
		}
		for _, chunk := range chunks {
			data, err := json.Marshal(chunk)
			require.NoError(t, err)
			require.NoError(t, got.Event(NewEvent(string(data))))
		}
		whole, err := got.Complete()
		require.NoError(t, err)
		require.Nil(t, Unfinished(gjson.ParseBytes(whole)))
		head["object"], head["choices"] = "chat.completion", choices
		want, err := json.Marshal(head)
		require.NoError(t, err)
		require.JSONEq(t, string(want), string(whole))
		require.Len(t, chunks, carried)
		for index := range choices {
			require.Equal(t, c.text, texts[index])
		}
	})
}

// FuzzBackendAnswer checks that whatever a backend sends gives an error, or valid events and a valid completion.
func FuzzBackendAnswer(f *testing.F) {
	f.Add(`data: {"choices":[{"delta":{"content":[{"type":"text","text":"a"}],"tool_calls":[{"id":"a","function":{"name":"f","arguments":{"a":1}}}]}}]}` + "\n\n" +
		`data: {"choices":[{"delta":{"content":"b","tool_calls":[{"index":0,"function":{"arguments":"{"}}]},"message":{}}],"usage":{"a":1}}` + "\ndata: [DONE]")
	f.Add(`{"choices":[{"message":{"content":"a","tool_calls":[{"type":"custom","custom":{"name":"f","input":"a"}}]}}]}`)
	f.Add("event: error\r\ndata: {\r\ndata: }\r\n\r\nerror: 1")
	f.Fuzz(func(t *testing.T, body string) {
		var got merging
		got.Send = func(event []byte) error {
			require.True(t, json.Valid(event), "%s", event)
			return nil
		}
		if _, err := Read(Body{Reader: strings.NewReader(body), MaxBytes: MaxAnswerBytes, MaxEventBytes: MaxAnswerBytes}, &got); err == nil {
			whole, err := got.Complete()
			require.True(t, err != nil || json.Valid(whole), "%s", whole)
		}
	})
}
