// Cache keeps an image of 8 MiB on a server, and sends only the row that changes between calls. When the
// server restarts, the image goes there again with no code for that.
package main

import (
	"context"
	"fmt"
	"log"
	"slices"
	"sync/atomic"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/tensor"
)

const (
	height, width = 1024, 2048
	calls         = 100
)

func main() {
	if err := run(context.Background(), func(step string, sent int64) { fmt.Printf("%s: %d bytes\n", step, sent) }); err != nil {
		log.Fatal(err)
	}
}

// brightest knows nothing of objects.
func brightest(_ context.Context, inputs tensor.Map) (tensor.Map, error) {
	image, err := tensor.Get[float32](inputs, "image", height, width)
	if err != nil {
		return nil, err
	}
	return tensor.Map{"brightest": tensor.New([]float32{slices.Max(image)})}, nil
}

func serve(address string) (*nnrp.Server, string, error) {
	server := nnrp.NewServer(tensor.HandlerFunc(brightest), nnrp.WithCache(nnrp.CacheLimits{}))
	bound, err := server.Listen(address)
	if err != nil {
		return nil, "", err
	}
	return server, bound[0], nil
}

// paint gives one row a value above all others, and checks that the server sees it.
func paint(ctx context.Context, pool *nnrp.Pool, image tensor.Tensor, row int) error {
	value := float32(row + 1)
	if err := tensor.Write(image, row*width, slices.Repeat([]float32{value}, width)); err != nil {
		return err
	}
	outputs, err := tensor.Call(ctx, pool, tensor.Map{"image": image}, nil)
	if err != nil {
		return err
	}
	seen, err := tensor.Get[float32](outputs, "brightest")
	if err == nil && seen[0] != value {
		return fmt.Errorf("the server saw %v, not %v", seen[0], value)
	}
	return err
}

func run(ctx context.Context, report func(step string, sent int64)) error {
	server, address, err := serve("nnrp://127.0.0.1:0")
	if err != nil {
		return err
	}
	defer server.Close()
	var sent atomic.Int64
	pool, err := nnrp.NewPool([]string{address}, nnrp.WithClientOptions(nnrp.WithObserver(nnrp.Observer{
		Frame: func(isSent bool, p nnrp.Packet) {
			if isSent {
				sent.Add(int64(p.Header.BodyLen))
			}
		},
	})))
	if err != nil {
		return err
	}
	defer pool.Close()

	image := tensor.NewObject(make([]float32, height*width), height, width)
	defer image.Object.Release()
	if err := paint(ctx, pool, image, 0); err != nil {
		return err
	}
	report("the first call", sent.Swap(0))

	for row := range calls {
		if err := paint(ctx, pool, image, 1+row); err != nil {
			return err
		}
	}
	report(fmt.Sprintf("%d calls that each change a row", calls), sent.Swap(0))

	if err := server.Shutdown(ctx); err != nil {
		return err
	}
	restarted, _, err := serve(address)
	if err != nil {
		return err
	}
	defer restarted.Close()
	if err := paint(ctx, pool, image, 1+calls); err != nil {
		return err
	}
	report("a call after a restart", sent.Swap(0))
	return nil
}
