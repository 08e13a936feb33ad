// Demo drives the authors' Rust server through their Rust runtime, loaded with cgo. Run it with `make demo`.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/nnrpgo/nnrp-go/ffi"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// prompt tells the reference server to send these words one by one.
const prompt = "words 60ms Each of these tokens came from Rust through cgo."

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: demo FOLDER, where `make native` put the library and nnrp-peer")
	}
	if err := run(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(folder string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	providers, err := ffi.Load(folder)
	if err != nil {
		return err
	}
	address, err := startServer(ctx, filepath.Join(folder, "nnrp-peer"))
	if err != nil {
		return err
	}
	connect := func() (*nnrp.Client, error) { return nnrp.Dial(ctx, address, nnrp.WithProviders(providers...)) }

	client, err := connect()
	if err != nil {
		return err
	}
	defer client.Close()
	session, err := client.OpenSession(ctx, nnrp.WithResume(true))
	if err != nil {
		return err
	}
	fmt.Printf("open:    session %d on the Rust runtime\n", session.ID())
	for _, step := range []func(context.Context, *nnrp.Session) error{stream, cancelMidway, sendTensor} {
		if err := step(ctx, session); err != nil {
			return err
		}
	}
	saved, err := detach(client, session)
	if err != nil {
		return err
	}

	client, err = connect()
	if err != nil {
		return err
	}
	defer client.Close()
	return resume(ctx, client, saved)
}

func stream(ctx context.Context, session *nnrp.Session) error {
	fmt.Print("stream: ")
	defer fmt.Println()
	for event, err := range session.Stream(ctx, nnrp.TokenRequest(prompt)) {
		if err != nil {
			return err
		}
		if token, ok := event.Partial(); ok {
			fmt.Printf(" %s", token)
		} else if result, ok := event.Result(); ok {
			return result.Err()
		}
	}
	return nil
}

func cancelMidway(ctx context.Context, session *nnrp.Session) error {
	fmt.Print("cancel: ")
	for event, err := range session.Stream(ctx, nnrp.TokenRequest(prompt)) {
		if token, ok := event.Partial(); ok {
			fmt.Printf(" %s", token)
			if string(token) == "tokens" {
				err = session.Cancel(ctx, gen.ControlRequestMetadata{OperationID: event.OperationID()}, nil)
			}
		} else if result, ok := event.Result(); ok {
			fmt.Printf(" [%v]\n", result.Err())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func sendTensor(ctx context.Context, session *nnrp.Session) error {
	pixels, shape := []float32{0, 0.25, 0.5, 0.75, 1, 1.25}, []int{1, 2, 3, 1}
	request, err := nnrp.DenseRequest(pixels, shape, gen.LayoutNHWC)
	if err != nil {
		return err
	}
	result, err := session.Submit(ctx, request)
	if err != nil {
		return err
	}
	echo, err := nnrp.ReadDense[float32](result)
	if err != nil {
		return err
	}
	fmt.Printf("tensor:  sent shape %v, got back %v of shape %v\n", shape, echo.Data, echo.Shape)
	return nil
}

// detach leaves the session alive on the server, and returns its ticket as bytes fit for storage.
func detach(client *nnrp.Client, session *nnrp.Session) ([]byte, error) {
	ticket, _ := session.Ticket()
	saved, err := ticket.MarshalBinary()
	if err != nil {
		return nil, err
	}
	fmt.Printf("detach:  saved a %v\n", ticket)
	return saved, client.Detach()
}

func resume(ctx context.Context, client *nnrp.Client, saved []byte) error {
	ticket, err := nnrp.ParseTicket(saved)
	if err != nil {
		return err
	}
	session, err := client.ResumeSession(ctx, ticket)
	if err != nil {
		return err
	}
	fmt.Printf("resume:  session %d on a new connection\n", session.ID())
	return errors.Join(stream(ctx, session), session.Close())
}

// startServer returns the address of a server that ends with ctx, or when this program does.
func startServer(ctx context.Context, program string) (string, error) {
	server := exec.CommandContext(ctx, program, "serve", "tcp://127.0.0.1:0", "--nodelay")
	server.Stderr = os.Stderr
	_, stdinErr := server.StdinPipe() // it serves until this closes
	stdout, stdoutErr := server.StdoutPipe()
	if err := errors.Join(stdinErr, stdoutErr, server.Start()); err != nil {
		return "", err
	}
	address, err := bufio.NewReader(stdout).ReadString('\n')
	return strings.TrimSpace(address), err
}
