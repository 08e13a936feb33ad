package fleet_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
	"github.com/nnrpgo/nnrp-go/nnrp/openai"
)

var quiet = slog.New(slog.DiscardHandler)

// engine is an OpenAI-compatible backend. Like llama.cpp it answers to any name, with the model that it has.
type engine struct {
	model      string        // with none, it has no /v1/models
	dead       bool          // it refuses connections
	hangs      bool          // it answers nothing
	status     int           // if set, of every answer but the list
	listStatus int           // if set, of the list
	delay      time.Duration // of every answer but the list
}

// replica is an engine behind a handler, on a fake clock.
type replica struct {
	address string
	server  atomic.Pointer[nnrptest.Server] // a timer may start it

	mu sync.Mutex
	engine
	lists, requests int
}

func (r *replica) runs(e engine) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.engine = e
}

func (r *replica) counts() (lists, requests int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.lists, r.requests
}

// RoundTrip answers with the replica's address as the text.
func (r *replica) RoundTrip(request *http.Request) (*http.Response, error) {
	isList := request.Method == http.MethodGet
	r.mu.Lock()
	e := r.engine
	if isList {
		r.lists++
	} else {
		r.requests++
	}
	number := r.requests
	r.mu.Unlock()

	w := httptest.NewRecorder()
	w.Header().Set("Content-Type", "application/json")
	switch {
	case e.dead:
		return nil, errors.New("connection refused")
	case e.hangs:
		<-request.Context().Done()
		return nil, request.Context().Err()
	case isList && e.model == "":
		http.NotFound(w, request)
	case isList && e.listStatus != 0:
		http.Error(w, `{"error":{"message":"no","type":"invalid_request_error"}}`, e.listStatus)
	case isList:
		fmt.Fprintf(w, `{"object":"list","data":[{"id":%q,"aliases":["also %[1]s"]}]}`, e.model)
	case e.status != 0:
		http.Error(w, `{"error":{"message":"no"}}`, e.status)
	default:
		select {
		case <-time.After(e.delay):
		case <-request.Context().Done():
		}
		fmt.Fprintf(w, `{"id":"id_%s_%d","model":%q,"choices":[{"index":0,"message":{"role":"assistant","content":%q},"finish_reason":"stop"}]}`,
			r.address, number, e.model, r.address)
	}
	return w.Result(), nil
}

type fleet struct {
	*nnrptest.Network
	t        *testing.T
	replicas []*replica
	pool     *nnrp.Pool
	gateway  *openai.Gateway
}

// withFleet runs test with a replica for each model, and a gateway over them. No address is real.
func withFleet(t *testing.T, models []string, test func(*testing.T, *fleet)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fleet{Network: nnrptest.NewNetwork(t), t: t}
		for _, model := range models {
			f.add(model)
		}
		f.newGateway()
		test(t, f)
	})
}

func (f *fleet) add(model string) *replica {
	r := &replica{address: fmt.Sprintf("nnrp://10.0.0.%d:4433", len(f.replicas)+1), engine: engine{model: model}}
	f.replicas = append(f.replicas, r)
	f.start(r)
	return r
}

func (f *fleet) start(r *replica) {
	handler, err := openai.NewHandler("http://engine.invalid/v1", openai.WithHTTPClient(&http.Client{Transport: r}), openai.WithLogger(quiet))
	require.NoError(f.t, err)
	r.server.Store(f.Serve(r.address, handler, nnrp.WithLogger(quiet)))
}

// replace puts another handler at a replica's address.
func (f *fleet) replace(r *replica, handler nnrp.HandlerFunc) {
	r.stop()
	r.server.Store(f.Serve(r.address, handler, nnrp.WithLogger(quiet)))
}

func (r *replica) stop() {
	r.server.Load().Close()
	time.Sleep(10 * time.Millisecond) // an idle client reads its link only after a moment
}

func addressesOf(replicas ...*replica) (addresses []string) {
	for _, r := range replicas {
		addresses = append(addresses, r.address)
	}
	return addresses
}

// newGateway starts a gateway that knows nothing, as another process would.
func (f *fleet) newGateway(options ...nnrp.PoolOption) {
	pool, err := nnrp.NewPool(addressesOf(f.replicas...), append(options, nnrp.WithClientOptions(nnrp.WithProviders(f.Provider())))...)
	require.NoError(f.t, err)
	f.t.Cleanup(func() { pool.Close() })
	f.pool, f.gateway = pool, openai.NewGateway(pool)
	f.gateway.Log = quiet
}

type answer struct {
	status int
	gjson.Result
}

func (a answer) replica() string { return a.Get("choices.0.message.content").Str }

func (f *fleet) post(path string, body any) answer {
	data, _ := json.Marshal(body)
	return f.request(http.MethodPost, path, strings.NewReader(string(data)))
}

func (f *fleet) request(method, path string, body io.Reader) answer {
	w := httptest.NewRecorder()
	f.gateway.ServeHTTP(w, httptest.NewRequestWithContext(f.t.Context(), method, "/v1/"+path, body))
	return answer{w.Code, gjson.Parse(w.Body.String())}
}

func user(text string) openai.Message { return openai.Message{Role: "user", Content: text} }

func (f *fleet) chat(model string, messages ...openai.Message) answer {
	return f.post("chat/completions", map[string]any{"model": model, "messages": messages})
}

// served starts 30 conversations with a model, and returns the replicas that answered.
func (f *fleet) served(model string) (addresses []string) {
	f.t.Helper()
	seen := map[string]bool{}
	for i := range 30 {
		a := f.chat(model, user(fmt.Sprint(i, time.Now())))
		require.Equal(f.t, http.StatusOK, a.status, a.Raw)
		seen[a.replica()] = true
	}
	for _, r := range f.replicas {
		if seen[r.address] {
			addresses = append(addresses, r.address)
		}
	}
	time.Sleep(time.Microsecond) // so that the next ones differ
	return addresses
}

func (f *fleet) ready() error {
	ctx, cancel := context.WithTimeout(f.t.Context(), time.Second)
	defer cancel()
	return f.gateway.Ready(ctx)
}
