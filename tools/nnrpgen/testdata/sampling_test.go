package sampling_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// This compiles only once sampling.yaml is part of the schema.
func TestSamplingUpdateReachesTheServer(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	events := make(chan nnrp.RuntimeEvent, 1)
	server := nnrp.NewServer(
		nnrp.HandlerFunc(func(ctx context.Context, _ *nnrp.Operation) error {
			<-ctx.Done()
			return ctx.Err()
		}),
		nnrp.WithEventHandler(func(_ context.Context, _ *nnrp.ServerSession, event nnrp.RuntimeEvent) {
			if event.Header.Type == gen.MessageSamplingUpdate {
				events <- event
			}
		}))
	defer server.Close()
	addresses, err := server.Listen("nnrp://127.0.0.1:0")
	require.NoError(t, err)
	client, err := nnrp.Dial(ctx, addresses[0])
	require.NoError(t, err)
	defer client.Close()
	session, err := client.OpenSession(ctx)
	require.NoError(t, err)
	id, err := session.SubmitNoWait(ctx, nnrp.TokenRequest("hello"))
	require.NoError(t, err)

	update := gen.SamplingMetadata{OperationID: id, Strategy: gen.SamplingTopK}
	var invalid *gen.ValidationError
	require.ErrorAs(t, session.UpdateSampling(ctx, update, nil), &invalid)
	assert.Equal(t, "top_k_set", invalid.Rule)

	update.TopK = 40
	require.NoError(t, session.UpdateSampling(ctx, update, []byte("END")))
	select {
	case event := <-events:
		got := event.Metadata().(gen.SamplingMetadata)
		assert.NotZero(t, got.ControlSequence)
		update.ControlSequence, update.StopBytes = got.ControlSequence, 3
		assert.Equal(t, update, got)
		assert.Equal(t, id, event.OperationID)
		assert.Equal(t, "END", string(event.Body))
	case <-ctx.Done():
		t.Fatal("the server saw no update")
	}
}
