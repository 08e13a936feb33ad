// Openai-go chats over NNRP with the request and response types of OpenAI's own Go library.
//
//	go run . nnrp://127.0.0.1:4433 MODEL "What is the capital of France?"
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"

	oai "github.com/openai/openai-go/v3"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/openai"
)

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: go run . ENDPOINT MODEL PROMPT")
	}
	if err := ask(context.Background(), os.Stdout, os.Args[1], os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
}

func ask(ctx context.Context, out io.Writer, endpoint, model, prompt string) error {
	client, err := nnrp.Connect(ctx, endpoint)
	if err != nil {
		return err
	}
	defer client.Close()
	session, err := client.OpenSession(ctx)
	if err != nil {
		return err
	}

	answer, err := openai.NewClient(session).Chat(ctx, oai.ChatCompletionNewParams{
		Model:       model,
		Messages:    []oai.ChatCompletionMessageParamUnion{oai.UserMessage(prompt)},
		Temperature: oai.Float(0),
	})
	if err != nil {
		return err
	}
	var completion oai.ChatCompletion
	if err := json.Unmarshal(answer.Raw, &completion); err != nil {
		return err
	}

	for _, choice := range completion.Choices {
		fmt.Fprintf(out, "%q (%d tokens)\n", choice.Message.Content, completion.Usage.CompletionTokens)
	}
	return nil
}
