package main

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"
)

const (
	grpcCall     = "/bench.Engine/Call"
	grpcGenerate = "/bench.Engine/Generate"
)

var grpcGenerateDesc = grpc.StreamDesc{StreamName: "Generate", ServerStreams: true}

// receiveGRPC copies a message out of gRPC's buffers, which are in pieces.
func (j job) receiveGRPC(receive func(any) error) ([]byte, error) {
	var lent mem.BufferSlice
	if err := receive(&lent); err != nil {
		return nil, err
	}
	defer lent.Free()
	message := j.newMessage(lent.Len())
	lent.CopyTo(message)
	return message, nil
}

func (j job) grpcEngine() *grpc.ServiceDesc {
	e := startEngine(j.Workload)
	answer := func(ctx context.Context, receive func(any) error, send func([]byte) error) (*[]byte, error) {
		request, err := j.receiveGRPC(receive)
		if err != nil {
			return nil, err
		}
		defer j.release(request)
		result, err := e.generate(ctx, len(request), send)
		return &result, err
	}
	generate := grpcGenerateDesc
	generate.Handler = func(_ any, stream grpc.ServerStream) error {
		out := &grpcMessenger{stream: stream}
		result, err := answer(stream.Context(), stream.RecvMsg, out.send)
		if err != nil {
			return err
		}
		return stream.SendMsg(result)
	}
	call := func(_ any, ctx context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		return answer(ctx, decode, nil)
	}
	return &grpc.ServiceDesc{ServiceName: "bench.Engine", Methods: []grpc.MethodDesc{{MethodName: "Call", Handler: call}}, Streams: []grpc.StreamDesc{generate}}
}

func dialGRPCEngine(_ context.Context, j job) (link, error) {
	conn, err := dialGRPC(j)
	call := func(ctx context.Context, body []byte, partial func([]byte) error) ([]byte, error) {
		if partial == nil {
			return j.receiveGRPC(func(into any) error { return conn.Invoke(ctx, grpcCall, &body, into) })
		}
		stream, err := conn.NewStream(ctx, &grpcGenerateDesc, grpcGenerate)
		if err == nil {
			err = stream.SendMsg(&body)
		}
		if err != nil {
			return nil, err
		}
		in := &grpcMessenger{stream: stream}
		result, err := receiveAll(j.Workload.Partials, in.receive, partial)
		if _, end := in.receive(); err == nil && !errors.Is(end, io.EOF) { // only its end frees a stream
			err = errors.Join(errors.New("the stream went on"), end)
		}
		return result, err
	}
	return link{call: call, release: j.release, close: conn.Close}, err
}
