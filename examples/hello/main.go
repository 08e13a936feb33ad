// Hello is a server and a streaming client in one program. It needs only Go.
package main

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/nnrpgo/nnrp-go/nnrp"
)

func shout(ctx context.Context, op *nnrp.Operation) error {
	prompt, err := op.Request().Text()
	if err != nil {
		return err
	}
	for word := range strings.FieldsSeq(prompt) {
		if err := op.Partial(ctx, []byte(strings.ToUpper(word))); err != nil {
			return err
		}
	}
	return op.Reply(ctx, []byte("done"))
}

func main() {
	ctx := context.Background()
	server := nnrp.NewServer(nnrp.HandlerFunc(shout))
	addresses, err := server.Listen("nnrp://127.0.0.1:0")
	check(err)
	defer server.Close()

	client, err := nnrp.Connect(ctx, addresses[0])
	check(err)
	defer client.Close()
	session, err := client.OpenSession(ctx)
	check(err)

	for event, err := range session.Stream(ctx, nnrp.TokenRequest("hello from go")) {
		check(err)
		if token, ok := event.Partial(); ok {
			fmt.Printf("%q\n", token)
		} else if result, ok := event.Result(); ok {
			check(result.Err())
			fmt.Printf("result: %q\n", result.Body())
		}
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
