package openai

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"
)

const (
	maxErrorBytes  = 1 << 20
	maxHeaderBytes = 256 // of a header's value that is passed on
	// drainTime is the wait for the end of a finished response, which lets its connection be reused.
	drainTime = 100 * time.Millisecond
)

// call is one request to the backend. As a reader of the response, it gives up on silence.
type call struct {
	handler *Handler
	out     *Writer
	ctx     context.Context
	cancel  context.CancelCauseFunc
	idle    time.Duration
	silence *time.Timer
	body    io.ReadCloser
}

func (h *Handler) newCall(ctx context.Context, out *Writer) *call {
	c := &call{handler: h, out: out, idle: h.idle, body: http.NoBody}
	if ms := out.request.Policy.TimeoutMs; ms > 0 && ms < h.idle.Milliseconds() {
		c.idle = time.Duration(ms) * time.Millisecond
	}
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	c.silence = time.AfterFunc(c.idle, func() {
		c.cancel(&Error{Type: "timeout_error", Code: codeTimeout, Message: "the backend was silent for " + c.idle.String()})
	})
	return c
}

// Read counts only the time spent here, so that a slow client is not taken for a silent backend.
func (c *call) Read(p []byte) (int, error) {
	c.silence.Reset(c.idle)
	defer c.silence.Stop()
	return c.body.Read(p)
}

func (c *call) drain() {
	c.silence.Reset(drainTime)
	_, _ = io.CopyN(io.Discard, c.body, maxErrorBytes)
}

func (c *call) close() {
	c.silence.Stop()
	c.cancel(nil)
	_ = c.body.Close()
}

// run passes the backend's answer to the writer.
func (c *call) run() error {
	response, err := c.post()
	if err == nil {
		c.body = response.Body
		err = c.readResponse(response)
	}
	if err != nil {
		return cmp.Or(context.Cause(c.ctx), err)
	}
	return nil
}

// unreachedError is a failure to connect, after which the backend has seen nothing.
type unreachedError struct{ error }

// post sends the request, and once more if a kept connection dies before any answer: llama.cpp closes
// one after a stream without saying so. Left to net/http, it would be sent on every kept connection.
func (c *call) post() (*http.Response, error) {
	if !c.out.request.repeated {
		var dialled, connected, reused, answered atomic.Bool
		response, err := c.postWith(httptrace.WithClientTrace(c.ctx, &httptrace.ClientTrace{
			GetConn:              func(string) { dialled.Store(true) },
			GotConn:              func(info httptrace.GotConnInfo) { connected.Store(true); reused.Store(info.Reused) },
			GotFirstResponseByte: func() { answered.Store(true) },
		}), &c.handler.client)
		if err != nil && dialled.Load() && !connected.Load() {
			return nil, unreachedError{err}
		}
		keptConnectionDied := err != nil && reused.Load() && !answered.Load()
		if !keptConnectionDied || c.ctx.Err() != nil || os.IsTimeout(err) {
			return response, err
		}
		c.out.request.repeated = true
	}
	return c.postWith(c.ctx, &c.handler.lastTry)
}

func (c *call) postWith(ctx context.Context, client *http.Client) (*http.Response, error) {
	method, path, body := http.MethodPost, "chat/completions", c.out.request.Body
	if c.out.request.operation == ListModels {
		method, path, body = http.MethodGet, "models", nil
	}
	request, err := http.NewRequestWithContext(ctx, method, c.handler.base.JoinPath(path).String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if key := c.handler.key(); key != "" {
		request.Header.Set("Authorization", "Bearer "+key)
	}
	if id := headerValue(c.out.request.ID); id != "" {
		request.Header.Set("X-Request-Id", id)
	}
	response, err := client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err // without the URL, whose query may hold a secret
	}
	return response, err
}

// headerValue returns text if it is fit for a header, and otherwise "".
func headerValue(text string) string {
	if len(text) > maxHeaderBytes || !printable(text) {
		return ""
	}
	return text
}

func (c *call) readResponse(response *http.Response) error {
	listing := c.out.request.operation == ListModels
	switch status := response.StatusCode; {
	case status == http.StatusOK && listing:
		return c.readModels()
	case status == http.StatusOK:
		return readAnswer(c, c.out)
	case listing && (status == http.StatusNotFound || status == http.StatusMethodNotAllowed || status == http.StatusNotImplemented):
		return unsupportedOperation("the backend lists no models")
	}
	data, _ := io.ReadAll(io.LimitReader(c, maxErrorBytes)) // the status says enough without it
	body := string(data)
	if event, streamed := strings.CutPrefix(body, "data:"); streamed {
		body, _, _ = strings.Cut(event, "\n")
	}
	failure := reportedError(response.StatusCode, body)
	failure.RetryAfter = headerValue(response.Header.Get("Retry-After"))
	return failure
}

func (c *call) readModels() error {
	list, err := io.ReadAll(io.LimitReader(c, maxAnswerBytes))
	if err != nil {
		return err
	}
	if !json.Valid(list) || !modelsIn(gjson.ParseBytes(list)).IsArray() {
		return unsupportedOperation("the backend lists no models")
	}
	c.out.closed, c.out.whole = true, list
	return nil
}
