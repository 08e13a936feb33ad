package openai

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"

	"github.com/tidwall/gjson"

	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/nnrp"
)

// Writer answers one chat request with the profile's events. It sends deltas if the request asked for
// a stream, and assembles the whole completion either way.
//
// Write the answer in one of three ways: with Text, ToolCall and Finish; with Chunk; or with Completion.
// Then return the result of End from the handler. A Writer is for one goroutine at a time.
type Writer struct {
	ctx     context.Context
	op      *nnrp.Operation
	request ChatRequest
	explain func(error) *Error // words a failure for the client

	answer answer
	made   *chunker
	held   string // the beginning of a character that Text was given
	closed bool   // End is to add no finish reason
	whole  []byte // what Completion was given
}

// NewWriter returns the writer of the answer to op. It sends under ctx, which is the handler's.
func NewWriter(ctx context.Context, op *nnrp.Operation, request ChatRequest) *Writer {
	w := &Writer{ctx: ctx, op: op, request: request}
	w.explain = w.hideCause
	if request.Stream {
		w.answer.send = func(event []byte) error { return op.Partial(ctx, event) }
		w.answer.limit = request.Policy.CancelAfterEvents
	}
	return w
}

func (w *Writer) chunker() *chunker {
	if w.made == nil {
		w.made = newChunker(w.request.Body, func(chunk []byte) error { return w.answer.add(gjson.ParseBytes(chunk)) })
	}
	return w.made
}

// Text adds to the answer's text. A character may be cut between two calls.
func (w *Writer) Text(text string) error {
	text, w.held = wholeCharacters(w.held + text)
	if text == "" {
		return nil
	}
	return w.chunker().delta(fields{"content": text})
}

// ToolCall adds a whole call. An empty ID or Type is filled in.
func (w *Writer) ToolCall(call ToolCall) error { return w.chunker().toolCall(call) }

// Finish gives the finish reason, such as "length", and the usage unless that is zero. If the reason
// is empty or Finish is not called, the reason is "stop" or "tool_calls".
func (w *Writer) Finish(reason string, usage Usage) error {
	made := w.chunker()
	if w.held != "" || made.sent == 0 {
		if err := made.delta(fields{"content": w.held}); err != nil {
			return err
		}
	}
	w.held, w.closed, made.reasons[0] = "", true, reason
	if usage == (Usage{}) {
		return made.finish(nil)
	}
	usage.TotalTokens = cmp.Or(usage.TotalTokens, usage.PromptTokens+usage.CompletionTokens)
	return made.finish(usage)
}

// Chunk adds one of OpenAI's chat.completion.chunk objects. For one that reports an error, it returns that.
func (w *Writer) Chunk(chunk []byte) error {
	if whole, err := w.tryChunk(chunk); whole {
		return err
	}
	return backendError("a chunk of the backend's stream is unreadable: %s", chunk)
}

// tryChunk reports false, and does nothing, unless data is a whole JSON object.
func (w *Writer) tryChunk(data []byte) (whole bool, err error) {
	w.closed = true
	text := string(data)
	if fits, err := w.answer.addAlike(text); fits {
		return true, err
	}
	if chunk := gjson.Parse(text); chunk.IsObject() && json.Valid(data) {
		return true, w.answer.add(chunk)
	}
	return false, nil
}

var errNoCompletion = backendError("the backend's answer is no chat completion")

// Completion gives the whole answer at once, as OpenAI's chat.completion object. A client that asked
// for a stream gets it as deltas too.
func (w *Writer) Completion(body []byte) error {
	if !json.Valid(body) {
		return errNoCompletion
	}
	completion := gjson.ParseBytes(body)
	choices := completion.Get("choices")
	holdsError := !empty(completion.Get("error")) || !empty(choices.Get("#(error).error"))
	isOnlyError := empty(choices) && isError(completion)
	switch {
	case holdsError || isOnlyError:
		return reportedError(0, completion.Raw)
	case !choices.Get("0").IsObject():
		return errNoCompletion
	}
	w.closed, w.whole = true, []byte(completion.Raw)
	if !w.request.Stream {
		return nil
	}
	chunk, err := chunkOf(completion)
	if err != nil {
		return err
	}
	return w.Chunk(chunk)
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
		if err = w.sendResult(terminalEvent(Completed, "body", body), http.StatusOK); err == nil {
			return nil
		}
		body = nil
	}
	if w.ctx.Err() != nil {
		return context.Cause(w.ctx)
	}
	w.answer.limit = 0
	if err := w.answer.endToolCalls(errCallInterrupted); err != nil {
		return err
	}
	if errors.Is(err, errCancelAfter) {
		const clientClosedRequest = 499
		return w.sendResult(terminalEvent(Cancelled, "reason", []byte(`"client_cancelled"`)), clientClosedRequest)
	}
	return w.fail(*w.explain(err), body)
}

// complete returns the completion even if it is a failure.
func (w *Writer) complete() (body []byte, err error) {
	if !w.closed {
		err = w.Finish("", Usage{})
	}
	fromChunks := w.whole == nil || w.request.Stream
	if err == nil && fromChunks {
		body, err = w.answer.complete()
	}
	if err != nil {
		return nil, err
	}
	if w.whole != nil {
		body = w.whole
	}
	if fault := unfinished(gjson.ParseBytes(body)); fault != nil {
		return body, fault
	}
	return body, nil
}

func (w *Writer) hideCause(err error) *Error {
	if told, ok := errors.AsType[*Error](err); ok {
		return told
	}
	slog.ErrorContext(w.ctx, "openai: the model failed", "session", w.op.Session().ID(), "operation", w.op.ID(), "error", err)
	return backendError("the model failed")
}

// fail tells the client in the form that it asked for, and returns the handler's error.
func (w *Writer) fail(failure Error, body []byte) error {
	drop, statusCode := failure.asDrop()
	drop.Retryable = drop.Retryable && !w.request.repeated && w.answer.sent == 0
	drop.Diagnostic, failure.drop = failure.Message, drop
	failure.Type, failure.Code = cmp.Or(failure.Type, "server_error"), cmp.Or(failure.Code, "backend_error")
	cause, err := json.Marshal(&failure)
	if err != nil {
		return err
	}
	if body != nil && !w.request.Stream { // no delta has carried it
		cause = withJSON(cause, "body", string(body))
	}
	switch event := terminalEvent(Failed, "error", cause); {
	case !w.request.dropOnError:
		err = w.sendResult(event, statusCode)
	case len(message.Clip(string(event))) == len(event):
		drop.Diagnostic = string(event)
	default: // too long for a diagnostic
		err = w.op.Partial(w.ctx, event)
	}
	return cmp.Or(err, error(&failure))
}

func terminalEvent(kind EventType, name string, value []byte) []byte {
	return validUTF8(append(append(withJSON([]byte(`{"type":"`+kind+`"`), name, ""), value...), '}'))
}

// sendResult takes the status codes of the authors' vLLM adapter.
func (w *Writer) sendResult(event []byte, statusCode uint16) error {
	metadata, body, err := nnrp.PayloadResult(wrap(event))
	if err != nil {
		return err
	}
	metadata.StatusCode = statusCode
	return w.op.SendResult(w.ctx, metadata, body)
}
