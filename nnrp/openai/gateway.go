package openai

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/nnrpgo/nnrp-go/nnrp"
)

// Gateway is an [http.Handler] that serves OpenAI's /v1/chat/completions, /v1/responses, /v1/embeddings
// and /v1/models, under any prefix, from NNRP servers. A caller that disconnects cancels its request.
// If a request's context ends with an [*Error] as its cause, the caller is told that.
//
// It refuses a browser's cross-site requests, and checks no credentials unless Admit does.
// Set its fields before it serves.
type Gateway struct {
	// MaxBodyBytes bounds a request. It is 32 MiB at first.
	MaxBodyBytes int64
	// CrossOrigin may be given origins to trust. Their pages pass a browser's preflight, and can read the answer.
	CrossOrigin *http.CrossOriginProtection
	// Admit, if set, may refuse a request before its body is read. An [*Error] is sent with its Status,
	// and any other error as a 403. It is not asked about a preflight, which has no credentials.
	Admit func(*http.Request) error
	// Log gets a line for each request, with no prompt or answer: at Info, or at Warn if it has the cause
	// of a failure that the caller was not told. It is [slog.Default] at first.
	Log *slog.Logger

	fleet *fleet
}

// NewGateway returns a gateway that sends over a [*nnrp.Session] or a [*nnrp.Pool], and never closes it.
func NewGateway(streamer Streamer) *Gateway {
	return &Gateway{MaxBodyBytes: 32 << 20, CrossOrigin: http.NewCrossOriginProtection(), Log: slog.Default(), fleet: newFleet(streamer)}
}

// ServeHTTP answers one request. If an answer that is no stream is cut after its status has gone out,
// it panics with [http.ErrAbortHandler], so that the caller cannot take the part for the whole.
func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	allowed := g.allowOrigin(w.Header(), r)
	if allowed && answerPreflight(w, r) {
		return
	}
	ctx := r.Context()
	x := &exchange{out: newResponse(w, r), start: time.Now(), id: cmp.Or(headerValue(r.Header.Get("X-Request-Id")), "req_"+rand.Text())}
	w.Header().Set("X-Request-Id", x.id) // unless the backend has one
	var err error
	if allowed {
		err = g.serve(ctx, x, r)
	} else {
		err = refusal(http.StatusForbidden, "cross_site_request", "a page of another site may not use this gateway")
	}
	cut := false
	switch {
	case err == nil:
	case x.out.broken():
		x.code = codeCallerLeft
	default:
		cut = x.fail(x.explain(ctx, err))
	}
	x.out.close()
	x.log(ctx, g.Log)
	if underServer := ctx.Value(http.ServerContextKey) != nil; cut && underServer {
		panic(http.ErrAbortHandler)
	}
}

func (g *Gateway) serve(ctx context.Context, x *exchange, r *http.Request) (err error) {
	if err := g.admit(x, r); err != nil {
		return err
	}
	if _, model, one := strings.Cut(r.URL.Path, "/models/"); one && r.Method == http.MethodGet {
		x.operation, x.model = ListModels, model
		return g.serveModel(ctx, x)
	}
	x.operation, err = operationOf(x.out.w.Header(), r)
	if err != nil {
		return err
	}
	body := []byte("{}")
	if r.Method == http.MethodPost {
		body, err = g.readBody(x.out.w, r)
	} else if models, ok := g.fleet.models(ctx); ok {
		return x.out.whole(listOf(models))
	}
	if err != nil {
		return err
	}
	submit, err := Request{Operation: x.operation, ID: x.id, Body: json.RawMessage(body), relayHTTP: true, trace: traceIn(r.Header)}.encode()
	if err != nil {
		return err
	}
	submit.Started = func(session *nnrp.Session, _ uint64) { x.replica = g.fleet.addressOf(session) }
	return x.relay(body, g.fleet.Stream(ctx, submit))
}

func (g *Gateway) admit(x *exchange, r *http.Request) error {
	if g.Admit == nil {
		return nil
	}
	err := g.Admit(r)
	told, isTold := errors.AsType[*Error](err)
	switch {
	case err != nil && !isTold:
		x.hidden = err
		return refusal(http.StatusForbidden, "not_admitted", "the gateway refuses the request")
	case isTold && told.Status == http.StatusUnauthorized:
		x.out.w.Header().Set("WWW-Authenticate", "Bearer")
	}
	return err
}

func operationOf(answer http.Header, r *http.Request) (string, error) {
	for operation, e := range endpoints {
		switch {
		case !strings.HasSuffix(r.URL.Path, e.path):
		case r.Method == e.method:
			return operation, nil
		default:
			answer.Set("Allow", e.method)
			return "", refusal(http.StatusMethodNotAllowed, codeNoOperation, "a request for %s is a %s", e.path, e.method)
		}
	}
	return "", unsupportedOperation("only /v1/chat/completions, /v1/responses, /v1/embeddings and /v1/models are served")
}

func (g *Gateway) readBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, g.MaxBodyBytes))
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

// serveModel answers from the list, since the profile has no operation for one model.
func (g *Gateway) serveModel(ctx context.Context, x *exchange) error {
	models, err := (&Client{g.fleet}).Models(ctx)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(models, func(m Model) bool { return m.ID == x.model })
	if i < 0 {
		return invalidRequest(codeNoModel, "there is no model %.256q", x.model)
	}
	return x.out.whole(models[i].Raw)
}
