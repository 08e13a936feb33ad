package openai_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/openai"
)

func TestBackendGetsTheBodyAlone(t *testing.T) {
	const body = `{"model":"m","messages":[{"role":"user","content":"x"}],"z":1,"a":12345678901234567890}`
	headers := make(chan http.Header, 2)
	client := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		got, _ := io.ReadAll(r.Body)
		assert.Equal(t, body, string(got))
		headers <- r.Header
		answerWith(http.StatusOK, completion)(w, r)
	}, openai.WithAPIKey("secret\r\n"))

	for id, want := range map[string]string{"req-1": "req-1", "a\r\nX-Other: b": ""} {
		events, err := collect(t, client.Send(t.Context(), openai.Request{ID: id, Body: json.RawMessage(body), Policy: openai.Policy{Diagnostics: true}}))
		require.NoError(t, err)
		assert.JSONEq(t, completion, string(events[0].Body))
		header := <-headers
		assert.Equal(t, "Bearer secret", header.Get("Authorization"))
		assert.Equal(t, want, header.Get("X-Request-Id"))
	}
}

func TestBackendFailuresBecomeProfileErrors(t *testing.T) {
	for _, c := range []struct {
		code, message string
		backend       http.HandlerFunc
	}{
		{"unsupported_model", "404: no model m", answerWith(404, `{"error":"no model m"}`)},
		{"invalid_backend_request", "400: too long", answerWith(400, `{"error":{"code":400,"message":"too long"}}`)},
		{"backend_overload", "429: later", answerWith(429, `{"object":"error","message":"later"}`)},
		{"backend_error", "502: Bad Gateway", answerWith(502, "<html>")},
		{"backend_error", "307", http.RedirectHandler("/v1/chat/completions", http.StatusTemporaryRedirect).ServeHTTP},
		{"backend_error", "no chat completion", answerWith(200, "<html>")},
		{"backend_error", "in disguise", answerWith(200, `{"error":{"message":"in disguise"}}`)},
		{"backend_error", "out of memory", streamOf(text("a"), `{"error":{"message":"out of memory"}}`, done)},
		{"invalid_backend_request", "400: full", answerWith(200, events(text("a"))+`error: {"code":400,"message":"full"}`+"\n\n"+events(done))},
		{"backend_error", "in words", answerWith(200, events(text("a"))+"event: error\ndata: in words\n\n"+events(done))},
		{"backend_error", "bare line", answerWith(200, events(text("a"))+`{"error":"bare line"}`)},
		{"backend_error", "Internal Server Error", answerWith(200, events(text("a"))+"Internal Server Error\n"+events(done))},
		{"backend_error", "flat", streamOf(text("a"), `{"object":"error","message":"flat"}`, done)},
		{"backend_error", "of a choice", streamOf(text("a"), `{"choices":[{"error":{"message":"of a choice"}}]}`, done)},
		{"backend_error", "after the end", streamOf(text("a"), finish("stop"), `{"detail":"after the end"}`, done)},
		{"backend_overload", "busy", streamOf(`{"type":"error","error":{"type":"overloaded_error","message":"busy"}}`)},
		{"backend_overload", "503: no healthy upstream", answerWith(503, "no healthy upstream\n")},
		{"invalid_backend_request", "400: in a list", answerWith(400, `[{"error":{"message":"in a list"}}]`)},
		{"backend_error", `"abort"`, streamOf(text("a"), finish("abort"), done)},
		{"backend_error", `"abort"`, answerWith(200, `{"choices":[{"message":{"content":"a"},"finish_reason":"abort"}]}`)},
		{"backend_error", "no chat completion", answerWith(200, `{"choices":[]}`)},
		{"backend_error", "ended before", answerWith(200, `{"choices":[{"mess`)},
		{"backend_error", "unreadable", streamOf(`{"choices":`)},
		{"backend_error", "ended before", streamOf(text("a"))},
		{"backend_error", "ended before", streamOf(done)},
		{"backend_error", "ended before", func(w http.ResponseWriter, _ *http.Request) {
			sendChunks(w, text("a"), finish("stop"))
			panic(http.ErrAbortHandler)
		}},
		{"backend_error", "could not be fetched", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }},
		{"backend_error", "above 33554432 bytes", answerWith(200, strings.Repeat(" ", 32<<20+1))},
	} {
		_, err := collect(t, clientOf(t, c.backend).ChatStream(t.Context(), hello))
		failure := profileError(t, err)
		assert.Equal(t, c.code, failure.Code, c.message)
		assert.Contains(t, failure.Message, c.message)
	}
}

