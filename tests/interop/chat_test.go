package interop

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
	"github.com/nnrpgo/nnrp-go/nnrp/openai"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

func TestSubmitIsWhatTheRustBuilderMakes(t *testing.T) {
	submits := make(chan nnrp.Request, 1)
	client := openai.NewClient(nnrptest.NewSession(t, nnrp.HandlerFunc(func(_ context.Context, op *nnrp.Operation) error {
		submits <- op.Request()
		return nil
	})))
	for _, err := range client.Send(t.Context(), openai.Request{ID: "r", Body: map[string]int{"n": 1}, Policy: openai.Policy{TimeoutMs: 9}}) {
		require.NoError(t, err)
	}

	want := rustpeer.Build(t, rustpeer.Request{Kind: "typed", OperationID: 1, Frames: []rustpeer.Frame{{PayloadKind: 0x10, StreamSemantics: 1, Payload: []byte(
		`{"schema_version":"openai-compatible/1","operation":"chat.completions.create","request_id":"r","body":{"n":1},"nnrp":{"timeout_ms":9,"drop_on_error":true}}`,
	)}}})[0]
	got := <-submits
	got.Metadata.OperationID = 1
	metadata, err := got.Metadata.MarshalBinary()
	require.NoError(t, err)
	assert.Equal(t, []byte(want.Metadata), metadata)
	assert.Equal(t, []byte(want.Body), got.Body)
}
