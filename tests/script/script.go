// Package script is a Go handler for the script language of the Rust reference server, which
// native/README.md describes, so that one test can run against either.
package script

import (
	"bytes"
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

const maxCommand = 64 << 10

// Handler runs the command in a request's text, and echoes the body as the result.
// It has every command but `events`.
var Handler nnrp.Handler = nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
	switch name, args := command(op); name {
	case "stream":
		if err := stream(ctx, op, number(args, 0), number(args, 1)); err != nil {
			return err
		}
	case "words":
		if err := words(ctx, op, args); err != nil {
			return err
		}
	case "hold":
		return hold(ctx, op)
	case "late":
		_ = hold(ctx, op)
		_ = op.Partial(ctx, []byte("late"))
		_ = op.Reply(ctx, op.Body())
		return &nnrp.DropError{Reason: gen.DropPeerCancelled}
	case "deaf":
		pause, _ := time.ParseDuration(strings.Join(args, ""))
		_ = op.Partial(ctx, []byte("held"))
		time.Sleep(pause)
		_ = op.Partial(ctx, []byte("late"))
	case "drop":
		return &nnrp.DropError{Reason: gen.DropReason(number(args, 0)), Diagnostic: "dropped"}
	case "cancel":
		return op.SendCancel(ctx, gen.ControlRequestMetadata{}, nil)
	case "abort":
		return op.SendAbort(ctx, gen.ControlRequestMetadata{}, nil)
	case "supersede":
		return op.SendSupersede(ctx, gen.SupersedeMetadata{NewOperationID: op.ID() + 1}, nil)
	}
	return op.Reply(ctx, op.Body())
})

func command(op *nnrp.Operation) (name string, args []string) {
	if len(op.Body()) > maxCommand {
		return "", nil
	}
	text, err := op.Request().Text()
	if err != nil {
		text = string(op.Body())
	}
	fields := strings.Fields(text)
	if len(fields) == 0 {
		return "", nil
	}
	return fields[0], fields[1:]
}

func number(args []string, i int) int {
	if i >= len(args) {
		return 0
	}
	n, _ := strconv.Atoi(args[i])
	return n
}

func stream(ctx context.Context, op *nnrp.Operation, count, size int) error {
	for i := 1; i <= count; i++ {
		if err := op.Partial(ctx, bytes.Repeat([]byte{byte(i)}, size)); err != nil {
			return err
		}
	}
	return nil
}

func words(ctx context.Context, op *nnrp.Operation, args []string) error {
	var pause time.Duration
	if len(args) > 0 && strings.HasSuffix(args[0], "ms") {
		if given, err := time.ParseDuration(args[0]); err == nil {
			pause, args = given, args[1:]
		}
	}
	for _, word := range args {
		if err := op.Partial(ctx, []byte(word)); err != nil {
			return err
		}
		time.Sleep(pause)
	}
	return nil
}

func hold(ctx context.Context, op *nnrp.Operation) error {
	if err := op.Partial(ctx, []byte("held")); err != nil {
		return err
	}
	<-ctx.Done()
	return ctx.Err()
}