// roundTrip stands in for the network.
type roundTrip func(*http.Request) (*http.Response, error)

func (f roundTrip) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestOversizedChunkIsRefused(t *testing.T) {
	client := clientOf(t, http.NotFound, openai.WithHTTPClient(&http.Client{Transport: roundTrip(func(*http.Request) (*http.Response, error) {
		body := io.NopCloser(strings.NewReader("data: " + strings.Repeat("x", 4<<20)))
		return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"text/event-stream"}}, Body: body}, nil
	})}))
	_, err := client.Chat(t.Context(), hello)
	assert.ErrorContains(t, err, "above 4194304 bytes")
}

func TestKeyReachesNeitherPeerNorLog(t *testing.T) {
	const key = "sk-0123456789"
	leaky := &http.Client{Transport: roundTrip(func(r *http.Request) (*http.Response, error) {
		return nil, errors.New("internal-host refused " + r.Header.Get("Authorization"))
	})}
	for _, c := range []struct {
		backend http.HandlerFunc
		client  *http.Client
	}{
		{answerWith(401, `{"error":{"message":"wrong key sk-0123***"}}`), http.DefaultClient},
		{answerWith(500, `{"error":{"message":"header was sk-\u0030123456789"}}`), http.DefaultClient},
		{streamOf(tool(0, "a", "f", ""), `{"error":"`+key+`"}`), http.DefaultClient},
		{http.NotFound, leaky},
	} {
		var log bytes.Buffer
		client := clientOf(t, c.backend, openai.WithAPIKey(key), openai.WithHTTPClient(c.client), openai.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
		events, err := collect(t, client.ChatStream(t.Context(), hello))
		assert.Equal(t, "backend_error", profileError(t, err).Code)
		for _, event := range events {
			assert.NotContains(t, string(event.Raw), "sk-0")
			assert.NotContains(t, string(event.Raw), "internal-host")
		}
		assert.Contains(t, log.String(), "the backend failed")
		assert.NotContains(t, log.String(), "sk-0")
	}
	handler, err := openai.NewHandler("http://127.0.0.1/v1", openai.WithAPIKey(key))
	require.NoError(t, err)
	assert.NotContains(t, fmt.Sprintf("%+v", handler), key)
}

func TestCancelStopsTheBackend(t *testing.T) {
	begun, stopped := make(chan struct{}, 1), make(chan struct{}, 1)
	hang := func(chunks ...string) *openai.Client {
		return clientOf(t, func(w http.ResponseWriter, r *http.Request) {
			sendChunks(w, chunks...)
			begun <- struct{}{}
			awaitHangUp(r)
			stopped <- struct{}{}
		})
	}
	awaitStop := func(how string) {
		select {
		case <-stopped:
		case <-time.After(time.Minute):
			t.Fatal("the backend went on after", how)
		}
	}

	for event, err := range hang(text("a")).ChatStream(t.Context(), hello) {
		require.NoError(t, err)
		assert.Equal(t, "a", event.Delta)
		<-begun
		break
	}
	awaitStop("a break")

	ctx, cancel := context.WithCancel(t.Context())
	go func() { <-begun; cancel() }()
	_, err := hang().Chat(ctx, hello)
	assert.ErrorIs(t, err, context.Canceled)
	awaitStop("the end of a context, before any answer")

	_, err = collect(t, hang(text("a")).Send(t.Context(), openai.Request{Body: hello, Prepare: func(r *nnrp.Request) {
		r.Started = func(s *nnrp.Session, id uint64) {
			<-begun
			assert.NoError(t, s.Cancel(t.Context(), gen.ControlRequestMetadata{OperationID: id}, nil))
		}
	}}))
	assert.ErrorIs(t, err, nnrp.ErrCancelled)
	awaitStop("a CANCEL")
}

func TestSilenceTimesOut(t *testing.T) {
	silent := func(chunks ...string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			sendChunks(w, chunks...)
			awaitHangUp(r)
		}
	}
	_, err := collect(t, clientOf(t, silent(text("a"))).Send(t.Context(), openai.Request{Body: hello, Policy: openai.Policy{TimeoutMs: 50}}))
	assert.Equal(t, "request_timeout", profileError(t, err).Code)

	client := clientOf(t, silent(), openai.WithIdleTimeout(50*time.Millisecond))
	_, err = collect(t, client.Send(t.Context(), openai.Request{Body: hello, Policy: openai.Policy{TimeoutMs: 1 << 62}}))
	assert.Equal(t, "request_timeout", profileError(t, err).Code)
}

