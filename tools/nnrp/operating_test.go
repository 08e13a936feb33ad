//go:build unix

package main

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

// process is a server of its own, which a test can send signals.
type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr *bufio.Scanner
	address        string // the first that it printed
}

func start(t *testing.T, args ...string) *process {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	cmd := exec.CommandContext(ctx, os.Args[0], args...)
	cmd.Env = append(os.Environ(), asProgram+"=1", "GORACE=atexit_sleep_ms=0")
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	stderr, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		cancel()
		_ = cmd.Wait()
	})
	p := &process{t: t, cmd: cmd, stdout: bufio.NewScanner(stdout), stderr: bufio.NewScanner(stderr)}
	p.address = lineWith(t, p.stdout, "://")
	return p
}

func startGateway(t *testing.T, args ...string) *process {
	return start(t, append([]string{"gateway", "--listen", "127.0.0.1:0"}, args...)...)
}

// lineWith returns the next line that holds text.
func lineWith(t *testing.T, lines *bufio.Scanner, text string) string {
	t.Helper()
	var passed []string
	for lines.Scan() {
		if strings.Contains(lines.Text(), text) {
			return lines.Text()
		}
		passed = append(passed, lines.Text())
	}
	require.FailNow(t, "no line has "+text, "%q, %v", passed, lines.Err())
	return ""
}

func (p *process) signal(signal os.Signal) { require.NoError(p.t, p.cmd.Process.Signal(signal)) }

// reload sends SIGHUP, and waits until so many settings have been judged.
func (p *process) reload(settings int) {
	p.signal(syscall.SIGHUP)
	for range settings {
		lineWith(p.t, p.stderr, "reload")
	}
}

func (p *process) healthURL() string {
	_, url, _ := strings.Cut(lineWith(p.t, p.stderr, "health checks"), "url=")
	return strings.TrimSuffix(url, "/health")
}

func (p *process) exitCode() int {
	_ = p.cmd.Wait()
	return p.cmd.ProcessState.ExitCode()
}

// renewable is a certificate whose files can be given another's content.
type renewable struct{ cert, key string }

func newRenewable(t *testing.T, from *rustpeer.Cert) renewable {
	r := renewable{fileOf(t, nil), fileOf(t, nil)}
	r.renew(t, from)
	return r
}

func (r renewable) renew(t *testing.T, from *rustpeer.Cert) {
	rewrite(t, r.cert, certificatePEM(from))
	rewrite(t, r.key, contentOf(t, from.KeyFile))
}

func pairOf(t *testing.T, cert *rustpeer.Cert) []tls.Certificate {
	pair, err := (&identityFlags{cert: cert.CertFile, key: cert.KeyFile}).load()
	require.NoError(t, err)
	return pair
}

func trusting(t *testing.T, cert *rustpeer.Cert) *tls.Config {
	return &tls.Config{RootCAs: poolOf([]*x509.Certificate{pairOf(t, cert)[0].Leaf})}
}

