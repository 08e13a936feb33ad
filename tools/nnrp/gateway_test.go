package main

import (
	"bufio"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

// gatewayTo runs nnrp gateway until the test ends, and returns its URL.
func gatewayTo(t *testing.T, args ...string) string {
	reader, writer := io.Pipe()
	code := make(chan int, 1)
	go func() {
		defer writer.Close()
		code <- (&app{stdout: writer, stderr: t.Output()}).run(t.Context(), append([]string{"gateway", "--listen", "127.0.0.1:0"}, args...))
	}()
	t.Cleanup(func() { assert.Zero(t, <-code) })
	line, err := bufio.NewReader(reader).ReadString('\n')
	require.NoError(t, err)
	return strings.TrimSpace(line)
}

func chatRequest(t *testing.T, url, question string) *http.Request {
	request, err := http.NewRequest(http.MethodPost, url+"/v1/chat/completions",
		strings.NewReader(`{"model":"m","messages":[{"role":"user","content":"`+question+`"}]}`))
	require.NoError(t, err)
	return request
}

func awaitHealth(t *testing.T, url, status string) {
	t.Helper()
	has := func() bool { return strings.HasPrefix(fetch(t, url, ""), status) }
	require.Eventually(t, has, patience/2, 20*time.Millisecond, "%s/health never gave %s", url, status)
}

// fetch returns the status and the body, as one text. Without a question it asks for the health.
func fetch(t *testing.T, url, question string, header ...string) string {
	request, err := http.NewRequest(http.MethodGet, url+"/health", nil)
	require.NoError(t, err)
	if question != "" {
		request = chatRequest(t, url, question)
	}
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	request.Host, request.Close = request.Header.Get("Host"), true
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.Status + " " + string(body)
}

func TestGatewayServesChatsButNoOtherSite(t *testing.T) {
	model := servingModel(t)
	url := gatewayTo(t, model)
	assert.Regexp(t, `^200 .*"m:u\(a\)"`, fetch(t, url, "a"))
	assert.Regexp(t, "^400 .*no such luck", fetch(t, url, "fail"))
	assert.Regexp(t, "^403 ", fetch(t, url, "a", "Origin", "https://other.example"))
	assert.Regexp(t, "^403 ", fetch(t, url, "a", "Origin", "http://other.example", "Host", "other.example", "Sec-Fetch-Site", "same-origin"))
	assert.Regexp(t, "^200 ", fetch(t, url, ""))
	assert.Regexp(t, "^504 ", fetch(t, gatewayTo(t, model, "--timeout", "50ms"), "hang"))
	assert.Regexp(t, "^503 ", fetch(t, gatewayTo(t, "unix://"+filepath.ToSlash(filepath.Join(t.TempDir(), "s"))), ""))
}

func TestGatewayRequiresOneTokenAndGivesAnother(t *testing.T) {
	t.Setenv(tokenVariable, "inner")
	model := servingModel(t)
	t.Setenv(tokenVariable, "outer")
	t.Setenv(upstreamTokenVariable, "inner")
	url := gatewayTo(t, model)
	for header, status := range map[string]string{"": "^401 ", "Bearer inner": "^401 ", "Basic outer": "^401 ", "bearer outer": "^200 "} {
		assert.Regexp(t, status, fetch(t, url, "a", "Authorization", header), header)
	}
	assert.Regexp(t, "^200 ", fetch(t, url, ""))
}

func TestGatewayLetsATrustedPageReadItsAnswersAndRefusals(t *testing.T) {
	const page = "https://app.example"
	model := servingModel(t)
	url := gatewayTo(t, model, "--token-file", fileOf(t, []byte("hush")), "--trust-origin", "HTTPS://App.Example:443/", "--trust-origin", "http://b.example")
	for _, c := range []struct {
		method, origin, token string
		status                int
		allowed               string
	}{
		{http.MethodOptions, page, "", http.StatusNoContent, page},
		{http.MethodPost, page, "", http.StatusUnauthorized, page},
		{http.MethodPost, page, "hush", http.StatusOK, page},
		{http.MethodPost, "https://other.example", "hush", http.StatusForbidden, ""},
	} {
		request := chatRequest(t, url, "a")
		request.Method, request.Close = c.method, true
		request.Header = http.Header{"Origin": {c.origin}, "Authorization": {"Bearer " + c.token}, "Access-Control-Request-Method": {"POST"}}
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		response.Body.Close()
		assert.Equal(t, []any{c.status, c.allowed}, []any{response.StatusCode, response.Header.Get("Access-Control-Allow-Origin")}, c)
	}
	behindProxy := gatewayTo(t, model, "--trust-origin", page)
	assert.Regexp(t, "^200 ", fetch(t, behindProxy, "a", "Origin", page, "Host", "api.example"))
	for _, wrong := range []string{"*", "https://*.example", "app.example", page + "/chat", page + ",http://b.example"} {
		piped(t, "", "gateway", model, "--trust-origin", wrong).failsWith(t, exitUsage, "takes one origin")
	}
}

func TestGatewayFlagsRaiseThePoolsBounds(t *testing.T) {
	address := rustpeer.StartServer(t, rustpeer.TCP).Locator
	for flags, want := range map[string]int{
		"": 16, "--max-foreign-sessions=10": 20, "--max-in-flight=3": 24, "--max-sessions=2": 4,
	} {
		g, cmd := (&app{stderr: t.Output()}).newGateway()
		require.NoError(t, cmd.ParseFlags(strings.Fields(flags)))
		pool, err := g.pool([]string{address})
		require.NoError(t, err)
		var callers sync.WaitGroup
		for range 40 {
			callers.Go(func() { _, _ = pool.Submit(t.Context(), nnrp.RawRequest([]byte("hold"))) })
		}
		settled := func() bool { stats := pool.Stats(); return stats.InFlight == want && stats.Waiting == 40-want }
		assert.Eventually(t, settled, 30*time.Second, time.Millisecond, flags)
		assert.Never(t, func() bool { return pool.Stats().InFlight > want }, 100*time.Millisecond, time.Millisecond, flags)
		require.NoError(t, pool.Close())
		callers.Wait()
	}
	piped(t, "", "gateway", "--max-foreign-sessions", "-1", address).failsWith(t, exitUsage, "cannot be negative")
	piped(t, "", "gateway", "--max-in-flight", "70000", address).failsWith(t, exitUsage, "--max-in-flight must be")
}

func TestGatewayIsOpenOnlyOnLoopback(t *testing.T) {
	// No such port can be bound, whatever the check does.
	piped(t, "", "gateway", "--listen", ":99999", "127.0.0.1:1").failsWith(t, exitUsage, "require a token")
	piped(t, "", "gateway", "--listen", "8433", "127.0.0.1:1").failsWith(t, exitUsage, "HOST:PORT")
}
