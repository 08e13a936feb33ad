package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/nnrpgo/nnrp-go/internal/measure"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/quic"
	"github.com/nnrpgo/nnrp-go/nnrp/websocket"
)

// defaultInFlight is the limit of a session that asks for none, in both SDKs.
const defaultInFlight = 4

func (j job) reuses() bool { return strings.HasSuffix(j.Stack, "-reuse") }

func serveNNRP(j job) (string, error) {
	options := []nnrp.ServerOption{nnrp.WithCarriers(quic.Carrier{}, websocket.Carrier{})}
	if j.secure() {
		config, err := j.tlsConfig()
		if err != nil {
			return "", err
		}
		options = append(options, nnrp.WithTLS(config))
	}
	if j.Stack == observed {
		options = append(options, countingObserver())
	}
	if j.Stack == objectStack || j.Stack == attachStack {
		options = append(options, nnrp.WithCache(nnrp.CacheLimits{}))
	}
	var handler nnrp.Handler = answer(j.reuses())
	if j.Workload.Kind == serving {
		handler = j.engineHandler()
	}
	if j.Workload.Kind == controlling {
		var controls atomic.Uint64
		options = append(options, nnrp.WithEventHandler(func(context.Context, *nnrp.ServerSession, nnrp.RuntimeEvent) { controls.Add(1) }))
		handler = nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
			return op.Reply(ctx, binary.LittleEndian.AppendUint64(nil, controls.Swap(0)))
		})
	}
	if j.Carrier == "tls" {
		j.Address = strings.Replace(j.Address, "tcp", "nnrps", 1)
	}
	bound, err := nnrp.NewServer(handler, options...).Listen(j.Address)
	if err != nil {
		return "", err
	}
	// A locator has one route, where an endpoint would have the client probe them all.
	return strings.Replace(bound[0], "nnrps", "tcp", 1), nil
}

func answer(reuse bool) nnrp.HandlerFunc {
	return func(ctx context.Context, op *nnrp.Operation) error {
		body := op.Body()
		err := sendPartials(body, func(partial []byte) error { return op.Partial(ctx, partial) })
		if err == nil {
			err = op.Reply(ctx, body)
		}
		if err == nil && reuse {
			nnrp.Recycle(body)
		}
		return err
	}
}

func (j job) clientOptions() (options []nnrp.ClientOption, err error) {
	options = append(options, nnrp.WithProviders(append(nnrp.DefaultProviders(), quic.Provider(), websocket.Provider())...))
	if each := j.Workload.InFlight / max(j.Workload.Connections, 1); each > defaultInFlight && j.Workload.Kind != idling {
		options = append(options, nnrp.WithSessionDefaults(nnrp.WithMaxInFlight(each)))
	}
	if j.Stack == observed {
		options = append(options, countingObserver())
	}
	if j.secure() {
		config, err := j.tlsConfig()
		return append(options, nnrp.WithTLS(config)), err
	}
	return options, nil
}

func connect(ctx context.Context, j job) (*nnrp.Client, *nnrp.Session, error) {
	options, err := j.clientOptions()
	if err != nil {
		return nil, nil, err
	}
	client, err := nnrp.Dial(ctx, j.Address, options...)
	if err != nil {
		return nil, nil, err
	}
	session, err := client.OpenSession(ctx)
	return client, session, err
}

func dialNNRP(ctx context.Context, j job) (link, error) {
	client, session, err := connect(ctx, j)
	l := link{call: measure.SessionCall(session), close: client.Close}
	if j.reuses() {
		l.release = nnrp.Recycle
	}
	return l, err
}

func dialEvents(ctx context.Context, j job) (link, error) {
	client, session, err := connect(ctx, j)
	return pipeLink(eventPipe{session}, client.Close), err
}

func dialPool(_ context.Context, j job) (link, error) {
	pool, err := nnrp.NewPool([]string{j.Address})
	return link{call: measure.SessionCall(pool), close: pool.Close}, err
}

type eventPipe struct{ session *nnrp.Session }

func (p eventPipe) Send(ctx context.Context, body []byte) (uint64, error) {
	return p.session.SubmitNoWait(ctx, nnrp.RawRequest(body))
}

func (p eventPipe) Receive(ctx context.Context, partial func([]byte) error) (uint64, []byte, error) {
	for {
		event, err := p.session.NextEvent(ctx)
		if piece, ok := event.Partial(); ok {
			err = partial(piece)
		} else if result, ok := event.Result(); ok {
			return result.OperationID, result.Body(), result.Err()
		}
		if err != nil {
			return 0, nil, err
		}
	}
}

// sessionDriver runs the workloads that only NNRP has.
func sessionDriver(ctx context.Context, j job) (measure.Driver, error) {
	client, session, err := connect(ctx, j)
	if j.Workload.Kind == controlling {
		return measure.Calls(1, sendControls(session, j.Workload.Partials)), err
	}
	return measure.Calls(1, func(ctx context.Context) (int, error) {
		another, err := client.OpenSession(ctx)
		if err != nil {
			return 0, err
		}
		return 1, another.Close()
	}), err
}

func sendControls(session *nnrp.Session, count int) measure.Operation {
	return func(ctx context.Context) (int, error) {
		for range count {
			if err := session.UpdateBudget(ctx, gen.BudgetMetadata{Flags: gen.BudgetReplace}); err != nil {
				return 0, err
			}
		}
		reply, err := measure.Outcome(session.Submit(ctx, nnrp.RawRequest(nil)))
		if err != nil || binary.LittleEndian.Uint64(reply) != uint64(count) {
			return 0, errors.Join(fmt.Errorf("the server did not handle all %d controls", count), err)
		}
		return count, nil
	}
}
