package openai

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/nnrpgo/nnrp-go/internal/chat"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// explain words a failure for the caller, and keeps for the log what it leaves out.
func (x *exchange) explain(ctx context.Context, err error) *Error {
	for _, cause := range []error{context.Cause(ctx), err} {
		if told, ok := errors.AsType[*Error](cause); ok {
			return told
		}
	}
	if errors.Is(context.Cause(ctx), context.Canceled) {
		return &Error{Type: "server_error", Code: codeCallerLeft, Message: "the request was cancelled"}
	}
	x.hidden = err
	drop, dropped := errors.AsType[*nnrp.DropError](err)
	droppedAsLate := dropped && drop.Reason == gen.DropDeadlineExpired
	droppedForNow := dropped && drop.Retryable
	switch {
	case errors.Is(err, nnrp.ErrTooLarge):
		return refusal(http.StatusRequestEntityTooLarge, "request_too_large", "the request is too large for the server")
	case errors.Is(err, context.DeadlineExceeded) || droppedAsLate:
		return &Error{Type: "timeout_error", Code: codeTimeout, Message: "the request ran out of time"}
	case errors.Is(err, nnrp.ErrNotSent) || droppedForNow:
		return serverError(codeOverload, "no server can take the request now")
	case dropped || errors.Is(err, nnrp.ErrCancelled) || errors.Is(err, ErrNoCompletion):
		return backendError("%v", err)
	}
	return backendError("the server's answer could not be fetched") // the cause may name its address
}

// fail tells the caller of a failure, and reports whether that came too late for its client to notice.
func (x *exchange) fail(e *Error) (cut bool) {
	x.code = e.Code
	with := reply{Status: e.httpStatus(), Header: relayable(map[string]string{"Retry-After": e.RetryAfter})}
	if e.reply != nil {
		with = *e.reply
	}
	inStream := x.out.streaming || isSuccess(with.Status) && isEventStream(with.Header["Content-Type"])
	switch {
	case with.Body != nil:
		if json.Valid(with.Body) && !strings.Contains(with.Header["Content-Type"], "json") {
			with = with.labelled(jsonType)
		}
	case inStream:
		with.Body = x.errorEvent(e).Append(nil)
	default:
		cut = x.out.status != 0
		with = with.labelled(jsonType)
		with.Body = errorBody(e, false)
	}
	_ = x.out.finish(with) // there is nobody else to tell
	return cut
}

func (x *exchange) errorEvent(e *Error) chat.Event {
	event := chat.NewEvent(string(errorBody(e, true)))
	if x.operation != CreateResponse {
		return event
	}
	// Some clients of the Responses API know an error by its type, and others by its field.
	body := gjson.Parse(event.Data)
	fields := chat.RawFields(body.Get("error"))
	fields["type"], fields["error"] = "error", json.RawMessage(body.Get("error").Raw)
	data, _ := marshal(fields) // its parts have been parsed
	return chat.Event{Name: "error", Data: string(data), IsObject: true}
}

// errorBody is the backend's own error if there is one, and otherwise OpenAI's form of ours.
func errorBody(e *Error, inStream bool) []byte {
	theirs := gjson.ParseBytes(e.BackendBody)
	wouldBeMissed := inStream && chat.Empty(theirs.Get("error")) // there, clients know an error only by its field
	if theirs.Type == gjson.JSON && !wouldBeMissed {
		return e.BackendBody
	}
	cause := map[string]any{"type": cmp.Or(e.Type, "server_error"), "code": cmp.Or(e.BackendCode, e.Code), "message": e.Message, "param": nil}
	if e.Param != "" {
		cause["param"] = e.Param
	}
	all := chat.RawFields(theirs)
	all["error"] = cause
	body, _ := marshal(all) // its parts have been parsed
	return body
}
