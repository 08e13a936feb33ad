// Command server echoes on loopback until its standard input closes, without the check that its argument
// names. It builds only under the overlay of differential.SwitchableChecks.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

func main() {
	gen.DeletedRule = os.Args[1]
	echo := func(ctx context.Context, op *nnrp.Operation) error { return op.Reply(ctx, op.Body()) }
	addresses, err := nnrp.NewServer(nnrp.HandlerFunc(echo), nnrp.WithLogger(slog.New(slog.DiscardHandler))).Listen("tcp://127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(addresses[0])
	_, _ = io.Copy(io.Discard, os.Stdin)
}
