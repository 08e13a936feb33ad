package openai

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/nnrpgo/nnrp-go/internal/chat"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Error is the profile's account of a failed request or tool call. One from a [Writer] or a [Handler]
// also wraps a [*nnrp.DropError], which tells whether to try again.
type Error struct {
	// Type is the class, such as "invalid_request_error" or "server_error".
	Type string `json:"type"`
	// Code is the cause, such as "unsupported_model".
	Code    string `json:"code"`
	Message string `json:"message"`
	// Param names the field of the request that is at fault, if one is.
	Param string `json:"param,omitempty"`

	// Status is the backend's HTTP status, if it gave one. 429 and 503 mean overload.
	Status int `json:"status,omitempty"`
	// RetryAfter is the backend's Retry-After header: a number of seconds, or a date.
	RetryAfter string `json:"retry_after,omitempty"`
	// BackendCode is the backend's own name for the cause, such as "context_length_exceeded".
	BackendCode string `json:"backend_code,omitempty"`
	// BackendBody is the backend's whole error, if that was JSON.
	BackendBody json.RawMessage `json:"backend_body,omitempty"`

	unsent bool // the backend cannot have seen the request
	drop   *nnrp.DropError
	reply  *reply // the backend's response, if a gateway asked for it
}

// Error quotes the peer's words, so that they are safe for a log or a terminal.
func (e *Error) Error() string {
	if e.BackendCode != "" {
		return fmt.Sprintf("openai: %.64q (%.64q): %.1024q", e.Code, e.BackendCode, e.Message)
	}
	return fmt.Sprintf("openai: %.64q: %.1024q", e.Code, e.Message)
}

// Unwrap returns the drop that ended the operation, if one did.
func (e *Error) Unwrap() error {
	if e.drop == nil {
		return nil
	}
	return e.drop
}

// UnmarshalJSON takes a number as a code and a bare string as an error, as some servers send them.
func (e *Error) UnmarshalJSON(data []byte) error {
	all := gjson.ParseBytes(data)
	text := func(name string) string { return all.Get(name).String() }
	*e = Error{
		Type: text("type"), Code: text("code"), Message: cmp.Or(text("message"), all.Str), Param: text("param"),
		Status: int(all.Get("status").Int()), RetryAfter: text("retry_after"), BackendCode: text("backend_code"),
	}
	if body := all.Get("backend_body"); body.Exists() {
		e.BackendBody = json.RawMessage(body.Raw)
	}
	return nil
}

// The types and codes are those of the authors' vLLM adapter.
const (
	requestFault    = "invalid_request_error"
	codeOverload    = "backend_overload"
	codeTimeout     = "request_timeout"
	codeNoModel     = "unsupported_model"
	codeNoOperation = "unsupported_operation"
	codeCallerLeft  = "client_cancelled"
)

// clientClosedRequest is nginx's status for a caller that has left.
const clientClosedRequest = 499

func invalidRequest(code, format string, args ...any) *Error {
	return &Error{Type: requestFault, Code: code, Message: fmt.Sprintf(format, args...)}
}

func unsupportedOperation(format string, args ...any) *Error {
	return invalidRequest(codeNoOperation, format, args...)
}

func serverError(code, format string, args ...any) *Error {
	return &Error{Type: "server_error", Code: code, Message: fmt.Sprintf(format, args...)}
}

func backendError(format string, args ...any) *Error {
	return serverError(chat.CodeBackend, format, args...)
}

func refusal(status int, code, format string, args ...any) *Error {
	e := invalidRequest(code, format, args...)
	e.Status = status
	return e
}

// errorOf returns nil for no fault.
func errorOf(fault *chat.Fault) *Error {
	switch {
	case fault == nil:
		return nil
	case fault.Report != "":
		return reportedError(0, fault.Report)
	}
	return serverError(fault.Code, "%s", fault.Message)
}

// public turns a fault into an [*Error], and leaves any other error as it is.
func public(err error) error {
	if fault, ok := errors.AsType[*chat.Fault](err); ok {
		return errorOf(fault)
	}
	return err
}

func isSuccess(status int) bool { return status >= 200 && status <= 299 }

func isFailure(status int) bool { return status >= 400 && status <= 599 }

