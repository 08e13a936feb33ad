package openai_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/openai"
)

func ExampleNewHandler() {
	handler, err := openai.NewHandler("http://localhost:8080/v1", openai.WithAPIKey(os.Getenv("API_KEY")))
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(nnrp.NewServer(handler).ListenAndServe("nnrp://127.0.0.1:4433"))
}

func ExampleClient_ChatStream() {
	ctx := context.Background()
	client, err := nnrp.Connect(ctx, "nnrp://127.0.0.1:4433")
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	session, err := client.OpenSession(ctx)
	if err != nil {
		log.Fatal(err)
	}

	request := map[string]any{"model": "smollm2", "messages": []openai.Message{{Role: "user", Content: "Hello"}}}
	for event, err := range openai.NewClient(session).ChatStream(ctx, request) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Print(event.Delta)
	}
}
