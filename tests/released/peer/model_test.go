//go:build released

package peer

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/openai"
	"github.com/nnrpgo/nnrp-go/nnrp/tensor"
)

func TestNamedTensors(t *testing.T) {
	r := start(t, settings{Model: "tensor"})
	session := r.session()
	for _, count := range []int{3, 3 << 20} {
		x := slices.Repeat([]float32{1.5}, count)
		outputs, err := tensor.Call(r.ctx, session, tensor.Map{"x": tensor.New(x, 1, count)}, nil)
		require.NoError(t, err)
		y, err := tensor.Get[float32](outputs, "y", 1, count)
		require.NoError(t, err)
		assert.True(t, slices.Equal(slices.Repeat([]float32{3}, count), y))
	}
	// The builds name these errors by different drop reasons, so only the diagnostic carries over.
	for want, inputs := range map[error]tensor.Map{
		nnrp.ErrNotInBody:     {"z": tensor.New([]float32{1}, 1, 1)},
		nnrp.ErrShape:         {"x": tensor.New([]float32{1, 2}, 2, 1)},
		nnrp.ErrDTypeMismatch: {"x": tensor.New([]int64{1}, 1, 1)},
	} {
		_, err := tensor.Call(r.ctx, session, inputs, nil)
		var drop *nnrp.DropError
		require.ErrorAs(t, err, &drop)
		assert.Contains(t, drop.Diagnostic, want.Error())
	}
}

func TestARequestUsesACachedObject(t *testing.T) {
	r := start(t, settings{Model: "camera"})
	session := r.session(nnrp.WithProfile(gen.ProfileTensor))
	for key, size := range []int{100, 100 * kib, 12 * mib} {
		whole, err := nnrp.DenseTensor([]uint8{1}, []int{1}, gen.LayoutNHWC)
		require.NoError(t, err)
		whole.Camera = payload(size)
		object, err := whole.Object(gen.CacheCameraBlock)
		require.NoError(t, err)
		referring := whole
		referring.Camera = nil
		referring.CameraRef = &gen.ObjectReferenceBlock{ObjectKind: gen.CacheCameraBlock, CacheKeyLo: uint64(key)}
		request, err := nnrp.TensorRequest(referring)
		require.NoError(t, err)

		_, err = nnrp.Call(r.ctx, session, request)
		var miss *nnrp.DropError
		require.ErrorAs(t, err, &miss)
		assert.Equal(t, gen.DropObjectInvalidated, miss.Reason)

		_, err = session.PutCache(r.ctx, gen.CachePutMetadata{ObjectKind: gen.CacheCameraBlock, CacheKeyLo: uint64(key)}, object)
		require.NoError(t, err)
		assert.Equal(t, checksum(whole.Camera), r.call(session, request))
	}
}

func TestChat(t *testing.T) {
	r := start(t, settings{Model: "chat"})
	client := openai.NewClient(r.pool())
	message := openai.Message{Role: "user", Content: "to be or not"}
	request := map[string]any{"model": "parrot", "messages": []openai.Message{message}}

	answer, err := client.Chat(r.ctx, request)
	require.NoError(t, err)
	assert.Equal(t, message.Content, answer.Text())

	var words []string
	for event, err := range client.ChatStream(r.ctx, request) {
		require.NoError(t, err)
		if event.Delta != "" {
			words = append(words, event.Delta)
		}
	}
	assert.Equal(t, []string{"to ", "be ", "or ", "not"}, words)

	request["messages"] = []openai.Message{message, message}
	_, err = client.Chat(r.ctx, request)
	var refusal *openai.Error
	require.ErrorAs(t, err, &refusal)
	assert.Equal(t, 429, refusal.Status)
	assert.Equal(t, "too busy", refusal.Message)
}