func TestServeRenewsItsFilesOnEveryCarrier(t *testing.T) {
	t.Parallel()
	oldServer, newServer, oldClient, newClient := rustpeer.NewCert(t), rustpeer.NewCert(t), rustpeer.NewCert(t), rustpeer.NewCert(t)
	files, clientCA, token := newRenewable(t, oldServer), fileOf(t, oldClient.DER), fileOf(t, []byte("old"))
	server := start(t, "serve", "--cert", files.cert, "--key", files.key, "--client-ca", clientCA, "--token-file", token,
		"--listen", "nnrps://127.0.0.1:0", "--listen", "quic://127.0.0.1:0", "--listen", "wss://127.0.0.1:0")
	addresses := []string{strings.Replace(server.address, "nnrps", "tcp", 1), lineWith(t, server.stdout, "quic"), lineWith(t, server.stdout, "wss")}
	expect := func(code int, trusted, client *rustpeer.Cert, token string) {
		t.Helper()
		for _, address := range addresses {
			got := piped(t, "", "call", address, "hi", "--ca", trusted.CertFile, "--cert", client.CertFile, "--key", client.KeyFile,
				"--token-file", fileOf(t, []byte(token)))
			assert.Equal(t, code, got.code, "%s: %s", address, got.stderr)
		}
	}
	expect(0, oldServer, oldClient, "old")

	// A client that resumes its TLS session must not get past the new authority.
	resuming := trusting(t, oldServer)
	resuming.Certificates, resuming.ClientSessionCache = pairOf(t, oldClient), tls.NewLRUClientSessionCache(1)
	resumes := func() bool {
		conn, err := tls.Dial("tcp", strings.TrimPrefix(addresses[0], "tcp://"), resuming)
		if err != nil {
			return false
		}
		defer conn.Close()
		_ = conn.CloseWrite()
		_, _ = io.ReadAll(conn) // for the ticket
		return conn.ConnectionState().DidResume
	}
	resumes()
	require.True(t, resumes())

	files.renew(t, newServer)
	rewrite(t, clientCA, newClient.DER)
	rewrite(t, token, []byte("new"))
	server.reload(3)
	assert.False(t, resumes())
	expect(0, newServer, newClient, "new")
	expect(exitUnreachable, oldServer, newClient, "new")
	expect(exitUnreachable, newServer, oldClient, "new")
	expect(exitFailed, newServer, newClient, "old")

	for _, path := range []string{files.cert, clientCA, token} {
		rewrite(t, path, nil)
	}
	server.reload(3)
	expect(0, newServer, newClient, "new")
	expect(exitUnreachable, newServer, oldClient, "new")
	piped(t, "", "call", addresses[0], "hi", "--ca", newServer.CertFile, "--cert", newClient.CertFile, "--key", newClient.KeyFile).
		failsWith(t, exitFailed, "the token is missing")
}

const wholeAnswer = `{"choices":[{"index":0,"message":{"role":"assistant","content":%q},"finish_reason":"stop"}]}`

func TestServeRenewsItsBackendsKeyAndAuthority(t *testing.T) {
	t.Parallel()
	engineCert := rustpeer.NewCert(t)
	engine := httptest.NewUnstartedServer(listingModel(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, wholeAnswer, r.Header.Get("Authorization"))
	}))
	engine.TLS, engine.Config.ErrorLog = &tls.Config{Certificates: pairOf(t, engineCert)}, log.New(io.Discard, "", 0)
	engine.StartTLS()
	t.Cleanup(engine.Close)
	ca, key := fileOf(t, rustpeer.NewCert(t).DER), fileOf(t, []byte("old"))
	server := start(t, "serve", "--listen", anyPort, "--openai", engine.URL, "--openai-ca", ca, "--openai-key-file", key)
	chat := []string{"chat", server.address, "--model", "m", "hi"}
	assert.Equal(t, exitFailed, piped(t, "", chat...).code)

	rewrite(t, ca, engineCert.DER)
	server.reload(1)
	assert.Equal(t, "Bearer old\n", succeeds(t, "", chat...))
	rewrite(t, key, []byte("\ufeffnew\r\n"))
	server.reload(1)
	assert.Equal(t, "Bearer new\n", succeeds(t, "", chat...))
}

func TestGatewayRenewsWhatItShowsToServers(t *testing.T) {
	t.Parallel()
	engine := httptest.NewServer(listingModel(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, wholeAnswer, "hi") }))
	t.Cleanup(engine.Close)
	for _, scheme := range []string{"nnrps", "quic", "wss"} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			server, client, other := rustpeer.NewCert(t), rustpeer.NewCert(t), rustpeer.NewCert(t)
			address := serving(t, "--listen", scheme+"://127.0.0.1:0", "--openai", engine.URL, "--cert", server.CertFile, "--key", server.KeyFile,
				"--client-ca", client.CertFile, "--token-file", fileOf(t, []byte("right")))
			files, ca, token := newRenewable(t, other), fileOf(t, other.DER), fileOf(t, []byte("wrong"))
			gateway := startGateway(t, strings.Replace(address, "nnrps", "tcp", 1),
				"--cert", files.cert, "--key", files.key, "--ca", ca, "--upstream-token-file", token)
			assert.Contains(t, lineWith(t, gateway.stderr, "plain HTTP"), "--cert is a client certificate")
			assert.Regexp(t, "^503 ", fetch(t, gateway.address, "a"))

			files.renew(t, client)
			rewrite(t, ca, server.DER)
			rewrite(t, token, []byte("right"))
			gateway.reload(3)
			awaitHealth(t, gateway.address, "200")
			assert.Regexp(t, "^200 ", fetch(t, gateway.address, "a"))
			gateway.signal(syscall.SIGTERM) // a server would wait for a QUIC client that was killed
			assert.Zero(t, gateway.exitCode())
		})
	}
}

