//go:build python

package python

import (
	"bytes"
	"context"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/x448/float16"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
)

// pythonMessages is a submit and a result. The script also lists the numbers that it read in ours.
type pythonMessages struct {
	RequestMetadata, RequestBody, ResultMetadata, ResultBody []byte
	RequestNumbers, ResultNumbers                            []float64
}

func TestPythonSDKExchangesTensors(t *testing.T) {
	exchangeWithPython(t, func(n float64) float32 { return float32(n) })
	exchangeWithPython(t, func(n float64) float16.Float16 { return float16.Fromfloat32(float32(n)) })
	exchangeWithPython(t, func(n float64) int8 { return int8(n) })
	exchangeWithPython(t, func(n float64) uint8 { return uint8(n) })
	exchangeWithPython(t, func(n float64) int16 { return int16(n) })
	exchangeWithPython(t, func(n float64) uint16 { return uint16(n) })
}

func exchangeWithPython[T nnrp.Element](t *testing.T, convert func(float64) T) {
	shape := []int{2, 3, 4, 5}
	numbers, data, reversed := make([]float64, 120), make([]T, 120), make([]T, 120)
	for i := range numbers {
		numbers[i], data[i], reversed[119-i] = float64(i), convert(float64(i)), convert(float64(i))
	}
	theirs := runPythonSDK(t, denseMessages(t, data, shape))
	require.Equal(t, numbers, theirs.RequestNumbers)
	require.Equal(t, numbers, theirs.ResultNumbers)

	request := nnrp.RawRequest(theirs.RequestBody)
	require.NoError(t, request.Metadata.UnmarshalBinary(theirs.RequestMetadata))
	got, err := nnrp.ReadDense[T](request)
	require.NoError(t, err)
	require.Equal(t, nnrp.Dense[T]{Data: reversed, Shape: shape, Layout: gen.LayoutNCHW}, got)

	var result gen.ResultPushMetadata
	require.NoError(t, result.UnmarshalBinary(theirs.ResultMetadata))
	got, err = nnrp.ReadDense[T](pushedResult(t, result, theirs.ResultBody))
	require.NoError(t, err)
	require.Equal(t, nnrp.Dense[T]{Data: reversed, Shape: []int{2, 60}, Layout: gen.LayoutNCHW}, got)
}

func TestPythonSDKAcceptsAnEmptyBatch(t *testing.T) {
	theirs := runPythonSDK(t, denseMessages(t, []float32{}, []int{0, 7}))
	require.Empty(t, theirs.RequestNumbers)
	require.NotEmpty(t, theirs.ResultBody)
}

func denseMessages[T nnrp.Element](t *testing.T, data []T, shape []int) (ours pythonMessages) {
	request, err := nnrp.DenseRequest(data, shape, gen.LayoutNCHW)
	require.NoError(t, err)
	request.Metadata.OperationID = 1
	result, resultBody, err := nnrp.DenseResult(data, shape, gen.LayoutNCHW)
	require.NoError(t, err)
	ours.RequestBody, ours.ResultBody = request.Body, resultBody
	ours.RequestMetadata, err = request.Metadata.MarshalBinary()
	require.NoError(t, err)
	ours.ResultMetadata, err = result.MarshalBinary()
	require.NoError(t, err)
	return ours
}

func runPythonSDK(t *testing.T, ours pythonMessages) (theirs pythonMessages) {
	input, err := json.Marshal(ours)
	require.NoError(t, err)
	script := Command(t, "testdata/dense.py")
	script.Stdin = bytes.NewReader(input)
	output, err := script.Output()
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(output, &theirs))
	return theirs
}

// pushedResult is the result that a client makes of a RESULT_PUSH.
func pushedResult(t *testing.T, m gen.ResultPushMetadata, body []byte) nnrp.Result {
	session := nnrptest.NewSession(t, nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error { return op.SendResult(ctx, m, body) }))
	result, err := nnrp.Call(t.Context(), session, nnrp.RawRequest(nil))
	require.NoError(t, err)
	return result
}
