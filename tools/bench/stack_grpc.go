package main

import (
	"context"
	"errors"
	"io"
	"net"
	"runtime"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/mem"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

const (
	grpcWindow = 16 << 20
	grpcBuffer = 512 << 10
	grpcEcho   = "/bench.Bench/Echo"
	grpcStream = "/bench.Bench/Stream"
)

var grpcStreamDesc = grpc.StreamDesc{StreamName: "Stream", ServerStreams: true, ClientStreams: true}

// rawCodec moves a *[]byte, which then is the receiver's own as a body of ours is, or lends gRPC's
// pooled buffers as a *mem.BufferSlice.
type rawCodec struct{}

func (rawCodec) Name() string { return "raw" }

func (rawCodec) Marshal(v any) (mem.BufferSlice, error) {
	if lent, ok := v.(*mem.BufferSlice); ok {
		return *lent, nil
	}
	return mem.BufferSlice{mem.SliceBuffer(*v.(*[]byte))}, nil
}

func (rawCodec) Unmarshal(data mem.BufferSlice, v any) error {
	if lent, ok := v.(*mem.BufferSlice); ok {
		data.Ref()
		*lent = data
		return nil
	}
	*v.(*[]byte) = data.Materialize()
	return nil
}

// grpcMessenger is either end of a stream.
type grpcMessenger struct {
	stream interface {
		SendMsg(any) error
		RecvMsg(any) error
	}
	reuse   bool
	in, out []byte
}

func (m *grpcMessenger) send(message []byte) error {
	m.out = message
	return m.stream.SendMsg(&m.out)
}

func (m *grpcMessenger) receive() ([]byte, error) {
	if !m.reuse {
		err := m.stream.RecvMsg(&m.in)
		return m.in, err
	}
	var lent mem.BufferSlice
	err := m.stream.RecvMsg(&lent)
	m.in = m.in[:0]
	for _, buffer := range lent {
		m.in = append(m.in, buffer.ReadOnlyData()...)
	}
	lent.Free()
	return m.in, err
}

func serveGRPC(j job) (string, error) {
	server := grpc.NewServer(grpc.ForceServerCodecV2(rawCodec{}), grpc.MaxRecvMsgSize(gen.MaxPacketSize),
		grpc.StaticStreamWindowSize(grpcWindow), grpc.StaticConnWindowSize(grpcWindow),
		grpc.ReadBufferSize(grpcBuffer), grpc.WriteBufferSize(grpcBuffer),
		grpc.NumStreamWorkers(uint32(max(runtime.NumCPU(), j.Workload.InFlight))))
	streams := grpcStreamDesc
	streams.Handler = func(_ any, stream grpc.ServerStream) error {
		var err error
		if j.reuses() {
			err = echoBorrowed(stream)
		} else {
			err = answerAll(&grpcMessenger{stream: stream})
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	}
	echo := func(_ any, _ context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		var body []byte
		return &body, decode(&body)
	}
	server.RegisterService(&grpc.ServiceDesc{
		ServiceName: "bench.Bench",
		Methods:     []grpc.MethodDesc{{MethodName: "Echo", Handler: echo}},
		Streams:     []grpc.StreamDesc{streams},
	}, nil)
	if j.Workload.Kind == serving {
		server.RegisterService(j.grpcEngine(), nil)
	}
	return j.listen(server.Serve)
}

func echoBorrowed(stream grpc.ServerStream) error {
	for {
		var lent mem.BufferSlice
		if err := stream.RecvMsg(&lent); err != nil {
			return err
		}
		if err := stream.SendMsg(&lent); err != nil {
			return err
		}
	}
}

func dialGRPC(j job) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///bench",
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return j.dial(ctx) }),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(), grpc.WithDisableRetry(),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(rawCodec{}), grpc.MaxCallRecvMsgSize(gen.MaxPacketSize)),
		grpc.WithStaticStreamWindowSize(grpcWindow), grpc.WithStaticConnWindowSize(grpcWindow),
		grpc.WithReadBufferSize(grpcBuffer), grpc.WithWriteBufferSize(grpcBuffer))
}

func dialGRPCCalls(_ context.Context, j job) (link, error) {
	conn, err := dialGRPC(j)
	call := func(ctx context.Context, body []byte, partial func([]byte) error) (result []byte, err error) {
		if partial == nil {
			err = conn.Invoke(ctx, grpcEcho, &body, &result)
			return result, err
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		stream, err := conn.NewStream(ctx, &grpcStreamDesc, grpcStream)
		if err != nil {
			return nil, err
		}
		return pipeLink(&orderedPipe{messenger: &grpcMessenger{stream: stream}}, nil).call(ctx, body, partial)
	}
	return link{call: call, close: conn.Close}, err
}

func dialGRPCStream(ctx context.Context, j job) (link, error) {
	conn, err := dialGRPC(j)
	if err != nil {
		return link{}, err
	}
	stream, err := conn.NewStream(ctx, &grpcStreamDesc, grpcStream)
	return pipeLink(&orderedPipe{messenger: &grpcMessenger{stream: stream, reuse: j.reuses()}}, conn.Close), err
}
