package openai

import (
	"encoding/json"
	"maps"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
)

// rebuilder makes a gateway's answer from the profile's events and its last body. It is for all
// answers but a stream from a [Writer], whose chunks are passed on as they are.
type rebuilder struct {
	request  []byte
	streamed bool
	out      *response

	made  *chunker // once there is need of it
	whole answer   // for a caller that wants no stream
	calls map[string]*rebuiltCall
	size  int
	usage any
}

type rebuiltCall struct {
	index     int
	arguments int // bytes of them that were sent
}

func (b *rebuilder) chunker() *chunker {
	if b.made == nil {
		b.calls = map[string]*rebuiltCall{}
		b.made = newChunker(b.request, func(chunk []byte) error {
			if b.streamed {
				return b.out.event(string(chunk))
			}
			return b.whole.add(gjson.ParseBytes(chunk))
		})
	}
	return b.made
}

func (b *rebuilder) add(event Event) (err error) {
	source := gjson.ParseBytes(event.Chunk)
	b.adoptHead(source)
	switch event.Type {
	case TextDelta:
		err = b.addText(event, source)
	case ToolCallStarted, ToolCallDelta, ToolCallCompleted:
		err = b.addToolCall(event)
	case UsageReport:
		usage := rawFields(gjson.GetBytes(event.Raw, "usage"))
		usage["prompt_tokens"], usage["completion_tokens"] = event.Usage.PromptTokens, event.Usage.CompletionTokens
		usage["total_tokens"] = max(event.Usage.TotalTokens, event.Usage.PromptTokens+event.Usage.CompletionTokens)
		b.usage = usage
	}
	b.adoptReasons(source)
	if b.size+nodeBytes*len(b.chunker().reasons) > maxAnswerBytes {
		return errAnswerTooLarge
	}
	return err
}

// adoptHead takes the model server's names for the answer, while no chunk has had others.
func (b *rebuilder) adoptHead(source gjson.Result) {
	for _, name := range []string{"id", "model", "created", "system_fingerprint"} {
		if value := source.Get(name); !empty(value) && b.chunker().sent == 0 {
			b.made.head[name] = json.RawMessage(value.Raw)
		}
	}
}

func (b *rebuilder) adoptReasons(source gjson.Result) {
	for choice := range objects(source.Get("choices")) {
		index, reason := int(choice.Get("index").Int()), choice.Get("finish_reason").Str
		if _, begun := b.chunker().reasons[index]; begun && reason != "" {
			b.made.reasons[index] = strings.Clone(reason)
		}
	}
}

// addText keeps what else the event's chunk says of the choice, such as logprobs and reasoning.
// Tool calls have events of their own.
func (b *rebuilder) addText(event Event, source gjson.Result) error {
	delta, choice := fields{}, fields{}
	for theirs := range objects(source.Get("choices")) {
		if theirs.Get("index").Int() == int64(event.Index) {
			delta, choice = rawFields(theirs.Get("delta")), rawFields(theirs)
		}
	}
	delete(delta, "tool_calls")
	delta["content"] = event.Delta
	maps.Copy(choice, b.chunker().choice(max(event.Index, 0), delta))
	return b.made.sendChunk(fields{"choices": []fields{choice}})
}

// addToolCall numbers the calls anew, since an event's index may count other output too.
func (b *rebuilder) addToolCall(event Event) error {
	made, key := b.chunker(), event.ItemID+" "+event.CallID
	call := b.calls[key]
	if call == nil {
		call = &rebuiltCall{index: made.calls}
		b.calls[key] = call
		b.size += nodeBytes + len(key)
		if err := made.toolCall(ToolCall{ID: event.CallID, Function: FunctionCall{Name: event.Name}}); err != nil {
			return err
		}
	}
	fresh := event.ArgumentsDelta
	if event.Type == ToolCallCompleted { // a server need send no deltas
		fresh = event.Arguments[min(call.arguments, len(event.Arguments)):]
	}
	if fresh == "" {
		return nil
	}
	call.arguments += len(fresh)
	return made.delta(fields{"tool_calls": []fields{{"index": call.index, "function": fields{"arguments": fresh}}}})
}

func (b *rebuilder) end(last Event) error {
	body := gjson.ParseBytes(last.Body)
	hasBody, hadOutput := !empty(body.Get("choices")), b.made != nil && b.made.sent > 0
	switch {
	case hasBody && !b.streamed:
		return b.out.whole(http.StatusOK, last.Body)
	case hasBody && !hadOutput:
		chunk, err := chunkOf(body)
		if err == nil {
			err = b.out.event(string(chunk))
		}
		if err != nil {
			return err
		}
		return b.out.event(done)
	case !b.streamed && !hadOutput:
		return ErrNoCompletion
	}
	b.adoptReasons(body)
	if usage := body.Get("usage"); !empty(usage) && b.usage == nil {
		b.usage = json.RawMessage(usage.Raw)
	}
	if err := b.chunker().finish(b.usage); err != nil {
		return err
	}
	if b.streamed {
		return b.out.event(done)
	}
	whole, err := b.whole.complete()
	if err != nil {
		return err
	}
	return b.out.whole(http.StatusOK, whole)
}
