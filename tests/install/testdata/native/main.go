// Native sends one request to its own server through the Rust runtime that its argument names.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/nnrpgo/nnrp-go/ffi"
	"github.com/nnrpgo/nnrp-go/nnrp"
)

func main() {
	ctx := context.Background()
	server := nnrp.NewServer(nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error { return op.Reply(ctx, op.Body()) }))
	address := must(server.Listen("nnrp://127.0.0.1:0"))[0]
	client := must(nnrp.Connect(ctx, address, nnrp.WithProviders(must(ffi.Load(os.Args[1]))...)))
	defer client.Close()
	result := must(must(client.OpenSession(ctx)).Submit(ctx, nnrp.RawRequest([]byte("through Rust"))))
	fmt.Printf("%s", result.Body())
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