func TestGatewayServesHTTPSAndRenewsWhatItShowsToCallers(t *testing.T) {
	t.Parallel()
	engine := httptest.NewServer(listingModel(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, wholeAnswer, "hi") }))
	t.Cleanup(engine.Close)
	first, second := rustpeer.NewCert(t), rustpeer.NewCert(t)
	files, token := newRenewable(t, first), fileOf(t, []byte("old"))
	gateway := start(t, "gateway", "--listen", "https://127.0.0.1:0", "--https-cert", files.cert, "--https-key", files.key,
		"--token-file", token, serving(t, "--listen", anyPort, "--openai", engine.URL))
	ask := func(trusted *rustpeer.Cert, key string) string {
		transport := &http.Transport{TLSClientConfig: trusting(t, trusted), ForceAttemptHTTP2: true}
		defer transport.CloseIdleConnections()
		request := chatRequest(t, gateway.address, "a")
		request.Header.Set("Authorization", "Bearer "+key)
		response, err := transport.RoundTrip(request)
		if err != nil {
			return err.Error()
		}
		defer response.Body.Close()
		return response.Proto + " " + response.Status
	}
	assert.Equal(t, "HTTP/2.0 200 OK", ask(first, "old"))

	files.renew(t, second)
	rewrite(t, token, []byte("new"))
	gateway.reload(2)
	assert.Equal(t, "HTTP/2.0 200 OK", ask(second, "new"))
	assert.Contains(t, ask(second, "old"), "401")
	assert.Contains(t, ask(first, "new"), "certificate")

	rewrite(t, token, nil)
	gateway.reload(2)
	assert.Contains(t, ask(second, ""), "401")
	assert.Equal(t, "HTTP/2.0 200 OK", ask(second, "new"))
}

// pausingEngine streams one token, and the rest once finish is called.
func pausingEngine(t *testing.T) (url string, finish func()) {
	finished, finish := context.WithCancel(t.Context())
	engine := httptest.NewServer(listingModel(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `data: {"choices":[{"index":0,"delta":{"content":"first"}}]}`+"\n\n")
		w.(http.Flusher).Flush()
		<-finished.Done()
		fmt.Fprint(w, `data: {"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}`+"\n\ndata: [DONE]\n\n")
	}))
	t.Cleanup(engine.Close)
	return engine.URL, finish
}

// streamThrough starts both commands, one of them with flags, and returns that one and an answer that has begun.
func streamThrough(t *testing.T, engine, command string, flags ...string) (*process, io.Reader) {
	flagsOf := map[string][]string{command: flags}
	server := start(t, slices.Concat([]string{"serve", "--listen", anyPort, "--openai", engine}, flagsOf["serve"])...)
	gateway := startGateway(t, append(flagsOf["gateway"], server.address)...)
	response, err := http.Post(gateway.address+"/v1/chat/completions", "application/json",
		strings.NewReader(`{"model":"m","stream":true,"messages":[{"role":"user","content":"hi"}]}`))
	require.NoError(t, err)
	t.Cleanup(func() { response.Body.Close() })
	require.Equal(t, http.StatusOK, response.StatusCode)
	return map[string]*process{"serve": server, "gateway": gateway}[command], response.Body
}

func restOf(t *testing.T, answer io.Reader) string {
	rest, err := io.ReadAll(answer)
	require.NoError(t, err)
	return string(rest)
}

