package nnrp_test

import (
	"context"
	"fmt"
	"log"
	"net"
	"time"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

func ExamplePool() {
	ctx := context.Background()
	server := nnrp.NewServer(nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
		return op.Partial(ctx, fmt.Appendf(nil, "up to %d tokens", op.Request().Budget.TokenBudget))
	}))
	addresses, err := server.Listen("nnrp://127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()

	request := nnrp.TokenRequest("hello")
	request.Deadline = time.Now().Add(time.Minute)
	request.Budget = &gen.BudgetMetadata{TokenBudget: 256, Flags: gen.BudgetReplace}
	request.Started = func(_ *nnrp.Session, operationID uint64) { fmt.Println("operation", operationID) }

	pool, err := nnrp.NewPool(addresses, nnrp.WithPoolLimits(nnrp.PoolLimits{MaxSessions: 64}))
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()
	for event, err := range pool.Stream(ctx, request) {
		if err != nil {
			log.Fatal(err)
		}
		if token, ok := event.Partial(); ok {
			fmt.Printf("%s\n", token)
		} else if result, ok := event.Result(); ok && result.Err() != nil {
			log.Fatal(result.Err())
		}
	}
	// Output:
	// operation 1
	// up to 256 tokens
}

func ExampleWithResolver() {
	pool, err := nnrp.NewPool([]string{"nnrps://workers.example.com"}, nnrp.WithResolver(net.DefaultResolver, 10*time.Second))
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()
}
