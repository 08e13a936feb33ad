package tensor

import (
	"context"
	"fmt"

	"github.com/nnrpgo/nnrp-go/internal/body"
	"github.com/nnrpgo/nnrp-go/nnrp"
)

// Call sends inputs, with any extensions such as [nnrp.Labels], and returns the outputs or one error.
// If a Go handler refused the inputs, the error matches the same one of package nnrp as it did there.
//
// The outputs are the caller's. As with append, each is written into the memory of reuse's tensor of
// the same name and type, if that is large enough, so a loop that passes its last outputs allocates no
// tensor. Reuse may be nil, and on an error it is unchanged.
func Call(ctx context.Context, caller nnrp.Caller, inputs, reuse Map, extensions ...nnrp.Extension) (Map, error) {
	return call(ctx, caller, inputs, extensions, Read, len(reuse) > 0, func(outputs Map) Map {
		for name, t := range outputs {
			var memory []byte
			if old := reuse[name]; old.DType == t.DType {
				memory = old.Data
			}
			t.Data = body.Copy(memory, t.Data, t.DType.Size())
			outputs[name] = t
		}
		return outputs
	})
}

// CallDense is [Call] for one array each way, in the tile profile. The output is written into reuse, if
// that has the capacity.
func CallDense[Out, In nnrp.Element](
	ctx context.Context, caller nnrp.Caller, input nnrp.Dense[In], reuse []Out, extensions ...nnrp.Extension,
) (nnrp.Dense[Out], error) {
	return call(ctx, caller, input, extensions, nnrp.ViewDense[Out], cap(reuse) > 0, func(output nnrp.Dense[Out]) nnrp.Dense[Out] {
		output.Data = append(reuse[:0], output.Data...)
		return output
	})
}

// call reads the outputs as views of the result's body. If the caller has memory for them, copyOut
// moves them there, and the body's memory serves a later packet.
func call[Out any](
	ctx context.Context, caller nnrp.Caller, inputs interface{ Request() (nnrp.Request, error) }, extensions []nnrp.Extension,
	view func(nnrp.Result) (Out, error), reusing bool, copyOut func(Out) Out,
) (none Out, err error) {
	request, err := inputs.Request()
	if err == nil {
		err = request.SetExtension(extensions...)
	}
	if err != nil {
		return none, fmt.Errorf("%w: %w", nnrp.ErrNotSent, err)
	}
	result, err := nnrp.Call(ctx, caller, request)
	if err != nil {
		return none, withRefusalCause(err)
	}
	outputs, err := view(result)
	switch {
	case err != nil:
		return none, err
	case !givesFreshResults(caller):
		return copyOut(outputs), nil
	case reusing:
		defer nnrp.Recycle(result.Body())
		return copyOut(outputs), nil
	}
	return outputs, nil
}

// givesFreshResults tells whether nobody else can hold a result. A cache or a fake may give one twice.
func givesFreshResults(caller nnrp.Caller) bool {
	switch caller.(type) {
	case *nnrp.Session, *nnrp.Pool:
		return true
	}
	return false
}
