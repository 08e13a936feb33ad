//go:build live

package openai_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/nnrpgo/nnrp-go/nnrp/openai"
)

// TestLiveBackendThroughTheGateway compares what a real model server sent with what came out of the gateway.
func TestLiveBackendThroughTheGateway(t *testing.T) {
	defer http.DefaultClient.CloseIdleConnections()
	var sent strings.Builder
	statuses := make(chan int, 1)
	recorder := &http.Client{Transport: roundTrip(func(r *http.Request) (*http.Response, error) {
		r.Close = true // this transport gives the handler no way to avoid a dead connection
		response, err := http.DefaultTransport.RoundTrip(r)
		if err == nil {
			sent.Reset()
			_, err = io.Copy(&sent, response.Body)
			response.Body.Close()
			response.Body = io.NopCloser(strings.NewReader(sent.String()))
			statuses <- response.StatusCode
		}
		return response, err
	})}
	session := connect(t, os.Getenv("BASE_URL"), openai.WithAPIKey(os.Getenv("API_KEY")), openai.WithHTTPClient(recorder))
	gateway := gatewayOf(session)
	body := func(prompt, more string) string {
		return `{"model":"` + os.Getenv("MODEL") + `","temperature":0,"messages":[{"role":"user","content":"` + prompt + `"}]` + more + `}`
	}
	const tools = `,"max_tokens":200,"tool_choice":"required","tools":[{"type":"function","function":{"name":"weather",
		"parameters":{"type":"object","properties":{"city":{"enum":["Paris","Oslo"]}},"required":["city"]}}}]`
	weather := body("Call the weather tool for Paris.", tools)

	for name, request := range map[string]string{
		"text": body("Write a haiku about snow.", `,"max_tokens":24`), "tool call": weather, "overflow": body(strings.Repeat("snow ", 1<<18), ""),
	} {
		for _, stream := range []string{"}", `,"stream":true}`} {
			got := post(gateway, strings.TrimSuffix(request, "}")+stream)
			require.Equal(t, <-statuses, got.Code, got.Body)
			assert.Equal(t, name == "overflow", got.Code == http.StatusBadRequest)
			t.Logf("%s%s: %d, %.200s", name, stream, got.Code, got.Body)
			if gjson.Valid(sent.String()) {
				assert.JSONEq(t, sent.String(), got.Body.String())
			} else {
				direct := httptest.NewRecorder()
				direct.Header().Set("Content-Type", "text/event-stream")
				direct.Body.WriteString(sent.String())
				assert.Equal(t, chunksOf(t, direct), chunksOf(t, got))
			}
		}
	}

	got, err := collect(t, openai.NewClient(session).ChatStream(t.Context(), json.RawMessage(weather)))
	require.NoError(t, err)
	calls := completedCalls(got)
	require.NotEmpty(t, calls)
	t.Logf("the model called %s(%s)", calls[0].Name, calls[0].Arguments)
}
