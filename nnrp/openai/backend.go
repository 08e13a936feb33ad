package openai

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/http"
	"net/url"
	"time"

	"github.com/tmaxmax/go-sse"
)

const (
	maxAnswerBytes    = 32 << 20 // of a whole answer, streamed or not
	maxChunkBytes     = 4 << 20
	maxErrorBytes     = 64 << 10
	maxRequestIDBytes = 256
	// drainTime is the wait for the end of a finished response, which lets its connection be reused.
	drainTime = 100 * time.Millisecond
)

// call is one request to the backend. As a reader of the response, it gives up on silence.
type call struct {
	handler *Handler
	request *envelope[json.RawMessage]
	ctx     context.Context
	cancel  context.CancelCauseFunc
	idle    time.Duration
	silence *time.Timer
	body    io.ReadCloser
}

func (h *Handler) newCall(ctx context.Context, request *envelope[json.RawMessage]) *call {
	c := &call{handler: h, request: request, idle: h.idle, body: http.NoBody}
	if ms := request.Policy.TimeoutMs; ms > 0 && ms < h.idle.Milliseconds() {
		c.idle = time.Duration(ms) * time.Millisecond
	}
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	c.silence = time.AfterFunc(c.idle, func() {
		c.cancel(&Error{Type: "timeout_error", Code: "request_timeout", Message: "the backend was silent for " + c.idle.String()})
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

// run returns the body of the completed event, after passing any stream to stream.
func (c *call) run(stream *answer) (body any, err error) {
	response, err := c.post()
	if err == nil {
		c.body = response.Body
		body, err = c.readResponse(response, stream)
	}
	if err != nil {
		return nil, cmp.Or(context.Cause(c.ctx), err)
	}
	return body, nil
}

func (c *call) post() (*http.Response, error) {
	request, err := http.NewRequestWithContext(c.ctx, http.MethodPost, c.handler.url, bytes.NewReader(c.request.Body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	// llama.cpp closes a connection after a stream without saying so. This header, which is not
	// sent, has net/http try again when a reused connection dies before any answer.
	request.Header["Idempotency-Key"] = nil
	if key := c.handler.key(); key != "" {
		request.Header.Set("Authorization", "Bearer "+key)
	}
	if id := c.request.RequestID; id != "" && len(id) <= maxRequestIDBytes && printable(id) {
		request.Header.Set("X-Request-Id", id)
	}
	response, err := c.handler.client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err // without the URL, whose query may hold a secret
	}
	return response, err
}

func (c *call) readResponse(response *http.Response, stream *answer) (any, error) {
	if response.StatusCode != http.StatusOK {
		data, _ := io.ReadAll(io.LimitReader(c, maxErrorBytes)) // the status says enough without it
		return nil, statusError(response.StatusCode, errorMessage(data))
	}
	if mediaType, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type")); mediaType == "text/event-stream" {
		return c.readStream(stream)
	}
	data, err := io.ReadAll(io.LimitReader(c, maxAnswerBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxAnswerBytes {
		return nil, errAnswerTooLarge
	}
	var completion struct{ Choices []struct{} }
	if json.Unmarshal(data, &completion) != nil || completion.Choices == nil {
		return nil, backendError("%s", cmp.Or(errorMessage(data), "the backend's answer is no chat completion"))
	}
	return json.RawMessage(data), nil
}

var (
	errAnswerTooLarge = backendError("the backend's answer is above %d bytes", maxAnswerBytes)
	errStreamCut      = backendError("the backend's stream ended before its answer did")
)

func (c *call) readStream(stream *answer) (any, error) {
	for event, err := range sse.Read(c, &sse.ReadConfig{MaxEventSize: maxChunkBytes}) {
		switch {
		case errors.Is(err, bufio.ErrTooLong):
			return nil, backendError("a chunk of the backend's stream is above %d bytes", maxChunkBytes)
		case err != nil:
			return nil, errStreamCut
		case event.Data == "[DONE]":
			return stream.complete()
		case event.Data == "":
			continue
		}
		if err := stream.add([]byte(event.Data)); err != nil {
			return nil, err
		}
	}
	if !stream.finished() {
		return nil, errStreamCut
	}
	return stream.complete()
}

// errorMessage finds the message in the forms of error that model servers send, or returns "".
func errorMessage(data []byte) string {
	var body struct {
		Error   any
		Message string
	}
	_ = json.Unmarshal(data, &body)
	if object, ok := body.Error.(map[string]any); ok {
		body.Error = object["message"]
	}
	text, _ := body.Error.(string)
	return cmp.Or(text, body.Message)
}

// statusError uses the codes of the authors' vLLM adapter.
func statusError(status int, message string) *Error {
	if message == "" || status == http.StatusUnauthorized || status == http.StatusForbidden {
		message = http.StatusText(status) // a refusal may quote a part of the key
	}
	const format = "the backend answered %d: %s"
	switch status {
	case http.StatusNotFound:
		return invalidRequest("unsupported_model", format, status, message)
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
		return invalidRequest("invalid_backend_request", format, status, message)
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		return serverError("backend_overload", format, status, message)
	default:
		return backendError(format, status, message)
	}
}
