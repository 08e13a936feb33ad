package openai

import (
	"context"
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
)

// Handler is an [nnrp.Handler] that answers the profile's requests from an OpenAI-compatible HTTP endpoint.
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

// NewHandler returns a handler that sends to the paths under baseURL, such as /chat/completions. The
// base usually ends in /v1, as in "http://localhost:11434/v1".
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

func transportOf(client *http.Client) http.RoundTripper {
	if client.Transport == nil {
		return http.DefaultTransport
	}
	return client.Transport
}

// ServeNNRP answers one request. The end of ctx stops the backend's request. A failure is returned
// as an [*Error], as [Writer.End] describes.
func (h *Handler) ServeNNRP(ctx context.Context, op *nnrp.Operation) error {
	request, err := parseSubmit(op.Request(), endpoints)
	out := newSender(ctx, op, request)
	if err != nil {
		return out.fail(err, nil)
	}
	out.explain = func(err error) *Error { return h.report(out, err) }
	call := h.newCall(ctx, &out.request)
	defer call.close()
	response, err := call.open()
	if err != nil {
		return out.fail(err, nil)
	}
	var to receiver
	switch {
	case request.hints.RelayHTTP:
		to = newRelay(out, h, response)
	case request.operation == CreateChat:
		to = chatReceiver{newWriter(out)}
	default:
		to = &carrier{out: out}
	}
	done, err := call.read(response, to)
	if err != nil {
		call.close()
	}
	if err := to.end(done, err); err != nil {
		return err
	}
	call.drain()
	return nil
}

// Ready returns nil if the backend answers a request for its models, if only to say that it cannot
// list them. It logs nothing, and its error is an [*Error] unless ctx has ended.
func (h *Handler) Ready(ctx context.Context) error {
	call := h.newCall(ctx, &ChatRequest{operation: ListModels})
	defer call.close()
	_, err := call.open()
	if err == nil {
		call.drain()
		return nil
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if told := h.explain(err); told.Type != requestFault {
		return told
	}
	return nil
}

// explain words a failure for the peer. Every error from the backend passes through here.
func (h *Handler) explain(err error) *Error {
	told, ok := errors.AsType[*Error](err)
	if !ok { // it may name hosts that are none of the peer's business
		told = backendError("the backend's answer could not be fetched or passed on")
		_, told.unsent = errors.AsType[unreachedError](err)
	}
	return h.redacted(*told)
}

// report explains a failure, and logs it.
func (h *Handler) report(out *sender, err error) *Error {
	told := h.explain(err)
	attributes := []any{"session", out.op.Session().ID(), "operation", out.op.ID()}
	if id := headerValue(out.request.ID); id != "" {
		attributes = append(attributes, "id", id)
	}
	attributes = append(attributes, "code", told.Code, "message", told.Message)
	if !errors.As(err, new(*Error)) {
		attributes = append(attributes, "error", h.redact(err.Error()))
	}
	h.log.WarnContext(out.ctx, "openai: the backend failed", attributes...)
	return told
}
