package fleet_test

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/openai"
)

// unrouted hides that it is a pool.
type unrouted struct{ pool *nnrp.Pool }

func (u unrouted) Stream(ctx context.Context, request nnrp.Request) iter.Seq2[nnrp.Event, error] {
	return u.pool.Stream(ctx, request)
}

// BenchmarkRouting times a chat with routing and without, against models that answer at once.
func BenchmarkRouting(b *testing.B) {
	server := nnrp.NewServer(nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
		request, err := openai.ParseRequest(op.Request())
		return openai.NewWriter(ctx, op, request).End(err)
	}))
	defer server.Close()
	addresses, err := server.Listen(slices.Repeat([]string{"nnrp://127.0.0.1:0"}, 64)...)
	require.NoError(b, err)
	for _, size := range []struct{ replicas, messages int }{{1, 1}, {4, 1}, {64, 1}, {4, 100}, {4, 10_000}} {
		pool, err := nnrp.NewPool(addresses[:size.replicas])
		require.NoError(b, err)
		body, _ := json.Marshal(map[string]any{"model": "m", "messages": slices.Repeat([]openai.Message{user(strings.Repeat("word ", 100))}, size.messages)})
		for _, streamer := range []openai.Streamer{unrouted{pool}, pool} {
			b.Run(fmt.Sprintf("%+v/%T", size, streamer), func(b *testing.B) {
				client := openai.NewClient(streamer)
				for b.Loop() {
					for _, err := range client.Send(b.Context(), openai.Request{Body: json.RawMessage(body)}) {
						require.NoError(b, err)
					}
				}
			})
		}
		pool.Close()
	}
}
