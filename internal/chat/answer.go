package chat

import (
	"maps"
	"slices"
	"strconv"

	"github.com/tidwall/gjson"
)

// The types of the profile's events that do not end a request.
const (
	TextDelta         = "response.output_text.delta"
	ToolCallStarted   = "response.tool_call.started"
	ToolCallDelta     = "response.tool_call.delta"
	ToolCallCompleted = "response.tool_call.completed"
	ToolCallFailed    = "response.tool_call.error"
	UsageReport       = "response.usage"
)

// EveryChunk is the field by which a stream's first event promises that each of the backend's chunks is in
// exactly one event. Other servers repeat some chunks and leave others out.
const EveryChunk = "openai_chunks_exact"

// Answer turns chunks into the profile's events, and assembles the whole completion from them.
type Answer struct {
	// Send gets each event, which is valid until it returns. It is nil if no events are wanted.
	Send func(event []byte) error

	merger
	head    node
	choices map[int64]*choice
	calls   []*toolCall

	chunk   string // until an event has carried it
	event   []byte
	emitted bool
}

type choice struct {
	index   int64
	whole   node
	message *node
	held    string // the beginning of a character, which no event has had yet
	tools   toolCalls
}

func (c *choice) finishReason() string { return string(c.whole.get("finish_reason").text()) }

// begin starts an event, to which fields are added before it is given to emit.
func (a *Answer) begin(kind string) []byte {
	return append(append(append(a.event[:0], `{"type":"`...), kind...), '"')
}

func (a *Answer) emit(event []byte) error {
	if a.Send == nil {
		return nil
	}
	if !a.emitted {
		event, a.emitted = withJSON(event, EveryChunk, "true"), true
	}
	if a.chunk != "" {
		event, a.chunk = withJSON(event, "openai_chunk", a.chunk), ""
	}
	a.event = append(event, '}')
	return a.Send(ValidUTF8(a.event))
}

func (a *Answer) emitText(index int64, escaped string) error {
	return a.emit(withText(withNumber(a.begin(TextDelta), "index", index), "delta", escaped))
}

// Add takes the next chunk.
func (a *Answer) Add(chunk *Chunk) error {
	a.chunk = chunk.Raw
	defer func() { a.chunk = "" }()
	a.mergeFields(&a.head, inChunk, chunk.Fields...)
	a.mergeFields(&a.head, inChunk, Field{"usage", chunk.Usage})
	var index int64
	for i := range chunk.Deltas {
		index = chunk.Deltas[i].Choice
		if err := a.addDelta(&chunk.Deltas[i]); err != nil {
			return err
		}
	}
	switch {
	case a.size > MaxAnswerBytes:
		return ErrTooLarge
	case chunk.Usage.IsObject() && !Empty(chunk.Usage):
		return a.emit(withJSON(a.begin(UsageReport), "usage", chunk.Usage.Raw))
	case a.chunk != "": // no event fits it, so an empty delta carries it
		return a.emitText(index, "")
	}
	return nil
}

func (a *Answer) mergeFields(into *node, r rule, fields ...Field) {
	for _, f := range fields {
		if f.Value.Exists() {
			a.merge(a.field(into, f.Name), f.Value, r, 0)
		}
	}
}

func (a *Answer) choice(index int64) *choice {
	c := a.choices[index]
	if c == nil {
		if a.choices == nil {
			a.choices = map[int64]*choice{}
		}
		c = &choice{index: index}
		a.set(a.field(&c.whole, "index"), literalNode, strconv.FormatInt(index, 10))
		c.message = a.field(&c.whole, "message")
		a.choices[index] = c
	}
	return c
}

func (a *Answer) addDelta(d *Delta) error {
	c := a.choice(d.Choice)
	a.mergeFields(&c.whole, inChoice, d.Fields...)
	a.mergeFields(&c.whole, inChoice, Field{"finish_reason", d.Finish})
	if a.size > MaxAnswerBytes {
		return ErrTooLarge
	}
	// A snapshot counts only for the fields that have had no delta.
	counts := func(name string, value gjson.Result) bool {
		restated := d.Snapshot && c.message.get(name) != nil && c.message.get(name).full
		return value.Exists() && !restated
	}
	for _, f := range d.Message {
		if counts(f.Name, f.Value) {
			a.mergeFields(c.message, inDelta, f)
		}
	}
	if counts("content", d.Content) {
		a.mergeFields(c.message, inDelta, Field{"content", d.Content})
		if err := a.addText(c, contentText(d.Content)); err != nil {
			return err
		}
	}
	if counts("tool_calls", d.Calls) {
		return a.addToolCalls(c, a.field(c.message, "tool_calls"), d.Calls)
	}
	return nil
}

func (a *Answer) addText(c *choice, escaped string) error {
	escaped, c.held = WholeCharacters(c.held + escaped)
	if escaped == "" {
		return nil
	}
	return a.emitText(c.index, escaped)
}

// Progress tells how far the chunks have come. They are finished if each choice has a finish reason.
func (a *Answer) Progress() Progress {
	if len(a.choices) == 0 {
		return NotBegun
	}
	for _, c := range a.choices {
		if c.finishReason() == "" {
			return Begun
		}
	}
	return Finished
}

// Complete sends the last events, and returns the completion that the backend would have sent without
// streaming. Tool calls end only here, because some backends send more of one after a finish reason.
func (a *Answer) Complete() ([]byte, error) {
	if len(a.choices) == 0 {
		return nil, ErrCut
	}
	a.set(a.field(&a.head, "object"), textNode, "chat.completion")
	all := a.field(&a.head, "choices")
	all.become(listNode)
	for _, index := range slices.Sorted(maps.Keys(a.choices)) {
		c := a.choices[index]
		if c.held != "" {
			if err := a.emitText(index, c.held); err != nil {
				return nil, err
			}
		}
		a.fill(c.message, "role", `"assistant"`)
		a.fill(c.message, "content", "null")
		a.fill(&c.whole, "finish_reason", "null")
		all.children = append(all.children, &c.whole)
	}
	if err := a.EndToolCalls(nil); err != nil {
		return nil, err
	}
	return a.head.appendJSON(nil), nil
}
