// Live streams a synthetic camera to a model that is sometimes too slow for it, and prints for each
// second how many frames were offered, answered and skipped, and how old the answers were.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"slices"
	"time"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/live"
	"github.com/nnrpgo/nnrp-go/nnrp/tensor"
)

const (
	fps           = 30
	seconds       = 9
	height, width = 120, 160
)

func main() {
	server := nnrp.NewServer(newModel())
	addresses, err := server.Listen("nnrp://127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	pool, err := nnrp.NewPool(addresses)
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()
	if err := run(context.Background(), pool, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

// newModel finds the brightest pixel. It has one engine, which takes 10 ms for a frame, but 80 ms
// during the middle third of the film.
func newModel() nnrp.Handler {
	engine, start := make(chan struct{}, 1), time.Now()
	return tensor.HandlerFunc(func(_ context.Context, inputs tensor.Map) (tensor.Map, error) {
		pixels, err := tensor.Get[uint8](inputs, "image", height, width)
		if err != nil {
			return nil, err
		}
		engine <- struct{}{}
		defer func() { <-engine }()
		takes := 10 * time.Millisecond
		if third := time.Since(start) / (seconds * time.Second / 3); third == 1 {
			takes = 80 * time.Millisecond
		}
		time.Sleep(takes)
		brightest := slices.Index(pixels, slices.Max(pixels))
		return tensor.Map{"spot": tensor.New([]int32{int32(brightest)}, 1)}, nil
	})
}

// film offers frames in which a bright spot moves by one pixel each time.
func film(stream *live.Stream) {
	defer stream.Close()
	pixels := make([]uint8, height*width)
	shutter := time.NewTicker(time.Second / fps)
	defer shutter.Stop()
	for spot := range fps * seconds {
		clear(pixels)
		pixels[spot] = 255
		request, err := tensor.Map{"image": tensor.New(pixels, height, width)}.Request()
		if err != nil {
			log.Fatal(err)
		}
		if _, err := stream.Offer(request); err != nil {
			return // the stream has ended, and its reader is told why
		}
		<-shutter.C
	}
}

func run(ctx context.Context, caller nnrp.Caller, out io.Writer) error {
	screen := display{out: out}
	fmt.Fprintln(out, "offered  answered  skipped  median age")

	stream := live.New(caller)
	go film(stream)
	for answer, err := range stream.Answers(ctx) {
		if err != nil {
			return err // ctx has ended, or the session or the pool
		}
		if answer.Err != nil {
			log.Printf("frame %d: %v", answer.Frame, answer.Err)
			continue
		}
		screen.show(answer, stream.Stats())
	}

	total := stream.Stats()
	fmt.Fprintf(out, "%7d  %8d  %7d  in all\n", total.Offered, total.Answered, total.Skipped)
	return nil
}

// display prints a line for each second of the film.
type display struct {
	out    io.Writer
	second uint64
	before live.Stats
	ages   []time.Duration
}

func (d *display) show(answer live.Answer, now live.Stats) {
	if spot, err := spotOf(answer.Result); err != nil || spot != answer.Frame {
		fmt.Fprintf(d.out, "frame %d: the model saw the spot at %d (%v)\n", answer.Frame, spot, err)
	}
	d.ages = append(d.ages, time.Since(answer.Offered))
	second := (answer.Frame + 1) / fps
	if second == d.second {
		return
	}
	slices.Sort(d.ages)
	fmt.Fprintf(d.out, "%7d  %8d  %7d  %10v\n", now.Offered-d.before.Offered, now.Answered-d.before.Answered,
		now.Skipped-d.before.Skipped, d.ages[len(d.ages)/2].Round(time.Millisecond))
	d.second, d.before, d.ages = second, now, nil
}

func spotOf(result nnrp.Result) (uint64, error) {
	outputs, err := tensor.Read(result)
	if err != nil {
		return 0, err
	}
	spot, err := tensor.Get[int32](outputs, "spot", 1)
	if err != nil {
		return 0, err
	}
	return uint64(spot[0]), nil
}
