package nnrp_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"sync/atomic"
	"time"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

func ExampleServer() {
	handler := nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
		if len(op.Body()) == 0 {
			return &nnrp.DropError{Reason: gen.DropCapabilityMismatch, Diagnostic: "the request is empty"}
		}
		if err := op.SendProgress(ctx, gen.ProgressMetadata{StageCode: gen.StageExecuting}, nil); err != nil {
			return err
		}
		return op.Reply(ctx, bytes.ToUpper(op.Body()))
	})
	server := nnrp.NewServer(handler)
	addresses, err := server.Listen("nnrp://127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
		defer cancel()
		exitOn(server.Shutdown(ctx))
	}()

	ctx := context.Background()
	client, err := nnrp.Connect(ctx, addresses[0])
	exitOn(err)
	defer client.Close()
	session, err := client.OpenSession(ctx)
	exitOn(err)
	for _, body := range []string{"quiet", ""} {
		result, err := session.Submit(ctx, nnrp.RawRequest([]byte(body)))
		exitOn(err)
		fmt.Printf("%q %v\n", result.Body(), result.Err())
	}
	// Output:
	// "QUIET" <nil>
	// "" the server dropped the operation: capability_mismatch: "the request is empty"
}

type tenantKey struct{}

func ExampleWithAccept() {
	tenants := map[string]string{"key-of-ada": "ada"}
	accept := func(_ context.Context, session *nnrp.ServerSession) error {
		tenant, known := tenants[string(session.Credentials())]
		if !known {
			return &nnrp.RefusedError{Code: gen.SessionErrorAuthFailed, Diagnostic: "unknown key"}
		}
		session.SetIdentity(tenant)
		session.SetValue(tenantKey{}, tenant)
		return nil
	}
	server := nnrp.NewServer(nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
		return op.Reply(ctx, fmt.Append(nil, "hello, ", ctx.Value(tenantKey{})))
	}), nnrp.WithAccept(accept))
	defer server.Close()
	addresses, err := server.Listen("nnrp://127.0.0.1:0")
	exitOn(err)

	ctx := context.Background()
	client, err := nnrp.Connect(ctx, addresses[0])
	exitOn(err)
	defer client.Close()
	_, err = client.OpenSession(ctx)
	fmt.Println(err)

	session, err := client.OpenSession(ctx, nnrp.WithCredentials(func(context.Context) ([]byte, error) {
		return []byte("key-of-ada"), nil
	}))
	exitOn(err)
	result, err := nnrp.Call(ctx, session, nnrp.TokenRequest("who am I"))
	fmt.Printf("%s %v\n", result.Body(), err)
	// Output:
	// the server refused the session: auth_failed: "unknown key"
	// hello, ada <nil>
}

// metered is middleware that reports how many partial results a handler sent.
func metered(next nnrp.Handler, report func(partials int64)) nnrp.Handler {
	return nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
		var partials atomic.Int64
		op.Intercept(func(ctx context.Context, m nnrp.Message, send nnrp.SendFunc) error {
			if m.Type == gen.MessagePartialResult {
				partials.Add(1)
			}
			return send(ctx, m)
		})
		defer func() { report(partials.Load()) }()
		return next.ServeNNRP(ctx, op)
	})
}

func ExampleOperation_Intercept() {
	reports := make(chan int64, 1)
	server := nnrp.NewServer(metered(nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
		return errors.Join(op.Partial(ctx, []byte("to")), op.Partial(ctx, []byte("be")))
	}), func(partials int64) { reports <- partials }))
	defer server.Close()
	addresses, err := server.Listen("nnrp://127.0.0.1:0")
	exitOn(err)

	ctx := context.Background()
	client, err := nnrp.Connect(ctx, addresses[0])
	exitOn(err)
	defer client.Close()
	session, err := client.OpenSession(ctx)
	exitOn(err)
	_, err = nnrp.Call(ctx, session, nnrp.TokenRequest("quote"))
	fmt.Println(<-reports, err)
	// Output: 2 <nil>
}

func ExampleWithEventHandler() {
	handler := nnrp.HandlerFunc(func(context.Context, *nnrp.Operation) error { return nil })
	server := nnrp.NewServer(handler, nnrp.WithEventHandler(func(_ context.Context, _ *nnrp.ServerSession, event nnrp.RuntimeEvent) {
		if object, ok := event.Metadata().(gen.ObjectDescriptorMetadata); ok {
			fmt.Println("declared", object.ObjectID, object.ObjectKind)
		}
	}))
	defer server.Close()
	addresses, err := server.Listen("nnrp://127.0.0.1:0")
	exitOn(err)

	ctx := context.Background()
	client, err := nnrp.Connect(ctx, addresses[0])
	exitOn(err)
	defer client.Close()
	session, err := client.OpenSession(ctx)
	exitOn(err)
	exitOn(session.DeclareObject(ctx, gen.ObjectDescriptorMetadata{ObjectID: 7, ObjectKind: gen.ObjectTensor}, nil))
	_, err = session.Submit(ctx, nnrp.TokenRequest("starts after the declaration was handled"))
	exitOn(err)
	// Output: declared 7 tensor
}
