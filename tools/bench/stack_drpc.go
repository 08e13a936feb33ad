package main

import (
	"context"
	"net"

	"storj.io/drpc"
	"storj.io/drpc/drpcconn"
	"storj.io/drpc/drpcmanager"
	"storj.io/drpc/drpcserver"
	"storj.io/drpc/drpcstream"
	"storj.io/drpc/drpcwire"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// drpcOptions takes any message in one frame.
var drpcOptions = drpcmanager.Options{
	Reader: drpcwire.ReaderOptions{MaximumBufferSize: gen.MaxPacketSize},
	Stream: drpcstream.Options{SplitSize: -1},
}

// drpcBytes moves a *[]byte. DRPC lends its buffer only for the call, so a received one is copied.
type drpcBytes struct{ *job }

func (drpcBytes) Marshal(m drpc.Message) ([]byte, error) { return *m.(*[]byte), nil }

func (e drpcBytes) Unmarshal(data []byte, m drpc.Message) error {
	*m.(*[]byte) = append(e.newMessage(len(data))[:0], data...)
	return nil
}

type drpcHandler struct {
	drpcBytes
	engine *engine
}

func (h drpcHandler) HandleRPC(stream drpc.Stream, _ string) error {
	var request, out []byte
	if err := stream.MsgRecv(&request, h.drpcBytes); err != nil {
		return err
	}
	defer h.release(request)
	send := func(message []byte) error {
		out = message
		return stream.MsgSend(&out, h.drpcBytes)
	}
	result, err := h.engine.generate(stream.Context(), len(request), send)
	if err != nil {
		return err
	}
	return send(result)
}

func serveDRPC(j job) (string, error) {
	server := drpcserver.NewWithOptions(drpcHandler{drpcBytes{&j}, startEngine(j.Workload)}, drpcserver.Options{Manager: drpcOptions})
	return j.listen(func(listener net.Listener) error { return server.Serve(context.Background(), listener) })
}

func dialDRPC(ctx context.Context, j job) (link, error) {
	socket, err := j.dial(ctx)
	if err != nil {
		return link{}, err
	}
	const method = "/bench.Engine/Generate"
	conn, encoding := drpcconn.NewWithOptions(socket, drpcconn.Options{Manager: drpcOptions}), drpcBytes{&j}
	var in []byte
	call := func(ctx context.Context, body []byte, partial func([]byte) error) ([]byte, error) {
		if partial == nil {
			err := conn.Invoke(ctx, method, encoding, &body, &in)
			return in, err
		}
		stream, err := conn.NewStream(ctx, method, encoding)
		if err != nil {
			return nil, err
		}
		defer stream.Close()
		if err := stream.MsgSend(&body, encoding); err != nil {
			return nil, err
		}
		return receiveAll(j.Workload.Partials, func() ([]byte, error) {
			err := stream.MsgRecv(&in, encoding)
			return in, err
		}, partial)
	}
	return link{call: call, release: j.release, close: conn.Close}, nil
}
