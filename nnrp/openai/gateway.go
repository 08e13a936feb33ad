package openai

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Gateway is an [http.Handler] that serves POST /v1/chat/completions, under any prefix, from an NNRP
// server. A caller that disconnects cancels its request.
//
// It refuses a browser's cross-site requests, and checks no credentials: wrap it to do that.
// Set its fields before it serves.
type Gateway struct {
	// MaxBodyBytes bounds a request. It is 32 MiB at first.
	MaxBodyBytes int64
	// CrossOrigin may be given origins to trust.
	CrossOrigin *http.CrossOriginProtection
	// Log gets the failures whose cause callers are not told, such as a server that cannot be reached.
	// It is [slog.Default] at first.
	Log *slog.Logger

	fleet *fleet
}

// NewGateway returns a gateway that sends over a [*nnrp.Session] or a [*nnrp.Pool], and never closes it.
func NewGateway(streamer Streamer) *Gateway {
	return &Gateway{MaxBodyBytes: 32 << 20, CrossOrigin: http.NewCrossOriginProtection(), Log: slog.Default(), fleet: newFleet(streamer)}
}

func refusal(status int, code, format string, args ...any) *Error {
	e := invalidRequest(code, format, args...)
	e.Status = status
	return e
}

// ServeHTTP answers one request.
func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	out := &response{w: w, control: http.NewResponseController(w), multiplexed: r.ProtoMajor > 1}
	defer out.close()
	body, err := g.readBody(out, r)
	if err == nil {
		err = g.relay(r.Context(), out, r.Header.Get("X-Request-Id"), body)
	}
	if err != nil && !out.broken() {
		out.fail(g.explain(r.Context(), err))
	}
}

func (g *Gateway) readBody(out *response, r *http.Request) ([]byte, error) {
	switch {
	case !strings.HasSuffix(r.URL.Path, "/chat/completions"):
		return nil, refusal(http.StatusNotFound, "unsupported_operation", "only /v1/chat/completions is served")
	case r.Method != http.MethodPost:
		out.w.Header().Set("Allow", http.MethodPost)
		return nil, refusal(http.StatusMethodNotAllowed, "unsupported_operation", "a chat request is a POST")
	case g.CrossOrigin.Check(r) != nil:
		return nil, refusal(http.StatusForbidden, "cross_site_request", "a page of another site may not use this gateway")
	}
	body, err := io.ReadAll(http.MaxBytesReader(out.w, r.Body, g.MaxBodyBytes))
	if errors.As(err, new(*http.MaxBytesError)) {
		return nil, refusal(http.StatusRequestEntityTooLarge, "request_too_large", "the request is above %d bytes", g.MaxBodyBytes)
	}
	if err == nil {
		body = bytes.TrimPrefix(body, []byte("\ufeff")) // as in a file that is sent with curl
		err = json.Unmarshal(body, new(struct{}))
	}
	if err != nil {
		return nil, invalidRequest("invalid_body", "the body is no JSON object: %v", err)
	}
	return body, nil
}

func (g *Gateway) relay(ctx context.Context, out *response, id string, body []byte) error {
	submit, err := Request{ID: headerValue(id), Body: json.RawMessage(body)}.encode()
	if err != nil {
		return err
	}
	streamed := gjson.GetBytes(body, "stream").Bool()
	var from reader
	built := rebuilder{request: body, streamed: streamed, out: out}
	for message, err := range g.fleet.Stream(ctx, submit) {
		if data, partial := message.Partial(); partial && streamed && from.isExact(data) {
			if chunk := gjson.GetBytes(data, "openai_chunk"); chunk.Exists() {
				if err := out.event(chunk.Raw); err != nil {
					return err
				}
				continue
			}
		}
		event, ok, err := from.next(message, err)
		switch exact := streamed && from.exact; {
		case err != nil:
			return err
		case event.Type == Completed && exact:
			return out.event(done)
		case event.Type == Completed:
			return built.end(event)
		case ok && !exact:
			if err := built.add(event); err != nil {
				return err
			}
		}
	}
	return errStreamCut
}

// explain words a failure for the caller.
func (g *Gateway) explain(ctx context.Context, err error) *Error {
	if told, ok := errors.AsType[*Error](err); ok {
		return told
	}
	if !errors.Is(ctx.Err(), context.Canceled) { // or the caller has only left
		g.Log.WarnContext(ctx, "openai: a request through the gateway failed", "error", err)
	}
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
