package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/openai"
)

// The parts of a relay. Each hop's job has the address of the one behind it.
func init() {
	stacks["chat-backend"] = stack{serve: serveChatBackend}
	stacks["chat-handler"] = stack{serve: serveChatHandler}
	stacks["chat-gateway"] = stack{serve: serveChatGateway}
	stacks["reverse-proxy"] = stack{serve: serveReverseProxy}
}

func serveRelayHTTP(handler http.Handler) (string, error) {
	listener, err := wire.ListenTCP("127.0.0.1:0", nil)
	if err != nil {
		return "", err
	}
	go func() { log.Fatal(http.Serve(listener, handler)) }()
	return "http://" + listener.Addr().String(), nil
}

func relayTransport() *http.Transport {
	return &http.Transport{MaxIdleConnsPerHost: relayStreams, DialContext: (&net.Dialer{Control: wire.UnpaceLoopback}).DialContext}
}

// chatEvents is a whole stream, with the fields that vLLM's chunks have.
func chatEvents(tokens int) (events [][]byte) {
	add := func(delta, finish string) {
		events = append(events, fmt.Appendf(nil, `data: {"id":"chatcmpl-5f3c1e7a9b2d4c6e8f0a1b3c5d7e9f10","object":"chat.completion.chunk",`+
			`"created":1767225600,"model":"bench","choices":[{"index":0,"delta":%s,"logprobs":null,"finish_reason":%s}]}`+"\n\n", delta, finish))
	}
	add(`{"role":"assistant","content":""}`, "null")
	for i := range tokens {
		add(fmt.Sprintf(`{"content":" token %09d"}`, i), "null")
	}
	add("{}", `"stop"`)
	return append(events, []byte("data: [DONE]\n\n"))
}

// serveChatBackend flushes each token. When paced, it gives all chats theirs in one step, as a batching engine does.
func serveChatBackend(j job) (string, error) {
	const step = 10 * time.Millisecond
	events := chatEvents(j.Workload.Partials)
	return serveRelayHTTP(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		for i, event := range events {
			if j.Workload.Kind == pacing && i > 0 && i <= j.Workload.Partials {
				time.Sleep(time.Until(time.Now().Truncate(step).Add(step)))
			}
			_, _ = w.Write(event) // the client checks what came
			w.(http.Flusher).Flush()
		}
	}))
}

func serveChatHandler(j job) (string, error) {
	handler, err := openai.NewHandler(j.Address + "/v1")
	if err != nil {
		return "", err
	}
	bound, err := nnrp.NewServer(handler).Listen("nnrp://127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return bound[0], nil
}

func serveChatGateway(j job) (string, error) {
	pool, err := nnrp.NewPool([]string{j.Address})
	if err != nil {
		return "", err
	}
	return serveRelayHTTP(openai.NewGateway(pool))
}

func serveReverseProxy(j job) (string, error) {
	target, err := url.Parse(j.Address)
	if err != nil {
		return "", err
	}
	proxy := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, Transport: relayTransport(), BufferPool: new(proxyBuffers)}
	return serveRelayHTTP(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Or the first flush closes the request's body, which the proxy may still be reading.
		_ = http.NewResponseController(w).EnableFullDuplex()
		proxy.ServeHTTP(w, r)
	}))
}

type proxyBuffer = [32 << 10]byte

type proxyBuffers struct{ kept sync.Pool }

func (p *proxyBuffers) Put(buffer []byte) { p.kept.Put((*proxyBuffer)(buffer)) }

func (p *proxyBuffers) Get() []byte {
	if buffer, ok := p.kept.Get().(*proxyBuffer); ok {
		return buffer[:]
	}
	return new(proxyBuffer)[:]
}
