package openai

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"

	"github.com/nnrpgo/nnrp-go/internal/chat"
	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/nnrp"
)

// sender sends the messages of one operation, for a [Writer] or a [Handler].
type sender struct {
	ctx     context.Context
	op      *nnrp.Operation
	request ChatRequest
	explain func(error) *Error // words a failure for the client
	sent    int                // partial results
}

func newSender(ctx context.Context, op *nnrp.Operation, request ChatRequest) *sender {
	s := &sender{ctx: ctx, op: op, request: request}
	s.explain = s.hideCause
	return s
}

func (s *sender) hideCause(err error) *Error {
	if told, ok := errors.AsType[*Error](err); ok {
		return told
	}
	slog.ErrorContext(s.ctx, "openai: the model failed", "session", s.op.Session().ID(), "operation", s.op.ID(), "error", err)
	return backendError("the model failed")
}

func (s *sender) partial(data []byte) error {
	s.sent++
	return s.op.Partial(s.ctx, data)
}

// outcome is an event that ends a request, or begins a [reply].
type outcome struct {
	Type   EventType       `json:"type"`
	Error  *Error          `json:"error,omitempty"`
	Reason string          `json:"reason,omitempty"`
	Body   json.RawMessage `json:"body,omitempty"`
	HTTP   *reply          `json:"http,omitempty"`
}

func (o outcome) encode() ([]byte, error) {
	data, err := marshal(o)
	return chat.ValidUTF8(data), err
}

// complete ends the operation as a success if it can.
func (s *sender) complete(body []byte, rest *reply) error {
	if err := s.result(outcome{Type: Completed, Body: body, HTTP: rest}, http.StatusOK); err != nil {
		return s.fail(err, nil)
	}
	return nil
}

// result takes the status codes of the authors' vLLM adapter.
func (s *sender) result(last outcome, statusCode uint16) error {
	event, err := last.encode()
	if err != nil {
		return err
	}
	metadata, body, err := nnrp.PayloadResult(wrap(event))
	if err != nil {
		return err
	}
	metadata.StatusCode = statusCode
	return s.op.SendResult(s.ctx, metadata, body)
}

// fail tells the client in the form that it asked for, and returns the handler's error. Body is the answer, if there was one.
func (s *sender) fail(cause error, body []byte) error {
	if s.ctx.Err() != nil {
		return context.Cause(s.ctx)
	}
	failure := *s.explain(public(cause))
	drop, statusCode := failure.asDrop()
	drop.Retryable = drop.Retryable && !s.request.repeated && s.sent == 0
	drop.Diagnostic, failure.drop = failure.Message, drop
	failure.Type, failure.Code = cmp.Or(failure.Type, "server_error"), cmp.Or(failure.Code, chat.CodeBackend)
	last := outcome{Type: Failed, Error: &failure, Body: body, HTTP: failure.reply}
	if !s.request.hints.DropOnError {
		return cmp.Or(s.result(last, statusCode), error(&failure))
	}
	event, err := last.encode()
	if drop.Retryable && !fitsDiagnostic(event) && last.HTTP != nil {
		// A pool tries no other address after a partial result, and that is worth more than a page about overload.
		last.HTTP = &reply{Status: last.HTTP.Status, Header: last.HTTP.Header}
		event, err = last.encode()
	}
	switch {
	case err != nil:
	case fitsDiagnostic(event):
		drop.Diagnostic = string(event)
	default:
		err = s.partial(event)
	}
	return cmp.Or(err, error(&failure))
}

func fitsDiagnostic(event []byte) bool { return len(message.Clip(string(event))) == len(event) }
