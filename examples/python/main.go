// Python calls the model that embed.py serves, and prints how alike the first text is to each of the others.
//
//	python embed.py
//	go run . "A cat sits on the mat" "A kitten rests on a rug" "Interest rates rose"
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"slices"
	"time"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/tensor"
)

// dimensions is the length of the model's embeddings.
const dimensions = 384

func main() {
	address := flag.String("worker", "tcp://127.0.0.1:4433", "the `locator` that embed.py printed")
	flag.Parse()
	if err := run(context.Background(), os.Stdout, *address, flag.Args()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer, address string, texts []string) error {
	if len(texts) < 2 {
		return errors.New("give two or more texts to compare")
	}
	pool, err := nnrp.NewPool([]string{address})
	if err != nil {
		return err
	}
	defer pool.Close()
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	embeddings, err := embed(ctx, pool, texts)
	if err != nil {
		return err
	}
	for i := 1; i < len(texts); i++ {
		fmt.Fprintf(out, "%5.2f %q\n", similarity(embeddings[0], embeddings[i]), texts[i])
	}
	return nil
}

// embed returns an embedding for each text.
func embed(ctx context.Context, worker nnrp.Caller, texts []string) ([][]float32, error) {
	var joined []byte
	var lengths []int64
	for _, text := range texts {
		joined = append(joined, text...)
		lengths = append(lengths, int64(len(text)))
	}
	inputs := tensor.Map{"text": tensor.New(joined, len(joined)), "lengths": tensor.New(lengths, len(lengths))}
	outputs, err := tensor.Call(ctx, worker, inputs, nil)
	if err != nil {
		return nil, err
	}
	numbers, err := tensor.Get[float32](outputs, "embeddings", len(texts), dimensions)
	if err != nil {
		return nil, err
	}
	return slices.Collect(slices.Chunk(numbers, dimensions)), nil
}

// similarity is the cosine of the angle between two embeddings, each of length 1.
func similarity(a, b []float32) (sum float32) {
	for i := range a {
		sum += a[i] * b[i]
	}
	return sum
}
