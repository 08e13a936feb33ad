package main

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/nnrpgo/nnrp-go/internal/measure"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/tensor"
)

// engineHandler is the handler of a serving workload, in the form that the stack's name asks for.
func (j job) engineHandler() nnrp.Handler {
	e := startEngine(j.Workload)
	if j.Stack == attachStack {
		return e.attachedHandler()
	}
	if j.Stack == "nnrp-tensor" || j.Stack == objectStack {
		return tensor.HandlerFunc(func(ctx context.Context, inputs tensor.Map) (tensor.Map, error) {
			input, err := tensor.Get[uint8](inputs, "input")
			if err != nil {
				return nil, err
			}
			output, err := e.generate(ctx, len(input), nil)
			return tensor.Map{"output": tensor.New(output, len(output))}, err
		})
	}
	handler := nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
		if j.reuses() {
			op.RecycleBody()
		}
		request, _ := op.BorrowRequest()
		result, err := e.generate(ctx, len(request.Body), func(token []byte) error { return op.Partial(ctx, token) })
		if err != nil {
			return err
		}
		return op.Reply(ctx, result)
	})
	if j.Stack != observed {
		return handler
	}
	var sent atomic.Int64
	return nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
		op.Intercept(func(ctx context.Context, m nnrp.Message, send nnrp.SendFunc) error {
			sent.Add(1)
			return send(ctx, m)
		})
		return handler(ctx, op)
	})
}

// observed is the stack that has middleware, and an observer at both ends.
const observed = "nnrp-observed"

func countingObserver() nnrp.Option {
	var count atomic.Int64
	return nnrp.WithObserver(nnrp.Observer{
		OperationStart: func(ctx context.Context, _ *nnrp.Request) context.Context { count.Add(1); return ctx },
		FirstPartial:   func(context.Context) { count.Add(1) },
		OperationEnd:   func(context.Context, nnrp.OperationSummary) { count.Add(1) },
	})
}

func dialBorrowing(ctx context.Context, j job) (link, error) {
	client, session, err := connect(ctx, j)
	return link{close: client.Close, lend: func(ctx context.Context, body []byte, check func([]byte) error) error {
		return borrowOutput(ctx, session, tensor.New(body, len(body)), check)
	}}, err
}

func borrowOutput(ctx context.Context, session *nnrp.Session, input tensor.Tensor, check func([]byte) error) error {
	return tensor.Borrow(ctx, session, tensor.Map{"input": input}, func(outputs tensor.Map) error {
		output, err := tensor.Get[uint8](outputs, "output")
		return cmp.Or(err, check(output))
	})
}

func dialTensors(ctx context.Context, j job) (link, error) {
	client, session, err := connect(ctx, j)
	return link{close: client.Close, newCaller: func() measure.Call {
		var outputs tensor.Map
		return func(ctx context.Context, body []byte, _ func([]byte) error) (_ []byte, err error) {
			outputs, err = tensor.Call(ctx, session, tensor.Map{"input": tensor.New(body, len(body))}, outputs)
			if err != nil {
				return nil, err
			}
			return tensor.Get[uint8](outputs, "output")
		}
	}}, err
}

// withDeadlines gives each of a stack's calls a context with a timeout, as most programs do.
func withDeadlines(dial func(context.Context, job) (link, error)) func(context.Context, job) (link, error) {
	return func(ctx context.Context, j job) (link, error) {
		l, err := dial(ctx, j)
		call := l.call
		l.call = func(ctx context.Context, body []byte, partial func([]byte) error) ([]byte, error) {
			ctx, cancel := context.WithTimeout(ctx, callTimeout)
			defer cancel()
			return call(ctx, body, partial)
		}
		return l, err
	}
}
