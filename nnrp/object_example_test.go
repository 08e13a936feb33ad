package nnrp_test

import (
	"context"
	"fmt"
	"log"

	"github.com/nnrpgo/nnrp-go/nnrp"
)

// storingSession returns a session on a server that stores objects, and what ends both.
func storingSession(ctx context.Context, handler nnrp.HandlerFunc) (*nnrp.Session, func() error) {
	server := nnrp.NewServer(handler, nnrp.WithCache(nnrp.CacheLimits{}))
	addresses, err := server.Listen("nnrp://127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	client, err := nnrp.Connect(ctx, addresses[0])
	if err != nil {
		log.Fatal(err)
	}
	session, err := client.OpenSession(ctx)
	if err != nil {
		log.Fatal(err)
	}
	return session, server.Close
}

func ExampleRequest_Attach() {
	ctx := context.Background()
	session, stop := storingSession(ctx, func(ctx context.Context, op *nnrp.Operation) error {
		references := op.Request().Objects
		if len(references) != 1 {
			return &nnrp.DropError{Diagnostic: "attach one scene"}
		}
		scene, err := op.Object(references[0].Metadata.ObjectID)
		if err != nil {
			return err
		}
		return op.Reply(ctx, scene)
	})
	defer stop() //nolint:errcheck // an example

	scene := nnrp.NewObject([]byte("a cat on a mat"))
	if _, err := scene.WriteAt([]byte("rat"), 2); err != nil {
		log.Print(err)
	}
	request := nnrp.TokenRequest("describe it")
	request.Attach(scene)
	result, err := nnrp.Call(ctx, session, request)
	fmt.Println(string(result.Body()), err)
	// Output: a rat on a mat <nil>
}

func ExampleObject_TokenRequest() {
	ctx := context.Background()
	session, stop := storingSession(ctx, func(ctx context.Context, op *nnrp.Operation) error {
		prompt, err := op.Request().Text()
		if err != nil {
			return err
		}
		return op.Reply(ctx, []byte(prompt))
	})
	defer stop() //nolint:errcheck // an example

	instructions := nnrp.NewObject([]byte("Answer briefly. "))
	result, err := nnrp.Call(ctx, session, instructions.TokenRequest("Why is the sky blue?"))
	fmt.Println(string(result.Body()), err)
	// Output: Answer briefly. Why is the sky blue? <nil>
}
