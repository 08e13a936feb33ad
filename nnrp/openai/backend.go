package openai

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/chat"
)

const (
	maxErrorBytes = 1 << 20
	maxChunkBytes = 4 << 20
	// maxResultBytes bounds what must fit one packet: any whole answer but a chat's, and an event that holds one.
	maxResultBytes = 60 << 20
	// maxRelayedBytes bounds a whole answer for a gateway, which gets it in pieces.
	maxRelayedBytes = 256 << 20
	// drainTime is the wait for the end of a finished response, which lets its connection be reused.
	drainTime = 100 * time.Millisecond
)

// call is one request to the backend. As a reader of the response, it gives up on silence.
type call struct {
	handler *Handler
	request *ChatRequest
	ctx     context.Context
	cancel  context.CancelCauseFunc
	idle    time.Duration
	silence *time.Timer
	body    io.ReadCloser
}

func (h *Handler) newCall(ctx context.Context, request *ChatRequest) *call {
	c := &call{handler: h, request: request, idle: h.idle, body: http.NoBody}
	if ms := request.Policy.TimeoutMs; ms > 0 && ms < h.idle.Milliseconds() {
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

// open returns the head of the backend's response if that is a success, and otherwise what the backend said.
func (c *call) open() (*http.Response, error) {
	response, err := c.post()
	if err != nil {
		return nil, cmp.Or(context.Cause(c.ctx), err)
	}
	c.body = response.Body
	if !isSuccess(response.StatusCode) {
		return nil, c.readFailure(response)
	}
	return response, nil
}

// read passes the backend's answer on, and reports whether it ended with [chat.Done].
func (c *call) read(response *http.Response, to receiver) (done bool, err error) {
	body := chat.Body{Reader: c, Labelled: isEventStream(response.Header.Get("Content-Type")), MaxBytes: maxResultBytes, MaxEventBytes: maxResultBytes}
	switch {
	case c.request.operation == CreateChat:
		body.MaxBytes, body.MaxEventBytes = chat.MaxAnswerBytes, maxChunkBytes
	case c.request.hints.RelayHTTP:
		body.MaxBytes = maxRelayedBytes
	}
	if err := to.begin(); err != nil {
		return false, err
	}
	done, err = chat.Read(body, to)
	if err != nil {
		return false, cmp.Or(context.Cause(c.ctx), public(err))
	}
	return done, nil
}

// unreachedError is a failure to connect, after which the backend has seen nothing.
type unreachedError struct{ error }

// post sends the request, and once more if a kept connection dies before any answer: llama.cpp closes
// one after a stream without saying so. Left to net/http, it would be sent on every kept connection.
func (c *call) post() (*http.Response, error) {
	if !c.request.repeated {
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
		c.request.repeated = true
	}
	return c.postWith(c.ctx, &c.handler.lastTry)
}

func (c *call) postWith(ctx context.Context, client *http.Client) (*http.Response, error) {
	to, body := endpoints[c.request.operation], c.request.Body
	if to.method == http.MethodGet {
		body = nil
	}
	request, err := http.NewRequestWithContext(ctx, to.method, c.handler.base.JoinPath(to.path).String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if body != nil {
		request.Header.Set("Content-Type", jsonType)
	}
	c.request.hints.Trace.addTo(request.Header)
	if key := c.handler.key(); key != "" {
		request.Header.Set("Authorization", "Bearer "+key)
	}
	if id := headerValue(c.request.ID); id != "" {
		request.Header.Set("X-Request-Id", id)
	}
	response, err := client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err // without the URL, whose query may hold a secret
	}
	return response, err
}

func (c *call) readFailure(response *http.Response) *Error {
	data, err := io.ReadAll(io.LimitReader(c, maxErrorBytes)) // the status says enough without it
	body := string(data)
	if event, streamed := strings.CutPrefix(body, "data:"); streamed {
		body, _, _ = strings.Cut(event, "\n")
	}
	failure := reportedError(response.StatusCode, body)
	failure.RetryAfter = headerValue(response.Header.Get("Retry-After"))
	if c.lacksEndpoint(failure) {
		failure.Type, failure.Code = requestFault, codeNoOperation
	}
	// A redirect is no use without its target, which is none of the caller's business.
	if c.request.hints.RelayHTTP && isFailure(response.StatusCode) {
		failure.reply = new(headOf(response))
		if isWhole := err == nil && len(data) < maxErrorBytes; isWhole {
			failure.reply.Body = data
		}
	}
	return failure
}

// lacksEndpoint tells whether a failure means that the backend does not have the operation. Every backend has chats.
func (c *call) lacksEndpoint(failure *Error) bool {
	if c.request.operation == CreateChat {
		return false
	}
	switch failure.Status {
	case http.StatusNotFound:
		return c.request.operation == ListModels || !strings.Contains(strings.ToLower(failure.Message), "model")
	case http.StatusMethodNotAllowed, http.StatusNotImplemented:
		return true
	}
	return false
}