func isOverload(status int) bool {
	const siteOverloaded = 529 // Anthropic's
	return status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable || status == siteOverloaded
}

// httpStatus is Status, or else the one that fits the code.
func (e *Error) httpStatus() int {
	switch {
	case isFailure(e.Status):
		return e.Status
	case e.Code == codeOverload || e.Code == "scheduler_rejected" || e.Code == "adapter_operation_limit":
		return http.StatusServiceUnavailable
	case e.Code == codeTimeout:
		return http.StatusGatewayTimeout
	case e.Code == codeNoModel || e.Code == codeNoOperation:
		return http.StatusNotFound
	case e.Type == requestFault:
		return http.StatusBadRequest
	}
	return http.StatusBadGateway
}

// asDrop sorts the failure for observers and pools. Only what no backend has run is retryable.
// It also returns the status code that the authors' adapter gives such a result.
func (e *Error) asDrop() (drop *nnrp.DropError, statusCode uint16) {
	switch {
	case isOverload(e.httpStatus()):
		return &nnrp.DropError{Reason: gen.DropBackpressure, Retryable: true}, http.StatusServiceUnavailable
	case e.Code == codeTimeout:
		return &nnrp.DropError{Reason: gen.DropDeadlineExpired}, http.StatusGatewayTimeout
	case e.Type == requestFault || e.Code == chat.CodeBrokenCall:
		return &nnrp.DropError{Reason: gen.DropCapabilityMismatch}, http.StatusInternalServerError
	}
	return &nnrp.DropError{Reason: gen.DropTransportClosed, Retryable: e.unsent}, http.StatusInternalServerError
}

// blamesRequest tells whether any other replica would answer the same. A key, and the time to send a request, are the handler's.
func blamesRequest(status int) bool {
	switch status {
	case http.StatusUnauthorized, http.StatusPaymentRequired, http.StatusForbidden, http.StatusProxyAuthRequired,
		http.StatusRequestTimeout, http.StatusTooManyRequests:
		return false
	}
	return status >= 400 && status <= 499
}

// reportedError reads what a backend said of a failure, as JSON or as text. Status is 0 for one in a stream.
func reportedError(status int, body string) *Error {
	e := backendError("")
	body = strings.TrimSpace(body)
	if json.Valid([]byte(body)) {
		e.BackendBody = json.RawMessage(body)
		status = cmp.Or(status, e.readBody(gjson.Parse(body)))
	} else if !strings.HasPrefix(body, "<") { // a page of HTML says no more than its status
		e.Message = body
	}
	if status == 0 {
		e.Message = cmp.Or(e.Message, "the backend reported an error")
		return e
	}
	e.Status, e.Message = status, statusMessage(status, e.Message)
	switch {
	case status == http.StatusNotFound:
		e.Type, e.Code = requestFault, codeNoModel
	case blamesRequest(status):
		e.Type, e.Code = requestFault, "invalid_backend_request"
	case isOverload(status):
		e.Code = codeOverload
	}
	return e
}

func statusMessage(status int, message string) string {
	return fmt.Sprintf("the backend answered %d: %s", status, cmp.Or(message, http.StatusText(status)))
}

// readBody takes the cause from a backend's error, and returns the status that it names or implies, or 0.
func (e *Error) readBody(body gjson.Result) (status int) {
	cause := body
	for _, path := range []string{"error", "0.error", "choices.#(error).error", "detail"} {
		if inner := body.Get(path); !chat.Empty(inner) {
			cause = inner
			break
		}
	}
	code := cause.Get("code")
	e.Message = cmp.Or(cause.Get("message").String(), body.Get("message").Str, cause.String())
	e.Param, e.BackendCode = cause.Get("param").String(), cmp.Or(code.Str, cause.Get("type").Str, body.Get("error_type").Str)
	switch {
	case isFailure(int(code.Int())):
		return int(code.Int())
	case strings.Contains(e.BackendCode, "rate_limit"):
		return http.StatusTooManyRequests
	case strings.Contains(e.BackendCode, "overload"):
		return http.StatusServiceUnavailable
	case cause.Get("type").Str == requestFault:
		return http.StatusBadRequest
	}
	return 0
}
