package openai

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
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
	base   *url.URL
	key    func() string // a function, so that printing a Handler does not show it
	client http.Client
	// lastTry opens a new connection for each request, since a kept one may be dead.
	lastTry http.Client
	idle    time.Duration
	log     *slog.Logger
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
	case err != nil || base.Host == "" || !slices.Contains([]string{"http", "https"}, base.Scheme):
		return nil, errors.New("openai: the base URL must be like http://localhost:8080/v1")
	case base.User != nil:
		return nil, errors.New("openai: the base URL holds credentials; give an API key instead")
	}
	h := &Handler{
		base: base, key: func() string { return "" }, idle: defaultIdleTimeout, log: slog.Default(),
		client: http.Client{Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: maxIdleConnections, IdleConnTimeout: time.Minute,
		}},
	}
	for _, option := range options {
		option(h)
	}
	h.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	h.lastTry = h.client
	if kept, ok := transportOf(&h.client).(*http.Transport); ok {
		fresh := kept.Clone()
		fresh.DisableKeepAlives = true
		h.lastTry.Transport = fresh
	}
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

func transportOf(client *http.Client) http.RoundTripper {
	if client.Transport == nil {
		return http.DefaultTransport
	}
	return client.Transport
}

// ServeNNRP answers one request. The end of ctx stops the backend's request. A failure is returned
// as an [*Error], as [Writer.End] describes.
func (h *Handler) ServeNNRP(ctx context.Context, op *nnrp.Operation) error {
	request, err := ParseRequest(op.Request())
	out := NewWriter(ctx, op, request)
	if err != nil && request.operation != ListModels {
		return out.End(err)
	}
	out.explain = func(err error) *Error { return h.explain(ctx, op, err) }
	call := h.newCall(ctx, out)
	defer call.close()
	if err := call.run(); err != nil {
		call.close()
		return out.End(err)
	}
	if err := out.End(nil); err != nil {
		return err
	}
	call.drain()
	return nil
}

// explain logs a failure and words it for the peer. Every error from the backend passes through here.
func (h *Handler) explain(ctx context.Context, op *nnrp.Operation, err error) *Error {
	told, ok := errors.AsType[*Error](err)
	if !ok { // it may name hosts that are none of the peer's business
		told = backendError("the backend's answer could not be fetched or passed on")
		_, told.unsent = errors.AsType[unreachedError](err)
	}
	told = h.redacted(*told)
	attributes := []any{"session", op.Session().ID(), "operation", op.ID(), "code", told.Code, "message", told.Message}
	if !ok {
		attributes = append(attributes, "error", h.redact(err.Error()))
	}
	h.log.WarnContext(ctx, "openai: the backend failed", attributes...)
	return told
}

// redacted returns e without the API key.
func (h *Handler) redacted(e Error) *Error {
	deniesAccess := e.Status == http.StatusUnauthorized || e.Status == http.StatusForbidden
	if h.key() != "" && deniesAccess {
		e.Message, e.BackendBody = statusMessage(e.Status, ""), nil // a refusal may quote a part of the key
	}
	for _, text := range []*string{&e.Message, &e.Param, &e.BackendCode, &e.RetryAfter} {
		*text = fmt.Sprintf("%.*s", maxMessageRunes, h.redact(*text))
	}
	if h.key() != "" && e.BackendBody != nil {
		var body any
		decoder := json.NewDecoder(bytes.NewReader(e.BackendBody))
		decoder.UseNumber()
		_ = decoder.Decode(&body) // it is valid
		e.BackendBody, _ = json.Marshal(h.redactValue(body))
	}
	return &e
}

// redactValue works on decoded JSON, where no escape can hide the key.
func (h *Handler) redactValue(value any) any {
	switch value := value.(type) {
	case string:
		return h.redact(value)
	case []any:
		for i, item := range value {
			value[i] = h.redactValue(item)
		}
	case map[string]any:
		for name, field := range value {
			value[name] = h.redactValue(field)
		}
	}
	return value
}

func (h *Handler) redact(text string) string {
	if key := h.key(); key != "" {
		return strings.ReplaceAll(text, key, "[redacted]")
	}
	return text
}
