package ffi_test

import (
	"context"
	"log"

	"github.com/nnrpgo/nnrp-go/ffi"
	"github.com/nnrpgo/nnrp-go/nnrp"
)

func ExampleLoad() {
	ctx := context.Background()
	providers, err := ffi.Load("rust/nnrp/native_artifacts")
	if err != nil {
		log.Fatal(err)
	}
	client, err := nnrp.Connect(ctx, "nnrp://localhost:4433", nnrp.WithProviders(providers...))
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
}
