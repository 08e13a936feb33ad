package openai_test

import (
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/openai"
)

func TestGatewayLetsInTheOriginsThatItIsToldToTrust(t *testing.T) {
	gateway := gatewayOf(nil) // no request here has a body that it would send on
	gateway.CrossOrigin = http.NewCrossOriginProtection()
	require.NoError(t, gateway.CrossOrigin.AddTrustedOrigin("https://app.test"))
	for origin, status := range map[string]int{"https://app.test": http.StatusBadRequest, "https://other.test": http.StatusForbidden} {
		request, response := httptest.NewRequest(http.MethodPost, "/v1/chat/completions", nil), httptest.NewRecorder()
		request.Header.Set("Origin", origin)
		gateway.ServeHTTP(response, request)
		assert.Equal(t, status, response.Code, origin)
	}
}

func TestGatewayLogsWhatItDoesNotTellItsCaller(t *testing.T) {
	pool, err := nnrp.NewPool(nil, nnrp.WithPoolLimits(nnrp.PoolLimits{UnreachableTimeout: time.Millisecond}))
	require.NoError(t, err)
	defer pool.Close()
	var log strings.Builder
	gateway := openai.NewGateway(pool)
	gateway.Log = slog.New(slog.NewTextHandler(&log, nil))
	assert.NotContains(t, post(gateway, question).Body.String(), "no address")
	assert.Contains(t, log.String(), "no address")
}

func TestATrustedPagePassesItsPreflightAndReadsItsRefusal(t *testing.T) {
	const page = "https://app.test"
	gateway := gatewayOf(nil)
	require.NoError(t, gateway.CrossOrigin.AddTrustedOrigin(page))
	gateway.Admit = func(*http.Request) error { return &openai.Error{Status: http.StatusUnauthorized, Message: "no key"} }
	send := func(method, origin string) (int, http.Header) {
		request, response := httptest.NewRequest(method, "/v1/models", nil), httptest.NewRecorder()
		request.Header = http.Header{"Origin": {origin}, "Sec-Fetch-Site": {"cross-site"}, "Access-Control-Request-Headers": {"authorization,x-new"}}
		gateway.ServeHTTP(response, request)
		return response.Code, response.Header()
	}
	status, header := send(http.MethodOptions, page)
	assert.Equal(t, http.StatusNoContent, status)
	assert.Equal(t, page, header.Get("Access-Control-Allow-Origin"))
	assert.Equal(t, "authorization,x-new", header.Get("Access-Control-Allow-Headers"))

	status, header = send(http.MethodGet, page)
	assert.Equal(t, http.StatusUnauthorized, status)
	assert.Equal(t, "Bearer", header.Get("WWW-Authenticate"))
	assert.Equal(t, page, header.Get("Access-Control-Allow-Origin"))
	assert.Contains(t, header.Get("Access-Control-Expose-Headers"), "X-Request-Id")

	for _, method := range []string{http.MethodOptions, http.MethodGet} {
		status, header = send(method, "https://other.test")
		assert.Equal(t, http.StatusForbidden, status)
		assert.Empty(t, header.Get("Access-Control-Allow-Origin"))
	}

	gateway.Admit = func(*http.Request) error { return errors.New("a private cause") }
	got := post(gateway, question)
	assert.Equal(t, http.StatusForbidden, got.Code)
	assert.NotContains(t, got.Body.String(), "private")
}

func TestGatewayLogsOneLineWithNoPrompt(t *testing.T) {
	const counts = `{"prompt_tokens":3,"completion_tokens":2,"total_tokens":5}`
	for _, c := range []struct {
		request  string
		backend  http.HandlerFunc
		want     string
		hasToken bool
	}{
		{streamedQuestion, streamOf(text("Hello"), finish("stop"), usageChunk, done), `[200,` + counts + `]`, true},
		{question, answerWith(200, `{"choices":[{}],"usage":`+counts+"}"), `[200,` + counts + `]`, true},
		{streamedQuestion, streamOf(delta(`{"role":"assistant","content":""}`)), `[200,"backend_error"]`, false},
		{question, answerWith(422, `{"detail":"Hello is wrong"}`), `[422,"invalid_backend_request"]`, false},
	} {
		address := listen(t, handlerOf(t, startBackend(t, c.backend)))
		pool, err := nnrp.NewPool([]string{address})
		require.NoError(t, err)
		var log strings.Builder
		gateway := openai.NewGateway(pool)
		gateway.Log = slog.New(slog.NewJSONHandler(&log, nil))
		post(gateway, c.request, "X-Request-Id", "mine")
		require.NoError(t, pool.Close())

		line := log.String()
		assert.Equal(t, 1, strings.Count(line, "\n"))
		assert.NotContains(t, line, "Hello")
		assert.Equal(t, `["INFO","mine","m","`+address+`"]`, gjson.Get(line, "[level,id,model,replica]").Raw)
		assert.Equal(t, c.want, gjson.Get(line, "[status,usage,code]").Raw)
		assert.Equal(t, c.hasToken, gjson.Get(line, "first_token").Exists())
	}
}
