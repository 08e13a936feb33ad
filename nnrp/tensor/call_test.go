package tensor_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
	"github.com/nnrpgo/nnrp-go/nnrp/tensor"
)

// large is a number of elements whose memory is reused.
const large = 40_000

var echo = tensor.HandlerFunc(func(_ context.Context, inputs tensor.Map) (tensor.Map, error) { return inputs, nil })

func filled(value int32, n int) tensor.Map {
	return tensor.Map{"x": tensor.New(slices.Repeat([]int32{value}, n), n)}
}

func TestRefusalsKeepTheirNamesAcrossTheWire(t *testing.T) {
	session := nnrptest.NewSession(t, tensor.HandlerFunc(func(_ context.Context, inputs tensor.Map) (tensor.Map, error) {
		_, err := tensor.Get[int32](inputs, "x", tensor.Any, 2)
		return nil, fmt.Errorf("/srv/secret: %w", err)
	}))
	for _, c := range []struct {
		inputs tensor.Map
		want   error
		text   string
	}{
		{tensor.Map{"y": tensor.New([]int32{1})}, nnrp.ErrNotInBody, "y"},
		{tensor.Map{"x": tensor.New([]int64{1})}, nnrp.ErrDTypeMismatch, "holds I64, not I32"},
		{tensor.Map{"x": tensor.New([]int32{1, 2}, 2)}, nnrp.ErrShape, "is [2], not [-1 2]"},
	} {
		_, err := tensor.Call(t.Context(), session, c.inputs, nil)
		assert.ErrorIs(t, err, c.want)
		assert.ErrorAs(t, err, new(*nnrp.DropError))
		assert.ErrorContains(t, err, c.text)
		assert.NotContains(t, err.Error(), "secret")
	}
	_, err := tensor.Call(t.Context(), session, tensor.Map{"x": tensor.New([]int32{1, 2})}, nil)
	assert.ErrorIs(t, err, nnrp.ErrSizeMismatch)
	assert.ErrorIs(t, err, nnrp.ErrNotSent)
	_, err = tensor.CallDense[uint8](t.Context(), session, nnrp.Dense[uint8]{Data: []uint8{1}, Shape: []int{1}}, nil)
	assert.ErrorIs(t, err, nnrp.ErrNotInBody)
}

func TestARefusalIsKnownByItsCodeAlone(t *testing.T) {
	refusedWith := func(err error) error {
		session := nnrptest.NewSession(t, tensor.HandlerFunc(func(context.Context, tensor.Map) (tensor.Map, error) { return nil, err }))
		_, err = tensor.Call(t.Context(), session, filled(1, 1), nil)
		require.ErrorAs(t, err, new(*nnrp.DropError))
		return err
	}
	causes := []error{
		nnrp.ErrInvalidBody, nnrp.ErrBareBody, nnrp.ErrNotInBody, nnrp.ErrUnknownExtension,
		nnrp.ErrDTypeMismatch, nnrp.ErrShape, nnrp.ErrSizeMismatch,
	}
	for _, cause := range causes {
		told := refusedWith(cause)
		quoted := refusedWith(&nnrp.DropError{Reason: gen.DropCapabilityMismatch, Diagnostic: cause.Error()})
		for _, other := range causes {
			assert.Equal(t, errors.Is(cause, other), errors.Is(told, other), "%v, taken for %v", cause, other)
			assert.NotErrorIs(t, quoted, other)
		}
	}
	err := refusedWith(&nnrp.DropError{Reason: gen.DropShape, Diagnostic: nnrp.ErrNotInBody.Error() + "\x1b"})
	assert.ErrorIs(t, err, nnrp.ErrShape)
	assert.NotErrorIs(t, err, nnrp.ErrNotInBody)
	assert.NotContains(t, err.Error(), "\x1b")
	assert.ErrorContains(t, refusedWith(&nnrp.DropError{Reason: gen.DropShape}), nnrp.ErrShape.Error())
}

