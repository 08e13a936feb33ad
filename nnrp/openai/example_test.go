package openai_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os"
	"strings"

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

func ExampleNewGateway() {
	pool, err := nnrp.NewPool([]string{"nnrp://127.0.0.1:4433"})
	if err != nil {
		log.Fatal(err)
	}
	http.Handle("/v1/", openai.NewGateway(pool))
	log.Fatal(http.ListenAndServe("127.0.0.1:8000", nil))
}

func ExampleWriter() {
	parrot := func(ctx context.Context, op *nnrp.Operation) error {
		request, err := openai.ParseRequest(op.Request())
		w := openai.NewWriter(ctx, op, request)
		if err != nil {
			return w.End(err)
		}
		messages, err := request.Messages()
		if err != nil {
			return w.End(err)
		}
		for word := range strings.SplitAfterSeq(messages[len(messages)-1].Content, " ") {
			if err := w.Text(word); err != nil {
				return w.End(err)
			}
		}
		return w.End(nil)
	}
	log.Fatal(nnrp.NewServer(nnrp.HandlerFunc(parrot)).ListenAndServe("nnrp://127.0.0.1:4433"))
}
