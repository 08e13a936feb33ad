package nnrp_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

func exitOn(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// serveWords starts a server that streams a prompt's words back, or waits if the prompt is "think".
func serveWords(addresses ...string) (server *nnrp.Server, bound []string) {
	server = nnrp.NewServer(nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
		prompt, err := op.Request().Text()
		if err != nil {
			return &nnrp.DropError{Reason: gen.DropCapabilityMismatch, Diagnostic: "send a token request"}
		}
		if prompt == "think" {
			<-ctx.Done()
			return context.Cause(ctx)
		}
		for word := range strings.FieldsSeq(prompt) {
			if err := op.Partial(ctx, []byte(word)); err != nil {
				return err
			}
		}
		return op.Reply(ctx, []byte("done"))
	}))
	bound, err := server.Listen(append(addresses, "nnrp://127.0.0.1:0")...)
	exitOn(err)
	return server, bound
}

func openWords() (session *nnrp.Session, stop func()) {
	server, addresses := serveWords()
	client, err := nnrp.Connect(context.Background(), addresses[0])
	exitOn(err)
	session, err = client.OpenSession(context.Background())
	exitOn(err)
	return session, func() {
		client.Close()
		server.Close()
	}
}

func ExampleConnect() {
	ctx := context.Background()
	server, addresses := serveWords()
	defer server.Close()
	endpoint := addresses[0]

	client, err := nnrp.Connect(ctx, endpoint)
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	session, err := client.OpenSession(ctx, nnrp.WithMaxInFlight(64))
	if err != nil {
		log.Fatal(err)
	}

	result, err := session.Submit(ctx, nnrp.TokenRequest("hello"))
	if err != nil {
		log.Fatal(err) // not sent, ctx ended, or the session did
	}
	if err := result.Err(); err != nil {
		log.Fatal(err) // dropped by the server, or ended by a control
	}
	fmt.Printf("%s\n", result.Body())
	// Output: done
}

func ExampleWithRoute() {
	ctx := context.Background()
	folder, err := os.MkdirTemp("", "nnrp")
	exitOn(err)
	defer os.RemoveAll(folder)
	server, addresses := serveWords("unix://" + filepath.Join(folder, "model.sock"))
	defer server.Close()
	socket, endpoint := addresses[0], addresses[1]

	client, err := nnrp.Connect(ctx, endpoint,
		nnrp.WithRoute(gen.TransportIPC, nnrp.Route{Locator: socket}),
		nnrp.WithPolicy(gen.PolicyPreferIPC))
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	for _, route := range client.Routes() {
		fmt.Printf("%v %q\n", route.Transport, route.Rejection)
	}
	// Output:
	// ipc ""
	// quic "local unavailable"
	// tcp "outranked"
	// websocket "local unavailable"
}

func ExampleSession_Stream() {
	ctx := context.Background()
	session, stop := openWords()
	defer stop()

	for event, err := range session.Stream(ctx, nnrp.TokenRequest("to be")) {
		if err != nil {
			log.Fatal(err)
		}
		if token, ok := event.Partial(); ok {
			fmt.Printf("%s\n", token)
		} else if result, ok := event.Result(); ok {
			fmt.Println(result.State, result.Err())
		}
	}
	// Output:
	// to
	// be
	// success <nil>
}

func ExampleSession_Cancel() {
	ctx := context.Background()
	session, stop := openWords()
	defer stop()

	id, err := session.SubmitNoWait(ctx, nnrp.TokenRequest("think"))
	if err != nil {
		log.Fatal(err)
	}
	err = session.Cancel(ctx, gen.ControlRequestMetadata{OperationID: id}, []byte("the user left"))
	if err != nil && !errors.Is(err, nnrp.ErrOperationEnded) {
		log.Fatal(err)
	}
	event, err := session.NextEvent(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(nnrp.Match(event,
		func(e nnrp.RuntimeEvent) string { return "message " + e.Header.Type.String() },
		func(e nnrp.LifecycleEvent) string { return "lifecycle " + e.State.String() }))
	// Output: lifecycle cancelled
}

func ExampleClient_ResumeSession() {
	ctx := context.Background()
	server, addresses := serveWords()
	defer server.Close()
	endpoint := addresses[0]
	client, err := nnrp.Connect(ctx, endpoint)
	exitOn(err)

	session, err := client.OpenSession(ctx, nnrp.WithResume(true))
	exitOn(err)
	ticket, _ := session.Ticket()
	saved, err := ticket.MarshalBinary()
	exitOn(err)
	exitOn(client.Detach())

	ticket, err = nnrp.ParseTicket(saved)
	exitOn(err)
	client, err = nnrp.Connect(ctx, endpoint)
	exitOn(err)
	defer client.Close()
	resumed, err := client.ResumeSession(ctx, ticket)
	exitOn(err)

	fmt.Println(resumed.ID() == session.ID())
	// Output: true
}

func ExamplePacketReader() {
	var stream bytes.Buffer
	packet, err := nnrp.NewPacket(gen.Header{Type: gen.MessagePartialResult, SessionID: 1, FrameID: 1},
		gen.PartialResultMetadata{OperationID: 1}, []byte("token"))
	exitOn(err)
	_, err = packet.WriteTo(&stream)
	exitOn(err)

	packet, err = nnrp.NewPacketReader(&stream).Read()
	exitOn(err)
	fmt.Printf("%v %q %v\n", packet.Header.Type, packet.Body, packet.Validate())
	// Output: PARTIAL_RESULT "token" <nil>
}
