package openai_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp/openai"
)

// clientAt reaches a backend that serves one pattern.
func clientAt(t *testing.T, pattern string, backend http.HandlerFunc) *openai.Client {
	mux := http.NewServeMux()
	mux.Handle(pattern, backend)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return openai.NewClient(connect(t, server.URL+"/v1"))
}

func TestModelsAreListed(t *testing.T) {
	const big, small = `{"id":"big","max_model_len":8}`, `{"id":"small"}`
	for _, list := range []string{`{"object":"list","data":[` + big + "," + small + `]}`, "[" + big + ",{}," + small + "]"} {
		got, err := clientAt(t, "GET /v1/models", answerWith(http.StatusOK, list)).Models(t.Context())
		require.NoError(t, err)
		assert.Equal(t, []openai.Model{{ID: "big", Raw: []byte(big)}, {ID: "small", Raw: []byte(small)}}, got)
	}
}

func TestAServerThatCannotListSaysSo(t *testing.T) {
	for name, client := range map[string]*openai.Client{
		"no such path":     clientAt(t, "/other", http.NotFound),
		"no such method":   clientAt(t, "POST /", http.NotFound),
		"chat on any path": clientAt(t, "/", answerWith(http.StatusOK, completion)),
		"a model in Go":    openai.NewClient(modelInGo(t, func(*openai.Writer) error { return nil })),
	} {
		_, err := client.Models(t.Context())
		assert.Equal(t, "unsupported_operation", profileError(t, err).Code, name)
	}
	_, err := clientAt(t, "/", answerWith(http.StatusServiceUnavailable, "loading")).Models(t.Context())
	assert.Equal(t, "backend_overload", profileError(t, err).Code)
}
