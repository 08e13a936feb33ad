package openai_test

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/openai"
)

func TestGatewayLetsInTheOriginsThatItIsToldToTrust(t *testing.T) {
	gateway := openai.NewGateway(nil) // no request here has a body that it would send on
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
