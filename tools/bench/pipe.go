package main

import (
	"bytes"
	"context"

	"github.com/nnrpgo/nnrp-go/internal/measure"
)

func pipeLink(pipe measure.Pipe, closeLink func() error) link {
	call := func(ctx context.Context, body []byte, partial func([]byte) error) ([]byte, error) {
		if _, err := pipe.Send(ctx, body); err != nil {
			return nil, err
		}
		_, result, err := pipe.Receive(ctx, partial)
		return result, err
	}
	return link{call: call, pipe: pipe, close: closeLink}
}

// messenger carries whole messages in order.
type messenger interface {
	send([]byte) error
	receive() ([]byte, error)
}

// orderedPipe gets its answers in the order of its requests. An echo ends each answer.
type orderedPipe struct {
	messenger
	request        []byte
	sent, answered uint64
}

func (p *orderedPipe) Send(_ context.Context, body []byte) (uint64, error) {
	p.request = body
	p.sent++
	return p.sent, p.send(body)
}

func (p *orderedPipe) Receive(_ context.Context, partial func([]byte) error) (uint64, []byte, error) {
	for {
		message, err := p.receive()
		if err != nil || partial == nil || bytes.Equal(message, p.request) {
			p.answered++
			return p.answered, message, err
		}
		if err := partial(message); err != nil {
			return 0, nil, err
		}
	}
}

// answerAll is the server of an orderedPipe.
func answerAll(m messenger) error {
	send := m.send
	for {
		request, err := m.receive()
		if err == nil {
			err = sendPartials(request, send)
		}
		if err == nil {
			err = m.send(request)
		}
		if err != nil {
			return err
		}
	}
}
