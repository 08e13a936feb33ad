//go:build live

package openai_test

import (
	"bytes"
	"io"
	"log/slog"
	"net/http"
	"os"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp/openai"
)

// TestLiveBackend compares a real model's answers, direct and over NNRP. Run it with `make openai-live`.
func TestLiveBackend(t *testing.T) {
	baseURL, model, key := os.Getenv("BASE_URL"), os.Getenv("MODEL"), os.Getenv("API_KEY")
	require.True(t, baseURL != "" && model != "", "set BASE_URL and MODEL, and API_KEY if the backend needs one")
	defer http.DefaultClient.CloseIdleConnections()
	taps := make(chan *tap, 1)
	client := openai.NewClient(connect(t, baseURL, openai.WithAPIKey(key), openai.WithLogger(slog.Default()), openai.WithHTTPClient(tapped(taps))))

	var directTimes, relayedTimes, outward, back []time.Duration
	for _, prompt := range []string{"What is the capital of France?", "Write a haiku about snow.", "Translate \"thank you\" into French and Japanese."} {
		body := map[string]any{"model": model, "messages": []openai.Message{{Role: "user", Content: prompt}}, "temperature": 0, "max_tokens": 32}
		streamDirectly(t, baseURL, key, body) // a cold prompt cache can change the numbers, and so the text
		whole, err := client.Chat(t.Context(), body)
		require.NoError(t, err)
		require.NotEmpty(t, whole.Text())
		<-taps
		t.Logf("%q: %q", prompt, whole.Text())
		for range 10 {
			direct, relayed := streamDirectly(t, baseURL, key, body), streamOverNNRP(t, client, body)
			require.Equal(t, direct.text.String(), relayed.text.String())
			directTimes, relayedTimes = append(directTimes, direct.last()), append(relayedTimes, relayed.last())

			backend := <-taps
			outward = append(outward, backend.posted.Sub(relayed.start))
			require.Len(t, backend.arrivals, len(relayed.times))
			for i, arrival := range backend.arrivals {
				back = append(back, relayed.times[i].Sub(arrival))
			}
		}
	}
	t.Logf("%d pairs gave equal text; the median answer took %v direct and %v over NNRP", len(outward), median(directTimes), median(relayedTimes))
	t.Logf("added, at the median: %v to a request, %v to each of %d tokens", median(outward), median(back), len(back))
}

// tap times the handler's side of one HTTP exchange. The model's own times vary by far more than we add.
type tap struct {
	io.ReadCloser
	posted   time.Time
	arrivals []time.Time // of each text
	pending  []byte
	closed   func()
}

var chunkWithText = regexp.MustCompile(`"content": ?"[^"]`)

func (t *tap) Read(p []byte) (int, error) {
	n, err := t.ReadCloser.Read(p)
	now := time.Now()
	t.pending = append(t.pending, p[:n]...)
	for {
		line, rest, whole := bytes.Cut(t.pending, []byte("\n"))
		if !whole {
			return n, err
		}
		t.pending = rest
		if chunkWithText.Match(line) {
			t.arrivals = append(t.arrivals, now)
		}
	}
}

func (t *tap) Close() error {
	t.closed()
	return t.ReadCloser.Close()
}

func tapped(finished chan<- *tap) *http.Client {
	return &http.Client{Transport: roundTrip(func(r *http.Request) (*http.Response, error) {
		t := &tap{posted: time.Now()}
		t.closed = sync.OnceFunc(func() { finished <- t })
		response, err := http.DefaultTransport.RoundTrip(r)
		if err == nil {
			t.ReadCloser, response.Body = response.Body, t
		}
		return response, err
	})}
}
