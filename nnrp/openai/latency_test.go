package openai_test

import (
	"bytes"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tmaxmax/go-sse"

	"github.com/nnrpgo/nnrp-go/nnrp/openai"
)

// timedText is a streamed answer, with the time at which each part of it came.
type timedText struct {
	text  strings.Builder
	start time.Time
	times []time.Time
}

func (t *timedText) add(delta string) {
	if delta != "" {
		t.times = append(t.times, time.Now())
		t.text.WriteString(delta)
	}
}

func (t *timedText) last() time.Duration { return t.times[len(t.times)-1].Sub(t.start) }

func streamDirectly(t testing.TB, baseURL, key string, body map[string]any) *timedText {
	got := &timedText{start: time.Now()}
	body = maps.Clone(body)
	body["stream"] = true
	data, err := json.Marshal(body)
	require.NoError(t, err)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, strings.TrimSuffix(baseURL, "/")+"/chat/completions", bytes.NewReader(data))
	require.NoError(t, err)
	request.Header.Set("Content-Type", "application/json")
	request.Header["Idempotency-Key"] = nil // try again if a kept connection is dead
	if key != "" {
		request.Header.Set("Authorization", "Bearer "+key)
	}
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	require.Equal(t, http.StatusOK, response.StatusCode)
	for event, err := range sse.Read(response.Body, nil) {
		require.NoError(t, err)
		var chunk struct {
			Choices []struct{ Delta openai.Message }
		}
		if event.Data != done {
			require.NoError(t, json.Unmarshal([]byte(event.Data), &chunk))
		}
		for _, choice := range chunk.Choices {
			got.add(choice.Delta.Content)
		}
	}
	return got
}

func streamOverNNRP(t testing.TB, client *openai.Client, body map[string]any) *timedText {
	got := &timedText{start: time.Now()}
	for event, err := range client.ChatStream(t.Context(), body) {
		require.NoError(t, err)
		got.add(event.Delta)
	}
	return got
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

// BenchmarkAddedLatency alternates direct and relayed requests to a backend that takes no time.
func BenchmarkAddedLatency(b *testing.B) {
	for name, tokens := range map[string]int{"1 token": 1, "100 tokens": 100} {
		b.Run(name, func(b *testing.B) {
			baseURL := startBackend(b, streamOf(append(slices.Repeat([]string{text(" word")}, tokens), finish("stop"), done)...))
			client := openai.NewClient(connect(b, baseURL))
			var direct, relayed []time.Duration
			for b.Loop() {
				direct = append(direct, streamDirectly(b, baseURL, "", hello).last())
				relayed = append(relayed, streamOverNNRP(b, client, hello).last())
			}
			b.ReportMetric(float64(median(direct).Microseconds()), "direct-µs")
			b.ReportMetric(float64(median(relayed).Microseconds()), "nnrp-µs")
		})
	}
}
