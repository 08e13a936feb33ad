package websocket_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/websocket"
)

func ExampleHandler() {
	ctx := context.Background()
	server := nnrp.NewServer(nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
		return op.Reply(ctx, op.Body())
	}))
	defer server.Close()

	mux := http.NewServeMux()
	mux.Handle("/nnrp", websocket.Handler(server, "app.example.com"))
	site := httptest.NewServer(mux)
	defer site.Close()
	host := site.Listener.Addr().String()

	carrier := websocket.Carrier{Header: http.Header{"Authorization": {"Bearer token"}}}
	client, err := nnrp.Dial(ctx, "ws://"+host+"/nnrp", nnrp.WithProviders(nnrp.NewProvider(carrier)))
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	session, err := client.OpenSession(ctx)
	if err != nil {
		log.Fatal(err)
	}
	result, err := session.Submit(ctx, nnrp.RawRequest([]byte("hello")))
	fmt.Println(string(result.Body()), err)
	// Output: hello <nil>
}