func TestReadTakesABufferInAnyWrapping(t *testing.T) {
	want := filled(7, 3)
	buffer, err := tensor.Encode(want)
	require.NoError(t, err)
	plain := nnrp.Payload{Kind: gen.PayloadKindOpaqueBytes, Data: buffer}
	marked, newer := plain, plain
	marked.SchemaID, marked.SchemaVersion = gen.SafetensorsSchemaID, gen.SafetensorsSchemaVersion
	newer.SchemaID, newer.SchemaVersion = gen.SafetensorsSchemaID, gen.SafetensorsSchemaVersion+1
	read := func(payloads ...nnrp.Payload) (tensor.Map, error) {
		request, err := nnrp.PayloadRequest(payloads...)
		require.NoError(t, err)
		return tensor.Read(request)
	}
	isWanted := func(got tensor.Map, err error) {
		t.Helper()
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	isWanted(read(plain))
	isWanted(read(nnrp.Payload{Kind: gen.PayloadKindOpaqueBytes}, marked))
	isWanted(read(nnrp.Payload{Kind: gen.PayloadKindAudioChunk}, plain))
	isWanted(read(marked))
	isWanted(tensor.Read(nnrp.RawRequest(buffer)))
	ours, err := want.Request()
	require.NoError(t, err)
	isWanted(tensor.Read(ours))
	sent, err := ours.Payloads()
	require.NoError(t, err)
	assert.Equal(t, []nnrp.Payload{plain}, sent, "with no profile, a payload may name no schema")

	_, err = read(plain, plain)
	assert.ErrorIs(t, err, nnrp.ErrNotInBody)
	_, err = read(marked, marked)
	assert.ErrorContains(t, err, "two safetensors payloads")
	_, err = read(newer)
	assert.ErrorContains(t, err, "version 2")
}

func TestCallWritesIntoTheCallersSlices(t *testing.T) {
	session := nnrptest.NewSession(t, echo)
	memory := make([]int32, 6)
	reuse := tensor.Map{"x": tensor.New(memory[:4], 4), "stale": tensor.New(memory[4:], 2)}

	outputs, err := tensor.Call(t.Context(), session, filled(7, 3), reuse)
	require.NoError(t, err)
	assert.Equal(t, filled(7, 3), outputs)
	assert.Equal(t, []int32{7, 7, 7, 0, 0, 0}, memory)

	outputs, err = tensor.Call(t.Context(), session, filled(8, 4), outputs)
	require.NoError(t, err)
	assert.Equal(t, []int32{8, 8, 8, 8, 0, 0}, memory, "it grows back")

	outputs, err = tensor.Call(t.Context(), session, filled(9, 5), outputs)
	require.NoError(t, err)
	assert.Equal(t, filled(9, 5), outputs)
	assert.Equal(t, []int32{8, 8, 8, 8, 0, 0}, memory, "but not into its neighbour")
}

// Memory goes round between all these callers and handlers, so any that was reused too soon shows.
func TestReusedMemoryNeverMixesCalls(t *testing.T) {
	session := nnrptest.NewSession(t, tensor.HandlerFunc(func(ctx context.Context, inputs tensor.Map) (tensor.Map, error) {
		x, err := tensor.Get[int32](inputs, "x")
		sum := tensor.Make[int32](ctx, len(x))
		for i := range x {
			sum[i] += x[i]
		}
		return tensor.Map{"x": inputs["x"], "sum": tensor.New(sum, len(sum))}, err
	}))
	var callers sync.WaitGroup
	for caller := range int32(4) {
		callers.Go(func() {
			kept, err := tensor.Call(t.Context(), session, filled(-caller, large), nil)
			assert.NoError(t, err)
			var outputs tensor.Map
			for round := range int32(10) {
				sent := filled(caller*100+round, large)
				outputs, err = tensor.Call(t.Context(), session, sent, outputs)
				assert.NoError(t, err)
				assert.True(t, slices.Equal(sent["x"].Data, outputs["x"].Data) && slices.Equal(sent["x"].Data, outputs["sum"].Data))
				assert.NoError(t, tensor.Borrow(t.Context(), session, sent, func(borrowed tensor.Map) error {
					_, err := tensor.Call(t.Context(), session, filled(-1, large), nil) // takes any memory that is free
					assert.True(t, slices.Equal(sent["x"].Data, borrowed["sum"].Data))
					return err
				}))
			}
			assert.True(t, slices.Equal(filled(-caller, large)["x"].Data, kept["x"].Data), "outputs that were not given back stay")
		})
	}
	callers.Wait()
}

func TestInputsOutliveAHandlerThatFailed(t *testing.T) {
	kept := make(chan tensor.Map, 1)
	session := nnrptest.NewSession(t, tensor.HandlerFunc(func(_ context.Context, inputs tensor.Map) (tensor.Map, error) {
		select {
		case kept <- inputs:
			return nil, &nnrp.DropError{Reason: gen.DropBudgetExceeded}
		default:
			return inputs, nil
		}
	}))
	for value := range int32(10) {
		_, err := tensor.Call(t.Context(), session, filled(value, large), nil)
		require.Equal(t, value == 0, err != nil, err)
	}
	assert.True(t, slices.Equal(filled(0, large)["x"].Data, (<-kept)["x"].Data))
}

func TestBorrowedOutputsOutliveAUseThatFailed(t *testing.T) {
	session, failure := nnrptest.NewSession(t, echo), errors.New("left running")
	var kept tensor.Map
	for value := range int32(10) {
		err := tensor.Borrow(t.Context(), session, filled(value, large), func(outputs tensor.Map) error {
			if value > 0 {
				return nil
			}
			kept = outputs
			return failure
		})
		require.Equal(t, value == 0, errors.Is(err, failure), err)
	}
	assert.True(t, slices.Equal(filled(0, large)["x"].Data, kept["x"].Data))

	err := tensor.BorrowDense(t.Context(), session, nnrp.Dense[uint8]{Data: []uint8{1}, Shape: []int{1}}, func(nnrp.Dense[uint8]) error {
		t.Error("a refused call has no output")
		return nil
	})
	require.ErrorIs(t, err, nnrp.ErrNotInBody)
}

// cache answers every request with the first one's result.
type cache struct {
	*nnrp.Session
	result *nnrp.Result
}

func (c *cache) Submit(ctx context.Context, request nnrp.Request) (nnrp.Result, error) {
	if c.result != nil {
		return *c.result, nil
	}
	result, err := c.Session.Submit(ctx, request)
	c.result = &result
	return result, err
}

func TestCallLeavesAnotherCallersResultAlone(t *testing.T) {
	cached := &cache{Session: nnrptest.NewSession(t, echo)}
	var outputs tensor.Map
	for range 4 {
		var err error
		outputs, err = tensor.Call(t.Context(), cached, filled(1, large), outputs)
		require.NoError(t, err)
		require.True(t, slices.Equal(filled(1, large)["x"].Data, outputs["x"].Data))
		clear(outputs["x"].Data)
		require.NoError(t, tensor.Borrow(t.Context(), cached, filled(1, large), func(borrowed tensor.Map) error {
			clear(borrowed["x"].Data)
			return nil
		}))
		_, err = tensor.Call(t.Context(), cached.Session, filled(2, large), nil)
		require.NoError(t, err)
	}
}

func TestDenseCallsKeepShapesAndCarryLabels(t *testing.T) {
	session := nnrptest.NewSession(t, nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
		labels, labelsErr := op.Request().Labels()
		input, err := nnrp.ViewDense[int16](op)
		if err != nil || labels["tenant"] != "acme" {
			return errors.Join(labelsErr, err, errors.New("not acme's tensor"))
		}
		return input.Reply(ctx, op, labels)
	}))
	memory := make([]int16, 0, 8*128*16)
	for _, shape := range [][]int{{8, 128, 16}, {2, 3, 4, 5}, {0, 7}, {3, 0}, {5}} {
		sent := nnrp.Dense[int16]{Data: []int16{1}, Shape: shape, Layout: gen.LayoutNCHW}
		for _, axis := range shape {
			sent.Data = slices.Repeat(sent.Data, axis)
		}
		for i := range sent.Data {
			sent.Data[i] = int16(i)
		}
		got, err := tensor.CallDense(t.Context(), session, sent, memory, nnrp.Labels{"tenant": "acme"})
		require.NoError(t, err)
		assert.Equal(t, sent, got)
		assert.Equal(t, sent.Data, memory[:len(sent.Data)])
	}
}

func TestAPoolIsACaller(t *testing.T) {
	server := nnrp.NewServer(echo)
	defer server.Close()
	addresses, err := server.Listen("tcp://127.0.0.1:0")
	require.NoError(t, err)
	pool, err := nnrp.NewPool(addresses)
	require.NoError(t, err)
	defer pool.Close()
	outputs, err := tensor.Call(t.Context(), pool, filled(3, large), filled(0, large), nnrp.Labels{"tenant": "acme"})
	require.NoError(t, err)
	assert.True(t, slices.Equal(filled(3, large)["x"].Data, outputs["x"].Data))
}
