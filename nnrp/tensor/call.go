package tensor

import (
	"context"
	"fmt"
	"iter"

	"github.com/nnrpgo/nnrp-go/internal/body"
	"github.com/nnrpgo/nnrp-go/nnrp"
)

// Call sends inputs, with any extensions such as [nnrp.Labels], and returns the outputs or one error.
// If a Go handler refused the inputs, the error matches the same one of package nnrp as it did there.
// To learn whether the outputs are stale or degraded, see [WithQuality].
//
// The outputs are the caller's. As with append, each is written into the memory of reuse's tensor of
// the same name and type, if that is large enough, so a loop that passes its last outputs allocates no
// tensor. Reuse may be nil, and on an error it is unchanged.
func Call(ctx context.Context, caller nnrp.Caller, inputs, reuse Map, extensions ...nnrp.Extension) (Map, error) {
	return call(ctx, caller, inputs, extensions, Read, copyMap).keep(reuse, len(reuse) > 0)
}

// Borrow is [Call] for outputs that are needed only until use returns. They lie where the network put
// them, so nothing is copied, and their memory then serves other calls: copy what must live longer.
// If use fails, Borrow returns its error and reuses nothing.
func Borrow(ctx context.Context, caller nnrp.Caller, inputs Map, use func(outputs Map) error, extensions ...nnrp.Extension) error {
	return call(ctx, caller, inputs, extensions, Read, copyMap).borrow(use)
}

// CallDense is [Call] for one array each way, in the tile profile. The output is written into reuse, if
// that has the capacity.
func CallDense[Out, In nnrp.Element](
	ctx context.Context, caller nnrp.Caller, input nnrp.Dense[In], reuse []Out, extensions ...nnrp.Extension,
) (nnrp.Dense[Out], error) {
	return call(ctx, caller, input, extensions, nnrp.ViewDense[Out], copyDense).keep(nnrp.Dense[Out]{Data: reuse}, cap(reuse) > 0)
}

// BorrowDense is [Borrow] for one array each way, in the tile profile.
func BorrowDense[Out, In nnrp.Element](
	ctx context.Context, caller nnrp.Caller, input nnrp.Dense[In], use func(output nnrp.Dense[Out]) error, extensions ...nnrp.Extension,
) error {
	return call(ctx, caller, input, extensions, nnrp.ViewDense[Out], copyDense).borrow(use)
}

// WithQuality returns a caller that also stores the quality of each result, so that [Call] and the others can be
// told a stale or degraded one from a fresh one. It is for one call at a time. A call that fails stores the zero value.
func WithQuality(caller nnrp.Caller, quality *nnrp.Quality) nnrp.Caller {
	return qualityCaller{caller, quality}
}

type qualityCaller struct {
	inner   nnrp.Caller
	quality *nnrp.Quality
}

func (c qualityCaller) Submit(ctx context.Context, request nnrp.Request) (nnrp.Result, error) {
	result, err := c.inner.Submit(ctx, request)
	*c.quality = result.Quality()
	return result, err
}

func (c qualityCaller) Stream(ctx context.Context, request nnrp.Request) iter.Seq2[nnrp.Event, error] {
	return func(yield func(nnrp.Event, error) bool) {
		for event, err := range c.inner.Stream(ctx, request) {
			result, _ := event.Result()
			*c.quality = result.Quality()
			if !yield(event, err) {
				return
			}
		}
	}
}

// givesBodiesAway tells whether nobody else holds the caller's results. Any but the SDK's own may be a
// cache or a fake, which gives a result twice.
func givesBodiesAway(caller nnrp.Caller) bool {
	switch caller := caller.(type) {
	case *nnrp.Session, *nnrp.Pool:
		return true
	case qualityCaller:
		return givesBodiesAway(caller.inner)
	}
	return false
}

func copyMap(reuse, outputs Map) Map {
	for name, t := range outputs {
		var memory []byte
		if old := reuse[name]; old.DType == t.DType {
			memory = old.Data
		}
		t.Data = body.Copy(memory, t.Data, t.DType.alignment())
		outputs[name] = t
	}
	return outputs
}

func copyDense[T nnrp.Element](reuse, output nnrp.Dense[T]) nnrp.Dense[T] {
	output.Data = append(reuse.Data[:0], output.Data...)
	return output
}

// answer is the outcome of a call, with the outputs as views of the result's body.
type answer[Out any] struct {
	outputs Out
	copyTo  func(reuse, outputs Out) Out
	body    []byte // nil if somebody else may hold it too
	err     error
}

func call[Out any](
	ctx context.Context, caller nnrp.Caller, inputs interface{ Request() (nnrp.Request, error) }, extensions []nnrp.Extension,
	view func(nnrp.Result) (Out, error), copyTo func(reuse, outputs Out) Out,
) answer[Out] {
	request, err := inputs.Request()
	if err == nil {
		err = request.SetExtension(extensions...)
	}
	if err != nil {
		return answer[Out]{err: fmt.Errorf("%w: %w", nnrp.ErrNotSent, err)}
	}
	result, err := nnrp.Call(ctx, caller, request)
	if err != nil {
		return answer[Out]{err: withRefusalCause(err)}
	}
	a := answer[Out]{copyTo: copyTo}
	if givesBodiesAway(caller) {
		a.body = result.Body()
	}
	a.outputs, a.err = view(result)
	return a
}

// keep gives the outputs away. If the caller has memory for them they move there, and the body's serves a later packet.
func (a answer[Out]) keep(reuse Out, hasMemory bool) (Out, error) {
	staysInBody := a.body != nil && !hasMemory
	if a.err != nil || staysInBody {
		return a.outputs, a.err
	}
	defer nnrp.Recycle(a.body)
	return a.copyTo(reuse, a.outputs), nil
}

// borrow shows the outputs to use, and then recycles their memory unless it failed.
func (a answer[Out]) borrow(use func(Out) error) error {
	outputs, err := a.keep(*new(Out), false)
	if err == nil {
		err = use(outputs)
	}
	if err == nil {
		nnrp.Recycle(a.body)
	}
	return err
}
