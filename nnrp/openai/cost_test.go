package openai_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp/openai"
)

// unread is a caller that takes an answer at no cost.
type unread struct{ http.ResponseWriter }

func (unread) Write(data []byte) (int, error) { return len(data), nil }

// BenchmarkToken measures both ends of a stream whose backend costs nothing. Run it with -cpu 1.
func BenchmarkToken(b *testing.B) {
	const tokens = 2000
	const chunk = `{"id":"chatcmpl-5f3c1e7a9b2d4c6e8f0a1b3c5d7e9f10","object":"chat.completion.chunk","created":1767225600,` +
		`"model":"bench","choices":[{"index":0,"delta":{"content":" word"},"logprobs":null,"finish_reason":null}]}`
	stream := strings.Repeat(events(chunk), tokens) + events(finish("stop"), done)
	backend := connect(b, "http://127.0.0.1/v1", openai.WithHTTPClient(&http.Client{Transport: roundTrip(func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(stream))}, nil
	})}))
	model := modelInGo(b, func(w *openai.Writer) (err error) {
		for i := 0; i < tokens && err == nil; i++ {
			err = w.Text(" word")
		}
		return err
	})
	for name, server := range map[string]openai.Streamer{"backend": backend, "model in Go": model} {
		measure := func(caller string, ask func(b *testing.B)) {
			b.Run(name+" to "+caller, func(b *testing.B) {
				for b.Loop() {
					ask(b)
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*tokens), "ns/token")
			})
		}
		measure("client", func(b *testing.B) {
			for _, err := range openai.NewClient(server).ChatStream(b.Context(), hello) {
				require.NoError(b, err)
			}
		})
		gateway := gatewayOf(server)
		measure("gateway", func(*testing.B) {
			gateway.ServeHTTP(unread{httptest.NewRecorder()}, httptest.NewRequest(http.MethodPost, "/v1/chat/completions", strings.NewReader(streamedQuestion)))
		})
	}
}
