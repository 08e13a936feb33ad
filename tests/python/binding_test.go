//go:build python

package python

import (
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/leanovate/gopter"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/gen/gentest"
	"github.com/nnrpgo/nnrp-go/nnrp/openai"
	"github.com/nnrpgo/nnrp-go/nnrp/tensor"
)

// bindingVerdicts is what the authors' registry says of each body's payloads.
func bindingVerdicts(t *testing.T, bodies ...[]byte) []string {
	var input strings.Builder
	for _, body := range bodies {
		fmt.Fprintln(&input, hex.EncodeToString(body))
	}
	script := Command(t, "testdata/binding.py")
	script.Stdin = strings.NewReader(input.String())
	output, err := script.Output()
	require.NoError(t, err)
	return strings.Split(strings.TrimSpace(string(output)), "\n")
}

// sentBy returns the bodies of the submit and the result that pass when call runs against handler.
func sentBy(t *testing.T, handler nnrp.Handler, call func(*nnrp.Session) error) [][]byte {
	bodies := make(chan []byte, 2)
	server := nnrp.NewServer(handler, nnrp.WithObserver(nnrp.Observer{Frame: func(_ bool, p nnrp.Packet) {
		if p.Header.Type == gen.MessageFrameSubmit || p.Header.Type == gen.MessageResultPush {
			bodies <- slices.Clone(p.Body)
		}
	}}))
	defer server.Close()
	addresses, err := server.Listen("tcp://127.0.0.1:0")
	require.NoError(t, err)
	client, err := nnrp.Dial(t.Context(), addresses[0])
	require.NoError(t, err)
	defer client.Close()
	session, err := client.OpenSession(t.Context())
	require.NoError(t, err)
	require.NoError(t, call(session))
	return [][]byte{<-bodies, <-bodies}
}

func TestPythonRegistryBindsEveryPayloadThatWeBuild(t *testing.T) {
	sending := func(request nnrp.Request) func(*nnrp.Session) error {
		return func(session *nnrp.Session) error {
			_, err := nnrp.Call(t.Context(), session, request)
			return err
		}
	}
	tokens := nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
		metadata, body := nnrp.TokenResult("a", "b")
		return op.SendResult(ctx, metadata, body)
	})
	echo := tensor.HandlerFunc(func(_ context.Context, inputs tensor.Map) (tensor.Map, error) { return inputs, nil })
	chat := nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
		request, err := openai.ParseRequest(op.Request())
		assert.NoError(t, err)
		w := openai.NewWriter(ctx, op, request)
		return w.End(w.Text("hello"))
	})
	named, err := tensor.Map{"x": tensor.New([]float32{1})}.Request()
	require.NoError(t, err)
	mixed, err := nnrp.PayloadRequest(nnrp.Payload{Kind: gen.PayloadKindTokenChunk, Profile: gen.ProfileToken}, nnrp.Payload{Kind: gen.PayloadKindAudioChunk})
	require.NoError(t, err)
	labelled := nnrp.RawRequest([]byte("bare"))
	require.NoError(t, labelled.SetLabel("tenant", "acme"))

	bodies := slices.Concat(
		sentBy(t, echo, sending(named)),
		sentBy(t, tokens, sending(nnrp.TokenRequest("a", "b"))),
		sentBy(t, tokens, sending(mixed)),
		sentBy(t, tokens, sending(labelled)),
		sentBy(t, chat, func(session *nnrp.Session) error {
			_, err := openai.NewClient(session).Chat(t.Context(), map[string]any{"model": "m", "messages": []openai.Message{{Role: "user", Content: "hi"}}})
			return err
		}),
	)
	parameters := gopter.DefaultGenParameters().CloneWithSeed(1)
	for range 100 {
		drawn, _ := gentest.PayloadBodies()(parameters).Retrieve()
		bodies = append(bodies, drawn.(gentest.Body).Data)
	}
	assert.Equal(t, slices.Repeat([]string{"bound"}, len(bodies)), bindingVerdicts(t, bodies...))

	unbound, err := nnrp.PayloadRequest(nnrp.Payload{Kind: gen.PayloadKindOpaqueBytes, SchemaID: gen.SafetensorsSchemaID, SchemaVersion: 1})
	require.NoError(t, err)
	assert.Contains(t, bindingVerdicts(t, unbound.Body)[0], "refused", "the registry checks nothing")
}
