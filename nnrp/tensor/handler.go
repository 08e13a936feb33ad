package tensor

import (
	"bytes"
	"context"
	"sync"

	"github.com/nnrpgo/nnrp-go/internal/body"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// HandlerFunc is an [nnrp.Handler] that turns inputs into outputs.
//
// The function may change the inputs, or return them among its outputs. Once the outputs are sent
// their memory serves other requests, so copy what must outlive the call. After an error or a
// cancellation nothing is reused, so work that was left running stays safe.
//
// The inputs lie in the request's body, unless middleware or an observer was given that and may be
// keeping it. Then they are a copy, and the body stays as it came.
//
// An error from [Get], or any other that wraps one of package nnrp's errors about bodies and tensors,
// is told to the client.
type HandlerFunc func(ctx context.Context, inputs Map) (outputs Map, err error)

// ServeNNRP implements [nnrp.Handler].
func (f HandlerFunc) ServeNNRP(ctx context.Context, op *nnrp.Operation) error {
	return serve(ctx, op, Read, f)
}

// DenseHandlerFunc is [HandlerFunc] for one array each way, in the tile profile.
type DenseHandlerFunc[In, Out nnrp.Element] func(ctx context.Context, input nnrp.Dense[In]) (nnrp.Dense[Out], error)

// ServeNNRP implements [nnrp.Handler].
func (f DenseHandlerFunc[In, Out]) ServeNNRP(ctx context.Context, op *nnrp.Operation) error {
	view := func(request nnrp.Request) (nnrp.Dense[In], error) {
		if request.Metadata.ObjectRefMask.Has(gen.RefTensorSectionTable) {
			return nnrp.ReadDense[In](op) // a copy, since other operations read the cache too
		}
		return nnrp.ViewDense[In](request)
	}
	return serve(ctx, op, view, f)
}

type replier interface {
	Reply(context.Context, *nnrp.Operation, ...nnrp.Extension) error
}

func serve[In any, Out replier](
	ctx context.Context, op *nnrp.Operation, view func(nnrp.Request) (In, error), compute func(context.Context, In) (Out, error),
) error {
	made := &scratch{op: op}
	request, shared := op.BorrowRequest()
	if shared {
		request.Body = made.clone(request.Body)
	}
	inputs, err := view(request)
	if err != nil {
		return unreadable(err)
	}
	replied := false
	defer func() {
		if !replied {
			// Work that was left running may hold the inputs, even if middleware now tries another handler.
			// Asking for the body, as one who keeps it, stops that handler from reusing it.
			op.Body()
		}
	}()
	outputs, err := compute(context.WithValue(ctx, scratchKey{}, made), inputs)
	if err != nil {
		return refusal(err)
	}
	if err := outputs.Reply(ctx, op); err != nil {
		return err
	}
	replied = true
	op.RecycleBody()
	made.recycle()
	return nil
}

// Make is make([]T, n) for a handler's outputs. Given the context of a [HandlerFunc] or a
// [DenseHandlerFunc], it takes memory that is reused once the outputs are sent, as the inputs' is.
func Make[T Element](ctx context.Context, n int) []T {
	made, _ := ctx.Value(scratchKey{}).(*scratch)
	size := body.SizeOf[T]()
	if made == nil || n <= wire.MaxSmallBody/size || n > gen.MaxPacketSize/size {
		return make([]T, n)
	}
	memory := wire.NewBody(n * size)
	clear(memory) // it held another request's data
	made.add(memory)
	return body.Numbers[T](memory)
}

// OperationOf returns the operation that a [HandlerFunc] or a [DenseHandlerFunc] serves, given its context, and
// otherwise nil. Through it the function can mark its outputs as stale or degraded; see [nnrp.Operation.SetQuality].
func OperationOf(ctx context.Context) *nnrp.Operation {
	if made, ok := ctx.Value(scratchKey{}).(*scratch); ok {
		return made.op
	}
	return nil
}

type scratchKey struct{}

// scratch lists the reusable memory that one call of a handler took, from any of its goroutines.
type scratch struct {
	op      *nnrp.Operation
	mu      sync.Mutex
	buffers [][]byte
}

func (s *scratch) add(buffer []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.buffers = append(s.buffers, buffer)
}

func (s *scratch) clone(data []byte) []byte {
	if len(data) <= wire.MaxSmallBody {
		return bytes.Clone(data)
	}
	memory := wire.CloneBody(data)
	s.add(memory)
	return memory
}

func (s *scratch) recycle() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, buffer := range s.buffers {
		wire.Recycle(buffer)
	}
	s.buffers = nil
}
