package openai

import (
	"errors"
	"maps"
	"slices"
	"strconv"

	"github.com/tidwall/gjson"
)

const maxAnswerBytes = 32 << 20 // of a whole answer, streamed or not

var (
	errCancelAfter    = errors.New("the request's cancel_after_events was reached")
	errAnswerTooLarge = backendError("the backend's answer is above %d bytes", maxAnswerBytes)
	errStreamCut      = backendError("the backend's stream ended before its answer did")
)

// everyChunk, in a stream's first event, promises that each of the backend's chunks is in exactly one
// event. Other servers repeat some chunks and leave others out.
const everyChunk = "openai_chunks_exact"

// answer turns a backend's chunks into events, and assembles the whole completion from them.
type answer struct {
	merger
	send        func(event []byte) error // nil if no events are wanted
	sent, limit int
	chunk       string // until an event has carried it
	event       []byte

	source gjson.Result // the chunk that is being added
	shape  shape

	head    node
	choices map[int64]*choice
	calls   []*toolCall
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
func (a *answer) begin(kind EventType) []byte {
	return append(append(append(a.event[:0], `{"type":"`...), kind...), '"')
}

func withNumber(event []byte, name string, value int64) []byte {
	return strconv.AppendInt(withJSON(event, name, ""), value, 10)
}

func withText(event []byte, name, escaped string) []byte {
	return append(append(withJSON(event, name, `"`), escaped...), '"')
}

func withJSON(event []byte, name, value string) []byte {
	return append(append(append(append(event, `,"`...), name...), `":`...), value...)
}

func (a *answer) emit(event []byte) error {
	if a.send == nil {
		return nil
	}
	if a.sent == 0 {
		event = withJSON(event, everyChunk, "true")
	}
	if a.chunk != "" {
		event, a.chunk = withJSON(event, "openai_chunk", a.chunk), ""
	}
	a.event = append(event, '}')
	if err := a.send(validUTF8(a.event)); err != nil {
		return err
	}
	a.sent++
	if a.sent == a.limit {
		return errCancelAfter
	}
	return nil
}

func (a *answer) emitText(index int64, escaped string) error {
	return a.emit(withText(withNumber(a.begin(TextDelta), "index", index), "delta", escaped))
}

// add takes the next chunk, which is a valid JSON object.
func (a *answer) add(chunk gjson.Result) error {
	a.source, a.shape, a.changes = chunk, shape{}, 0
	var choices, usage gjson.Result
	for name, value := range chunk.All() {
		switch name.Str {
		case "choices":
			choices = value
			continue
		case "usage":
			usage = value
		case "error":
			if !empty(value) {
				return reportedError(0, chunk.Raw)
			}
		}
		a.merge(a.field(&a.head, name.Str), value, inChunk, 0)
	}
	if empty(choices) && isError(chunk) {
		return reportedError(0, chunk.Raw)
	}
	a.chunk = chunk.Raw
	defer func() { a.chunk = "" }()
	var index int64
	for part := range objects(choices) {
		c, err := a.addToChoice(chunk, part)
		if err != nil {
			return err
		}
		index = c.index
	}
	if a.changes != 1 || !empty(usage) {
		a.shape = shape{}
	}
	switch {
	case a.size > maxAnswerBytes:
		return errAnswerTooLarge
	case usage.IsObject() && !empty(usage):
		return a.emit(withJSON(a.begin(UsageReport), "usage", usage.Raw))
	case a.chunk != "": // no event fits it, so an empty delta carries it
		return a.emitText(index, "")
	}
	return nil
}

func (a *answer) choice(index int64) *choice {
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

func (a *answer) addToChoice(chunk, part gjson.Result) (*choice, error) {
	c := a.choice(max(part.Get("index").Int(), 0))
	var delta, snapshot gjson.Result
	for name, value := range part.All() {
		switch name.Str {
		case "index":
		case "delta":
			delta = value
		case "message":
			snapshot = value
		default:
			if name.Str == "error" && !empty(value) {
				return nil, reportedError(0, chunk.Raw)
			}
			a.merge(a.field(&c.whole, name.Str), value, inChoice, 0)
		}
	}
	if a.size > maxAnswerBytes {
		return nil, errAnswerTooLarge
	}
	if err := a.addDelta(c, delta, false); err != nil {
		return nil, err
	}
	return c, a.addDelta(c, snapshot, true)
}

// addDelta merges more of a message. A snapshot is the whole message so far, which some backends
// send beside deltas or in place of them, and counts only for the fields that have had no delta.
func (a *answer) addDelta(c *choice, delta gjson.Result, snapshot bool) (err error) {
	if !delta.IsObject() {
		return nil
	}
	for name, value := range delta.All() {
		field := a.field(c.message, name.Str)
		switch {
		case snapshot && field.full:
		case name.Str == "tool_calls":
			err = a.addToolCalls(c, field, value)
		default:
			if !snapshot {
				a.noteShape(c, field, value)
			}
			a.merge(field, value, inDelta, 0)
			if name.Str == "content" {
				err = a.addText(c, contentText(value))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *answer) addText(c *choice, escaped string) error {
	escaped, c.held = wholeCharacters(c.held + escaped)
	if escaped == "" {
		return nil
	}
	return a.emitText(c.index, escaped)
}

// finished tells whether the backend has ended every choice that it began.
func (a *answer) finished() bool {
	for _, c := range a.choices {
		if c.finishReason() == "" {
			return false
		}
	}
	return len(a.choices) > 0
}

// complete sends the last events, and returns the completion that the backend would have sent without
// streaming. Tool calls end only here, because some backends send more of one after a finish reason.
func (a *answer) complete() ([]byte, error) {
	if len(a.choices) == 0 {
		return nil, errStreamCut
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
	if err := a.endToolCalls(nil); err != nil {
		return nil, err
	}
	return a.head.appendJSON(nil), nil
}
