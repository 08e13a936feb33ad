package openai

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/nnrpgo/nnrp-go/nnrp"
)

const (
	defaultIdleTimeout = 10 * time.Minute
	maxIdleConnections = 256
	maxMessageRunes    = 4096
)

// Handler is an [nnrp.Handler] that answers chat requests from an OpenAI-compatible HTTP endpoint.
// Every client that the server accepts can use the endpoint and its key: see [nnrp.WithAccept].
type Handler struct {
	url    string
	key    func() string // a function, so that printing a Handler does not show it
	client http.Client
	idle   time.Duration
	log    *slog.Logger
}

// HandlerOption configures [NewHandler].
type HandlerOption func(*Handler)

// WithAPIKey sends key, less any space around it, to the backend as a bearer token.
// It is kept out of errors and logs.
func WithAPIKey(key string) HandlerOption {
	return func(h *Handler) { h.key = func() string { return strings.TrimSpace(key) } }
}

// WithHTTPClient reaches the backend through a copy of client that follows no redirect.
func WithHTTPClient(client *http.Client) HandlerOption {
	return func(h *Handler) { h.client = *client }
}

// WithIdleTimeout is how long the backend may stay silent, 10 minutes by default.
// A request's [Policy] can only shorten it.
func WithIdleTimeout(d time.Duration) HandlerOption { return func(h *Handler) { h.idle = d } }

// WithLogger is where the backend's failures are logged, [slog.Default] by default.
func WithLogger(log *slog.Logger) HandlerOption { return func(h *Handler) { h.log = log } }

// NewHandler returns a handler that posts to baseURL + "/chat/completions". The base usually ends
// in /v1, as in "http://localhost:11434/v1".
func NewHandler(baseURL string, options ...HandlerOption) (*Handler, error) {
	base, err := url.Parse(strings.TrimSpace(baseURL)) // its error would show any secret in the URL
	switch {
	case err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https":
		return nil, errors.New("openai: the base URL must be like http://localhost:8080/v1")
	case base.User != nil:
		return nil, errors.New("openai: the base URL holds credentials; give an API key instead")
	}
	h := &Handler{
		url: base.JoinPath("chat", "completions").String(), key: func() string { return "" }, idle: defaultIdleTimeout, log: slog.Default(),
		client: http.Client{Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: maxIdleConnections, IdleConnTimeout: time.Minute,
		}},
	}
	for _, option := range options {
		option(h)
	}
	h.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	switch {
	case !printable(h.key()):
		return nil, errors.New("openai: the API key holds a character that is not printable ASCII")
	case h.idle <= 0:
		return nil, fmt.Errorf("openai: the idle timeout is %v; it must be positive", h.idle)
	}
	return h, nil
}

func printable(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
}

// ServeNNRP answers one request. The end of ctx stops the backend's request.
func (h *Handler) ServeNNRP(ctx context.Context, op *nnrp.Operation) error {
	request, refusal := readRequest(op.Request())
	if refusal != nil {
		return sendTerminal(ctx, op, failedEvent(refusal))
	}
	call := h.newCall(ctx, request)
	defer call.close()
	stream := newAnswer(func(event fields) error { return sendPartial(ctx, op, event) }, request.Policy.CancelAfterEvents)

	body, err := call.run(stream)
	if err == nil {
		if err = sendTerminal(ctx, op, fields{"type": Completed, "body": body}); err == nil {
			call.drain()
			return nil
		}
	}
	call.close()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err := stream.interrupt(); err != nil {
		return err
	}
	if errors.Is(err, errCancelAfter) {
		return sendTerminal(ctx, op, fields{"type": Cancelled, "reason": "client_cancelled"})
	}
	return sendTerminal(ctx, op, failedEvent(h.explain(ctx, op, err)))
}

// explain logs a failure and words it for the peer. Every text from the backend passes through here.
func (h *Handler) explain(ctx context.Context, op *nnrp.Operation, err error) *Error {
	told, ok := errors.AsType[*Error](err)
	if !ok { // it may name hosts that are none of the peer's business
		told = backendError("the backend's answer could not be fetched or passed on")
	}
	told = &Error{Type: told.Type, Code: told.Code, Message: h.redact(told.Message)}
	attributes := []any{"session", op.Session().ID(), "operation", op.ID(), "code", told.Code, "message", told.Message}
	if !ok {
		attributes = append(attributes, "error", h.redact(err.Error()))
	}
	h.log.WarnContext(ctx, "openai: the backend failed", attributes...)
	return told
}

func (h *Handler) redact(text string) string {
	if key := h.key(); key != "" {
		text = strings.ReplaceAll(text, key, "[redacted]")
	}
	return fmt.Sprintf("%.*s", maxMessageRunes, text)
}

// readRequest refuses with the codes of the authors' vLLM adapter.
func readRequest(submit nnrp.Request) (*envelope[json.RawMessage], *Error) {
	data, err := unwrap(submit.Payloads())
	if err != nil {
		return nil, invalidRequest("invalid_submit_body", "want one structured_event snapshot of %s, but got: %v", schemaVersion, err)
	}
	var request envelope[json.RawMessage]
	if err := json.Unmarshal(data, &request); err != nil {
		return nil, invalidRequest("invalid_submit_body", "the request is unreadable: %.256s", err)
	}
	var chat struct {
		Model    string
		Messages []struct{}
	}
	switch err := json.Unmarshal(request.Body, &chat); {
	case request.SchemaVersion != schemaVersion:
		return nil, invalidRequest("unsupported_schema_version", "schema_version is %.64q, want %q", request.SchemaVersion, schemaVersion)
	case request.Operation != chatCompletions:
		return nil, invalidRequest("unsupported_operation", "the operation is %.64q, but only %q is served", request.Operation, chatCompletions)
	case err != nil || absent(request.Body):
		return nil, invalidRequest("invalid_body", "the body must be an object, with a string as model and a list of objects as messages")
	case chat.Model == "":
		return nil, invalidRequest("missing_model", "the body names no model")
	case len(chat.Messages) == 0:
		return nil, invalidRequest("missing_messages", "the body has no messages")
	}
	return &request, nil
}

// fields is a JSON object to send. Unlike an [Event], it has exactly the fields that are set.
type fields map[string]any

func failedEvent(cause *Error) fields { return fields{"type": Failed, "error": cause} }

func sendPartial(ctx context.Context, op *nnrp.Operation, event fields) error {
	data, err := json.Marshal(event)
	if err != nil {
		return err
	}
	return op.Partial(ctx, data)
}

// statusCodes follow the authors' vLLM adapter.
var statusCodes = map[any]uint16{Completed: 200, Cancelled: 499, Failed: 500}

func sendTerminal(ctx context.Context, op *nnrp.Operation, event fields) error {
	data, err := json.Marshal(event)
	if err != nil {
		return err
	}
	metadata, body, err := nnrp.PayloadResult(wrap(data))
	if err != nil {
		return err
	}
	metadata.StatusCode = statusCodes[event["type"]]
	return op.SendResult(ctx, metadata, body)
}
