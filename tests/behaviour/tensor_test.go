package behaviour_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/tensor"
)

// Both servers echo a request's body, so each of these reads in a result what it put in a request.

func TestNamedTensorsComeBackAsSent(t *testing.T) {
	everywhere(t, func(r *rig) {
		session, random := r.open(), rand.NewChaCha8([32]byte{})
		var outputs tensor.Map
		for _, size := range []struct{ count, elements int }{{1, 0}, {3, 5}, {1000, 33}, {3, 100_000}} {
			inputs := tensor.Map{}
			for i := range size.count {
				dtype := []tensor.DType{tensor.F8E4M3, tensor.BF16, tensor.F32, tensor.I64}[i%4]
				data := make([]byte, size.elements*dtype.Size())
				_, _ = random.Read(data)
				inputs[fmt.Sprint("t", i)] = tensor.Tensor{DType: dtype, Shape: []int{1, size.elements}, Data: data}
			}
			var err error
			outputs, err = tensor.Call(r.ctx, session, inputs, outputs, nnrp.Labels{"tenant": "acme"})
			require.NoError(r, err)
			require.True(r, assert.ObjectsAreEqual(inputs, outputs), "%+v", size)
		}
	})
}

// hint is a critical extension.
type hint struct{ text string }

func (hint) ExtensionType() uint16                   { return 0x8001 }
func (hint) ExtensionCritical() bool                 { return true }
func (h hint) AppendBinary(b []byte) ([]byte, error) { return append(b, h.text...), nil }
func (h *hint) UnmarshalBinary(data []byte) error    { h.text = string(data); return nil }

func TestExtensionsAndShapesPassThroughARustServer(t *testing.T) {
	againstRust(t, func(r *rig) {
		sent := nnrp.Dense[float32]{Data: []float32{1, 2, 3, 4, 5, 6}, Shape: []int{3, 2, 1}, Layout: gen.LayoutNCHW}
		request, err := sent.Request()
		require.NoError(r, err)
		require.NoError(r, request.SetExtension(hint{"fast"}, nnrp.Labels{"id": "7"}))
		result, err := nnrp.Call(r.ctx, r.open(nnrp.WithProfile(gen.ProfileTensor)), request)
		require.NoError(r, err)

		var got hint
		var labels nnrp.Labels
		require.NoError(r, result.Extension(&got))
		require.NoError(r, result.Extension(&labels))
		assert.Equal(r, hint{"fast"}, got)
		assert.Equal(r, nnrp.Labels{"id": "7"}, labels)
		_, err = nnrp.ReadDense[float32](result)
		assert.ErrorIs(r, err, nnrp.ErrUnknownExtension)
		dense, err := nnrp.ViewDense[float32](result.Knowing(got))
		require.NoError(r, err)
		assert.Equal(r, sent, dense)
	})
}

func TestAGoHandlerReadsExtensions(t *testing.T) {
	onRuntimes(t, func(r *rig) {
		r.serveGo(nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
			var got hint
			assert.NoError(r, op.Request().Extension(&got))
			inputs, err := tensor.Read(op.Request().Knowing(got))
			if err != nil {
				return err
			}
			return inputs.Reply(ctx, op, nnrp.Labels{"hint": got.text})
		}))
		request, err := tensor.Map{}.Request()
		require.NoError(r, err)
		require.NoError(r, request.SetExtension(hint{"fast"}))
		result, err := nnrp.Call(r.ctx, r.open(), request)
		require.NoError(r, err)
		var labels nnrp.Labels
		require.NoError(r, result.Extension(&labels))
		assert.Equal(r, nnrp.Labels{"hint": "fast"}, labels)
	})
}

func TestARustServerSeesALabelledBareBodyAsOnePayload(t *testing.T) {
	againstRust(t, func(r *rig) {
		request := text("bare")
		require.NoError(r, request.SetLabel("tenant", "acme"))
		result, err := nnrp.Call(r.ctx, r.open(), request)
		require.NoError(r, err)
		payloads, err := result.Payloads()
		require.NoError(r, err)
		assert.Equal(r, []nnrp.Payload{{Kind: gen.PayloadKindOpaqueBytes, Data: []byte("bare")}}, payloads)
	})
}
