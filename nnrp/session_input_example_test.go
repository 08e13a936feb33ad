package nnrp_test

import (
	"context"
	"fmt"
	"log"

	"github.com/nnrpgo/nnrp-go/nnrp"
)

func ExampleOperation_Input() {
	handler := nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
		for audio, err := range op.Input(ctx) {
			if err != nil {
				return err // cancelled, expired or cut, and never just ended
			}
			if err := op.Partial(ctx, fmt.Appendf(nil, "heard %d bytes", len(audio))); err != nil {
				return err
			}
		}
		return op.Reply(ctx, []byte("the whole transcript"))
	})
	server := nnrp.NewServer(handler)
	defer server.Close()
	addresses, err := server.Listen("nnrp://127.0.0.1:0")
	exitOn(err)
	pool, err := nnrp.NewPool(addresses)
	exitOn(err)
	defer pool.Close()
	ctx, microphone := context.Background(), make(chan []byte, 2)
	microphone <- make([]byte, 640)
	microphone <- make([]byte, 320)
	close(microphone)

	request := nnrp.RawRequest([]byte("transcribe"))
	request.Input = func(_ context.Context, send func([]byte) error) error {
		for audio := range microphone {
			if err := send(audio); err != nil {
				return err
			}
		}
		return nil // the end of the input
	}
	for event, err := range pool.Stream(ctx, request) {
		if err != nil {
			log.Println(err)
		} else if words, ok := event.Partial(); ok {
			fmt.Printf("%s\n", words)
		} else if result, ok := event.Result(); ok {
			fmt.Printf("%s, %v\n", result.Body(), result.Err())
		}
	}
	// Output:
	// heard 640 bytes
	// heard 320 bytes
	// the whole transcript, <nil>
}
