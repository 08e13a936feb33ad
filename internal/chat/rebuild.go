package chat

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
)

// Rebuilder makes OpenAI's answer from the events of a server that does not send [EveryChunk], and from its last body.
type Rebuilder struct {
	send   func(chunk string) error
	made   *Maker
	whole  Answer // if no chunks are wanted
	source Chunk  // the one that came with the event at hand
	calls  map[string]*rebuiltCall
	size   int
	usage  gjson.Result
	fault  error // of a tool call, which no chunk can express
}

type rebuiltCall struct {
	choice    int64
	index     int
	arguments int // bytes of them that were sent
}

// NewRebuilder returns the rebuilder of the answer to request. Send gets the chunks, or is nil if only the whole is wanted.
func NewRebuilder(request []byte, send func(chunk string) error) *Rebuilder {
	b := &Rebuilder{send: send, calls: map[string]*rebuiltCall{}}
	b.made = NewMaker(request, func(chunk *Chunk) error {
		if send == nil {
			return b.whole.Add(chunk)
		}
		return send(chunk.Raw)
	})
	return b
}

// Add takes an event that does not end the request.
func (b *Rebuilder) Add(event gjson.Result) (err error) {
	b.adopt(event.Get("openai_chunk"))
	switch event.Get("type").Str {
	case TextDelta:
		err = b.addText(max(event.Get("index").Int(), 0), event.Get("delta").Str)
	case ToolCallStarted, ToolCallDelta, ToolCallCompleted:
		err = b.addToolCall(event)
	case ToolCallFailed:
		b.fault = brokenCall("%s", cmp.Or(event.Get("error.message").Str, ErrCallInterrupted.Message))
	case UsageReport:
		b.usage = chatUsage(event.Get("usage"))
	}
	b.adoptReasons()
	if b.size+nodeBytes*len(b.made.choices) > MaxAnswerBytes {
		return ErrTooLarge
	}
	return err
}

// adopt makes chunk the source, and takes the model server's names for the answer, while no chunk has had others.
func (b *Rebuilder) adopt(chunk gjson.Result) {
	if !chunk.IsObject() || b.source.Parse(chunk.Raw) != nil {
		b.source = Chunk{}
	}
	for _, f := range b.source.Fields {
		isName := f.Name == "id" || f.Name == "model" || f.Name == "created" || f.Name == "system_fingerprint"
		if isName && !Empty(f.Value) && !b.made.begun() {
			b.made.chunk.Fields = withField(b.made.chunk.Fields, f)
		}
	}
}

func (b *Rebuilder) adoptReasons() {
	for _, d := range b.source.Deltas {
		if c := b.made.choices[d.Choice]; c != nil && d.Finish.Str != "" {
			c.reason = strings.Clone(d.Finish.Str)
		}
	}
}

// chatUsage adds a chat's names for the counts, where the server used the profile's.
func chatUsage(usage gjson.Result) gjson.Result {
	prompt := cmp.Or(usage.Get("prompt_tokens").Int(), usage.Get("input_tokens").Int())
	completion := cmp.Or(usage.Get("completion_tokens").Int(), usage.Get("output_tokens").Int())
	all := RawFields(usage)
	all["prompt_tokens"], all["completion_tokens"] = prompt, completion
	all["total_tokens"] = max(usage.Get("total_tokens").Int(), prompt+completion)
	data, _ := json.Marshal(all) // its parts have been parsed
	return gjson.ParseBytes(data)
}

// addText keeps what else the source says of the choice, such as logprobs and reasoning. Tool calls have events of their own.
func (b *Rebuilder) addText(choice int64, text string) error {
	delta := Delta{Choice: choice, Content: String(text)}
	for _, theirs := range b.source.Deltas {
		if theirs.Choice == choice && !theirs.Snapshot {
			delta.Message, delta.Fields = theirs.Message, theirs.Fields
		}
	}
	return b.made.Add(delta)
}

// addToolCall numbers each choice's calls anew, since an event's index may count other output too.
func (b *Rebuilder) addToolCall(event gjson.Result) (err error) {
	item, id := event.Get("item_id").Str, event.Get("call_id").Str
	key := item + " " + id
	call := b.calls[key]
	if call == nil {
		call = &rebuiltCall{choice: b.choiceOf(item, id)}
		b.calls[key] = call
		b.size += nodeBytes + len(key)
		first := fmt.Sprintf(`{"id":%s,"function":{"name":%s,"arguments":""}}`, String(id).Raw, String(event.Get("name").Str).Raw)
		call.index, err = b.made.BeginCall(call.choice, gjson.Parse(first))
	}
	fresh := event.Get("arguments_delta").Str
	if event.Get("type").Str == ToolCallCompleted { // a server need send no deltas
		all := event.Get("arguments").Str
		fresh = all[min(call.arguments, len(all)):]
	}
	if err != nil || fresh == "" {
		return err
	}
	call.arguments += len(fresh)
	return b.made.addToCall(call.choice, call.index, map[string]any{"function": map[string]string{"arguments": fresh}})
}

// choiceOf finds the choice of a tool call, for which the profile's events have no field.
func (b *Rebuilder) choiceOf(item, id string) (choice int64) {
	var place int
	if _, err := fmt.Sscanf(item, "tool-call-%d-%d", &choice, &place); err == nil { // as the authors' vLLM adapter names its items
		return max(choice, 0)
	}
	choice = 0
	for _, d := range b.source.Deltas {
		for piece := range Objects(d.Calls) {
			if piece.Get("id").Str == id {
				return d.Choice
			}
			choice = d.Choice
		}
	}
	return choice
}

// End takes the body of the last event, and sends the last chunks. If none are wanted it returns the
// completion, or nil if the server gave nothing to make one of.
func (b *Rebuilder) End(body []byte) (whole []byte, err error) {
	last := gjson.ParseBytes(body)
	hasChoices, streamed := !Empty(last.Get("choices")), b.send != nil
	switch {
	case hasChoices && !streamed:
		return body, nil
	case hasChoices && !b.made.begun():
		return nil, b.send(ChunkOf(last))
	case b.fault != nil:
		return nil, b.fault
	case !streamed && !b.made.begun():
		return nil, nil
	}
	b.adopt(last)
	b.adoptReasons()
	if !b.usage.Exists() && !Empty(b.source.Usage) {
		b.usage = b.source.Usage
	}
	if err := b.made.Finish("", b.usage); err != nil || streamed {
		return nil, err
	}
	return b.whole.Complete()
}