func TestUnreachableBackend(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	session := connect(t, "http://"+listener.Addr().String())
	require.NoError(t, listener.Close())
	_, err = openai.NewClient(session).Chat(t.Context(), hello)
	assert.Equal(t, "backend_error", profileError(t, err).Code)
	assert.NotContains(t, err.Error(), "127.0.0.1")
}

// head begins the JSON of a submit.
const head = `{"schema_version":"openai-compatible/1","operation":"chat.completions.create"`

func snapshot(t *testing.T, data string) nnrp.Request {
	r, err := nnrp.PayloadRequest(nnrp.Payload{Kind: gen.PayloadKindStructuredEvent, Semantics: gen.StreamSnapshot, Data: []byte(data)})
	require.NoError(t, err)
	return r
}

func TestBadRequestsNeverReachTheBackend(t *testing.T) {
	session := connect(t, startBackend(t, func(http.ResponseWriter, *http.Request) { t.Error("the backend was called") }))
	for _, c := range []struct {
		code    string
		request nnrp.Request
	}{
		{"invalid_submit_body", nnrp.RawRequest([]byte(head + "}"))},
		{"invalid_submit_body", nnrp.TokenRequest(head + "}")},
		{"invalid_submit_body", snapshot(t, head)},
		{"unsupported_schema_version", snapshot(t, `{}`)},
		{"invalid_body", snapshot(t, head+`}`)},
		{"invalid_body", snapshot(t, head+`,"body":[]}`)},
		{"missing_model", snapshot(t, head+`,"body":{"messages":[{}]}}`)},
		{"missing_messages", snapshot(t, head+`,"body":{"model":"m","messages":[]}}`)},
	} {
		result, err := session.Submit(t.Context(), c.request)
		require.NoError(t, err)
		payloads, err := result.Payloads()
		require.NoError(t, err)
		var event openai.Event
		require.NoError(t, json.Unmarshal(payloads[0].Data, &event))
		assert.Equal(t, openai.Failed, event.Type)
		assert.Equal(t, c.code, event.Error.Code)
	}
}

func TestNewHandlerNamesBadSettings(t *testing.T) {
	for url, cause := range map[string]string{"localhost:8080": "must be like", "http://hush:%zz": "must be like", "http://me:hush@127.0.0.1": "credentials"} {
		_, err := openai.NewHandler(url)
		require.ErrorContains(t, err, cause)
		assert.NotContains(t, err.Error(), "hush")
	}
	_, err := openai.NewHandler("http://127.0.0.1", openai.WithAPIKey("a\nb"))
	assert.ErrorContains(t, err, "API key")
	_, err = openai.NewHandler("http://127.0.0.1", openai.WithIdleTimeout(0))
	assert.ErrorContains(t, err, "idle timeout")
}

func TestOversizedStreamIsRefused(t *testing.T) {
	var choices []string
	for i := range 1 << 17 {
		choices = append(choices, fmt.Sprintf(`{"index":%d}`, i))
	}
	_, err := clientOf(t, streamOf(text("a"), `{"choices":[`+strings.Join(choices, ",")+`]}`, done)).Chat(t.Context(), hello)
	assert.ErrorContains(t, err, "above 33554432 bytes")
}
