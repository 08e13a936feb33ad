package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/nnrpgo/nnrp-go/internal/measure"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

func tensorTable() *table {
	return &table{title: "Tensors of float32", duration: wideDuration / 3, print: printTensors, rows: []row{
		tensorRow(1, 3, 224, 224), tensorRow(32, 3, 224, 224), tensorRow(4093, 3, 5, 7),
	}}
}

func tensorRow(n, c, h, w int) row {
	shape := []int{n, c, h, w}
	data := sync.OnceValue(func() []float32 {
		numbers := make([]float32, n*c*h*w)
		for i := range numbers {
			numbers[i] = float32(i)
		}
		return numbers
	})
	build := func() (nnrp.Request, error) { return nnrp.DenseRequest(data(), shape, gen.LayoutNCHW) }
	request := sync.OnceValues(build)
	// Comparing all of it would take as long as the step that is timed.
	check := func(got []float32, err error) error {
		if want := data(); err == nil && (len(got) != len(want) || got[len(got)-1] != want[len(want)-1]) {
			return errors.New("the numbers read are not those written")
		}
		return err
	}
	return row{workload: fmt.Sprintf("%dx%dx%dx%d", n, c, h, w), cells: []*cell{
		local("build", step(func() error {
			_, err := build()
			return err
		})),
		local("view", step(func() error {
			r, buildErr := request()
			_, err := r.Tensor()
			return errors.Join(buildErr, err)
		})),
		local("read", step(func() error {
			r, buildErr := request()
			dense, err := nnrp.ReadDense[float32](&r)
			return check(dense.Data, errors.Join(buildErr, err))
		})),
		local("copy", step(func() error { return check(slices.Clone(data()), nil) })),
	}}
}

func step(do func() error) measure.Operation {
	return func(context.Context) (int, error) { return 1, do() }
}

func printTensors(w io.Writer, t *table) {
	t.printMatrix(w, "Microseconds per tensor (allocations):", func(c *cell) string {
		return fmt.Sprintf("%s (%.0f)", withSpread(c, func(s sample) float64 { return nanoseconds(s) / 1000 }), c.median(allocationsPerFrame))
	})
	fmt.Fprint(w, `
- build: DenseRequest
- view: Request.Tensor, which checks the body and copies no numbers
- read: ReadDense, which returns a copy
- copy: slices.Clone of the same numbers, the floor for build and read
`)
}