func TestAnAnswerOutlivesSIGTERMOrEndsWithAnError(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"serve", "gateway"} {
		t.Run(command+" lets it finish, and frees its port", func(t *testing.T) {
			t.Parallel()
			engine, finish := pausingEngine(t)
			p, answer := streamThrough(t, engine, command, "--health-listen", "127.0.0.1:0", "--grace", "1h")
			health := p.healthURL()
			awaitHealth(t, health, "200")
			p.signal(syscall.SIGTERM)
			lineWith(t, p.stderr, "waiting for the running answers")
			p.signal(syscall.SIGHUP)
			assert.Regexp(t, "^503 .*shutting down", fetch(t, health, ""))
			_, hostPort, _ := strings.Cut(p.address, "://")
			successor, err := net.Listen("tcp", hostPort)
			require.NoError(t, err)
			successor.Close()
			finish()
			assert.Contains(t, restOf(t, answer), "[DONE]")
			assert.Zero(t, p.exitCode())
		})
		t.Run(command+" cuts it after the grace", func(t *testing.T) {
			t.Parallel()
			engine, _ := pausingEngine(t)
			p, answer := streamThrough(t, engine, command, "--grace", "0")
			p.signal(syscall.SIGTERM)
			assert.Regexp(t, `data: \{"error":.*`+cutMessage+`.*\n\n$`, restOf(t, answer))
			assert.Zero(t, p.exitCode())
		})
		t.Run(command+" cuts it on a second signal", func(t *testing.T) {
			t.Parallel()
			engine, _ := pausingEngine(t)
			p, answer := streamThrough(t, engine, command, "--grace", "1h")
			p.signal(syscall.SIGTERM)
			lineWith(t, p.stderr, "waiting for the running answers")
			p.signal(os.Interrupt)
			assert.Contains(t, restOf(t, answer), cutMessage)
			assert.Equal(t, exitInterrupted, p.exitCode())
		})
	}
}

func TestBothCommandsAreHealthyOnlyWhileTheModelAnswers(t *testing.T) {
	t.Parallel()
	var loading atomic.Bool
	engine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if loading.Load() {
			http.Error(w, "loading the model", http.StatusServiceUnavailable)
			return
		}
		listingModel(nil).ServeHTTP(w, r)
	}))
	t.Cleanup(engine.Close)
	server := start(t, "serve", "--listen", anyPort, "--openai", engine.URL, "--health-listen", "127.0.0.1:0")
	urls := []string{server.healthURL(), startGateway(t, server.address).address}
	for _, status := range []string{"200", "503", "200"} {
		loading.Store(status == "503")
		for _, url := range urls {
			awaitHealth(t, url, status)
		}
	}
}

func TestGatewayLogsEachRequestButNoPrompt(t *testing.T) {
	model := servingModel(t)
	logOf := func(flags ...string) string {
		gateway := startGateway(t, append(flags, model, "--json", "--token-file", fileOf(t, []byte("hush")))...)
		url := jsonLines[struct{ URL string }](t, gateway.address)[0].URL
		assert.Regexp(t, "^200 ", fetch(t, url, "private", "Authorization", "Bearer hush", "X-Request-Id", "one"))
		assert.Regexp(t, "^401 ", fetch(t, url, "private", "Authorization", "Bearer hushed", "X-Request-Id", "two"))
		gateway.signal(syscall.SIGTERM)
		var log strings.Builder
		for gateway.stderr.Scan() {
			fmt.Fprintln(&log, gateway.stderr.Text())
		}
		return log.String()
	}
	log := logOf()
	assert.NotRegexp(t, "private|hush", log)
	type line struct {
		ID, Model, Replica string
		Status             int
	}
	assert.Contains(t, log, "plain HTTP")
	assert.ElementsMatch(t, []line{{}, {"one", "m", model, 200}, {ID: "two", Status: 401}}, jsonLines[line](t, log))
	assert.Empty(t, logOf("--log-level", "error"))
}

func TestATokenFromAPipeIsReadOnce(t *testing.T) {
	path := t.TempDir() + "/pipe"
	require.NoError(t, syscall.Mkfifo(path, 0o600))
	go func() { assert.NoError(t, os.WriteFile(path, []byte("hush"), 0o600)) }()
	token := &tokenFlag{path: path}
	for range 2 {
		got, err := token.load()
		require.NoError(t, err)
		assert.Equal(t, "hush", got)
		token.refresh(nil, true) // to open it again would wait for ever
	}
}
