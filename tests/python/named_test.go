//go:build python

package python

import (
	"bufio"
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/x448/float16"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/tensor"
)

func TestPythonServerReadsNamedTensorsAndLabels(t *testing.T) {
	script := Command(t, "testdata/named.py", "serve")
	stdin, err := script.StdinPipe()
	require.NoError(t, err)
	stdout, err := script.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, script.Start())
	address, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	client, err := nnrp.Dial(t.Context(), strings.TrimSpace(address))
	require.NoError(t, err)
	defer client.Close()
	session, err := client.OpenSession(t.Context())
	require.NoError(t, err)

	inputs, want := tensor.Map{}, tensor.Map{}
	for description, sent := range map[string]tensor.Tensor{
		"BOOL [2] 0100":            tensor.New([]bool{true, false}, 2),
		"I8 [1] fe":                tensor.New([]int8{-2}, 1),
		"I16 [1] feff":             tensor.New([]int16{-2}, 1),
		"I32 [1] feffffff":         tensor.New([]int32{-2}, 1),
		"I64 [] feffffffffffffff":  tensor.New([]int64{-2}),
		"U8 [1, 3] 010203":         tensor.New([]uint8{1, 2, 3}, 1, 3),
		"U16 [1] 0100":             tensor.New([]uint16{1}, 1),
		"U32 [0, 7] ":              tensor.New([]uint32{}, 0, 7),
		"U64 [1] 0100000000000000": tensor.New([]uint64{1}, 1),
		"F8_E4M3 [1] 38":           tensor.New([]tensor.Float8E4M3{0x38}, 1),
		"F8_E5M2 [1] 3c":           tensor.New([]tensor.Float8E5M2{0x3c}, 1),
		"F16 [1] 003c":             tensor.New([]float16.Float16{float16.Fromfloat32(1)}, 1),
		"BF16 [1] 803f":            tensor.New([]tensor.BFloat16{tensor.NewBFloat16(1)}, 1),
		"F32 [1] 0000803f":         tensor.New([]float32{1}, 1),
		"F64 [1] 000000000000f03f": tensor.New([]float64{1}, 1),
	} {
		name := "é\"\n" + string(sent.DType)
		inputs[name], want[name] = sent, tensor.New([]byte(description), len(description))
	}
	outputs, err := tensor.Call(t.Context(), session, inputs, nil, nnrp.Labels{"tenant": "acme"})
	require.NoError(t, err)
	assert.Equal(t, want, outputs)

	bare := nnrp.RawRequest([]byte("bare"))
	require.NoError(t, bare.SetLabel("tenant", "acme"))
	result, err := nnrp.Call(t.Context(), session, bare)
	require.NoError(t, err)
	payloads, err := result.Payloads()
	require.NoError(t, err)
	assert.Equal(t, "bare", string(payloads[0].Data))

	require.NoError(t, stdin.Close())
	require.NoError(t, script.Wait())
}

func TestPythonClientCallsATensorHandler(t *testing.T) {
	server := nnrp.NewServer(tensor.HandlerFunc(func(_ context.Context, inputs tensor.Map) (tensor.Map, error) {
		numbers, err := tensor.Get[float64](inputs, "float64", 2, 3)
		assert.Equal(t, []float64{0, 1, 2, 3, 4, 5}, numbers)
		return inputs, err
	}))
	defer server.Close()
	addresses, err := server.Listen("nnrp://127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, Command(t, "testdata/named.py", "call", addresses[0]).Run())
}
