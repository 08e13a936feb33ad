//go:build live

package fleet_test

import (
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/openai"
)

// TestLiveAffinity counts the tokens that real replicas of one model find cached, with routing and without.
// BASE_URLS has their URLs, with spaces between.
func TestLiveAffinity(t *testing.T) {
	urls := strings.Fields(os.Getenv("BASE_URLS"))
	require.Greater(t, len(urls), 1, "set BASE_URLS to two or more backends")
	var addresses []string
	for _, url := range urls {
		handler, err := openai.NewHandler(url)
		require.NoError(t, err)
		server := nnrp.NewServer(handler)
		defer server.Close()
		bound, err := server.Listen("nnrp://127.0.0.1:0")
		require.NoError(t, err)
		addresses = append(addresses, bound...)
	}
	pool, err := nnrp.NewPool(addresses)
	require.NoError(t, err)
	defer pool.Close()
	models, err := openai.NewClient(pool).Models(t.Context())
	require.NoError(t, err)

	for _, users := range []int{1, 8} {
		byLoad := converse(t, pool, unrouted{pool}, models[0].ID, users)
		routed := converse(t, pool, pool, models[0].ID, users)
		t.Logf("%d at once, by load alone: %v", users, byLoad)
		t.Logf("%d at once, routed:        %v", users, routed)
		assert.GreaterOrEqual(t, 10*routed.warm, 9*routed.followUps)
		assert.LessOrEqual(t, routed.busiest, 1.25)
	}
}

type tally struct {
	followUps, warm int // a warm one found all of the turn before it cached
	computed        int64
	busiest         float64 // its requests, as a multiple of the mean
}

func (c tally) String() string {
	return fmt.Sprintf("%d of %d follow-ups cached, %d tokens computed, the busiest replica at %.2f times the mean", c.warm, c.followUps, c.computed, c.busiest)
}

// converse holds 64 conversations of four turns, which share a system prompt.
func converse(t *testing.T, pool *nnrp.Pool, streamer openai.Streamer, model string, users int) (count tally) {
	const conversations, turns = 64, 4
	var mu sync.Mutex
	served := map[string]int{}
	noteReplica := func(r *nnrp.Request) {
		r.Started = func(session *nnrp.Session, _ uint64) {
			mu.Lock()
			defer mu.Unlock()
			served[pool.AddressOf(session)]++
		}
	}
	hold := func() {
		messages := []openai.Message{{Role: "system", Content: strings.Repeat("Be brief. ", 10)}}
		var before int64
		for turn := range turns {
			messages = append(messages, user(strings.Repeat(rand.Text(), 6)))
			request := openai.Request{Body: map[string]any{"model": model, "messages": messages, "max_tokens": 2}, Prepare: noteReplica}
			var answer gjson.Result
			for event, err := range openai.NewClient(streamer).Send(t.Context(), request) {
				assert.NoError(t, err)
				answer = gjson.ParseBytes(event.Body)
			}
			messages = append(messages, openai.Message{Role: "assistant", Content: answer.Get("choices.0.message.content").Str})
			prompt := answer.Get("usage.prompt_tokens").Int()
			cached := max(answer.Get("timings.cache_n").Int(), answer.Get("usage.prompt_tokens_details.cached_tokens").Int())
			mu.Lock()
			count.computed += prompt - cached
			if turn > 0 {
				count.followUps++
			}
			if turn > 0 && cached >= before {
				count.warm++
			}
			mu.Unlock()
			before = prompt
		}
	}
	var all sync.WaitGroup
	for range users {
		all.Go(func() {
			for range conversations / users {
				hold()
			}
		})
	}
	all.Wait()
	count.busiest = float64(slices.Max(slices.Collect(maps.Values(served)))*len(pool.Stats().Endpoints)) / (conversations * turns)
	return count
}
