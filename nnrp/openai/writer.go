package openai

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"

	"github.com/tidwall/gjson"

	"github.com/nnrpgo/nnrp-go/internal/chat"
	"github.com/nnrpgo/nnrp-go/nnrp"
)

var errCancelAfter = errors.New("the request's cancel_after_events was reached")

// Writer answers one chat request with the profile's events. It sends deltas if the request asked for
// a stream, and assembles the whole completion either way.
//
// Write the answer in one of three ways: with Text, ToolCall and Finish; with Chunk; or with Completion.
// Then return the result of End from the handler. A Writer is for one goroutine at a time.
type Writer struct {
	out    *sender
	answer chat.Answer
	made   *chat.Maker // once there is need of it
	parsed chat.Chunk
	held   string // the beginning of a character that Text was given
	closed bool   // End is to add no finish reason
	whole  []byte // what Completion was given
}

// NewWriter returns the writer of the answer to op. It sends under ctx, which is the handler's.
func NewWriter(ctx context.Context, op *nnrp.Operation, request ChatRequest) *Writer {
	return newWriter(newSender(ctx, op, request))
}

func newWriter(out *sender) *Writer {
	w := &Writer{out: out}
	if out.request.Stream {
		w.answer.Send = w.sendEvent
	}
	return w
}

func (w *Writer) sendEvent(event []byte) error {
	err := w.out.partial(event)
	if err == nil && w.out.sent == w.out.request.Policy.CancelAfterEvents {
		return errCancelAfter
	}
	return err
}

func (w *Writer) maker() *chat.Maker {
	if w.made == nil {
		w.made = chat.NewMaker(w.out.request.Body, w.answer.Add)
	}
	return w.made
}

// Text adds to the answer's text. A character may be cut between two calls.
func (w *Writer) Text(text string) error {
	text, w.held = chat.WholeCharacters(w.held + text)
	return w.addText(text)
}

func (w *Writer) addText(text string) error {
	if text == "" {
		return nil
	}
	return public(w.maker().Add(chat.Delta{Content: chat.String(text)}))
}

// ToolCall adds a whole call. An empty ID or Type is filled in.
func (w *Writer) ToolCall(call ToolCall) error {
	data, err := json.Marshal(call)
	if err == nil {
		_, err = w.maker().BeginCall(0, gjson.ParseBytes(data))
	}
	return public(err)
}

// Finish gives the finish reason, such as "length", and the usage unless that is zero. If the reason
// is empty or Finish is not called, the reason is "stop" or "tool_calls".
func (w *Writer) Finish(reason string, usage Usage) error {
	if err := w.addText(w.held); err != nil {
		return err
	}
	w.held, w.closed = "", true
	var counts []byte
	if usage != (Usage{}) {
		usage.TotalTokens = cmp.Or(usage.TotalTokens, usage.PromptTokens+usage.CompletionTokens)
		counts, _ = json.Marshal(usage) // it holds only numbers
	}
	return public(w.maker().Finish(reason, gjson.ParseBytes(counts)))
}

// Chunk adds one of OpenAI's chat.completion.chunk objects. For one that reports an error, it returns that.
func (w *Writer) Chunk(chunk []byte) error { return public(w.addEvent(chat.NewEvent(string(chunk)))) }

func (w *Writer) addEvent(event chat.Event) error {
	w.closed = true
	isChunk, err := w.parsed.ParseEvent(event)
	if !isChunk || err != nil {
		return err
	}
	return w.answer.Add(&w.parsed)
}

// Completion gives the whole answer at once, as OpenAI's chat.completion object. A client that asked
// for a stream gets it as deltas too.
func (w *Writer) Completion(body []byte) error { return public(w.setWhole(string(body))) }

func (w *Writer) setWhole(body string) error {
	completion, err := chat.Completion(body)
	if err != nil {
		return err
	}
	w.closed, w.whole = true, []byte(completion.Raw)
	if !w.out.request.Stream {
		return nil
	}
	return w.addEvent(chat.NewEvent(chat.ChunkOf(completion)))
}

// End ends the answer: with err if that is not nil, and otherwise with the completion, unless a finish
// reason such as "abort" or a cut tool call shows that to be a failure too. The handler must return
// End's result, which is how a failure reaches middleware, observers and our client.
//
// An [*Error] reaches the client as it is; a Status of 429 or 503 invites a pool to try elsewhere.
// Any other error is logged to [slog.Default], and the client learns only that the model failed.
func (w *Writer) End(err error) error {
	var body []byte
	if err == nil {
		body, err = w.complete()
	}
	if err == nil {
		return w.out.complete(body, nil)
	}
	if w.out.request.Stream {
		body = nil // the deltas have carried it
		w.answer.Send = w.out.partial
		_ = w.answer.EndToolCalls(chat.ErrCallInterrupted) // if that fails, so does what follows
	}
	if errors.Is(err, errCancelAfter) {
		return w.out.result(outcome{Type: Cancelled, Reason: codeCallerLeft}, clientClosedRequest)
	}
	return w.out.fail(err, body)
}

// complete returns the completion even if it is a failure.
func (w *Writer) complete() (body []byte, err error) {
	if !w.closed {
		err = w.Finish("", Usage{})
	}
	fromChunks := w.whole == nil || w.out.request.Stream
	if err == nil && fromChunks {
		body, err = w.answer.Complete()
	}
	if err != nil {
		return nil, err
	}
	if w.whole != nil {
		body = w.whole
	}
	if fault := chat.Unfinished(gjson.ParseBytes(body)); fault != nil {
		return body, fault
	}
	return body, nil
}
