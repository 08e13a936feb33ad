package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/openai"
)

func TestTheLibrarysTypesCrossNNRP(t *testing.T) {
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		assert.JSONEq(t, `{"model":"m","messages":[{"role":"user","content":"Hello"}],"temperature":0,"stream":false}`, string(body))
		_, _ = io.WriteString(w, `{"choices":[{"message":{"content":"Hi"}}],"usage":{"completion_tokens":2}}`)
	}))
	defer backend.Close()
	handler, err := openai.NewHandler(backend.URL)
	require.NoError(t, err)
	server := nnrp.NewServer(handler)
	defer server.Close()
	addresses, err := server.Listen("nnrp://127.0.0.1:0")
	require.NoError(t, err)

	var out strings.Builder
	require.NoError(t, ask(t.Context(), &out, addresses[0], "m", "Hello"))
	assert.Equal(t, "\"Hi\" (2 tokens)\n", out.String())
}
